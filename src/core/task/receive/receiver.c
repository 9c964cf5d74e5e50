#include "core/task/receive/receiver.h"

#include "core/agg/op.h"

#include <stdio.h>
#include <stdlib.h>

enum { MOST_RANKS_NAMED = 8 };

const struct failure *receiver_failure_for_senders(const struct receiver *receiver) {
  /* The key in its own message may be another sender's data. */
  static const struct failure overflow = {
      ASK_ERROR_OVERFLOW, "a total does not fit int64; the receiver's own error names the key"};
  const struct failure *failure = &receiver->party.failure;
  return failure->status == ASK_ERROR_OVERFLOW && receiver->senders > 1 ? &overflow : failure;
}

static void stop(struct receiver *receiver) {
  actor_stop(&receiver->party.actor);
  while (receiver->members)
    member_close(receiver->members, receiver_failure_for_senders(receiver));
  lease_client_end(&receiver->lease);
}

static struct message_verdict verdict_of(const struct receiver *receiver) {
  const struct lease_client *lease = &receiver->lease;
  struct message_verdict verdict = {.tuples_sent = receiver->reported.tuples_sent};
  uint64_t *arrived = verdict.tuples_arrived;
  uint64_t all = receiver->tuples_forwarded + lease->drain.cells_drained;
  if (!lease->drain.cells) {
    arrived[lease->terms.refusal[0] ? ASK_MISS_NO_LEASE : ASK_MISS_NONE] = all;
    return verdict;
  }
  arrived[ASK_MISS_NO_CHANNEL] = receiver->tuples_direct;
  arrived[ASK_MISS_TOO_LARGE] = receiver->tuples_bypassed + receiver->tuples_uncharged;
  uint64_t offered = all - arrived[ASK_MISS_NO_CHANNEL] - arrived[ASK_MISS_TOO_LARGE];
  /* No number of cells would have saved a key's first arrival. */
  arrived[ASK_MISS_NEW_KEYS] = MIN(offered, receiver->merge.table.count);
  arrived[ASK_MISS_FEW_CELLS] = offered - arrived[ASK_MISS_NEW_KEYS];
  return verdict;
}

/* A repeat may finish later than the rest, so this goes on for as long as the receiver is open. */
static void give_verdict(struct receiver *receiver) {
  struct message verdict = {.type = MESSAGE_VERDICT, .verdict = verdict_of(receiver)};
  struct member *member, *following;
  DL_FOREACH_SAFE (receiver->members, member, following) {
    if (member->stage != MEMBER_FINISHED)
      continue;
    session_send(&member->session, &verdict);
    member_close(member, &(struct failure){0});
  }
}

static void fail_absent_senders(struct receiver *receiver) {
  char ranks[MOST_RANKS_NAMED * 12 + 8] = "";
  uint32_t absent = receiver->senders - receiver->joined;
  size_t used = 0;
  for (uint32_t rank = 0, named = 0; named < MIN(absent, MOST_RANKS_NAMED); rank++)
    if (!receiver->ranks[rank].taken)
      used += (size_t)snprintf(ranks + used, sizeof ranks - used, named++ ? ", %u" : "%u", rank);
  fail(
      &receiver->party.failure, ASK_ERROR_TIMEOUT,
      "timed out after %g s waiting for senders: %u of %u never joined task \"%s\" (rank %s%s)%s%s",
      seconds_of(receiver->party.config.join_timeout), absent, receiver->senders,
      receiver->party.config.task.name, ranks, absent > MOST_RANKS_NAMED ? ", ..." : "",
      receiver->last_refusal[0] ? "; one was refused: " : "", receiver->last_refusal);
}

static void step(struct receiver *receiver) {
  struct party *party = &receiver->party;
  bool senders_done = receiver->finished == receiver->senders;
  /* The step after the last drain gives the lease back. */
  const struct drain *drain = &receiver->lease.drain;
  if (receiver->lease.stage == LEASE_HELD)
    receiver_report(receiver, drain->is_last && drain_idle(drain));
  lease_client_step(&receiver->lease, senders_done);
  if (party->failure.status || receiver->lease.stage < LEASE_HELD)
    return;
  if (!receiver->ready) {
    receiver->ready = true;
    receiver->last_arrival_at = party->node->now;
    receiver->geometry = geometry_of(receiver->lease.terms.layout);
    actor_wake(&party->actor); /* For its first report. */
    party_changed(party);
  }
  if (receiver->joined < receiver->senders &&
      actor_due(&party->actor, receiver->last_arrival_at + party->config.join_timeout,
                party->node->now))
    fail_absent_senders(receiver);
  else if (senders_done && receiver->lease.stage == LEASE_OVER && !receiver->awaited &&
           actor_due(&party->actor, receiver->earliest_result_at, party->node->now))
    receiver->whole = !merge_seal(&receiver->merge, receiver->reported.digest);
}

static void run_receiver(struct actor *actor) {
  struct receiver *receiver = CONTAINER_OF(actor, struct receiver, party.actor);
  const struct failure *failure = &receiver->party.failure;
  if (!receiver_has_succeeded(receiver))
    party_check_deadline(&receiver->party);
  if (!failure->status && !receiver->whole)
    step(receiver);
  if (receiver_has_succeeded(receiver))
    give_verdict(receiver);
  if (failure->status && !receiver->whole) /* Cursors may be reading a whole one. */
    merge_free(&receiver->merge);
  if (failure->status)
    stop(receiver);
  if (failure->status || receiver->whole)
    party_changed(&receiver->party);
}

static void on_granted(struct lease_client *lease, const struct message_channel *grant) {
  struct receiver *receiver = CONTAINER_OF(lease, struct receiver, lease);
  struct member *member =
      grant->rank < receiver->senders ? receiver->ranks[grant->rank].member : NULL;
  if (member && member->stage == MEMBER_AWAITS_CHANNEL)
    member_welcome(member, grant->channel);
}

struct receiver *receiver_open(struct receiver **list, struct node *node,
                               const struct receiver_config *config, struct failure *failure) {
  uint32_t senders = MAX(config->senders, 1);
  struct receiver *receiver = calloc(1, sizeof *receiver);
  if (!receiver || !(receiver->ranks = calloc(senders, sizeof *receiver->ranks))) {
    free(receiver);
    fail_no_memory(failure);
    return NULL;
  }
  party_start(&receiver->party, node, &config->party, run_receiver);
  receiver->listener = config->listener;
  receiver->senders = senders;
  receiver->has_default_senders = !config->senders;
  receiver->defers_verdict = config->defers_verdict;
  /* Keys may be an outsider's choice, so the table's hash must not be predictable. */
  struct hash_seed seed = {node->host->random(node->user), node->host->random(node->user)};
  merge_init(&receiver->merge, op_arithmetic(config->party.task.op), seed, config->memory_limit,
             &receiver->party.failure);
  lease_client_start(&receiver->lease, &receiver->party, &receiver->merge, &config->lease,
                     on_granted);
  receiver->list = list;
  DL_APPEND(*list, receiver);
  return receiver;
}

void receiver_close(struct receiver *receiver) {
  if (!receiver)
    return;
  if (receiver_has_succeeded(receiver))
    give_verdict(receiver);
  fail(&receiver->party.failure, ASK_ERROR_CANCELLED, "closed before %s",
       receiver_has_succeeded(receiver) ? "this sender had finished"
       : receiver->whole                ? "it had stored the result"
                                        : "the result was whole");
  stop(receiver);
  DL_DELETE(*receiver->list, receiver);
  merge_free(&receiver->merge);
  free(receiver->ranks);
  free(receiver);
}

void receiver_confirm(struct receiver *receiver) {
  receiver->defers_verdict = false;
  actor_wake(&receiver->party.actor);
}

void receiver_fail(struct receiver *receiver, const struct failure *why) {
  if (receiver_has_succeeded(receiver))
    return;
  fail_like(&receiver->party.failure, why);
  actor_wake(&receiver->party.actor);
}

void receiver_pause(struct receiver *receiver, bool paused) {
  receiver->paused = paused;
  for (struct member *member = receiver->members; member; member = member->next)
    session_send(&member->session, &(struct message){.type = MESSAGE_PAUSE, .paused = paused});
}

void receiver_stats(const struct receiver *receiver, ask_stats *stats) {
  const struct lease_client *lease = &receiver->lease;
  stats->cells = lease->drain.cells;
  uint64_t sent = receiver->reported.tuples_sent;
  bool went_round =
      receiver->whole && sent && sent == receiver->tuples_direct + receiver->tuples_bypassed;
  stats->backend = stats->cells && !went_round ? lease->terms.backend : "none";
  stats->tuples_in = receiver->reported.tuples_in;
  stats->tuples_sent = receiver->reported.tuples_sent;
  stats->tuples_bypassed = receiver->tuples_bypassed;
  stats->tuples_forwarded = receiver->tuples_forwarded;
  stats->cells_drained = lease->drain.cells_drained;
  stats->drain_bytes = lease->drain.bytes;
  stats->swaps = lease->drain.swaps;
  stats->keys = receiver->merge.table.count;
  stats->memory = merge_memory(&receiver->merge);
  stats->senders_joined = receiver->joined;
  stats->senders_finished = receiver->finished;
  struct message_verdict verdict =
      receiver->whole ? verdict_of(receiver) : (struct message_verdict){0};
  verdict_stats(&verdict, stats);
}
