/* All that one seed decides of groups. */
#ifndef ASK_SIM_MEETING_H
#define ASK_SIM_MEETING_H

#include "sim/team.h"

enum { MOST_TEAMS = 4, MOST_RANKS = 9, MOST_LEAVES = 3 };

/* Host 0 coordinates, and the leaves come next. Where it is mixed, ranks meet at either level and
 * run on any host, and any switch may lack pools. */
enum venue { AT_SWITCH, AT_RANK_0, WITHOUT_POOLS, BEHIND_LEAVES, MIXED, VENUES };

/* How the jobs are started. Rivals have one name and one run id, or none. */
enum launch {
  SEPARATE_NAMES,
  SEPARATE_RUNS,
  RIVALS_AT_ONCE,
  RIVALS_FAR_APART, /* But all have come before any makes a call. */
  RIVAL_AFTER_JOIN_TIMEOUT,
  SUPERVISED,
  SLOW_RANK,
  SWITCH_REPLACED,
  SWITCH_LOST,
  DISAGREEMENT,
  LAUNCHES
};

struct meeting {
  struct world world;
  enum venue venue;
  enum launch launch;
  size_t leaves, team_count, mishap_count;
  struct team teams[MOST_TEAMS];
  struct mishap mishaps[MOST_MISHAPS];
  uint64_t calm_at;
  bool forgets_connections, shares_memory;
  bool has_wrong_cells, has_unequal_results;
  struct host *retiring; /* Or the switch that is lost. */
};

/* groups.c. Neither starts the team. A twin makes its model's calls, with other values. */
struct team *meeting_draw_team(struct meeting *self, const char *name);
struct team *meeting_draw_twin(struct meeting *self, const struct team *model, uint32_t ranks);
/* Moves calm_at past them. */
void meeting_draw_mishaps(struct meeting *self, bool may_be_fatal);

/* launches.c: draws the teams and what befalls them, and starts them. */
void meeting_launch(struct meeting *self);

/* group_judge.c: runs it, and returns what broke the promise, if anything did. */
struct failure meeting_judge(struct meeting *self, struct tally *tally);

#endif
