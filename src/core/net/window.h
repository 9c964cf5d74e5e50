/* The sending side of one sequence space: what is in flight, what is lost, and how much may go. */
#ifndef ASK_NET_WINDOW_H
#define ASK_NET_WINDOW_H

#include "core/net/recovery.h"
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

  unsigned timeouts_in_a_row;
  struct recovery recovery;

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

void window_on_acks(struct window *window, const struct frame *frame, uint64_t now);
/* Marks what is overdue as lost. */
void window_expire(struct window *window, uint64_t now);
uint64_t window_next_expiry(const struct window *window);

#endif
