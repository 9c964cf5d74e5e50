/* The messages that carry counters from senders to receivers, on to the switch, and to whoever
 * inspects it. No result depends on them. */
#ifndef ASK_WIRE_MESSAGES_WATCH_MESSAGES_H
#define ASK_WIRE_MESSAGES_WATCH_MESSAGES_H

#include "core/base/address.h"
#include "core/wire/messages/codec.h"
#include "core/wire/messages/name_sizes.h"

#define REPORT_INTERVAL (500 * MILLISECOND)

/* All of a node's reporters wake together. */
static inline uint64_t next_report_after(uint64_t time) {
  return time - time % REPORT_INTERVAL + REPORT_INTERVAL;
}

static inline uint64_t rate_of(uint64_t count, uint64_t duration) {
  return count * (SECOND / MILLISECOND) / MAX(duration / MILLISECOND, 1);
}

/* Only news is sent, so silence means that nothing moves. */
static inline uint64_t rate_unless_stale(uint64_t rate, uint64_t age) {
  return age < 3 * REPORT_INTERVAL ? rate : 0;
}

struct message_progress {
  uint64_t tuples_acknowledged, rate, resends;
  uint64_t tuples_streamed; /* Of those acknowledged: in records. */
  uint64_t tuples_in;       /* A combiner may hold them all for a long time. */
};

struct message_report {
  uint64_t tuples_sent, tuples_arrived, rate, swaps, resends, slowest_rate;
  uint64_t window, windows; /* Their length in ms, or 0, and how many have passed. */
  uint64_t leaves, cells_in_use;
  uint64_t is_idle; /* No sender has had a tuple for a while, so others may have its cells. */
  uint32_t partition, senders, joined, finished, slowest_rank;
  ask_address slowest; /* Of no kind, if no sender is at work. */
};

struct message_summary {
  char backend[BACKEND_NAME_SIZE];
  uint32_t cells, cells_leased, leases, channels, groups;
  uint64_t leases_granted, leases_refused, tuples_sent, tuples_arrived;
  uint64_t tasks_failed[ASK_STATUS_SLOTS];
  bool retiring;
  ask_capabilities offer; /* Only what tells which work it takes. */
};

struct message_tenant {
  char name[NAME_SIZE];
  uint64_t id, age, calls;
  uint32_t cells;
  bool is_group;
  ask_address address;
  struct message_report report;
};

void code_progress(struct codec *codec, struct message_progress *progress);
void code_report(struct codec *codec, struct message_report *report);
void code_summary(struct codec *codec, struct message_summary *summary);
void code_tenant(struct codec *codec, struct message_tenant *tenant);

#endif
