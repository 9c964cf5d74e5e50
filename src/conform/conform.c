#include "conform/conform.h"

#include "conform/checks.h"

#include <stdlib.h>

/* Each relies on those before it, so the first that fails is nearest to the cause. */
static const struct check {
  const char *name;
  check_fn *run;
} checks[] = {
    {"attach", check_attach},
    {"relays", check_relays},
    {"swap", check_swap},
    {"claiming", check_claiming},
    {"read", check_read},
    {"clear", check_clear},
    {"adding", check_adding},
    {"collisions", check_collisions},
    {"every array", check_every_array},
    {"partial keys", check_partial_keys},
    {"edge keys", check_edges},
    {"32-bit wrap", check_wrap_of_values},
    {"both copies", check_both_copies},
    {"seeds", check_seeds},
    {"repeats", check_repeats},
    {"row epochs", check_row_epochs},
    {"stale rows", check_stale_rows},
    {"laps", check_laps},
    {"largest frame", check_largest_frame},
    {"stamped frames", check_stamped_frames},
    {"wrong tokens", check_wrong_tokens},
    {"two channels", check_two_channels},
    {"fresh channel", check_fresh_channel},
    {"two leases", check_two_leases},
    {"fresh lease", check_fresh_lease},
    {"revoked tokens", check_revoked_tokens},
    {"min", check_min},
    {"max", check_max},
    {"mix", check_mix},
};

static void run_check(struct trial *trial, const struct check *check) {
  struct trial_lease *lease = trial->leases;
  if (!lease->is_held)
    trial_lease(lease, ASK_OP_SUM, TRIAL_CELLS);
  if (check != checks && !lease->channels->grant.generation)
    trial_grant(lease->channels);
  if (trial_goes_on(trial))
    check->run(lease, lease->channels);
  /* An answer too many would arrive before this one. */
  if (check != checks)
    trial_probe(trial, header_of_channel(lease->channels, FRAME_PROBE), SHORT_FRAME);
}

/* After a difference the two switches hold different things, so the next check starts afresh. */
static void tidy_up(struct trial *trial) {
  trial_release(&trial->leases[1]);
  for (size_t i = 1; i < TRIAL_CHANNELS; i++)
    trial_revoke(&trial->leases->channels[i]);
  if (trial->difference[0]) {
    trial_release(trial->leases);
    trial_stop_listening(trial);
  }
  trial->difference[0] = trial->note[0] = '\0';
  trial->is_skipped = false;
}

static ask_check outcome_of(const struct trial *trial, const char *name, uint64_t frames) {
  ask_check outcome = {sizeof outcome, name, trial->note, frames, ASK_CHECK_PASSED, {0}};
  if (trial->difference[0] || trial->failure.status) {
    outcome.result = ASK_CHECK_FAILED;
    outcome.detail = trial->difference[0] ? trial->difference : trial->failure.message;
  } else if (trial->is_skipped) {
    outcome.result = ASK_CHECK_SKIPPED;
  }
  return outcome;
}

int conform(struct node *node, struct trial_host *host, const struct trial_config *config,
            struct failure *failure) {
  struct trial *trial = calloc(1, sizeof *trial);
  if (!trial)
    return fail_no_memory(failure);
  trial_start(trial, node, host, config);
  const char *first_failed = NULL;
  size_t failed = 0;
  for (size_t i = 0; i < COUNT_OF(checks) && !trial->failure.status; i++) {
    uint64_t before = trial->frames;
    run_check(trial, &checks[i]);
    if (!i && !trial->leases->is_held)
      break;
    ask_check outcome = outcome_of(trial, checks[i].name, trial->frames - before);
    if (outcome.result == ASK_CHECK_FAILED && !failed++)
      first_failed = outcome.name;
    host->report(host, &outcome);
    tidy_up(trial);
  }
  if (trial->failure.status)
    fail_like(failure, &trial->failure);
  else if (failed)
    fail(failure, ASK_ERROR_CORRUPT,
         "the switch differs from the softswitch in %zu of %zu checks, first in \"%s\"", failed,
         COUNT_OF(checks), first_failed);
  trial_stop(trial);
  free(trial);
  return failure->status;
}
