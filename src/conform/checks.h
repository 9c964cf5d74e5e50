/* Each check only makes traffic: the reference says what is right. It finds the trial's first lease
 * and channel held, with the usual cells blank, and leaves them so. */
#ifndef ASK_CONFORM_CHECKS_H
#define ASK_CONFORM_CHECKS_H

#include "conform/moves.h"

/* The fewest that a P4 device leases. */
enum { TRIAL_CELLS = 256 };

typedef void check_fn(struct trial_lease *lease, struct trial_channel *channel);

/* Frames that change no cell. */
check_fn check_attach, check_relays, check_swap, check_largest_frame;
check_fn check_wrong_tokens, check_stamped_frames;
/* Cells. */
check_fn check_claiming, check_adding, check_collisions, check_every_array, check_partial_keys;
check_fn check_edges, check_wrap_of_values, check_read, check_clear, check_both_copies;
check_fn check_row_epochs, check_seeds, check_min, check_max;
/* Windows. */
check_fn check_repeats, check_stale_rows, check_laps;
/* Tenants. */
check_fn check_two_channels, check_two_leases, check_fresh_lease, check_fresh_channel;
check_fn check_revoked_tokens;

check_fn check_mix;

#endif
