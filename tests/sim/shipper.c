/* A fleet's sender, which follows its host's log. */
#include "sim/fleet.h"

static int64_t clock_of(void *user) {
  const struct shipper *self = user;
  return fleet_clock(self->fleet) + self->skew;
}

static void on_change(void *user) {
  host_wake_at(((struct shipper *)user)->host, 0);
}

/* What its process had not read is nobody's to answer for, until the next one joins. */
static void disown_records(struct shipper *self, size_t first) {
  for (size_t i = first; i < self->log->count; i++)
    self->log->records[i].expected_since = NEVER;
}

static void end(struct shipper *self, bool has_succeeded) {
  struct world *world = &self->fleet->world;
  struct input_log *log = self->log;
  if (!log->id[0] && self->has_joined) {
    for (size_t i = self->first; i < self->next; i++)
      log->records[i].may_be_lost |= !has_succeeded;
    disown_records(self, self->next);
  }
  log->is_sent |= has_succeeded && !self->is_stopping;
  DL_DELETE(self->host->programs, &self->program);
  lane_free(self->lane);
  sender_close(self->sender);
  self->lane = NULL;
  self->sender = NULL;
  host_wake_at(self->fleet->hub, 0);
  if (!self->is_twin)
    world_at(world, world->now + 100 * MILLISECOND + draw_time(&world->random, 4 * SECOND),
             shipper_start, self);
}

static void kill_shipper(struct program *program) {
  end(CONTAINER_OF(program, struct shipper, program), false);
}

static void resume(struct shipper *self) {
  const struct task_identity *task = &self->sender->party.config.task;
  struct borrowed position = sender_segments(self->sender)->resumed_at;
  self->first = self->next = !self->log->id[0] ? self->log->read
                             : position.size   ? load32(position.bytes)
                                               : 0;
  self->has_joined = true;
  world_say(self->host, "a sender goes on at record %zu", self->next);
  watermark_init(&self->watermark, task->window, task->lateness, clock_of(self));
  for (size_t i = self->next; i < self->log->count; i++)
    self->log->records[i].expected_since =
        MIN(self->log->records[i].expected_since, self->fleet->world.now);
}

static void push(struct shipper *self, size_t count) {
  const struct task_identity *task = &self->sender->party.config.task;
  if (!self->lane) {
    self->budget = (struct combiner_budget){.limit = self->first % 3 ? MIB : 0};
    self->lane = lane_new(&(struct lane_config){&task->schema,
                                                1,
                                                self->sender->terms,
                                                key_loader_find(NULL),
                                                {1, 2},
                                                .budget = &self->budget});
  }
  uint32_t keys[MOST_RECORDS + 8], starts[MOST_RECORDS], sizes[MOST_RECORDS];
  int64_t values[MOST_RECORDS][2], times[MOST_RECORDS];
  for (uint32_t i = 0; i < count; i++) {
    size_t number = (self->next + i) * MOST_SHIPPERS + (size_t)(self->log - self->fleet->logs);
    keys[i] = (uint32_t)(number / RECORDS_A_KEY);
    starts[i] = i * (sizes[i] = sizeof *keys);
    values[i][0] = INT64_C(1) << number % RECORDS_A_KEY;
    values[i][1] = 1;
    times[i] = self->log->records[self->next + i].time;
  }
  struct key_column column = {(const uint8_t *)keys, sizeof keys, starts, sizes, count};
  struct stamper *stamper = &self->lane->stamper;
  stamper->window = task->window;
  stamper->times = times;
  if (stamper_stamp(stamper, &column, &(struct failure){0}))
    abort();
  lane_add(self->lane, &column, values[0]);
  sender_submit(self->sender, &self->lane->out);
  watermark_note(&self->watermark, times, count, clock_of(self));
  self->log->read = self->next += count;
}

static void checkpoint(struct shipper *self, ask_pace pace, bool ends_segment) {
  while (self->lane && !lane_flush(self->lane))
    continue;
  if (self->lane)
    sender_submit(self->sender, &self->lane->out);
  lane_free(self->lane);
  self->lane = NULL;
  uint32_t position = (uint32_t)self->next;
  sender_checkpoint(self->sender,
                    &(struct checkpoint){watermark_claim(&self->watermark, pace, clock_of(self)),
                                         {.tuples_in = self->next - self->first},
                                         .is_stopping = self->is_stopping,
                                         {&position, self->log->id[0] ? sizeof position : 0}},
                    ends_segment);
}

static void follow(struct shipper *self) {
  struct world *world = &self->fleet->world;
  const struct input_log *log = self->log;
  size_t there = self->next;
  while (there < log->count && log->records[there].appears_at <= world->now)
    there++;
  if (there > self->next && !sender_has_room(self->sender, false))
    return;
  if (there > self->next)
    push(self, MIN(there - self->next, self->records_a_step));
  ask_pace pace = there > self->next ? ASK_PACE_BEHIND : ASK_PACE_CAUGHT_UP;
  self->is_stopping = self->stops_at && world->now >= self->stops_at;
  if (self->is_stopping || (self->next == log->count && world->now >= self->ends_at)) {
    self->stops_at = 0;
    disown_records(self, self->next);
    checkpoint(self, pace, false);
    sender_finish(self->sender, self->next - self->first, 0, true);
    return;
  }
  if (!watermark_delay(&self->watermark, pace, clock_of(self)))
    checkpoint(self, pace, true);
  uint64_t delay = (uint64_t)MAX(watermark_delay(&self->watermark, pace, clock_of(self)), 1);
  host_wake_at(self->host, self->steps_at = world->now + MIN(delay, 200) * MILLISECOND);
}

static void step(struct program *program) {
  struct shipper *self = CONTAINER_OF(program, struct shipper, program);
  struct failure *broken = &self->fleet->broken;
  if (!self->sender)
    self->sender = sender_open(
        &self->host->node,
        &(struct sender_config){{self->fleet->task, .timeout = SIM_TIMEOUT,
                                 .join_timeout = SIM_TIMEOUT, .on_change = on_change, .user = self},
                                ANY_RANK,
                                (struct endpoint[]){host_endpoint(self->fleet->hub)},
                                128 * KIB,
                                self->log_limit,
                                self->via,
                                .id = self->log->id[0] ? self->log->id : NULL});
  struct sender *sender = self->sender;
  const struct failure *failure = &sender->party.failure;
  if (failure->status) {
    world_say(self->host, "a sender fails: %s", failure->message);
    if (self->fleet->is_calm && !self->is_twin)
      BROKEN("a sender fails for no reason: %s", failure->message);
  }
  if (failure->status || sender_reached(sender, STAGE_WHOLE) || self->fleet->is_over) {
    end(self, sender_reached(sender, STAGE_WHOLE));
    return;
  }
  if (!sender->has_joined_all || sender->orders.is_finishing)
    return;
  if (!self->has_joined)
    resume(self);
  if (self->fleet->world.now >= self->steps_at)
    follow(self);
}

void shipper_start(void *shipper) {
  struct shipper *self = shipper;
  struct world *world = &self->fleet->world;
  if (self->fleet->is_over || (self->log->is_sent && self->fleet->task.window))
    return;
  if (!self->host->running) {
    world_at(world, world->now + SECOND, shipper_start, self);
    return;
  }
  self->has_joined = self->is_stopping = false;
  self->program = (struct program){.step = step, .kill = kill_shipper};
  DL_APPEND(self->host->programs, &self->program);
  host_wake_at(self->host, 0);
}
