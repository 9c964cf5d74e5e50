/* The programs of a group's ranks: they do with the core what src/api does for a real caller. */
#ifndef ASK_SIM_TEAM_H
#define ASK_SIM_TEAM_H

#include "core/group/rank/rank.h"
#include "sim/exercise.h"
#include "sim/faults.h"

enum { MOST_EXERCISES = 10 };

/* What a rank does before an exercise. */
enum boundary { GOES_ON, AWAITS_ITS_CALLS, JOINS_ANEW, JOINS_BEFORE_LEAVING };

/* How a rank's call differs from the others'. */
enum oddity { NOT_ODD, ODD_LENGTH, ODD_SHAPE, ODD_COLLECTIVE, ODDITIES };

struct player {
  struct host *host, *meets_at;
  uint64_t starts_at, cancels_at, longest_pause;
  bool staggers, shares_memory, is_absent;
  enum oddity oddity; /* In the team's odd exercise. */

  struct program program;
  struct team *team;
  struct group_rank *rank, *former_rank;
  struct attempt *attempts[MOST_EXERCISES];
  bool has_started[MOST_EXERCISES], is_leaving;
  size_t first, end; /* The exercises that it may have under way. */
  uint64_t next_call_at, ended_at;
  enum fate fate;
  struct failure failure;
};

struct team {
  const char *name;
  uint32_t ranks;
  bool is_at_rank_0;
  struct player *players;
  size_t exercise_count;
  struct exercise exercises[MOST_EXERCISES];
  enum boundary boundaries[MOST_EXERCISES];
  const char *run; /* May be NULL. */
  size_t number;   /* Among the world's teams. */
  bool settles;
  const struct exercise *odd_exercise;   /* May be NULL. */
  bool may_fail, must_succeed;           /* Whatever mishaps there have been. */
  void (*on_failure)(struct team *team); /* For the first rank that fails or is killed. */

  uint32_t starters[MOST_EXERCISES];
  uint64_t exact_calls, progress_at, stopped_at;
  bool has_orphans;
  struct failure wrong;
};

/* Takes the fields above each struct's blank line. */
void team_start(struct team *team);
/* Kills its ranks, as a supervisor does. It may miss those whose group has formed. */
void team_stop(struct team *team, bool spares_some);
/* After the world. */
void team_free(struct team *team);
/* Runs a team that nothing may fail, and says so if anything does. */
bool team_succeeds(struct team *team, struct world *world);

/* Returns what broke the promise, if anything did. */
struct failure groups_run_seed(uint64_t seed, bool verbose, struct tally *tally);
/* These print a table, and return whether it is as promised. */
bool fat_tree_report(size_t array_size);
bool hosts_report(uint32_t ranks, size_t array_size);
bool bits_report(uint64_t runs);

#endif
