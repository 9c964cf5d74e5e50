/* A whole group in one thread: each rank has a context of its own, and calls start on all at once.
 */
#ifndef ASK_TESTS_GROUP_TEAM_H
#define ASK_TESTS_GROUP_TEAM_H

#include "api/harness.h"

#include <ask/allreduce.h>

enum { MOST_RANKS = 9 };
/* In the last two, all ranks share memory but the last. That one then counts as another host. */
enum venue {
  AT_SWITCH,
  AT_RANK_0,
  ON_HOSTS,
  ON_THREADS,
  AT_LEAVES,
  IN_ONE_CONTEXT,
  ON_ONE_HOST,
  ON_TWO_HOSTS,
  TWO_HOSTS_AT_SWITCH,
  VENUES
};

static inline bool has_no_switch(enum venue venue) {
  return venue == ON_HOSTS || venue == ON_ONE_HOST || venue == ON_TWO_HOSTS;
}

struct team_options {
  enum venue venue;
  uint32_t ranks, absent; /* The last few never come. */
  const char *switch_kernels, *rank_kernels;
  uint64_t timeout_ms;
  uint32_t ignoring_shapes;                /* A bit for each such rank. */
  const char *root_backend, *leaf_backend; /* In place of the venue's. */
};

extern struct team {
  uint32_t ranks;
  ask_group *groups[MOST_RANKS];
  ask_switch *root;
  const char *addresses[MOST_RANKS];
} team;

#define CALL(...) ((ask_call_options){.size = sizeof(ask_call_options), __VA_ARGS__})

void team_open(struct team_options options);
void team_close(void);
/* Freed with the team. */
void *team_allocate(size_t size);

ask_call *team_start(uint32_t rank, ask_call_options options);
/* Waits for it, expects success, and closes it. */
void team_finish(uint32_t rank, ask_call *call);
/* One call for each rank. */
void team_run(const ask_call_options *options);
ask_group_info team_info(uint32_t rank);
/* With a barrier, or the error that the rank has had already. */
void assert_rank_fails(uint32_t rank, int status, const char *part);

#endif
