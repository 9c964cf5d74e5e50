/* Checks that tenants, at once or in turn, leave each other alone. */
#include "conform/checks.h"

static struct trial_lease *second_lease(struct trial_lease *first, uint32_t cells) {
  trial_lease(first + 1, ASK_OP_SUM, cells);
  trial_grant(first[1].channels);
  return first + 1;
}

void check_two_leases(struct trial_lease *lease, struct trial_channel *channel) {
  struct trial_lease *other = second_lease(lease, 2 * TRIAL_CELLS);
  for (unsigned round = 0; round < 3; round++) {
    for (unsigned which = 0; which < 4; which++) {
      send_row(channel, next_row(channel, ALL_GROUPS, usual_cell(lease, which), 1));
      send_row(other->channels,
               next_row(other->channels, ALL_GROUPS, usual_cell(other, which), 1000));
    }
    drain_usual(round == 1 ? lease : other);
  }
  drain_usual(lease);
}

void check_fresh_lease(struct trial_lease *lease, struct trial_channel *channel) {
  (void)channel;
  struct trial_lease *other = second_lease(lease, TRIAL_CELLS);
  for (int copy = 0; copy < 2; copy++) {
    for (unsigned which = 0; which < USUAL_CELLS; which++)
      send_row(other->channels, next_row(other->channels, ALL_GROUPS, usual_cell(other, which), 1));
    swap_copies(other);
  }
  swap_copies(other);
  trial_release(other);
  second_lease(lease, TRIAL_CELLS);
  /* A value that stayed behind a blank key shows only once the cell is claimed. */
  for (int copy = 0; copy < 2; copy++) {
    send_row(other->channels, next_row(other->channels, ALL_GROUPS, 0, 7));
    swap_copies(other);
    sweep_all(other, FRAME_READ);
  }
}

/* Nothing answers a revocation, but it has taken effect once a later grant has. */
void check_revoked_tokens(struct trial_lease *lease, struct trial_channel *channel) {
  struct trial *trial = lease->trial;
  struct trial_lease *other = second_lease(lease, TRIAL_CELLS);
  trial_grant(channel + 1);
  const struct header revoked[] = {header_of_channel(other->channels, FRAME_PROBE),
                                   header_of_channel(channel + 1, FRAME_PROBE)};
  struct header released = header_of_lease(other, FRAME_ATTACH);
  struct row row = next_row(channel + 1, ALL_GROUPS, 0, 1);
  trial_revoke(channel + 1);
  trial_release(other);
  /* One of the channels gets a new user, and the other stays free. */
  second_lease(lease, TRIAL_CELLS);
  for (size_t i = 0; i < COUNT_OF(revoked); i++) {
    send_rows_as(trial, revoked[i], &row, 1);
    trial_probe(trial, revoked[i], SHORT_FRAME);
  }
  trial_probe(trial, released, SHORT_FRAME);
  released.type = FRAME_SWAP;
  released.epoch++;
  request_as(other, released, 0, 1);
  send_row(other->channels, next_row(other->channels, ALL_GROUPS, 0, 5));
  drain_usual(other);
  drain_usual(lease);
}
