/* Checks of what rows and requests do to cells. */
#include "conform/checks.h"

static struct row rival_of(struct row row, const struct trial_lease *lease, unsigned bit) {
  for (uint32_t bits = lease->trial->geometry.all_heads; bits; bits &= bits - 1)
    row_flip(&row, lease, __builtin_ctz(bits), bit);
  return row;
}

static void fill_usual(struct trial_channel *channel, uint32_t value) {
  for (unsigned which = 0; which < USUAL_CELLS; which++)
    send_row(channel,
             next_row(channel, ALL_GROUPS, usual_cell(channel->lease, which), value + 100 * which));
}

void check_claiming(struct trial_lease *lease, struct trial_channel *channel) {
  send_row(channel, next_row(channel, 1, 0, 1));
  send_row(channel, next_row(channel, ALL_GROUPS, usual_cell(lease, 1), 1));
  send_row(channel, next_row(channel, 0, 0, 0));
  struct header congested = header_of_channel(channel, 0);
  congested.flags = FLAG_CONGESTED;
  struct row row = next_row(channel, ALL_GROUPS, usual_cell(lease, 2), 1);
  send_rows_as(lease->trial, congested, &row, 1);
  swap_copies(lease);
  sweep_usual(lease, FRAME_CLEAR);
}

void check_read(struct trial_lease *lease, struct trial_channel *channel) {
  send_row(channel, next_row(channel, ALL_GROUPS, usual_cell(lease, 3), 7));
  send_row(channel, next_row(channel, 0x33333333, usual_cell(lease, 4), -50U));
  request(lease, FRAME_READ, 0, usual_cell(lease, 3));
  swap_copies(lease);
  request(lease, FRAME_READ, 0, usual_cell(lease, 3));
  for (int ahead = -1; ahead <= 1; ahead++)
    for (unsigned which = 3; which <= 5; which++)
      request(lease, FRAME_READ, ahead, usual_cell(lease, which));
  sweep_usual(lease, FRAME_CLEAR);
}

void check_clear(struct trial_lease *lease, struct trial_channel *channel) {
  fill_usual(channel, 1);
  swap_copies(lease);
  send_row(channel, next_row(channel, ALL_GROUPS, 0, 5));
  for (int ahead = -2; ahead <= 1; ahead++)
    request(lease, FRAME_CLEAR, ahead, usual_cell(lease, ahead ? 1 : 0));
  request(lease, FRAME_CLEAR, 0, 0);
  sweep_usual(lease, FRAME_READ);
  sweep_usual(lease, FRAME_CLEAR);
  swap_copies(lease);
  send_row(channel, rival_of(next_row(channel, ALL_GROUPS, 0, 9), lease, 31));
  request(lease, FRAME_CLEAR, -1, 0);
  request(lease, FRAME_READ, 0, 0);
  request(lease, FRAME_CLEAR, 0, 0);
  drain_usual(lease);
}

void check_adding(struct trial_lease *lease, struct trial_channel *channel) {
  static const int32_t values[] = {1, 1000, -70000, 0, 1 << 24};
  for (size_t i = 0; i < COUNT_OF(values); i++)
    send_row(channel, next_row(channel, ALL_GROUPS, 0, (uint32_t)values[i]));
  /* A total of 0 is no blank. */
  send_row(channel, next_row(channel, 1, usual_cell(lease, 1), 5));
  send_row(channel, next_row(channel, 1, usual_cell(lease, 1), -5U));
  drain_usual(lease);
}

void check_collisions(struct trial_lease *lease, struct trial_channel *channel) {
  send_row(channel, next_row(channel, ALL_GROUPS, 0, 0));
  for (unsigned bit = __builtin_ctz(TRIAL_CELLS); bit < 32; bit++)
    send_row(channel, rival_of(next_row(channel, ALL_GROUPS, 0, 50), lease, bit));
  send_row(channel, next_row(channel, ALL_GROUPS, 0, 1));
  drain_usual(lease);
}

void check_every_array(struct trial_lease *lease, struct trial_channel *channel) {
  for (uint32_t bits = lease->trial->geometry.all_heads; bits; bits &= bits - 1) {
    unsigned slot = __builtin_ctz(bits);
    /* In a full row, the slots that the bitmap leaves out are there too, and must not count. */
    struct row alone = next_row(channel, ALL_GROUPS, usual_cell(lease, 1 + slot % 7), 1000);
    store_be32(alone.bytes + ROW_BITMAP_AT, 1U << slot);
    send_row(channel, alone);
    struct row all = next_row(channel, ALL_GROUPS, 0, 1);
    if (bits != lease->trial->geometry.all_heads)
      row_flip(&all, lease, slot, 31);
    send_row(channel, all);
  }
  send_row(channel, rival_of(next_row(channel, 1, 0, 1), lease, 31));
  drain_usual(lease);
}

void check_partial_keys(struct trial_lease *lease, struct trial_channel *channel) {
  const struct geometry *geometry = &lease->trial->geometry;
  send_row(channel, next_row(channel, ALL_GROUPS, 0, 1));
  for (unsigned slot = geometry->first_slot[1]; slot < ROW_SLOTS; slot++) {
    struct row row = next_row(channel, ALL_GROUPS, 0, 10);
    row_flip(&row, lease, slot, slot % 4 == 1 ? 0 : slot);
    send_row(channel, row);
  }
  /* A key that loses in its first part must leave nothing in the others. */
  send_row(channel, next_row(channel, ALL_GROUPS, usual_cell(lease, 1), 1));
  struct row other = next_row(channel, ALL_GROUPS, usual_cell(lease, 1), 10);
  for (unsigned slot = 0; slot < ROW_SLOTS; slot++)
    row_flip(&other, lease, slot, 1);
  send_row(channel, other);
  drain_usual(lease);
}

void check_edges(struct trial_lease *lease, struct trial_channel *channel) {
  static const uint32_t edges[] = {1, INT32_MAX, (uint32_t)INT32_MIN, UINT32_MAX};
  for (size_t i = 0; i < 2 * COUNT_OF(edges); i++) {
    struct row row = next_row(channel, ALL_GROUPS, 0, 1);
    for (unsigned slot = 0; slot < ROW_SLOTS; slot++)
      store_be32(row.bytes + full_row_key_at(slot), edges[i % COUNT_OF(edges)]);
    send_row(channel, row);
  }
  drain_usual(lease);
}

void check_wrap_of_values(struct trial_lease *lease, struct trial_channel *channel) {
  for (int round = 0; round < 3; round++) {
    send_row(channel, next_row(channel, ALL_GROUPS, 0, INT32_MAX - ROW_SLOTS));
    send_row(channel, next_row(channel, ALL_GROUPS, usual_cell(lease, 1), (uint32_t)INT32_MIN));
    send_row(channel, next_row(channel, ALL_GROUPS, usual_cell(lease, 2), INT32_MAX - 15));
  }
  drain_usual(lease);
}

void check_both_copies(struct trial_lease *lease, struct trial_channel *channel) {
  for (unsigned round = 0; round < 4; round++) {
    struct row row = next_row(channel, ALL_GROUPS, 0, 1000 * round);
    send_row(channel, round % 2 ? rival_of(row, lease, 31) : row);
    request(lease, FRAME_READ, 0, 0);
    swap_copies(lease);
  }
  drain_usual(lease);
  drain_usual(lease);
}

void check_row_epochs(struct trial_lease *lease, struct trial_channel *channel) {
  swap_copies(lease);
  uint32_t now = lease->epoch;
  const uint32_t epochs[] = {
      now - 1, now + 1, now + 2, now + 0x10000, now | 1U << 31, now, ~(uint32_t)ROW_FORM_MASK};
  struct row rows[COUNT_OF(epochs)];
  for (unsigned i = 0; i < COUNT_OF(epochs); i++) {
    rows[i] = next_row(channel, ALL_GROUPS, usual_cell(lease, i), 1);
    store_be32(rows[i].bytes + ROW_EPOCH_AT, epochs[i]);
    send_row(channel, rows[i]);
  }
  drain_usual(lease);
  /* Now one is of the current epoch, but it has been forwarded once. */
  send_rows(channel, rows, COUNT_OF(rows));
  drain_usual(lease);
}

void check_seeds(struct trial_lease *lease, struct trial_channel *channel) {
  struct row seed = row_with(lease, 0x0FFF0FFF, 0, 0);
  send_seed(lease, 0, 0, seed);
  send_seed(lease, 0, 0, seed);
  send_seed(lease, 0, 0, rival_of(row_with(lease, 0x00FFFFFF, 0, 0), lease, 31));
  uint32_t cell = usual_cell(lease, 1);
  send_seed(lease, -1, cell, row_with(lease, ALL_GROUPS, cell, 0));
  send_seed(lease, 1, cell, row_with(lease, ALL_GROUPS, cell, 0));
  send_row(channel, rival_of(next_row(channel, ALL_GROUPS, 0, 1), lease, 28));
  drain_usual(lease);
  send_row(channel, rival_of(next_row(channel, ALL_GROUPS, 0, 2), lease, 28));
  send_row(channel, next_row(channel, 0x00FF00FF, 0, 3));
  drain_usual(lease);
}

static void check_operator(struct trial_lease *lease, ask_op op) {
  static const int32_t values[] = {5, -40, 1000, 0, INT32_MIN, INT32_MAX - ROW_SLOTS};
  trial_lease(lease, op, TRIAL_CELLS);
  trial_grant(lease->channels);
  for (unsigned which = 0; which < COUNT_OF(values); which++)
    for (unsigned i = 0; i <= which; i++)
      send_row(lease->channels, next_row(lease->channels, ALL_GROUPS, usual_cell(lease, which),
                                         (uint32_t)values[i]));
  drain_usual(lease);
  check_seeds(lease, lease->channels);
}

void check_min(struct trial_lease *lease, struct trial_channel *channel) {
  (void)channel;
  check_operator(lease + 1, ASK_OP_MIN);
}

void check_max(struct trial_lease *lease, struct trial_channel *channel) {
  (void)channel;
  check_operator(lease + 1, ASK_OP_MAX);
}
