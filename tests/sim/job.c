#include "sim/job.h"

#include "support/drive.h"

#include <inttypes.h>

#define MOST_BACKLOG (128 * KIB)

static void end(struct participant *self, enum fate fate, const struct failure *why) {
  self->fate = fate;
  self->ended_at = self->host->world->now;
  if (why)
    self->failure = *why;
  DL_DELETE(self->host->programs, &self->program);
  if (fate != FATE_KILLED)
    world_say(self->host, "a party of \"%s\" ends: %s", self->job->task.name,
              why ? why->message : "done");
}

static void on_change(void *user) {
  struct participant *self = user;
  host_wake_at(self->host, 0);
}

static struct party_config party_config(struct participant *self) {

  return (struct party_config){.task = self->job->task,
                               .backend.required =
                                   self->job->names_backend ? device_backend.name : NULL,
                               .timeout = SIM_TIMEOUT,
                               .join_timeout = SIM_TIMEOUT,
                               .on_change = on_change,
                               .user = self};
}

static const struct failure cancelled = {ASK_ERROR_CANCELLED, CANCEL_REASON};

static bool is_cancelled(const struct participant *self) {
  return self->cancels_at && self->host->world->now >= self->cancels_at;
}

static void enlist_sender(struct job_sender *self, struct job *job);

static void start_again(void *subject) {
  struct job_sender *self = subject, *restart = self->restart;
  if (!restart->as.host->running)
    return;
  world_say(restart->as.host, "a supervisor starts a sender again");
  restart->as.starts_at = self->as.job->progress_at = restart->as.host->world->now;
  enlist_sender(restart, self->as.job);
}

static void end_sender(struct job_sender *self, enum fate fate) {
  struct world *world = self->as.host->world;
  end(&self->as, fate, fate == FATE_FAILED ? &self->sender->party.failure : NULL);
  if (fate != FATE_SUCCEEDED && self->restart)
    world_at(world, world->now + draw_time(&world->random, world->weather.until / 4), start_again,
             self);
  if (self->sender) {
    for (uint32_t i = 0; i < self->as.job->task.partitions; i++) {
      const struct route *route = &self->sender->routes[i];
      self->counts[i] = route->stage > STAGE_JOINING && !route->welcome.is_repeat;
    }
    ask_stats stats = {0};
    sender_stats(self->sender, &stats);
    world_say(self->as.host, "it sent %" PRIu64 " bytes, with %" PRIu64 " resends",
              stats.bytes_sent, stats.resends);
  }
  sender_close(self->sender);
  for (size_t i = 0; i < MOST_LANES; i++)
    lane_free(self->lanes[i]);
}

static void kill_sender(struct program *program) {
  end_sender(CONTAINER_OF(program, struct job_sender, as.program), FATE_KILLED);
}

static void open_sender(struct job_sender *self) {
  struct endpoint receivers[MOST_PARTITIONS];
  for (uint32_t i = 0; i < self->as.job->task.partitions; i++)
    receivers[i] = host_endpoint(self->as.job->receivers[i].as.host);
  struct party_config config = party_config(&self->as);
  config.task.decimals += self->is_stray;
  self->sender = sender_open(&self->as.host->node,
                             &(struct sender_config){config, self->rank, receivers, MOST_BACKLOG,
                                                     self->log_limit, .via = self->via});
}

static void hand_over(struct job_sender *self, struct lane *lane) {
  struct random *random = &self->as.host->world->random;
  sender_submit_to_stores(self->sender, &lane->out,
                          random_percent(random, 50) ? (uint32_t)random_below(random, 4) : NO_LANE);
  sender_submit(self->sender, &lane->out);
}

static void push_batch(struct job_sender *self) {
  struct world *world = self->as.host->world;
  struct lane **lane = &self->lanes[random_below(&world->random, self->lane_count)];
  const struct task_identity *task = &self->sender->party.config.task;
  if (!*lane)
    *lane =
        lane_new(&(struct lane_config){&task->schema,
                                       task->partitions,
                                       self->sender->terms,
                                       key_loader_find(NULL),
                                       {1, 2},
                                       .budget = &self->budget,
                                       .digests_input = sender_needs_input_digest(self->sender)});
  const struct tuples *data = self->data;
  size_t count = 1 + random_below(&world->random, LANE_BATCH);
  count = MIN(count, data->count - self->pushed);
  uint32_t sizes[LANE_BATCH];
  const uint32_t *starts = data->offsets + self->pushed;
  int64_t values[LANE_BATCH * MOST_COLUMNS];
  for (size_t i = 0; i < count; i++) {
    sizes[i] = starts[i + 1] - starts[i];
    for (size_t column = 0; column < task->schema.words; column++)
      values[i * task->schema.words + column] =
          value_in_column(data->values[self->pushed + i], column);
  }
  while (!lane_is_ready(*lane))
    continue;
  lane_add(*lane,
           &(struct key_column){data->keys, data->offsets[data->count], starts, sizes, count},
           values);
  hand_over(self, *lane);
  if (!self->pushed)
    self->first_push_at = world->now;
  self->pushed += count;
  if (self->pause_between_pushes)
    host_wake_at(self->as.host, self->next_push_at = world->now + self->pause_between_pushes);
}

static void push_and_finish(struct job_sender *self) {
  while (self->pushed < self->data->count) {
    if (!sender_has_room(self->sender, false) || self->as.host->world->now < self->next_push_at)
      return;
    push_batch(self);
  }
  while (self->lanes_flushed < MOST_LANES) {
    struct lane *lane = self->lanes[self->lanes_flushed];
    if (!sender_has_room(self->sender, false))
      return;
    bool is_empty = !lane || lane_flush(lane);
    if (lane)
      hand_over(self, lane);
    self->input_digest += lane && is_empty ? lane->input_digest : 0;
    self->lanes_flushed += is_empty;
  }
  sender_finish(self->sender, self->pushed, self->input_digest, self->awaits_verdict);
}

static void crash(void *subject) {
  const struct job_sender *victim = subject;
  struct host *host = victim->as.host;
  bool is_killed = random_percent(&host->world->random, victim->outage_when_dead ? 80 : 50);
  world_say(host, is_killed ? "is killed" : "loses power");
  host_crash(host, is_killed);
}

static void step_sender(struct program *program) {
  struct job_sender *self = CONTAINER_OF(program, struct job_sender, as.program);
  if (self->as.host->world->now < self->as.starts_at)
    return;
  if (!self->sender)
    open_sender(self);
  struct world *world = self->as.host->world;
  struct sender *sender = self->sender;
  if (sender->totals.backlog < self->backlog && !sender->party.failure.status)
    self->as.job->progress_at = self->as.host->world->now;
  self->backlog = sender->totals.backlog;
  if (is_cancelled(&self->as))
    sender_fail(sender, &cancelled);
  if (self->outage_when_feeding && sender->routes[0].leaf.log.first) {
    outage_plan(self->outage_when_feeding, draw_time(&world->random, 4 * world->latency));
    self->outage_when_feeding = NULL;
  }
  if (self->dies_at && sender_reached(sender, self->dies_at)) {
    if (self->outage_when_dead)
      outage_plan(self->outage_when_dead, 2 * SECOND + 2 * world->latency);
    self->died_finishing = self->dies_at < STAGE_FINISHED;
    self->dies_at = 0;
    world_at(world, world->now, crash, self);
  }
  if (sender->party.failure.status)
    end_sender(self, FATE_FAILED);
  else if (sender_reached(sender, self->awaits_verdict ? STAGE_WHOLE : STAGE_FINISHED))
    end_sender(self, FATE_SUCCEEDED);
  else if (sender_reached(sender, STAGE_SENDING) && !sender->orders.is_finishing)
    push_and_finish(self);
}

static void end_receiver(struct job_receiver *self, enum fate fate) {
  end(&self->as, fate, fate == FATE_FAILED ? &self->receiver->party.failure : NULL);
  if (fate == FATE_SUCCEEDED) {
    for (size_t column = 0; column < self->as.job->task.schema.words; column++)
      tuples_add_store(&self->results[column], self->receiver->store, column);
    receiver_stats(self->receiver, &self->stats);
  }
  receiver_close(self->receiver);
}

static void kill_receiver(struct program *program) {
  end_receiver(CONTAINER_OF(program, struct job_receiver, as.program), FATE_KILLED);
}

/* A shard that may spill is full at a few keys, so that small jobs spill too. */
__typeof__(shard_merge) real_merge __asm__("__real_shard_merge"), cramped_merge
    __asm__("__wrap_shard_merge");

enum merge_result cramped_merge(struct shard *shard, const struct block *block) {
  bool is_full = shard->most_memory != SIZE_MAX && shard_keys(shard) > 100;
  return is_full ? MERGE_LACKS_ROOM : real_merge(shard, block);
}

static void open_receiver(struct job_receiver *self) {
  struct job *job = self->as.job;
  struct receiver_config config = {party_config(&self->as),
                                   self->as.host,
                                   job->leaves_count_out ? 0 : job->ranks,
                                   UINT64_MAX,
                                   self->lease,
                                   self->writes_for != 0,
                                   self->shards,
                                   self->round_limit,
                                   .queue_limit = self->queue_limit};
  config.disk = self->spills ? &drive_new(64 * MIB)->disk : NULL;
  config.party.task.partition = (uint32_t)(self - job->receivers);
  self->receiver = receivers_open(&self->as.host->roles.receivers, &config, &self->as.failure);
}

static void step_receiver(struct program *program) {
  struct job_receiver *self = CONTAINER_OF(program, struct job_receiver, as.program);
  uint64_t now = self->as.host->world->now;
  if (now < self->as.starts_at)
    return;
  if (!self->receiver)
    open_receiver(self);
  struct receiver *receiver = self->receiver;
  if (is_cancelled(&self->as))
    receiver_fail(receiver, &cancelled);
  if (receiver->paused != (now >= self->pauses_at && now < self->resumes_at))
    receiver_pause(receiver, !receiver->paused);
  if (receiver->whole && !self->whole_at)
    host_wake_at(self->as.host, (self->whole_at = now) + self->writes_for);
  if (receiver->whole && now >= self->whole_at + self->writes_for) {
    if (self->write_fails)
      receiver_fail(receiver, &(struct failure){ASK_ERROR_CANCELLED, WRITE_ERROR});
    receiver_confirm(receiver);
  }
  if (receiver->party.failure.status || receiver_has_succeeded(receiver))
    end_receiver(self, receiver->party.failure.status ? FATE_FAILED : FATE_SUCCEEDED);
}

static void enlist(struct participant *self, struct job *job, void (*step)(struct program *),
                   void (*kill)(struct program *)) {
  self->job = job;
  self->program = (struct program){.step = step, .kill = kill};
  DL_APPEND(self->host->programs, &self->program);
  host_wake_at(self->host, self->starts_at);
  host_wake_at(self->host, self->cancels_at);
}

static void enlist_sender(struct job_sender *self, struct job *job) {
  enlist(&self->as, job, step_sender, kill_sender);
}

void job_start(struct job *job) {
  for (uint32_t i = 0; i < job->task.partitions; i++) {
    struct job_receiver *receiver = &job->receivers[i];
    enlist(&receiver->as, job, step_receiver, kill_receiver);
    host_wake_at(receiver->as.host, receiver->pauses_at);
    host_wake_at(receiver->as.host, receiver->resumes_at);
  }
  for (size_t i = 0; i < job->sender_count; i++)
    if (!job->senders[i].is_restart)
      enlist_sender(&job->senders[i], job);
}

void job_free(struct job *job) {
  for (size_t i = 0; i < MOST_PARTITIONS; i++)
    for (size_t column = 0; column < MOST_COLUMNS; column++)
      tuples_free(&job->receivers[i].results[column]);
  free(job->senders);
}
