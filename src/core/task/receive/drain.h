/* One swap: the idle copy may get seeds, the switch moves to the next epoch, and the copy that it
 * left is read and then cleared. Every request names its epoch and may be repeated, and every reply
 * is taken at most once. */
#ifndef ASK_TASK_RECEIVE_DRAIN_H
#define ASK_TASK_RECEIVE_DRAIN_H

#include "core/net/probe.h"
#include "core/net/recovery.h"
#include "core/task/receive/hot_keys.h"

/* A stripe that needs several replies is split while the congestion window has room. */
enum { FIRST_STRIPES = 16, MOST_STRIPES = 1024 };

/* A range of cells with at most one request in flight. */
struct stripe {
  uint32_t at, end;
  uint64_t asked_at; /* NEVER while it waits for its turn. */
  uint32_t occupied; /* With full rows: the groups at `at` whose values are still to be read. */
  uint8_t number;    /* Likewise: where their keys are. */
};

struct drain {
  struct node *node;
  const struct probe *path;
  ask_op op;
  /* Takes the occupied cells of one index, in the copy of the epoch before `epoch`. */
  void (*on_cells)(struct drain *drain, const struct short_tuple *cells, size_t count);
  struct geometry geometry;
  bool full_rows;
  uint32_t cells;

  uint8_t stage; /* The type of the frames that it now sends, or 0 while idle. */
  bool is_last;  /* The lease ends with it, so nothing needs clearing. */
  uint32_t epoch;
  const struct seed *seeds;
  uint64_t progress_at;
  unsigned repeats; /* Since then. */
  struct recovery recovery;
  uint32_t count, in_flight; /* Of the stripes that are not done. */
  uint64_t oldest_asked_at;  /* Or earlier. */
  struct stripe stripes[MOST_STRIPES];
  uint32_t keys[FIRST_STRIPES][ROW_SLOTS];

  bool is_malformed;  /* A reply was. */
  uint64_t discarded; /* By the cells that this swap has read: see digest.h. */
};

void drain_init(struct drain *drain, struct node *node, const struct probe *path,
                const struct message_terms *terms, ask_op op,
                void (*on_cells)(struct drain *, const struct short_tuple *, size_t));
/* Only while idle: the switch must not return to a copy until all of it is cleared. The seeds,
 * which may be NULL, are keys that have arrived in rows. */
void drain_begin(struct drain *drain, const struct seed *seeds, bool is_last);
void drain_on_reply(struct drain *drain, const struct frame *frame);
/* Sends the requests that may go, and repeats those that are overdue. */
void drain_step(struct drain *drain, struct actor *actor);

/* Whether its requests have gone unanswered for too long. If not yet, the actor wakes then. */
bool drain_has_stalled(const struct drain *drain, struct actor *actor, uint64_t shortest_stall);

static inline bool drain_idle(const struct drain *drain) {
  return !drain->stage;
}

#endif
