/* Loss recovery and pacing for all that travels in datagrams: rows, a drain's requests and chunks.
 * As in RFC 9002, an item is overdue after a timeout, or sooner once a later one has been answered.
 * Its owner keeps the items, and decides what to send for one that is overdue. */
#ifndef ASK_NET_RECOVERY_H
#define ASK_NET_RECOVERY_H

#include "core/net/congestion.h"
#include "core/net/node.h"

/* An estimate, as in RFC 6298. */
struct round_trip {
  uint64_t smoothed, variation;
};

/* When an item last went out, and its number, which rises with each new one and may wrap. */
struct sending {
  uint64_t at;
  uint32_t number;
};

/* A switch answers some rows sooner than their receiver does the others. */
enum responder { AT_FAR_END, ON_THE_WAY, RESPONDERS };

struct recovery_terms {
  uint64_t round_trip; /* To the far end, as a probe found it. */
  uint64_t shortest_if_overtaken, longest_timeout;
  struct congestion_limits bytes;
  uint32_t first_number;
};

struct recovery {
  struct recovery_terms terms;
  struct round_trip round_trips[RESPONDERS];
  struct sending latest_answered; /* By the far end. */
  unsigned backoff;               /* Doublings of the timeout. */
  unsigned caution;               /* And of that for overtaken items. */
  uint64_t recovering_until;      /* An item that went before this belongs to the last cut. */
  uint64_t cautioned_until;
  struct congestion congestion;
  uint64_t usual_round_trip; /* Of all answers, whoever gave them. */
  uint64_t paced_until, window_used_at, delivered_at;
};

struct timeouts {
  uint64_t usual, if_overtaken;
};

void recovery_init(struct recovery *self, struct recovery_terms terms);

/* Only for an answer that cannot be to another sending of its item. */
void recovery_on_timed_answer(struct recovery *self, struct sending item, enum responder responder,
                              uint64_t now);
/* In place of that, for an answer that may have been held up by something other than the path. */
void recovery_on_held_answer(struct recovery *self, struct sending item);
/* Whether the window and the pace allow a frame now, and the node's sockets take it. If it is only
 * a matter of time, the actor wakes then. */
bool recovery_may_send(const struct recovery *self, size_t bytes_in_flight, const struct node *node,
                       struct actor *actor);
/* `bytes_in_flight` includes these. */
void recovery_on_sent(struct recovery *self, size_t bytes, size_t bytes_in_flight, uint64_t now);
/* Of items that met no congestion. */
void recovery_on_delivery(struct recovery *self, size_t bytes, uint64_t sent_at, uint64_t now);
/* The item was lost or marked. */
void recovery_on_congestion(struct recovery *self, uint64_t sent_at, uint64_t now);
/* In place of that, if nothing at all has been answered since the item went out. */
void recovery_on_silence(struct recovery *self, uint64_t sent_at, uint64_t now);
/* An item that counted as lost was answered before it went again. */
void recovery_on_late_answer(struct recovery *self);
/* An overtaken item was asked for again, and then came twice. */
void recovery_on_needless_repeat(struct recovery *self, uint64_t now);

/* The longest that an answer should take. */
uint64_t recovery_round_trip(const struct recovery *self);
/* They double for each of `repeats`, for an owner whose items back off one by one. */
struct timeouts recovery_timeouts(const struct recovery *self, unsigned repeats);

static inline bool recovery_is_overtaken(const struct recovery *self, struct sending item) {
  const struct sending *latest = &self->latest_answered;
  return item.at < latest->at ||
         (item.at == latest->at && (int32_t)(item.number - latest->number) < 0);
}

/* How many bytes may be in flight. */
static inline size_t recovery_allowed(const struct recovery *self) {
  return congestion_allowed(&self->congestion);
}

#endif
