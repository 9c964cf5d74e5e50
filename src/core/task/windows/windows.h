/* A receiver's windows. All open ones share a store. To close some, or to save them, it cuts that
 * store, and no round counts meanwhile. So the state file always has totals and positions that
 * belong together. */
#ifndef ASK_TASK_WINDOWS_WINDOWS_H
#define ASK_TASK_WINDOWS_WINDOWS_H

#include "core/task/members/counting.h"
#include "core/task/windows/closing.h"
#include "core/task/windows/cut.h"
#include "core/task/windows/run.h"

struct windows {
  struct members *members;
  struct store_config config;
  struct vault *vault; /* Or NULL. */
  struct store *store;
  size_t charged;
  uint64_t digest; /* Its store's digest is this more than the members' is. */
  struct open_window *open;
  struct history history;
  struct run run;
  uint64_t live_at;          /* When a live window last got a tuple. */
  uint64_t judge_at, cut_at; /* Neither happens before these. */

  struct cut *cut;
  enum { CUT_SEALS, CUT_RUNS, CUT_IS_READ } cut_stage;
  uint64_t cut_began_at;
  struct result_terms result; /* As they were at the cut. */
  size_t given;
  bool is_given; /* The program has that last one. */
  uint64_t given_at;

  bool is_wanted; /* The program waits for a window. */
  bool is_stopping, is_ending, is_last_cut, is_over;
  bool is_forgotten; /* Its state file is removed. */
  uint64_t complete, incomplete, lost;
};

/* Takes over the vault, and reads it. It sets the party's failure, and is NULL without memory. */
struct windows *windows_open(struct members *members, const struct store_config *config,
                             struct vault *vault);
/* Accepts NULL. */
void windows_close(struct windows *self);

bool windows_take_rounds(const struct windows *self);
/* Takes over the blocks of a round that has counted. */
void windows_add(struct windows *self, struct block_queue *blocks, uint64_t discarded);
/* It may fail the party. */
void windows_step(struct windows *self);
void windows_stop(struct windows *self);

/* Says that the program has dealt with the last one, and wants the next. */
void windows_ask(struct windows *self);
/* The program has had one for long, and meanwhile nothing can be saved. */
bool windows_are_stuck(const struct windows *self);
/* Whether windows_give() has an answer. */
bool windows_are_ready(const struct windows *self);
/* Returns NULL after the last, or if it fails the party. */
const struct closed_window *windows_give(struct windows *self);
/* The one that the program has, or NULL. */
const struct closed_window *windows_current(const struct windows *self);
void windows_stats(const struct windows *self, ask_stats *stats);

#endif
