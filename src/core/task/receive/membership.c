#include "core/task/receive/membership.h"

#include <stdio.h>

/* Longer than the pause between two tries of a sender that started before its receiver. */
#define WAIT_FOR_SECOND_SENDER (250 * MILLISECOND)
enum { MOST_RANKS_NAMED = 8 };

bool membership_init(struct membership *self, struct party *party, uint32_t senders) {
  *self = (struct membership){party, MAX(senders, 1), .has_default_senders = !senders};
  return (self->ranks = calloc(self->senders, sizeof *self->ranks)) != NULL;
}

void membership_free(struct membership *self) {
  free(self->ranks);
}

void membership_open(struct membership *self) {
  self->last_arrival_at = self->party->node->now;
}

void membership_check_absent(struct membership *self) {
  struct party *party = self->party;
  if (self->joined == self->senders ||
      !actor_due(&party->actor, self->last_arrival_at + party->config.join_timeout,
                 party->node->now))
    return;
  char ranks[MOST_RANKS_NAMED * 12 + 8] = "";
  uint32_t absent = self->senders - self->joined;
  size_t used = 0;
  for (uint32_t rank = 0, named = 0; named < MIN(absent, MOST_RANKS_NAMED); rank++)
    if (!self->ranks[rank].is_taken)
      used += (size_t)snprintf(ranks + used, sizeof ranks - used, named++ ? ", %u" : "%u", rank);
  fail(
      &party->failure, ASK_ERROR_TIMEOUT,
      "timed out after %g s waiting for senders: %u of %u never joined task \"%s\" (rank %s%s)%s%s",
      seconds_of(party->config.join_timeout), absent, self->senders, party->config.task.name, ranks,
      absent > MOST_RANKS_NAMED ? ", ..." : "", self->last_refusal[0] ? "; one was refused: " : "",
      self->last_refusal);
}

bool membership_settle(struct membership *self) {
  uint32_t senders = self->settled;
  if (!senders || senders == self->senders || (senders < self->senders && self->joined < senders))
    return false;
  uint32_t within = 0;
  for (uint32_t rank = 0; rank < MIN(senders, self->senders); rank++)
    within += self->ranks[rank].is_taken;
  if (within != senders || self->joined != senders)
    return !fail(
        &self->party->failure, ASK_ERROR_REFUSED,
        "the task cannot settle on %u senders: it takes at most %u, and %u have joined, %u "
        "of them with a rank below that number",
        senders, self->senders, self->joined, within);
  self->senders = senders;
  return true;
}

void membership_note_refusal(struct membership *self, const struct failure *why) {
  memcpy(self->last_refusal, why->message, sizeof self->last_refusal);
}

int membership_choose_rank(struct membership *self, const struct message_join *join, uint32_t *rank,
                           struct failure *why) {
  uint32_t senders = self->senders;
  bool may_be_back =
      self->vanished.status && ((!join->has_rank && !join->id[0]) || self->vanished_without_rank);
  MARK_IF(may_be_back, "receiver: a sender follows a vanished one");
  if (may_be_back)
    return fail_like(why, &self->vanished);
  *rank = join->rank;
  if (*rank == ANY_RANK) {
    MARK_IF(self->joined == senders, "receiver: surplus sender");
    if (self->joined == senders)
      return fail(why, ASK_ERROR_REFUSED,
                  "more senders came than the %u expected: give the receiver their number with "
                  "--senders, and give a --rank to each that may be started again",
                  senders);
    while (self->ranks[self->lowest_free_rank].is_taken)
      self->lowest_free_rank++;
    /* Senders with ranks of their own count from 0. */
    for (*rank = join->id[0] ? senders - 1 : self->lowest_free_rank; self->ranks[*rank].is_taken;)
      --*rank;
  }
  if (*rank >= senders)
    return fail(why, ASK_ERROR_REFUSED,
                "rank %u is out of range: by the receiver's --senders, the task has ranks 0 to %u",
                *rank, senders - 1);
  const struct rank_entry *known = &self->ranks[*rank];
  if (known->is_taken && (known->is_assigned || !join->has_rank))
    return fail(why, ASK_ERROR_REFUSED,
                "rank %u went to two senders, since one had none: give each sender its own --rank",
                *rank);
  return ASK_OK;
}

uint32_t membership_add(struct membership *self, uint32_t rank, enum rank_source source,
                        bool is_remote) {
  self->ranks[rank].is_taken = true;
  self->ranks[rank].is_assigned = source != RANK_OWN;
  self->has_assigned_ranks |= source == RANK_ASSIGNED;
  self->last_arrival_at = self->party->node->now;
  if (self->has_default_senders && is_remote)
    self->earliest_result_at = self->last_arrival_at + WAIT_FOR_SECOND_SENDER;
  return ++self->joined;
}

int membership_compare(struct membership *self, uint32_t rank, const struct message_finish *finish,
                       struct failure *why) {
  struct rank_entry *entry = &self->ranks[rank];
  if (!entry->has_digest) {
    entry->has_digest = true;
    self->last_arrival_at = self->party->node->now;
    entry->digest = finish->input_digest;
    entry->tuples_in = finish->tuples_in;
  }
  if (entry->digest == finish->input_digest && entry->tuples_in == finish->tuples_in)
    return ASK_OK;
  MARK("receiver: a rank comes twice with other tuples");
  return fail(why, ASK_ERROR_REFUSED,
              "rank %u came twice with different tuples: give each sender a --rank of its own, and "
              "each job a --run id of its own",
              rank);
}

static void compare_declared(struct membership *self, uint32_t rank,
                             const char declared[NAME_SIZE]) {
  if (!self->declared[0]) {
    memcpy(self->declared, declared, NAME_SIZE);
    self->declared_by = rank;
  } else if (declared[0] && strcmp(declared, self->declared) != 0) {
    fail(&self->party->failure, ASK_ERROR_REFUSED,
         "the senders disagree on what they send: sender %u has %s, and sender %u has %s",
         self->declared_by, self->declared, rank, declared);
  }
}

void membership_learn_types(struct membership *self, uint32_t rank,
                            const struct column_types *types) {
  struct type_conflict conflict;
  if (!query_learn_types(self->result.query, &self->result.types, types, &conflict))
    fail(&self->party->failure, ASK_ERROR_REFUSED,
         "the senders' types differ: sender %u has %s in %s, where the task has %s", rank,
         conflict.given, conflict.column.text, conflict.known);
}

void membership_add_finished(struct membership *self, uint32_t rank,
                             const struct message_finish *finish) {
  compare_declared(self, rank, finish->declared);
  self->digest += finish->digest;
  self->tuples_in += finish->tuples_in;
  self->tuples_sent += finish->tuples_sent;
  self->tuples_bypassed += finish->tuples_bypassed;
  self->finished++;
  self->last_arrival_at = self->party->node->now;
}

/* It has not told its user of success, so it may be run again, and only a rank would show that. */
void membership_on_vanished(struct membership *self, struct vanished_sender sender,
                            const char *reason) {
  fail(&self->vanished, ASK_ERROR_REFUSED,
       "a sender may have come twice, so give each its own --rank: the one at %s vanished after it "
       "had finished: %s",
       address_show(&sender.address).text, reason);
  self->vanished_without_rank |= self->ranks[sender.rank].is_assigned;
  bool may_be_back = self->has_assigned_ranks && sender.arrival < self->joined &&
                     (sender.owes_roll_call || self->joined < self->senders);
  MARK_IF(may_be_back, "receiver: a sender vanishes, and may be back already");
  if (may_be_back)
    fail_like(&self->party->failure, &self->vanished);
}
