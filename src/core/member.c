/* A receiver's session with one sender, from its welcome to its end. */
#include "core/receiver.h"

#include <stdlib.h>

static void on_direct_frame(struct sink *sink, const struct frame *frame, const ask_address *from) {
  member_on_frame(CONTAINER_OF(sink, struct member, direct), frame, from, false);
}

static void on_leased_frame(struct sink *sink, const struct frame *frame, const ask_address *from) {
  member_on_frame(CONTAINER_OF(sink, struct member, leased), frame, from, true);
}

void member_welcome(struct member *member, struct channel_grant channel) {
  struct receiver *receiver = member->receiver;
  struct node *node = receiver->party.node;
  const struct tenancy *tenancy = &receiver->tenancy;
  member->stage = MEMBER_SENDING;
  member->channel = channel;
  member->direct.generation = node_new_generation(node);
  member->leased.generation = channel.generation;
  if (!node_add_sink(node, SINKS_OF_RECEIVERS, &member->direct) ||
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
                                        .layout = tenancy->terms.layout,
                                        .direct_generation = member->direct.generation,
                                        .channel = channel,
                                        .epoch = tenancy->drain.epoch,
                                        .hop = tenancy_hop(tenancy)}};
  memcpy(message.welcome.backend, tenancy->terms.backend, sizeof message.welcome.backend);
  memcpy(message.welcome.run, receiver->party.config.task.run, sizeof message.welcome.run);
  memcpy(message.welcome.crossing, tenancy->crossing, sizeof message.welcome.crossing);
  session_send(&member->session, &message);
}

static void stop_listening(struct member *member) {
  struct node *node = member->receiver->party.node;
  node_remove_sink(node, SINKS_OF_RECEIVERS, &member->direct);
  node_remove_sink(node, SINKS_OF_RECEIVERS, &member->leased);
  bypass_inbox_free(&member->bypass);
}

void member_close(struct member *member, const struct failure *why) {
  session_end(&member->session, why);
  stop_listening(member);
  member->receiver->ranks[member->rank].member = NULL;
  free(member);
}

/* A sender finishes only when all of its data is acknowledged, so nothing new can follow. */
static void on_finish(struct member *member, const struct message_finish *finish) {
  struct receiver *receiver = member->receiver;
  member->stage = MEMBER_FINISHED;
  stop_listening(member);
  if (member->channel.generation)
    tenancy_return_channel(&receiver->tenancy, member->channel);
  receiver->reported.digest += finish->digest;
  receiver->reported.tuples_in += finish->tuples_in;
  receiver->reported.tuples_sent += finish->tuples_sent;
  member_on_last_progress(member, finish);
  receiver->finished++;
  receiver->last_arrival_at = receiver->party.node->now;
  session_send(&member->session, &(struct message){.type = MESSAGE_FINISHED});
}

/* What a sender has added cannot be taken out, so one that fails midway fails the task. */
static void on_end(struct member *member, const struct message_end *end) {
  bool is_silent = end->lost && end->status == ASK_ERROR_TIMEOUT && member->channel.generation;
  const char *crossing = is_silent ? member->receiver->tenancy.crossing : "";
  if (member->stage != MEMBER_FINISHED)
    fail(&member->receiver->party.failure, status_from_peer(end),
         end->lost ? "lost sender %u at %s: %s%s%s" : "sender %u at %s failed: %s%s%s",
         member->rank, address_show(&member->address).text, end->text,
         *crossing ? BEHIND_SWITCH : "", crossing);
  member_close(member, NULL);
}

static void on_message(struct session *session, const struct message *message) {
  struct member *member = CONTAINER_OF(session, struct member, session);
  actor_wake(&member->receiver->party.actor);
  if (message->type == MESSAGE_END)
    on_end(member, &message->end);
  else if (message->type == MESSAGE_FINISH && member->stage == MEMBER_SENDING)
    on_finish(member, &message->finish);
  else if (message->type == MESSAGE_PROGRESS && member->stage == MEMBER_SENDING)
    member_on_progress(member, &message->progress);
}

bool member_open(struct receiver *receiver, struct link *link, uint32_t session, uint32_t rank) {
  struct member *member = malloc(sizeof *member);
  if (!member)
    return false;
  *member = (struct member){
      .receiver = receiver,
      .rank = rank,
      .address = link->peer,
      .session = {.timeout = receiver->party.config.timeout, .on_message = on_message},
      .direct.on_frame = on_direct_frame,
      .leased.on_frame = on_leased_frame,
      .rows = ROW_INBOX_EMPTY};
  bypass_inbox_init(&member->bypass, &receiver->early_bytes);
  if (!session_accept(&member->session, link, session)) {
    free(member);
    return false;
  }
  receiver->ranks[rank] = (struct rank){member, true};
  receiver->joined++;
  receiver->last_arrival_at = link->node->now;
  if (receiver->tenancy.stage == TENANCY_HELD)
    tenancy_ask_channel(&receiver->tenancy, rank);
  else
    member_welcome(member, (struct channel_grant){0});
  return true;
}
