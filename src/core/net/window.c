#include "core/net/window.h"

/* Fits the socket buffer that an unprivileged process gets by default. */
#define MOST_BYTES_IN_FLIGHT (192 * KIB)
#define FIRST_BYTES_IN_FLIGHT (16 * KIB)
#define FEWEST_BYTES_IN_FLIGHT (1 * KIB)

/* A busy host can leave a process waiting for milliseconds, which is no loss. */
#define SHORTEST_TIMEOUT (12 * MILLISECOND)
#define SHORTEST_TIMEOUT_IF_OVERTAKEN (250 * MICROSECOND)

static uint32_t items_in(size_t bytes, size_t item_size) {
  return (uint32_t)MAX(2, MIN(bytes / item_size, WINDOW_SIZE));
}

void window_init(struct window *window, size_t item_size, uint64_t round_trip,
                 uint64_t longest_timeout, struct block_queue *acknowledged) {
  *window = (struct window){.acknowledged = acknowledged,
                            .oldest = FIRST_SEQ,
                            .next = FIRST_SEQ,
                            .recovering_until = FIRST_SEQ,
                            .allowed = items_in(FIRST_BYTES_IN_FLIGHT, item_size),
                            .threshold = WINDOW_SIZE,
                            .fewest = items_in(FEWEST_BYTES_IN_FLIGHT, item_size),
                            .most = items_in(MOST_BYTES_IN_FLIGHT, item_size),
                            .to_receiver = {round_trip, round_trip / 2},
                            .longest_timeout = longest_timeout};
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
  if (!window->unsent || window->in_flight >= window->allowed ||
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
  if (!window->lost || window->in_flight >= window->allowed)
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

/* Halves the window, once for all that was in flight together. */
static void slow_down(struct window *window, uint32_t seq) {
  if (seq_diff(seq, window->recovering_until) < 0)
    return;
  window->recovering_until = window->next;
  window->allowed = window->threshold = MAX(window->allowed / 2, window->fewest);
}

static void speed_up(struct window *window, uint32_t acked) {
  if (window->allowed < window->threshold) {
    window->allowed = MIN(window->allowed + acked, window->threshold);
  } else {
    window->growth += acked * window->fewest;
    uint32_t steps = window->growth / window->allowed;
    window->growth %= window->allowed;
    window->allowed += steps;
  }
  window->allowed = MIN(window->allowed, window->most);
}

static void acknowledge(struct window *window, struct window_item *item) {
  if (item->state == ITEM_LOST) {
    /* It was only late, so the timeout that cut the window was a mistake. */
    MARK("sender: ACK after the timeout");
    window->allowed = MAX(window->allowed, window->allowed_before_timeout);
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

  bool from_switch = frame->header.flags & FLAG_ABSORBED;
  if (timed) {
    round_trip_measure(from_switch ? &window->to_switch : &window->to_receiver,
                       now - timed->sent_at);
    window->allowed_before_timeout = 0;
    window->backoff = 0; /* Only now, or a timeout that is too short would never be corrected. */
  }
  if (timed && !from_switch && timed->sent_at >= window->receiver_got_sent_at) {
    window->receiver_got_sent_at = timed->sent_at;
    window->receiver_got_seq = timed->seq;
  }
  window->waiting_since = now;
  window->timeouts_in_a_row = 0;
  MARK_IF(frame->header.flags & FLAG_CONGESTED, "sender: congestion mark");
  if (frame->header.flags & FLAG_CONGESTED)
    slow_down(window, last_seq);
  else
    speed_up(window, acked);

  for (; window_awaits_ack(window); window->oldest++) {
    const struct window_item *item = &window->items[window->oldest % WINDOW_SIZE];
    if (item->state != ITEM_ACKED)
      break;
    if (item->ends_block)
      block_queue_push(window->acknowledged, block_queue_pop(&window->blocks));
  }
  if (seq_diff(window->recovering_until, window->oldest) < 0)
    window->recovering_until = window->oldest;
}

/* The switch answers sooner than the receiver, so only the receiver's ACKs can overtake an item. */
static bool overtaken(const struct window *window, const struct window_item *item) {
  return item->sent_at < window->receiver_got_sent_at ||
         (item->sent_at == window->receiver_got_sent_at &&
          seq_diff(item->seq, window->receiver_got_seq) < 0);
}

struct timeouts {
  uint64_t usual, if_overtaken;
};

uint64_t window_round_trip(const struct window *window) {
  return MAX(round_trip_bound(&window->to_switch), round_trip_bound(&window->to_receiver));
}

static struct timeouts timeouts_of(const struct window *window) {
  uint64_t expected = window_round_trip(window);
  uint64_t first = MAX(2 * expected, SHORTEST_TIMEOUT), longest = window->longest_timeout;
  /* Backing off stops at the limit, which only a measured round trip may pass, and not by far. */
  uint64_t usual = MAX(MIN(first << window->backoff, longest), MIN(first, 8 * longest));
  return (struct timeouts){usual, MIN(usual, MAX(expected, SHORTEST_TIMEOUT_IF_OVERTAKEN))};
}

static uint64_t expiry_of(const struct window *window, const struct window_item *item,
                          struct timeouts timeouts) {
  if (item->state != ITEM_IN_FLIGHT)
    return NEVER;
  return item->sent_at + (overtaken(window, item) ? timeouts.if_overtaken : timeouts.usual);
}

void window_expire(struct window *window, uint64_t now) {
  struct timeouts timeouts = timeouts_of(window);
  uint32_t allowed = window->allowed;
  bool silence = false;
  for (uint32_t seq = window->oldest; seq != window->next; seq++) {
    struct window_item *item = &window->items[seq % WINDOW_SIZE];
    if (expiry_of(window, item, timeouts) > now)
      continue;
    MARK_IF(overtaken(window, item), "sender: early resend");
    item->state = ITEM_LOST;
    window->in_flight--;
    window->lost++;
    silence |= window->waiting_since <= item->sent_at;
    slow_down(window, seq);
  }
  window->next_lost = window->oldest;
  if (silence) {
    MARK("sender: backs off");
    window->timeouts_in_a_row++;
    window->allowed_before_timeout = MAX(window->allowed_before_timeout, allowed);
    window->allowed = window->fewest;
    window->backoff += timeouts.usual < window->longest_timeout;
  }
}

uint64_t window_next_expiry(const struct window *window) {
  struct timeouts timeouts = timeouts_of(window);
  uint64_t soonest = NEVER;
  for (uint32_t seq = window->oldest; seq != window->next; seq++) {
    uint64_t expiry = expiry_of(window, &window->items[seq % WINDOW_SIZE], timeouts);
    soonest = MIN(soonest, expiry);
  }
  return soonest;
}
