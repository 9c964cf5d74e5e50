#include "core/net/window.h"

/* Fits the socket buffer that an unprivileged process gets by default. */
#define MOST_BYTES_IN_FLIGHT (192 * KIB)
#define FIRST_BYTES_IN_FLIGHT (16 * KIB)
#define FEWEST_BYTES_IN_FLIGHT (1 * KIB)

#define SHORTEST_TIMEOUT_IF_OVERTAKEN (250 * MICROSECOND)

static uint32_t items_in(size_t bytes, size_t item_size) {
  return (uint32_t)MAX(2, MIN(bytes / item_size, WINDOW_SIZE));
}

void window_init(struct window *window, size_t item_size, uint64_t round_trip,
                 uint64_t longest_timeout, struct block_queue *acknowledged) {
  struct congestion_limits items = {items_in(FEWEST_BYTES_IN_FLIGHT, item_size),
                                    items_in(FIRST_BYTES_IN_FLIGHT, item_size),
                                    items_in(MOST_BYTES_IN_FLIGHT, item_size)};
  *window = (struct window){.acknowledged = acknowledged, .oldest = FIRST_SEQ, .next = FIRST_SEQ};
  recovery_init(&window->recovery,
                (struct recovery_terms){round_trip, SHORTEST_TIMEOUT_IF_OVERTAKEN, longest_timeout,
                                        items, FIRST_SEQ});
}

void window_stop(struct window *window, struct block_queue *out) {
  block_queue_move(out, &window->blocks);
  window->unsent = NULL;
  window->oldest = window->next;
  window->in_flight = window->lost = 0;
}

void window_append(struct window *window, struct block *block) {
  block_queue_push(&window->blocks, block);
  if (!window->unsent)
    window->unsent = block;
}

uint8_t *window_peek(const struct window *window, size_t *left) {
  if (!window->unsent || window->in_flight >= recovery_allowed(&window->recovery) ||
      window->next - window->oldest >= WINDOW_SIZE)
    return NULL;
  *left = window->unsent->size - window->unsent_at;
  return window->unsent->bytes + window->unsent_at;
}

struct window_item *window_take(struct window *window, size_t size, uint64_t now) {
  if (!window_awaits_ack(window))
    window->waiting_since = now;
  struct window_item *item = &window->items[window->next % WINDOW_SIZE];
  *item = (struct window_item){.data = window->unsent->bytes + window->unsent_at,
                               .sent_at = now,
                               .seq = window->next++,
                               .size = (uint16_t)size};
  window->in_flight++;
  window->unsent_at += (uint32_t)size;
  if (window->unsent_at == window->unsent->size) {
    item->ends_block = true;
    window->unsent = window->unsent->next;
    window->unsent_at = 0;
  }
  return item;
}

struct window_item *window_take_lost(struct window *window, uint64_t now) {
  if (!window->lost || window->in_flight >= recovery_allowed(&window->recovery))
    return NULL;
  while (window->items[window->next_lost % WINDOW_SIZE].state != ITEM_LOST)
    window->next_lost++;
  struct window_item *item = &window->items[window->next_lost % WINDOW_SIZE];
  item->state = ITEM_IN_FLIGHT;
  item->resent = true;
  item->sent_at = now;
  window->lost--;
  window->in_flight++;
  return item;
}

static struct sending sending_of(const struct window_item *item) {
  return (struct sending){item->sent_at, item->seq};
}

static void acknowledge(struct window *window, struct window_item *item) {
  if (item->state == ITEM_LOST) {
    /* It was only late, so the timeout that cut the window was a mistake. */
    MARK("sender: ACK after the timeout");
    recovery_on_late_answer(&window->recovery);
    window->lost--;
  } else {
    window->in_flight--;
  }
  item->state = ITEM_ACKED;
}

void window_on_acks(struct window *window, const struct frame *frame, uint64_t now) {
  uint32_t acked = 0, last_seq = 0;
  const struct window_item *timed = NULL; /* An ACK of a resent item cannot be timed. */
  for (size_t at = 0; at + ACK_SIZE <= frame->body_size; at += ACK_SIZE) {
    uint32_t first = load_be32(frame->body + at);
    for (uint32_t bits = load_be32(frame->body + at + 4); bits; bits &= bits - 1) {
      uint32_t seq = first + (uint32_t)__builtin_ctz(bits);
      struct window_item *item = &window->items[seq % WINDOW_SIZE];
      if (seq - window->oldest >= window->next - window->oldest || item->state == ITEM_ACKED)
        continue;
      acknowledge(window, item);
      acked++;
      last_seq = seq;
      timed = item->resent ? timed : item;
    }
  }
  if (!acked)
    return;

  enum responder responder = frame->header.flags & FLAG_ABSORBED ? ON_THE_WAY : AT_FAR_END;
  if (timed)
    recovery_on_timed_answer(&window->recovery, sending_of(timed), responder, now);
  window->waiting_since = now;
  window->timeouts_in_a_row = 0;
  MARK_IF(frame->header.flags & FLAG_CONGESTED, "sender: congestion mark");
  if (frame->header.flags & FLAG_CONGESTED)
    recovery_on_congestion(&window->recovery, last_seq, window->next);
  else
    recovery_on_delivery(&window->recovery, acked, window->oldest);

  for (; window_awaits_ack(window); window->oldest++) {
    const struct window_item *item = &window->items[window->oldest % WINDOW_SIZE];
    if (item->state != ITEM_ACKED)
      break;
    if (item->ends_block)
      block_queue_push(window->acknowledged, block_queue_pop(&window->blocks));
  }
}

static bool overtaken(const struct window *window, const struct window_item *item) {
  return recovery_is_overtaken(&window->recovery, sending_of(item));
}

static uint64_t expiry_of(const struct window *window, const struct window_item *item,
                          struct timeouts timeouts) {
  if (item->state != ITEM_IN_FLIGHT)
    return NEVER;
  return item->sent_at + (overtaken(window, item) ? timeouts.if_overtaken : timeouts.usual);
}

void window_expire(struct window *window, uint64_t now) {
  struct timeouts timeouts = recovery_timeouts(&window->recovery, 0);
  bool silence = false;
  for (uint32_t seq = window->oldest; seq != window->next; seq++) {
    struct window_item *item = &window->items[seq % WINDOW_SIZE];
    if (expiry_of(window, item, timeouts) > now)
      continue;
    MARK_IF(overtaken(window, item), "sender: early resend");
    item->state = ITEM_LOST;
    window->in_flight--;
    window->lost++;
    if (!silence && window->waiting_since <= item->sent_at) {
      MARK("sender: backs off");
      silence = true;
      window->timeouts_in_a_row++;
      recovery_on_silence(&window->recovery, seq, window->next);
    } else if (!silence) {
      recovery_on_congestion(&window->recovery, seq, window->next);
    }
  }
  window->next_lost = window->oldest;
}

uint64_t window_next_expiry(const struct window *window) {
  struct timeouts timeouts = recovery_timeouts(&window->recovery, 0);
  uint64_t soonest = NEVER;
  for (uint32_t seq = window->oldest; seq != window->next; seq++) {
    uint64_t expiry = expiry_of(window, &window->items[seq % WINDOW_SIZE], timeouts);
    soonest = MIN(soonest, expiry);
  }
  return soonest;
}
