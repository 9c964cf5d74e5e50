/* A receiver's session with one sender, from its welcome to its end. */
#include "core/task/receive/receiver.h"

#include <stdlib.h>

/* Longer than the pause between two tries of a sender that started before its receiver. */
#define WAIT_FOR_SECOND_SENDER (250 * MILLISECOND)

static void on_direct_frame(struct sink *sink, const struct frame *frame, const ask_address *from) {
  member_on_frame(CONTAINER_OF(sink, struct member, direct), frame, from, false);
}

static void on_leased_frame(struct sink *sink, const struct frame *frame, const ask_address *from) {
  member_on_frame(CONTAINER_OF(sink, struct member, leased), frame, from, true);
}

void member_welcome(struct member *member, struct channel_grant channel) {
  struct receiver *receiver = member->receiver;
  struct node *node = receiver->party.node;
  const struct lease_client *lease = &receiver->lease;
  member->stage = MEMBER_SENDING;
  member->channel = channel;
  member->direct.generation = node_new_generation(node);
  member->leased.generation = channel.generation;
  if ((!member->is_repeat && !node_add_sink(node, SINKS_OF_RECEIVERS, &member->direct)) ||
      (channel.generation && !node_add_sink(node, SINKS_OF_RECEIVERS, &member->leased))) {
    fail_no_memory(&receiver->party.failure);
    actor_wake(&receiver->party.actor);
    return;
  }
  struct message message = {.type = MESSAGE_WELCOME,
                            .welcome = {.rank = member->rank,
                                        .senders = receiver->senders,
                                        .op = receiver->party.config.task.op,
                                        .paused = receiver->paused,
                                        .is_repeat = member->is_repeat,
                                        .layout = lease->terms.layout,
                                        .direct_generation = member->direct.generation,
                                        .channel = channel,
                                        .epoch = lease->drain.epoch,
                                        .hop = lease_client_hop(lease)}};
  memcpy(message.welcome.backend, lease->terms.backend, sizeof message.welcome.backend);
  memcpy(message.welcome.run, receiver->party.config.task.run, sizeof message.welcome.run);
  memcpy(message.welcome.crossing, lease->crossing, sizeof message.welcome.crossing);
  session_send(&member->session, &message);
}

static void stop_listening(struct member *member) {
  struct node *node = member->receiver->party.node;
  node_remove_sink(node, SINKS_OF_RECEIVERS, &member->direct);
  node_remove_sink(node, SINKS_OF_RECEIVERS, &member->leased);
  bypass_inbox_free(&member->bypass);
}

static void set_awaited(struct member *member, bool is_awaited) {
  member->receiver->awaited += (uint32_t)is_awaited - (uint32_t)member->is_awaited;
  member->is_awaited = is_awaited;
}

void member_close(struct member *member, const struct failure *why) {
  session_end(&member->session, why);
  stop_listening(member);
  set_awaited(member, false);
  if (!member->is_repeat)
    member->receiver->ranks[member->rank].member = NULL;
  DL_DELETE(member->receiver->members, member);
  free(member);
}

/* Whether it has the same tuples as any other sender with its rank. */
static bool matches_its_rank(const struct member *member, const struct message_finish *finish) {
  struct rank *rank = &member->receiver->ranks[member->rank];
  if (rank->has_finished)
    return rank->digest == finish->digest && rank->tuples_in == finish->tuples_in;
  rank->has_finished = true;
  rank->digest = finish->digest;
  rank->tuples_in = finish->tuples_in;
  return true;
}

static void compare_declared(struct member *member, const char declared[NAME_SIZE]) {
  struct receiver *receiver = member->receiver;
  if (!receiver->declared[0]) {
    memcpy(receiver->declared, declared, NAME_SIZE);
    receiver->declared_by = member->rank;
  } else if (declared[0] && strcmp(declared, receiver->declared) != 0) {
    fail(&receiver->party.failure, ASK_ERROR_REFUSED,
         "the senders disagree on what they send: sender %u has %s, and sender %u has %s",
         receiver->declared_by, receiver->declared, member->rank, declared);
  }
}

/* A sender finishes only when all of its data is acknowledged, so nothing new can follow. */
static void count_finished(struct member *member, const struct message_finish *finish) {
  struct receiver *receiver = member->receiver;
  compare_declared(member, finish->declared);
  stop_listening(member);
  if (member->channel.generation)
    lease_client_return_channel(&receiver->lease, member->channel);
  receiver->reported.digest += finish->digest;
  receiver->reported.tuples_in += finish->tuples_in;
  receiver->reported.tuples_sent += finish->tuples_sent;
  member_on_last_progress(member, finish);
  receiver->finished++;
  receiver->last_arrival_at = receiver->party.node->now;
}

static void on_finish(struct member *member, const struct message_finish *finish) {
  if (!matches_its_rank(member, finish)) {
    MARK("receiver: a rank comes twice with other tuples");
    struct failure why = {0};
    fail(&why, ASK_ERROR_REFUSED,
         "rank %u came twice with different tuples: give each sender a --rank of its own, and "
         "each job a --run id of its own",
         member->rank);
    receiver_fail(member->receiver, &why);
    member_close(member, &why);
    return;
  }
  member->stage = MEMBER_FINISHED;
  MARK_IF(member->is_repeat, "receiver: a repeat adds nothing");
  if (member->is_repeat)
    set_awaited(member, false);
  else
    count_finished(member, finish);
  session_send(&member->session, &(struct message){.type = MESSAGE_FINISHED});
}

/* It has not told its user of success, so it may be run again, and only a rank would show that. */
static void on_vanished(struct member *member, const struct message_end *end) {
  struct receiver *receiver = member->receiver;
  fail(&receiver->vanished, ASK_ERROR_REFUSED,
       "a sender may have come twice, so give each its own --rank: the one at %s vanished after it "
       "had finished: %s",
       address_show(&member->address).text, end->text);
  receiver->vanished_without_rank |= receiver->ranks[member->rank].is_assigned;
  bool may_be_back = receiver->has_assigned_ranks && member->arrival < receiver->joined &&
                     (member->is_awaited || receiver->joined < receiver->senders);
  MARK_IF(may_be_back, "receiver: a sender vanishes, and may be back already");
  if (may_be_back)
    receiver_fail(receiver, &receiver->vanished);
}

/* What a sender has added cannot be taken out, so one that fails midway fails the task. */
static void on_end(struct member *member, const struct message_end *end) {
  bool is_silent = end->lost && end->status == ASK_ERROR_TIMEOUT && member->channel.generation;
  const char *crossing = is_silent ? member->receiver->lease.crossing : "";
  if (member->stage != MEMBER_FINISHED && !member->is_repeat)
    fail(&member->receiver->party.failure, status_from_peer(end),
         end->lost ? "lost sender %u at %s: %s%s%s" : "sender %u at %s failed: %s%s%s",
         member->rank, address_show(&member->address).text, end->text,
         *crossing ? BEHIND_SWITCH : "", crossing);
  else if (member->arrival && end->status)
    on_vanished(member, end);
  member_close(member, NULL);
}

static void on_message(struct session *session, const struct message *message) {
  struct member *member = CONTAINER_OF(session, struct member, session);
  actor_wake(&member->receiver->party.actor);
  if (message->type == MESSAGE_END)
    on_end(member, &message->end);
  else if (message->type == MESSAGE_FINISH && member->stage == MEMBER_SENDING)
    on_finish(member, &message->finish);
  else if (message->type == MESSAGE_ROLL_CALL && !member->is_repeat)
    set_awaited(member, false);
  else if (message->type == MESSAGE_PROGRESS && member->stage == MEMBER_SENDING &&
           !member->is_repeat)
    member_on_progress(member, &message->progress);
}

/* A host that loses power says nothing, and its sender may be back before it is missed. One that
 * answers after all have joined is none of the others. */
static void call_roll(struct receiver *receiver) {
  for (struct member *member = receiver->members; member; member = member->next) {
    if (!member->arrival || member->arrival == receiver->joined)
      continue;
    set_awaited(member, true);
    session_send(&member->session, &(struct message){.type = MESSAGE_ROLL_CALL});
  }
}

static void count_joined(struct member *member, bool is_assigned) {
  struct receiver *receiver = member->receiver;
  struct rank *rank = &receiver->ranks[member->rank];
  rank->member = member;
  rank->taken = true;
  rank->is_assigned = is_assigned;
  receiver->has_assigned_ranks |= is_assigned;
  member->arrival = ++receiver->joined;
  receiver->last_arrival_at = receiver->party.node->now;
  if (receiver->has_default_senders && member->address.kind != ADDRESS_LOCAL)
    receiver->earliest_result_at = receiver->last_arrival_at + WAIT_FOR_SECOND_SENDER;
  if (receiver->joined == receiver->senders && receiver->has_assigned_ranks)
    call_roll(receiver);
}

bool member_open(struct receiver *receiver, struct link *link, const struct message *join,
                 uint32_t rank) {
  struct member *member = malloc(sizeof *member);
  if (!member)
    return false;
  *member = (struct member){
      .receiver = receiver,
      .rank = rank,
      .is_repeat = join->join.is_repeat || receiver->ranks[rank].taken,
      .address = link->peer,
      .session = {.timeout = receiver->party.config.timeout, .on_message = on_message},
      .direct.on_frame = on_direct_frame,
      .leased.on_frame = on_leased_frame,
      .rows = ROW_INBOX_EMPTY};
  bypass_inbox_init(&member->bypass, &receiver->early_bytes);
  if (!session_accept(&member->session, link, join->session)) {
    free(member);
    return false;
  }
  DL_APPEND(receiver->members, member);
  if (member->is_repeat)
    set_awaited(member, true);
  else
    count_joined(member, !join->join.has_rank);
  if (receiver->lease.stage == LEASE_HELD && !member->is_repeat)
    lease_client_ask_channel(&receiver->lease, rank);
  else
    member_welcome(member, (struct channel_grant){0});
  return true;
}
