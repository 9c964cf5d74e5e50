/* Adds a group's chunks into the cells of its pool. The controller sends the results. */
#ifndef ASK_XDP_CHUNKS_H
#define ASK_XDP_CHUNKS_H

#include "backends/xdp/kernel/maps.h"
#include "core/group/pool/laps.h"

struct chunk_label {
  __be16 zero;
  __u8 type, reduction;
  __be16 count, member, unused;
  __u8 algorithm, flags;
};

/* Returns XDP_POOLS if no pool has the token. */
__noinline __u32 find_pool(__u64 token) {
  const struct xdp_pools *pools = element(&ask_pools, 0);
  for (__u32 index = 0; pools && index < XDP_POOLS; index++)
    if (READ_ONCE(pools->at[index].token) == token)
      return index;
  return XDP_POOLS;
}

static __always_inline bool is_an_integer_sum(const struct chunk_label *label) {
  return !label->zero && label->type >= XDP_FIRST_INTEGER && label->type <= XDP_LAST_INTEGER &&
         (label->reduction == XDP_REDUCE_SUM || label->reduction == XDP_REDUCE_AVERAGE) &&
         !(label->flags & LABEL_SPARSE);
}

/* The types come in pairs, and each pair is twice as wide as the last. */
static __always_inline __u32 width_of(const struct chunk_label *label) {
  return 1U << (__u32)(label->type - XDP_FIRST_INTEGER) / 2;
}

/* Adds all the elements of a word at once. Their top bits are left out of the addition, so no carry
 * reaches a neighbour. Elements past the chunk's end get what lay on the desk, and are never read.
 * A function of its own, so that the verifier goes through its loop once. */
__noinline int add_words(struct xdp_pool_cell *cell, union frame *frame, __u32 size, __u64 tops,
                         __u64 kept) {
  if (!cell || !frame)
    return 0;
  const __u32 *halves = (const __u32 *)(frame->bytes + HEADER_SIZE + LABEL_SIZE);
  for (__u32 i = 0; i < XDP_LARGEST_CHUNK / 8 && 8 * i < size; i++) {
    __u64 left = cell->sums[i] & kept, right = halves[2 * i] | (__u64)halves[2 * i + 1] << 32;
    cell->sums[i] = ((left & ~tops) + (right & ~tops)) ^ ((left ^ right) & tops);
  }
  return 0;
}

static __always_inline __u64 top_bits_of(__u32 width) {
  return width == 1   ? 0x8080808080808080
         : width == 2 ? 0x8000800080008000
         : width == 4 ? 0x8000000080000000
                      : 0x8000000000000000;
}

/* A full barrier, for the controller, which reads without the lock. */
static __always_inline void publish(struct xdp_pool_cell *cell, __u32 lap, __u32 awaited) {
  __sync_lock_test_and_set(&cell->progress, progress_of(lap, awaited));
}

/* With the cell's lock. Returns whether this chunk made it whole. */
static __always_inline bool add_once(const struct xdp_pool *pool, struct xdp_pool_cell *cell,
                                     union frame *frame, bool is_congested) {
  const struct chunk_label *label = (void *)(frame->bytes + HEADER_SIZE);
  __u32 lap = bpf_ntohl(frame->header.epoch), member = bpf_ntohs(label->member);
  __u32 operation = label->type << 8 | label->reduction, count = bpf_ntohs(label->count);
  bool is_first = lap_may_begin(lap, lap_of(cell->progress), !awaited_of(cell->progress));
  if (is_first) {
    publish(cell, lap, pool->members);
    cell->operation = operation;
    cell->count = count;
    cell->is_congested = false;
    cell->given = cell->wanted = (struct member_set){0};
  }
  __u32 awaited = awaited_of(cell->progress);
  if (lap != lap_of(cell->progress) || !awaited || member_set_has(&cell->given, member) ||
      operation != cell->operation || count != cell->count)
    return false;
  add_words(cell, frame, count * width_of(label), top_bits_of(width_of(label)),
            is_first ? 0 : ~0ULL);
  member_set_add(&cell->given, member);
  if (label->flags & LABEL_WANTED)
    member_set_add(&cell->wanted, member);
  cell->is_congested |= is_congested;
  publish(cell, lap, awaited - 1);
  return awaited == 1;
}

static __always_inline bool fits(const struct xdp_pool *pool, const union frame *frame) {
  const struct chunk_label *label = (void *)(frame->bytes + HEADER_SIZE);
  if (!is_an_integer_sum(label))
    return false;
  __u32 size = bpf_ntohs(label->count) * width_of(label);
  return bpf_ntohl(frame->header.index) < pool->cells && bpf_ntohs(label->member) < pool->members &&
         size <= pool->chunk_size &&
         HEADER_SIZE + LABEL_SIZE + size <= bpf_ntohs(frame->header.size);
}

/* Takes the chunk on the desk. What passes reaches the controller: the chunk that makes a cell
 * whole, one whose cell is locked, and one of a member whose address the controller lacks. */
__noinline int take_chunk(int is_congested) {
  struct desk *desk = element(&ask_desks, 0);
  const struct xdp_pools *pools = element(&ask_pools, 0);
  if (!desk || !pools)
    return XDP_PASS;
  const struct frame_header *header = &desk->in.header;
  const struct chunk_label *label = (void *)(header + 1);
  __u64 index = find_pool(header->token);
  barrier_var(index);
  if (index >= XDP_POOLS)
    return XDP_PASS;
  const struct xdp_pool *pool = &pools->at[index];
  struct xdp_pool_cell *cell =
      element(&ask_pool_cells, READ_ONCE(pool->first_cell) +
                                   bpf_ntohl(header->index) % MAX(READ_ONCE(pool->cells), 1));
  if (!cell || !try_lock(&cell->lock))
    return XDP_PASS;
  /* The controller clears a token and then waits for each lock, so from here on the pool stays. */
  bool passes = READ_ONCE(pool->token) != header->token || !fits(pool, &desk->in) ||
                !member_set_has(&pool->addressed, bpf_ntohs(label->member)) ||
                add_once(pool, cell, &desk->in, is_congested || header->flags & FLAG_CONGESTED);
  unlock(&cell->lock);
  return passes ? XDP_PASS : XDP_DROP;
}

#endif
