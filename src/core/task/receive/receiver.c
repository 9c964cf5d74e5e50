#include "core/task/receive/receiver.h"

#include "core/task/members/admission.h"
#include "core/task/receive/link_use.h"

/* For each index of a lease: both copies of a switch in this process, and the most that a drain of
 * one copy can bring. */
enum { EMBEDDED_BYTES_A_CELL = 2 * (12 * ROW_SLOTS + 4), DRAINED_BYTES_A_CELL = 13 * ROW_SLOTS };

const struct failure *receiver_failure_for_senders(const struct receiver *receiver) {
  /* The key in its own message may be another sender's data. */
  return receiver->keyless_failure.status && receiver->membership.senders > 1
             ? &receiver->keyless_failure
             : &receiver->party.failure;
}

static void stop(struct receiver *receiver) {
  actor_stop(&receiver->party.actor);
  sessions_close(&receiver->sessions, receiver_failure_for_senders(receiver));
  members_close(&receiver->members, receiver_failure_for_senders(receiver));
  intake_close(&receiver->leaves.intake, receiver_failure_for_senders(receiver));
  lease_client_end(&receiver->lease);
  rounds_close(&receiver->rounds);
  if (!receiver->whole) /* Cursors may be reading a whole one. */
    store_abandon(receiver->store);
}

/* In records, through no switch. */
static uint64_t tuples_streamed(const struct receiver *receiver) {
  return receiver->windows ? 0
                           : store_counters(receiver->store).tuples -
                                 receiver->rounds.counters.committed - receiver->leaves.tuples;
}

static struct message_verdict verdict_of(const struct receiver *receiver) {
  const struct round_counters *rounds = &receiver->rounds.counters;
  struct message_verdict verdict = {.tuples_sent = receiver->membership.tuples_sent};
  uint64_t *arrived = verdict.tuples_arrived, streamed = tuples_streamed(receiver);
  if (!receiver->lease.leases_held && !receiver->leaves.tuples) {
    arrived[receiver->lease.terms.refusal[0] ? ASK_MISS_NO_LEASE : ASK_MISS_NONE] = streamed;
    return verdict;
  }
  uint64_t bypassed = MIN(receiver->membership.tuples_bypassed, streamed);
  /* While a lease is resized, its senders have no cells. */
  uint64_t unserved = rounds->unkept || receiver->lease.resizings ? streamed - bypassed : 0;
  arrived[receiver->lease.losses ? ASK_MISS_NO_LEASE : ASK_MISS_NO_CHANNEL] =
      streamed - bypassed - unserved;
  arrived[ASK_MISS_TOO_LARGE] = bypassed + rounds->passed;
  uint64_t offered = rounds->forwarded - rounds->passed + rounds->cells_drained +
                     receiver->leaves.tuples + unserved;
  /* No number of cells would have saved a key's first arrival. */
  arrived[ASK_MISS_NEW_KEYS] = MIN(offered, store_counters(receiver->store).keys);
  arrived[ASK_MISS_FEW_CELLS] = offered - arrived[ASK_MISS_NEW_KEYS];
  return verdict;
}

/* A repeat may finish later than the rest, so this goes on for as long as the receiver is open. */
static void give_verdict(struct receiver *receiver) {
  struct message_verdict verdict = verdict_of(receiver);
  sessions_give_verdict(&receiver->sessions, &verdict);
  members_give_verdict(&receiver->members, &verdict);
}

static void report(struct receiver *receiver, bool at_once) {
  const struct windows *windows = receiver->windows;
  struct message_report known = {
      .tuples_arrived = receiver->leaves.tuples,
      .windows = windows ? windows->complete + windows->incomplete : 0,
      .leaves = receiver->leaves.intake.leaves,
      .senders = windows ? MAX(receiver->members.welcome.senders, receiver->members.present)
                         : receiver->membership.senders,
      .joined = windows ? receiver->members.present : receiver->membership.joined};
  sessions_report(&receiver->sessions, known, at_once);
}

static void step_switch(struct receiver *receiver) {
  struct lease_client *lease = &receiver->lease;
  struct rounds *rounds = &receiver->rounds;
  if (lease->stage != LEASE_HELD && !rounds->is_open)
    lease_client_step(lease);
  bool is_new = lease->stage == LEASE_HELD && lease->leases_held != receiver->leases_seen;
  receiver->leases_seen = lease->leases_held;
  if (is_new && lease->terms.cells) {
    rounds_open(rounds);
    size_t embedded = link_is_local(lease->session.link) ? lease->terms.cells : 0;
    store_charge(receiver->store, &receiver->lease_charged, embedded * EMBEDDED_BYTES_A_CELL,
                 &receiver->party.failure);
  }
  if (lease->stage == LEASE_HELD)
    report(receiver, is_new);
  if (lease->stage == LEASE_HELD && rounds->is_open)
    rounds_step(rounds, receiver->sessions.flushed == receiver->membership.senders);
  if (lease->stage != LEASE_HELD && rounds->is_open) {
    rounds_close(rounds);
    actor_wake(&receiver->party.actor); /* To time the next lease, even if no sender speaks. */
  }
}

static int check_store(struct receiver *receiver) {
  struct failure cause = {0};
  if (!store_status(receiver->store, &cause))
    return receiver->party.failure.status;
  if (cause.status == ASK_ERROR_OVERFLOW)
    result_refuse_misfit(&receiver->membership.result, store_misfit(receiver->store),
                         &receiver->party.failure, &receiver->keyless_failure);
  return fail_like(&receiver->party.failure, &cause);
}

static void seal(struct receiver *receiver) {
  struct failure *failure = &receiver->party.failure;
  struct total_check check;
  result_check(&receiver->membership.result, &check);
  if (!store_seal(receiver->store, &check) || check_store(receiver))
    return;
  if (store_digest(receiver->store) + receiver->rounds.counters.discarded +
          receiver->leaves.discarded !=
      receiver->membership.digest + receiver->members.counts.digest)
    fail(failure, ASK_ERROR_CORRUPT, DIGEST_DIFFERS);
  MARK_IF(failure->status, "receiver: digest differs");
  receiver->whole = !failure->status && !receiver->sessions.awaited &&
                    actor_due(&receiver->party.actor, receiver->membership.earliest_result_at,
                              receiver->party.node->now);
}

static void step(struct receiver *receiver) {
  struct party *party = &receiver->party;
  struct membership *membership = &receiver->membership;
  step_switch(receiver);
  leaf_receiver_step(&receiver->leaves);
  sessions_step(&receiver->sessions, receiver->paused || rounds_are_crowded(&receiver->rounds));
  members_step(&receiver->members, receiver->sessions.hub, receiver->paused);
  if (check_store(receiver) || receiver->lease.is_opening)
    return;
  if (!receiver->ready) {
    receiver->ready = true;
    membership_open(membership);
    party_changed(party);
  }
  if (receiver->windows) {
    windows_step(receiver->windows);
    if (receiver->windows->is_over && receiver->lease.stage != LEASE_OVER)
      lease_client_end(&receiver->lease);
    return;
  }
  membership_check_absent(membership);
  if (membership->finished < membership->senders)
    return;
  if (receiver->lease.stage == LEASE_HELD)
    report(receiver, true);
  if (receiver->lease.stage != LEASE_OVER)
    lease_client_end(&receiver->lease);
  rounds_close(&receiver->rounds);
  seal(receiver);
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
  if (failure->status)
    stop(receiver);
  if (failure->status || receiver->whole)
    party_changed(&receiver->party);
}

static void on_reply(struct lease_client *lease, const struct frame *frame) {
  rounds_on_reply(&CONTAINER_OF(lease, struct receiver, lease)->rounds, frame);
}

static void on_answer(struct lease_client *lease, const struct message *answer) {
  struct receiver *receiver = CONTAINER_OF(lease, struct receiver, lease);
  if (answer->type == MESSAGE_GRANTED)
    sessions_on_granted(&receiver->sessions, &answer->grant);
  else if (answer->type == MESSAGE_CELLS || answer->type == MESSAGE_STALLED)
    rounds_on_cells(&receiver->rounds, answer);
}

static void on_member_finished(struct members *members, const struct member *member,
                               const char *declared) {
  struct receiver *receiver = CONTAINER_OF(members, struct receiver, members);
  struct message_finish finish = {.tuples_in = member->record.counts.tuples_in,
                                  .tuples_sent = member->record.counts.tuples_sent};
  memcpy(finish.declared, declared, sizeof finish.declared);
  receiver->sessions.flushed++;
  membership_add_finished(&receiver->membership, member->rank, &finish);
}

static void open_members(struct receiver *self, const struct receiver_config *config) {
  const struct task_identity *task = &self->party.config.task;
  self->members =
      (struct members){&self->party,
                       &self->membership.result,
                       {.senders = task->window ? config->senders : self->membership.senders,
                        .shards = config->shards,
                        .schema = task->schema,
                        .token = self->sessions.token,
                        .window = task->window,
                        .lateness = task->lateness},
                       .on_finished = task->window ? NULL : on_member_finished,
                       .save_by = 0};
  memcpy(self->members.welcome.run, task->run, sizeof task->run);
}

static void open_windows(struct receiver *self, const struct receiver_config *config,
                         struct store_config store) {
  self->membership.result.has_windows = true;
  if (!(self->windows = windows_open(&self->members, &store, config->vault)))
    fail_no_memory(&self->party.failure);
}

static struct hash_seed draw_seed(struct node *node) {
  return (struct hash_seed){node->host->random(node->user), node->host->random(node->user)};
}

/* A lease takes a quarter of the memory limit at most. */
static struct lease_request lease_within_limit(const struct receiver_config *config) {
  struct lease_request request = config->lease;
  uint64_t most = config->memory_limit / 4 /
                  (DRAINED_BYTES_A_CELL + (request.controller.count ? 0 : EMBEDDED_BYTES_A_CELL));
  request.cells = (uint32_t)MIN(request.cells, MAX(floor_power_of_two(most), 1));
  return request;
}

/* As in SQL, a table with no key has its one row even if nothing is pushed. */
static void add_only_row(struct receiver *self) {
  static const int64_t nothing[MAX_WIDE_SIZE];
  const struct task_identity *task = &self->party.config.task;
  uint64_t fingerprint = key_fingerprint((const uint8_t *)"", 0);
  if (self->party.config.query->key_count ||
      fingerprint_partition(fingerprint, task->partitions) != task->partition)
    return;
  struct block_queue blocks = {0};
  struct scatter scatter;
  scatter_init(&scatter, self->rounds.records, &blocks);
  scatter_add_wide(&scatter, (struct long_key){(const uint8_t *)"", 0}, fingerprint, nothing);
  scatter_flush(&scatter);
  scatter_free(&scatter);
  if (!blocks.first) {
    fail_no_memory(&self->party.failure);
    return;
  }
  blocks.first->tuples = 0; /* No sender has sent it. */
  store_submit(self->store, blocks.first, NO_LANE);
}

struct receiver *receiver_open(struct receiver **list, struct node *node, struct streams *streams,
                               const struct receiver_config *config) {
  struct receiver *self = calloc(1, sizeof *self);
  if (!self) {
    disk_close(config->disk);
    vault_close(config->vault);
    return NULL;
  }
  struct party *party = &self->party;
  party_start(party, node, &config->party, run_receiver);
  party->actor.watches_work = true;
  self->listener = config->listener;
  self->defers_verdict = config->defers_verdict;
  /* Keys may be an outsider's choice, so the tables' hash must not be predictable. */
  struct hash_seed seed = draw_seed(node);
  const struct task_identity *task = &party->config.task;
  struct store_config store = {task->schema,
                               config->shards,
                               config->memory_limit,
                               MIN(config->queue_limit, config->memory_limit / 16),
                               seed,
                               node->workers,
                               config->disk,
                               node->hash_longs};
  self->store = store_open(&store);
  self->lease = (struct lease_client){party, on_reply, .on_answer = on_answer};
  self->rounds = (struct rounds){
      party,
      &self->lease,
      self->store,
      {&task->schema, task->partition, config->shards, scatter_block_size(config->shards)},
      seed,
      .hold_limit = MIN(config->round_limit, config->memory_limit / 16)};
  self->sessions = (struct sessions){party,
                                     streams,
                                     &self->membership,
                                     &self->lease,
                                     &self->rounds,
                                     self->store,
                                     .token = node->host->random(node->user)};

  if (!self->store || !membership_init(&self->membership, party, config->senders) ||
      !sessions_init(&self->sessions)) {
    actor_stop(&party->actor);
    membership_free(&self->membership);
    store_release(self->store);
    vault_close(config->vault);
    free(self);
    return NULL;
  }
  result_terms_init(&self->membership.result, party->config.query, &task->schema,
                    config->value_type, task->decimals);
  open_members(self, config);
  if (task->window)
    open_windows(self, config, store);
  else
    add_only_row(self);
  leaf_receiver_init(&self->leaves, &self->sessions, &self->members, self->windows,
                     config->memory_limit / 16);
  struct lease_request request = lease_within_limit(config);
  lease_client_start(&self->lease, &request);
  self->list = list;
  DL_APPEND(*list, self);
  return self;
}

void receiver_close(struct receiver *receiver) {
  if (!receiver)
    return;
  if (receiver_has_succeeded(receiver))
    give_verdict(receiver);
  if (receiver->windows && receiver->windows->is_over) /* So that its switch counts no failure. */
    lease_client_end(&receiver->lease);
  fail(&receiver->party.failure, ASK_ERROR_CANCELLED, "closed before %s",
       receiver->windows                  ? "its last window"
       : receiver_has_succeeded(receiver) ? "this sender had finished"
       : receiver->whole                  ? "it had stored the result"
                                          : "the result was whole");
  stop(receiver);
  DL_DELETE(*receiver->list, receiver);
  store_release(receiver->store);
  sessions_free(&receiver->sessions);
  windows_close(receiver->windows);
  members_free(&receiver->members);
  membership_free(&receiver->membership);
  free(receiver);
}

static uint32_t choose_rank(struct receiver *receiver, const struct message_join *join,
                            struct failure *why) {
  uint32_t rank = ANY_RANK;
  /* Without this sender's tuples, or with another's in their place, the result would be wrong. */
  if (!why->status && membership_choose_rank(&receiver->membership, join, &rank, why) &&
      !receiver->whole)
    receiver_fail(receiver, why);
  return rank;
}

static void admit_member(struct receiver *receiver, struct link *link, const struct message *join,
                         struct failure *why) {
  struct member *known = members_find(&receiver->members, &join->join);
  bool needs_rank = !known && !receiver->windows && !join->join.member.is_rejoin;
  uint32_t rank = needs_rank ? choose_rank(receiver, &join->join, why) : known ? known->rank : 0;
  if (receiver->windows && !why->status)
    run_check_newcomer(&receiver->members, known, why);
  if (!members_admit(&receiver->members, known, link, join, rank, why))
    membership_note_refusal(&receiver->membership, why);
  else if (needs_rank)
    sessions_add_rank(&receiver->sessions, rank, RANK_OF_ID, link);
  actor_wake(&receiver->party.actor);
}

void receiver_admit(struct receiver *receiver, struct link *link, const struct message *join,
                    struct failure *why) {
  if (join->join.id[0] || receiver->windows) {
    admit_member(receiver, link, join, why);
    return;
  }
  uint32_t rank = choose_rank(receiver, &join->join, why);
  if (!why->status && !sessions_add(&receiver->sessions, link, join, rank))
    fail_no_memory(why);
  if (!why->status)
    return;
  node_log(link->node, ASK_LOG_INFO, "task \"%s\" refused a sender at %s: %s", join->join.task.name,
           address_show(&link->peer).text, why->message);
  membership_note_refusal(&receiver->membership, why);
  link_refuse(link, join->session, why, false);
}

void receiver_confirm(struct receiver *receiver) {
  receiver->defers_verdict = false;
  if (receiver_has_succeeded(receiver))
    give_verdict(receiver);
}

void receiver_fail(struct receiver *receiver, const struct failure *why) {
  if (receiver_has_succeeded(receiver))
    return;
  fail_like(&receiver->party.failure, why);
  actor_wake(&receiver->party.actor);
}

void receiver_pause(struct receiver *receiver, bool paused) {
  receiver->paused = paused;
  actor_wake(&receiver->party.actor);
}

/* Senders with checkpoints keep no count of their bytes across restarts. */
static int64_t bytes_saved(const struct receiver *receiver) {
  const struct sessions *sessions = &receiver->sessions;
  if (!receiver->whole || !sessions->bytes_as_records || receiver->members.counts.tuples_sent)
    return 0;
  uint64_t used = receiver->lease.is_on_this_host && sessions->has_distant_sender
                      ? link_use_of_stream(sessions->bytes_sent)
                      : link_use_of_stream(sessions->bytes_streamed + receiver->leaves.bytes) +
                            receiver->rounds.counters.link_use;
  return (int64_t)(link_use_of_stream(sessions->bytes_as_records) - used);
}

void receiver_stats(const struct receiver *receiver, ask_stats *stats) {
  const struct round_counters *rounds = &receiver->rounds.counters;
  const struct membership *membership = &receiver->membership;
  struct store_counters store = store_counters(receiver->store);
  uint64_t streamed = tuples_streamed(receiver);
  stats->cells = receiver->rounds.drain.cells;
  bool went_round =
      receiver->whole && membership->tuples_sent && membership->tuples_sent == streamed;
  const char *backend =
      receiver->lease.leases_held ? receiver->lease.backend_held : receiver->leaves.backend;
  stats->backend = *backend && !went_round ? backend : "none";
  stats->tuples_in = membership->tuples_in;
  stats->tuples_sent = membership->tuples_sent;
  stats->tuples_bypassed = membership->tuples_bypassed;
  stats->tuples_forwarded = streamed + rounds->forwarded + receiver->leaves.tuples;
  stats->cells_drained = rounds->cells_drained;
  stats->drain_bytes = rounds->drain_bytes;
  stats->swaps = rounds->swaps + receiver->leaves.rounds;
  stats->bytes_saved = bytes_saved(receiver);
  stats->resizings = receiver->lease.resizings;
  stats->switch_losses = receiver->lease.losses;
  stats->reconnections += sessions_reconnections(&receiver->sessions);
  stats->keys = store.keys;
  stats->memory = store.memory;
  stats->senders_joined = membership->joined;
  stats->senders_finished = membership->finished;
  struct message_verdict verdict =
      receiver->whole ? verdict_of(receiver) : (struct message_verdict){0};
  verdict_stats(&verdict, stats);
  members_stats(&receiver->members, stats);
  if (!receiver->windows)
    return;
  stats->tuples_in = receiver->members.counts.tuples_in;
  stats->tuples_sent = receiver->members.counts.tuples_sent;
  stats->tuples_forwarded = receiver->leaves.tuples;
  stats->kept = share_kept(stats->tuples_sent, stats->tuples_forwarded);
  windows_stats(receiver->windows, stats);
}
