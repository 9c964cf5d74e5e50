/* Checks of what a channel remembers. */
#include "conform/checks.h"

/* The same groups for the same seq. Once cell 0 is claimed, what is left of it differs from what is
 * left of its neighbours and of the rows a lap away. */
static struct row row_at(const struct trial_lease *lease, uint32_t seq) {
  struct row row = row_with(lease, 0x00010011, 0, 1);
  store_be32(row.bytes + ROW_SEQ_AT, seq);
  if (seq % 3)
    row_flip(&row, lease, seq % 3 == 1 ? 0 : 16, 31);
  return row;
}

static void advance(struct trial_channel *channel, uint32_t rows) {
  while (rows--)
    send_row(channel, row_at(channel->lease, channel->next_seq++));
}

static void resend(struct trial_channel *channel, uint32_t behind_newest) {
  send_row(channel, row_at(channel->lease, channel->next_seq - 1 - behind_newest));
}

void check_repeats(struct trial_lease *lease, struct trial_channel *channel) {
  send_row(channel, next_row(channel, ALL_GROUPS, 0, 1));
  for (int i = 0; i < 3; i++) {
    advance(channel, 1);
    resend(channel, 0);
    resend(channel, 0);
  }
  /* Three rows overtake each other. */
  channel->next_seq += 3;
  for (uint32_t behind = 0; behind < 12; behind++)
    resend(channel, behind % 6);
  drain_usual(lease);
  /* The cells are blank now, and still take nothing of a repeat. */
  for (uint32_t behind = 0; behind < 6; behind++)
    resend(channel, behind);
  drain_usual(lease);
}

static void resend_around_the_edge(struct trial_channel *channel) {
  for (uint32_t behind = WINDOW_SIZE - 2; behind < WINDOW_SIZE + 2; behind++)
    resend(channel, behind);
  /* These share their places with the stale ones. */
  resend(channel, 0);
  resend(channel, 1);
}

void check_stale_rows(struct trial_lease *lease, struct trial_channel *channel) {
  advance(channel, WINDOW_SIZE + 2);
  resend_around_the_edge(channel);
  /* A row is still new at the very end of the window. */
  channel->next_seq++;
  advance(channel, WINDOW_SIZE - 1);
  resend(channel, WINDOW_SIZE - 1);
  resend(channel, 2 * WINDOW_SIZE);
  drain_usual(lease);
}

void check_laps(struct trial_lease *lease, struct trial_channel *channel) {
  channel++;
  trial_grant(channel);
  advance(channel, WINDOW_SIZE + 2);
  while (channel->next_seq != WINDOW_SIZE + 2 && trial_goes_on(lease->trial)) {
    resend_around_the_edge(channel);
    advance(channel, WINDOW_SIZE / 2);
  }
  resend(channel, 3 * WINDOW_SIZE);
  drain_usual(lease);
}

void check_two_channels(struct trial_lease *lease, struct trial_channel *channel) {
  trial_grant(channel + 1);
  trial_grant(channel + 2);
  for (uint32_t i = 0; i < 4; i++) {
    /* The same seq, with other groups left. */
    struct row other = next_row(channel + 2, ALL_GROUPS, 0, 100);
    row_flip(&other, lease, 4, 31 - i % 2);
    advance(channel + 1, 1);
    send_row(channel + 2, other);
    resend(channel + 1, 0);
    send_row(channel + 2, other);
  }
  drain_usual(lease);
}

void check_fresh_channel(struct trial_lease *lease, struct trial_channel *channel) {
  channel++;
  /* The first user leaves bits of `seen` set, and a max_seq that would make the next one stale. */
  trial_grant(channel);
  advance(channel, WINDOW_SIZE + WINDOW_SIZE / 8);
  trial_revoke(channel);
  trial_grant(channel);
  for (uint32_t i = 0; i < WINDOW_SIZE; i++)
    send_row(channel, next_row(channel, 1, usual_cell(lease, 1), 1));
  drain_usual(lease);
}
