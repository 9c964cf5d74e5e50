/* What the senders and the receiver of a trial do, in either form of rows. */
#ifndef ASK_CONFORM_MOVES_H
#define ASK_CONFORM_MOVES_H

#include "conform/exchange.h"
#include "conform/tenant.h"

#define ALL_GROUPS UINT32_MAX
/* Most keys fall into a few cells of each array, so that a drain is short. */
enum { USUAL_CELLS = 8 };

struct row {
  uint8_t bytes[FULL_ROW_SIZE];
};

uint32_t usual_cell(const struct trial_lease *lease, unsigned which);

/* Adds the group at `slot`, with the key that belongs to that slot and cell. */
void row_put(struct row *row, const struct trial_lease *lease, unsigned slot, uint32_t cell,
             uint32_t value);
/* Makes another key for the same cell. No part ever becomes 0. */
void row_flip(struct row *row, const struct trial_lease *lease, unsigned slot, unsigned bit);
/* Of the current epoch, with the groups in `groups` that exist. Each has `value` plus its slot. */
struct row row_with(const struct trial_lease *lease, uint32_t groups, uint32_t cell,
                    uint32_t value);
/* The same, with the channel's next seq. */
struct row next_row(struct trial_channel *channel, uint32_t groups, uint32_t cell, uint32_t value);

/* In as few frames as the layout and the path allow. The header's type is filled in. */
void send_rows_as(struct trial *trial, struct header header, const struct row *rows, size_t count);
void send_rows(struct trial_channel *channel, const struct row *rows, size_t count);
void send_row(struct trial_channel *channel, struct row row);
static const uint8_t relayed_types[] = {FRAME_PROBE, FRAME_ROWS_ACK, FRAME_PROBE_ACK};
/* One of those, of that size in all. */
void send_to_relay(struct trial_channel *channel, uint8_t type, uint8_t flags, size_t size);

/* A swap, a read or a clear. Returns the cell that comes after those that it covered. */
uint32_t request_as(struct trial_lease *lease, struct header header, uint32_t first, uint32_t end);
/* In the epoch that lies `ahead` of the current one. */
void request(struct trial_lease *lease, uint8_t type, int ahead, uint32_t cell);
void send_seed(struct trial_lease *lease, int ahead, uint32_t cell, struct row row);
void swap_copies(struct trial_lease *lease);
/* Reads or clears all of the idle copy, or its usual cells. */
void sweep_all(struct trial_lease *lease, uint8_t type);
void sweep_usual(struct trial_lease *lease, uint8_t type);
/* Swaps, then reads and clears the usual cells. */
void drain_usual(struct trial_lease *lease);

#endif
