/* The control messages of groups, between a rank and its coordinator. A leaf passes them on. */
#ifndef ASK_WIRE_GROUP_MESSAGES_H
#define ASK_WIRE_GROUP_MESSAGES_H

#include "core/wire/codec.h"
#include "core/wire/name_sizes.h"

#include <ask/backend.h>
#include <string.h>

enum { PEERS_A_MESSAGE = 32 };

struct message_enter {
  char group[NAME_SIZE], run[NAME_SIZE];
  uint32_t rank, ranks;
  uint64_t timeout, join_timeout;
  uint64_t process;                    /* Random, and the same for all of a process's ranks. */
  bool is_unique;                      /* No other job can come with this name and run. */
  bool requires_switch, avoids_switch; /* Neither, under `auto`. */
  bool is_relayed;
  uint64_t leaf; /* The same for the ranks behind one leaf that has a pool for them, else 0. */
};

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

struct message_ready {
  ask_address address; /* Where it listens for the other ranks. It knows only the port. */
  uint32_t frame_limit;
  uint64_t round_trip; /* To the root switch. */
};

struct message_peers {
  uint32_t first, count;
  ask_address addresses[PEERS_A_MESSAGE];
};

struct butterfly_sizes {
  uint32_t radix, slots;
};

/* A place in a pool. Without a generation there is no pool. */
struct pool_place {
  uint64_t generation, member_generation;
  uint32_t member, slots;
  uint32_t index;     /* Of a pool of words, in its device. */
  ask_address device; /* Of kind ADDRESS_NONE for any other pool. */
};

struct message_formed {
  uint64_t token; /* That the ranks show each other. */
  struct butterfly_sizes at_hosts;
  uint32_t chunk_size; /* In the switch. */
  bool has_leaves;
  bool would_expose; /* It has no pool, since the switch reads only clear frames. */
  struct pool_place at_switch;
  uint32_t leaf_members, leaf_member; /* For a leaf: its ranks, and this one's place among them. */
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

struct message_post {
  uint64_t call; /* The rank's own number for it, from 1. */
  struct signature signature;
  uint64_t pairs;
  bool rank_has_kernel;
  bool
      may_use_switch; /* The rank has its replica, if it needs one, and its leaf can do the call. */
};

struct message_go {
  uint64_t call, all_pairs;
  bool on_hosts, survey_on_hosts;
};

struct doubted_range {
  uint64_t first, end;
  uint64_t hash; /* Of which elements in it are doubted. */
};

/* With an empty range, the root says that its result stands. */
struct message_redo {
  uint64_t sequence; /* The call's place among those that have begun, from 1. */
  struct doubted_range range;
  bool is_of_root; /* So no other rank will ask. */
};

void code_enter(struct codec *codec, struct message_enter *enter);
void code_admitted(struct codec *codec, struct message_admitted *admitted);
void code_ready(struct codec *codec, struct message_ready *ready);
void code_peers(struct codec *codec, struct message_peers *peers);
void code_formed(struct codec *codec, struct message_formed *formed);
void code_post(struct codec *codec, struct message_post *post);
void code_go(struct codec *codec, struct message_go *go);
void code_redo(struct codec *codec, struct message_redo *redo);

#endif
