/* Loss recovery for all that travels in datagrams: rows, a drain's requests and chunks. As in RFC
 * 9002, an item is overdue after a timeout, or sooner once a later one has been answered. Its owner
 * keeps the items, and decides what to send for one that is overdue. */
#ifndef ASK_NET_RECOVERY_H
#define ASK_NET_RECOVERY_H

#include "core/net/congestion.h"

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
  struct congestion_limits items;
  uint32_t first_number;
};

struct recovery {
  struct recovery_terms terms;
  struct round_trip round_trips[RESPONDERS];
  struct sending latest_answered; /* By the far end. */
  unsigned backoff;               /* Doublings of the timeout. */
  unsigned caution;               /* And of that for overtaken items. */
  /* An item before these belongs to the last cut, and to the last rise in caution. */
  uint32_t recovering_until, cautioned_until;
  struct congestion congestion;
};

struct timeouts {
  uint64_t usual, if_overtaken;
};

void recovery_init(struct recovery *self, struct recovery_terms terms);

/* Only for an answer that cannot be to another sending of its item. */
void recovery_on_timed_answer(struct recovery *self, struct sending item, enum responder responder,
                              uint64_t now);
/* Of items that met no congestion. No item before `oldest` is awaited any more. */
void recovery_on_delivery(struct recovery *self, uint32_t items, uint32_t oldest);
/* The item was lost or marked. `next` is the number of the next new one. */
void recovery_on_congestion(struct recovery *self, uint32_t number, uint32_t next);
/* In place of that, if nothing at all has been answered since the item went out. */
void recovery_on_silence(struct recovery *self, uint32_t number, uint32_t next);
/* An item that counted as lost was answered before it went again. */
void recovery_on_late_answer(struct recovery *self);
/* An overtaken item was asked for again, and then came twice. */
void recovery_on_needless_repeat(struct recovery *self, uint32_t oldest, uint32_t next);

/* The longest that an answer should take. */
uint64_t recovery_round_trip(const struct recovery *self);
/* They double for each of `repeats`, for an owner whose items back off one by one. */
struct timeouts recovery_timeouts(const struct recovery *self, unsigned repeats);

static inline bool recovery_is_overtaken(const struct recovery *self, struct sending item) {
  const struct sending *latest = &self->latest_answered;
  return item.at < latest->at ||
         (item.at == latest->at && (int32_t)(item.number - latest->number) < 0);
}

/* How many items may be in flight. */
static inline uint32_t recovery_allowed(const struct recovery *self) {
  return self->congestion.allowed;
}

#endif
