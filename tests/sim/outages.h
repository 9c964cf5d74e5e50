/* What a task must outlive, and end exact. */
#ifndef ASK_SIM_OUTAGES_H
#define ASK_SIM_OUTAGES_H

#include "sim/faults.h"

enum { MOST_OUTAGES = 4 };

enum outage_kind {
  OUTAGE_UDP_BLOCKED,
  OUTAGE_SWITCH_RESTARTS,
  OUTAGE_SWITCH_GARBLES,
  OUTAGE_BLOCK_CHANGES, /* The one that no task outlives: TCP has missed it, and the digest must
                           not. */
  OUTAGE_CONNECTIONS_RESET,
  OUTAGE_CONNECTIONS_VANISH,
  OUTAGE_KINDS
};

struct outage {
  enum outage_kind kind;
  struct host *host;
  uint64_t at, lasts;
  bool spares_keys;
};

/* For one that an event sets off. */
void outage_plan(struct outage *outage, uint64_t delay);
/* Plans it, and returns when it is over. The digest cannot see the key of a sum that cancels. */
uint64_t draw_outage(struct world *world, struct outage *outage, bool sums_may_cancel);

#endif
