/* The sending side of one sequence space: what is in flight, what is lost, and how much may go. */
#ifndef ASK_NET_WINDOW_H
#define ASK_NET_WINDOW_H

#include "core/net/round_trip.h"
#include "core/wire/block.h"
#include "core/wire/frame.h"

enum item_state { ITEM_IN_FLIGHT, ITEM_LOST, ITEM_ACKED };

/* A row. Its bytes never change once it has been sent. */
struct window_item {
  uint8_t *data;
  uint64_t sent_at;
  uint32_t seq;
  uint16_t size;
  uint8_t state;
  bool resent : 1;
  bool ends_block : 1;
};

struct window {
  struct block_queue blocks;        /* From the oldest unacknowledged item on. */
  struct block_queue *acknowledged; /* Where blocks go once all of their items are. */
  struct block *unsent;
  uint32_t unsent_at;

  uint32_t oldest, next;
  uint32_t in_flight, lost, next_lost;
  uint64_t waiting_since; /* The last sign of progress. */

  uint32_t allowed, threshold, fewest, most, growth;
  uint32_t recovering_until; /* Losses before this seq belong to the last cut. */
  uint32_t allowed_before_timeout;

  struct round_trip to_switch, to_receiver;
  uint64_t receiver_got_sent_at; /* When the latest item that the receiver acknowledged was sent. */
  uint32_t receiver_got_seq;
  unsigned backoff, timeouts_in_a_row;
  uint64_t longest_timeout;

  struct window_item items[WINDOW_SIZE];
};

void window_init(struct window *window, size_t item_size, uint64_t round_trip,
                 uint64_t longest_timeout, struct block_queue *acknowledged);
/* Stops, and moves the blocks that it still has to `out`. */
void window_stop(struct window *window, struct block_queue *out);
void window_append(struct window *window, struct block *block);

static inline bool window_empty(const struct window *window) {
  return !window->blocks.first;
}

static inline bool window_awaits_ack(const struct window *window) {
  return window->oldest != window->next;
}

/* The bytes that come next, and how many their block has left; NULL if nothing new may go. */
uint8_t *window_peek(const struct window *window, size_t *left);
/* These count the item as sent. */
struct window_item *window_take(struct window *window, size_t size, uint64_t now);
struct window_item *window_take_lost(struct window *window, uint64_t now);

/* The longest that an answer should take. */
uint64_t window_round_trip(const struct window *window);

void window_on_acks(struct window *window, const struct frame *frame, uint64_t now);
/* Marks what is overdue as lost. */
void window_expire(struct window *window, uint64_t now);
uint64_t window_next_expiry(const struct window *window);

#endif
