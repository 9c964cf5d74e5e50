/* The control messages of groups, between a rank and its coordinator. A leaf passes them on. */
#ifndef ASK_WIRE_MESSAGES_GROUP_MESSAGES_H
#define ASK_WIRE_MESSAGES_GROUP_MESSAGES_H

#include "core/wire/messages/codec.h"
#include "core/wire/messages/name_sizes.h"

#include <ask/backend.h>
#include <string.h>

enum { PEERS_A_MESSAGE = 32, MOST_KERNELS = 256, MOST_NEIGHBOURS = 128 };

/* Chunks are numbered in each lane. A call that waits for a rank holds up only its own. */
enum lane_kind {
  LANE_IN_ORDER, /* Untagged calls, which begin as they are made. */
  LANE_AGREED,   /* The others, which begin on the coordinator's orders. */
  LANES
};

struct message_enter {
  char group[NAME_SIZE], run[NAME_SIZE];
  uint32_t rank, ranks;
  uint64_t timeout, join_timeout;
  uint64_t process;                    /* Random, and the same for all of a process's ranks. */
  bool is_unique;                      /* No other job can come with this name and run. */
  bool requires_switch, avoids_switch; /* Neither, under `auto`. */
  bool is_at_rank_0, compares_shapes, is_relayed;
  uint64_t resumes; /* The token of a group that has given up its switch, or 0. */
  uint64_t leaf;    /* The same for the ranks behind one leaf that has a pool for them, else 0. */
};

/* For how long a switch may be silent. The group then goes on without it, before anyone is blamed.
 */
static inline uint64_t patience_with_switch(uint64_t timeout) {
  return MIN(timeout - timeout / 4, 30 * SECOND);
}

static inline bool is_same_group(const struct message_enter *one,
                                 const struct message_enter *other) {
  return strcmp(one->group, other->group) == 0 && strcmp(one->run, other->run) == 0;
}

/* For messages, which must have room for two. */
struct title {
  char text[256];
};

/* Such as `group "training" of run "7"`. */
struct title group_title(const struct message_enter *terms);
/* Such as `run "7"`, or `no run id`. */
struct title run_title(const struct message_enter *terms);

struct message_admitted {
  uint64_t probe_token;                              /* 0 if the switch has no cells. */
  char backend[BACKEND_NAME_SIZE], fault[NAME_SIZE]; /* Of the switch that the rank has dialled. */
};

/* A rank that can send no chunks to its switch has no need of UDP. */
static inline bool needs_probe(const struct message_enter *terms,
                               const struct message_admitted *admitted) {
  return !terms->avoids_switch && admitted->probe_token;
}

/* Each id is a hash of a kernel's name and its elements' size. */
struct kernel_set {
  uint32_t count, ids[MOST_KERNELS];
};

struct message_ready {
  ask_address address; /* Where it listens for the other ranks. It knows only the port. */
  uint32_t frame_limit;
  uint64_t round_trip; /* To the root switch. */
  uint64_t host, bell; /* As in shared_memory.h, or 0. */
  struct kernel_set in_rank, in_leaf;
};

struct rank_place {
  ask_address address;
  uint64_t bell;
  uint16_t leader; /* The lowest rank that it shares memory with, which sends for them all. */
  uint16_t member; /* Of the root switch, which is the same for all ranks behind one leaf. */
};

struct message_peers {
  uint32_t first, count;
  struct rank_place places[PEERS_A_MESSAGE];
};

struct butterfly_sizes {
  uint32_t radix, slots;
};

/* A place in a pool. Without a generation there is no pool. */
struct pool_place {
  uint64_t generation, member_generation;
  uint32_t member, members;
  uint32_t slots;     /* Of each lane. */
  uint32_t index;     /* Of a pool of words, in its device. */
  ask_address device; /* Of kind ADDRESS_NONE for any other pool. */
};

struct message_formed {
  uint64_t token; /* That the ranks show each other. */
  struct butterfly_sizes at_hosts;
  uint32_t chunk_size; /* In the switch. */
  bool has_leaves, compares_shapes;
  bool would_expose; /* It has no pool, since the switch reads only clear frames. */
  struct pool_place at_switch;
  bool is_full_pool;
  uint16_t pool_reductions[16]; /* Of any other, as in ask_capabilities. */
  struct kernel_set in_switches, in_ranks;
  uint32_t leaf_members, leaf_member; /* For a leaf: its hosts, and this one's place among them. */
  char backend[BACKEND_NAME_SIZE];
};

/* What the ranks must agree on. */
struct signature {
  uint8_t collective, type, reduction, algorithm;
  bool fixed_point, wrap;
  uint32_t root, element_size;
  uint64_t count;
  char kernel[NAME_SIZE], tag[NAME_SIZE], shape[NAME_SIZE];
};

uint64_t signature_hash(const struct signature *signature, uint64_t seed);

/* A call that needs the coordinator's order. */
struct message_post {
  uint64_t name; /* A hash of its tag, or its number among the untagged calls. */
  struct signature signature;
  uint64_t pairs;
  bool gives_zero; /* In a sparse sum of integers. A switch could lose that pair unnoticed. */
};

/* Where a rank is. From these the coordinator learns of untagged calls that cannot end. */
struct message_standing {
  uint64_t completed, orders; /* So far. */
  uint64_t made, awaited;     /* Of its untagged calls: the last, and the first that is pending. */
  struct signature signature; /* Of that. */
  bool has_ordered_calls, is_leaving;
  /* It begins no call in order until it hears where the group goes on without its switch. */
  bool is_halted;
  uint64_t last_in_switch, oldest_chunks[LANES];
};

struct doubted_range {
  uint64_t first, end;
  uint64_t hash; /* Of which elements in it are doubted. */
};

/* With an empty range, the root says that its result stands. */
struct message_redo {
  uint64_t sequence, seed; /* As in the call's setting. */
  struct doubted_range range;
  bool blames_switch;
};

/* What all ranks do at the same place among their agreed calls. */
struct message_order {
  uint64_t number; /* From 1. */
  uint64_t heard_by_all;
  uint8_t kind;
  union {
    struct {
      uint64_t name, all_pairs;
      bool gives_zero;
    } go;
    struct message_redo redo;
    struct {
      uint64_t last_in_switch; /* Later untagged calls run on the hosts, as all agreed ones do. */
      bool has_lost_switch;    /* So the hosts also stand in for it, from these chunks on. */
      uint64_t first_chunks[LANES];
    } move;
  };
};

enum order_kind { ORDER_GO, ORDER_REDO, ORDER_MOVE };

void code_enter(struct codec *codec, struct message_enter *enter);
void code_admitted(struct codec *codec, struct message_admitted *admitted);
void code_ready(struct codec *codec, struct message_ready *ready);
void code_peers(struct codec *codec, struct message_peers *peers);
void code_formed(struct codec *codec, struct message_formed *formed);
void code_post(struct codec *codec, struct message_post *post);
void code_standing(struct codec *codec, struct message_standing *standing);
void code_order(struct codec *codec, struct message_order *order);
void code_redo(struct codec *codec, struct message_redo *redo);

#endif
