#include "core/task/send/sender.h"

static uint32_t partitions_of(const struct sender *sender) {
  return sender->party.config.task.partitions;
}

bool sender_reached(const struct sender *sender, enum sender_stage stage) {
  for (enum sender_stage earlier = 0; earlier < stage; earlier++)
    if (sender->routes_at[earlier])
      return false;
  return true;
}

const struct dial *sender_unanswered_dial(const struct sender *sender) {
  for (uint32_t i = 0; i < partitions_of(sender); i++)
    if (sender->routes[i].stage == STAGE_JOINING && sender->routes[i].dial.attempts)
      return &sender->routes[i].dial;
  return NULL;
}

static void stop(struct sender *sender, const struct failure *why) {
  actor_stop(&sender->party.actor);
  for (uint32_t i = 0; i < partitions_of(sender); i++)
    route_stop(&sender->routes[i], why);
  sender->backlog = 0;
}

static void run_sender(struct actor *actor) {
  struct sender *sender = CONTAINER_OF(actor, struct sender, party.actor);
  if (!sender_reached(sender, STAGE_WHOLE))
    party_check_deadline(&sender->party);
  if (sender->party.failure.status)
    stop(sender, &sender->party.failure);
  party_changed(&sender->party);
}

struct sender *sender_open(struct node *node, const struct party_config *config, uint32_t rank,
                           const struct endpoint *receivers) {
  uint32_t partitions = config->task.partitions;
  struct sender *sender = calloc(1, sizeof *sender + partitions * sizeof(struct route));
  if (!sender || !(sender->terms = calloc(partitions, sizeof *sender->terms))) {
    free(sender);
    return NULL;
  }
  party_start(&sender->party, node, config, run_sender);
  sender->rank = rank;
  sender->has_rank = rank != ANY_RANK;
  sender->routes_at[STAGE_JOINING] = partitions;
  for (uint32_t i = 0; i < partitions; i++)
    route_init(&sender->routes[i], sender, i, receivers ? &receivers[i] : &(struct endpoint){0});
  /* Partition 0 alone decides who has a rank, so that two comers cannot each win somewhere. */
  route_start(&sender->routes[0]);
  return sender;
}

void sender_close(struct sender *sender) {
  if (!sender)
    return;
  if (!sender_reached(sender, STAGE_FINISHED))
    fail(&sender->party.failure, ASK_ERROR_CANCELLED, "closed before it finished");
  stop(sender, &sender->party.failure);
  free(sender->terms);
  free(sender);
}

void sender_fail(struct sender *sender, const struct failure *why) {
  if (sender_reached(sender, STAGE_WHOLE))
    return;
  fail_like(&sender->party.failure, why);
  actor_wake(&sender->party.actor);
}

void sender_submit(struct sender *sender, struct block_queue *blocks) {
  if (sender->party.failure.status)
    block_queue_free(blocks);
  for (struct block *block; (block = block_queue_pop(blocks));) {
    struct route *route = &sender->routes[block->partition];
    route->digest += block->digest;
    if (route->welcome.is_repeat) {
      free(block);
      continue;
    }
    route->tuples_sent += block->tuples;
    sender->tuples_sent += block->tuples;
    sender->tuples_bypassed += block->stream == STREAM_BYPASS ? block->tuples : 0;
    sender->backlog += block->size;
    window_append(&route->outflow.windows[block->stream], block);
    actor_wake(&route->actor);
  }
}

void sender_finish(struct sender *sender, uint64_t tuples_in, uint64_t input_digest) {
  sender->finishing = true;
  sender->input_digest = input_digest;
  sender->tuples_in = tuples_in;
  for (uint32_t i = 0; i < partitions_of(sender); i++)
    actor_wake(&sender->routes[i].actor);
}

void sender_stats(const struct sender *sender, ask_stats *stats) {
  stats->tuples_sent = sender->tuples_sent;
  stats->tuples_bypassed = sender->tuples_bypassed;
  for (uint32_t i = 0; i < partitions_of(sender); i++) {
    const struct route *route = &sender->routes[i];
    stats->rows_sent += route->outflow.rows_sent;
    stats->resends += route->outflow.resends;
    stats->bytes_sent += route->outflow.bytes_sent;
    if (route->leased &&
        (route->outflow.rows_sent || route->stage < STAGE_FINISHING || !sender->tuples_sent))
      stats->backend = route->welcome.backend;
  }
  verdict_stats(&sender->verdict, stats);
}
