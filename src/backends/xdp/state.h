/* The switch's registers, which the kernel's program and its controller both map.
 *
 * Any number of CPUs may work on them at once. The program never waits: it drops the frame, which
 * comes again, or leaves it to the controller. Locks and counts are full barriers, so nothing here
 * leans on x86's ordering.
 * - A channel's lock is held for a whole frame, so a repeat cannot find its `seen` bit set before
 *   the row's bitmap is stored.
 * - A frame counts itself among a copy's writers and then checks the epoch again, and a swap moves
 *   the epoch first. So either the frame sees the swap and leaves, or a read sees the writer and is
 *   dropped. No test can hit the instructions between the two checks: keep the second.
 * - The first writer is the frame that found that count at 0. The count cannot be 0 again until it
 *   has left, so there is one at most.
 * - The controller clears a token and then waits for its lock, and the program takes the lock and
 *   then checks the token. So no frame of a revoked token is at work when its cells are reused.
 * - The controller reads a pool's cell without the lock, so that it cannot hold the program up. It
 *   uses its copy only if `progress` said "whole" both before and after.
 * kernel/cells.h argues for the keys and the values. */
#ifndef ASK_XDP_STATE_H
#define ASK_XDP_STATE_H

#include "core/wire/sizes.h"

#include <linux/types.h>
#include <stdbool.h>

enum {
  XDP_LEASES = 1024,
  XDP_CHANNELS = 4096,
  XDP_SPARE_PARTS =
      8192, /* Of windows. Each channel has one of its own, and a wider window a run of these. */
  XDP_LARGEST_FRAME = 2048,
};

enum xdp_op { XDP_SUM, XDP_MIN, XDP_MAX };

/* Keys and values each have 8 bytes for every slot, and a cell's place in both is its first slot's.
 * A key is as it travels, and 0 is blank. After it comes the pending part of the cell's sum, in
 * 32 bits without a sign. Only a copy's first writer changes that, so it needs no atomic
 * instruction. */
enum { PLACE_SIZE = 8 };

/* An element of either map is a bank of places. Within one, the program needs no look-ups. */
struct xdp_banks {
  __u64 size, place_bits;
};

/* One index of one copy. */
struct xdp_line {
  __u64 occupied;  /* A bitmap of its groups. */
  __u64 discarded; /* For min and max, the digest of the values that have lost there. */
};

/* The groups of one width. */
struct xdp_groups {
  __u32 heads, first_slot, count;
};

struct xdp_lease {
  __u64 token; /* As it travels. 0 while the lease is free. */
  __u32 lock;  /* Held for each frame of the receiver. */
  __u32 epoch;
  __u32 writers[2]; /* Frames of rows that are at work on each copy. */
  __u32 first_cell, cells, op;
  __u32 line_size; /* Of all groups with 64-bit values. */
  __u32 all_heads;
  struct xdp_groups groups[3];
  __u32 padding[12];
};

/* 256 rows of a channel's window. */
struct xdp_window_part {
  __u64 seen[WINDOW_SIZE / 64];
  __u32 bitmaps[WINDOW_SIZE];
};

struct xdp_channel {
  __u64 token;
  __u32 lock; /* Held for each frame of rows. */
  __u32 lease, first_seq, max_seq, window, first_part;
  __u32 was_unfinished[2]; /* The last UDP checksum from its sender, and from its receiver. */
  struct recent_acks recent;
  __u32 padding[4];
};

enum {
  XDP_POOLS = 16,
  XDP_POOL_PART = 512, /* Cells. A pool has a run of such parts. */
  XDP_POOL_PARTS = 32,
  XDP_LARGEST_POOL = 8 * XDP_POOL_PART,
  XDP_MOST_MEMBERS = 1024,
  XDP_LARGEST_CHUNK = (XDP_LARGEST_FRAME - HEADER_SIZE - LABEL_SIZE) / 8 * 8,
  /* Of ask_type and ask_reduction. An average is a sum that the controller divides. */
  XDP_FIRST_INTEGER = 1,
  XDP_LAST_INTEGER = 8,
  XDP_REDUCE_SUM = 1,
  XDP_REDUCE_AVERAGE = 5,
};

struct member_set {
  __u64 words[XDP_MOST_MEMBERS / 64];
};

struct xdp_pools {
  struct xdp_pool {
    __u64 token;
    __u32 members, cells, chunk_size, first_cell;
    struct member_set addressed; /* Those whose addresses the controller has. */
  } at[XDP_POOLS];
};

struct xdp_pool_cell {
  __u64 progress; /* The lap, and how many members it still awaits. */
  __u32 lock;     /* Held for each chunk. */
  __u32 operation, count, is_congested, padding[6];
  struct member_set given, wanted;
  __u64 sums[XDP_LARGEST_CHUNK / 8];
};

static inline __u64 progress_of(__u32 lap, __u32 awaited) {
  return (__u64)lap << 32 | awaited;
}

static inline __u32 lap_of(__u64 progress) {
  return (__u32)(progress >> 32);
}

static inline __u32 awaited_of(__u64 progress) {
  return (__u32)progress;
}

static inline bool member_set_has(const struct member_set *set, __u32 member) {
  return set->words[member % XDP_MOST_MEMBERS / 64] >> member % 64 & 1;
}

static inline void member_set_add(struct member_set *set, __u32 member) {
  set->words[member % XDP_MOST_MEMBERS / 64] |= 1ULL << member % 64;
}

/* Where a copy begins among the lines. */
static inline __u32 first_line_of(const struct xdp_lease *lease, __u32 copy) {
  return 2 * lease->first_cell + copy * lease->cells;
}

static inline __u32 width_at(const struct xdp_lease *lease, __u32 slot) {
  return slot < lease->groups[1].first_slot ? 1 : slot < lease->groups[2].first_slot ? 2 : 4;
}

/* Where a copy's cells of one width begin. Each width has a plane of its own, so that those that a
 * task does not use take no cache. */
static inline __u32 plane_of(const struct xdp_lease *lease, __u32 first_line, __u32 width) {
  return first_line * ROW_SLOTS + lease->groups[width / 2].first_slot * lease->cells;
}

/* For a plane of `count` groups. The cells of one index lie side by side. */
static inline __u32 place_in(__u32 plane, __u32 width, __u32 count, __u32 index, __u32 group) {
  return plane + (index * count + group) * width;
}

static inline __u32 place_of_slot(const struct xdp_lease *lease, __u32 first_line, __u32 index,
                                  __u32 slot, __u32 width) {
  const struct xdp_groups *groups = &lease->groups[width / 2];
  return place_in(plane_of(lease, first_line, width), width, groups->count, index,
                  (slot - groups->first_slot) / width);
}

#endif
