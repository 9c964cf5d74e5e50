/* What a seed draws for tasks and groups alike: hosts, the weather and mishaps. */
#ifndef ASK_SIM_FAULTS_H
#define ASK_SIM_FAULTS_H

#include "sim/world.h"

#define SIM_TIMEOUT (30 * SECOND)
#define CANCEL_REASON "the simulator cancelled it"
#define BROKEN(...) fail(broken, ASK_ERROR_CORRUPT, __VA_ARGS__)

enum { MOST_MISHAPS = 4 };

enum fate { FATE_PENDING, FATE_SUCCEEDED, FATE_FAILED, FATE_KILLED };

enum mishap_kind {
  MISHAP_PARTITION,
  MISHAP_FREEZE,
  MISHAP_KILL,
  MISHAP_POWER_CUT,
  MISHAP_LOST_REGISTERS,
  MISHAP_FLIPPED_BIT,
  MISHAP_KINDS
};

struct mishap {
  enum mishap_kind kind;
  struct host *host;
  uint64_t at, lasts;
  bool is_fatal; /* The host's tasks may fail. A short partition or freeze is no excuse. */
};

struct tally {
  uint64_t runs, exact, failed_loudly, tuples, history;
  uint64_t exact_calls, ranks_failed_loudly, fleet_rows;
};

uint64_t draw_time(struct random *random, uint64_t longest);
void draw_network(struct world *world);
/* It is not yet booted. */
void draw_host(struct host *host, struct random *random);
struct host *any_worker(struct world *world);
/* Plans it, and returns when it is over. */
uint64_t draw_mishap(struct world *world, struct mishap *mishap, bool may_be_fatal, bool may_flip);

/* Runs the world until it rests, by when no host may hold anything. */
void judge_world(struct world *world, struct tally *tally, struct failure *broken);

#endif
