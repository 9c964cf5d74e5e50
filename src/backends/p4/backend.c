#include "backends/p4/backend.h"

#include "backends/p4/hairpin.h"
#include "core/group/pool/kernel.h"
#include "core/wire/messages/words.h"
#include "io/loop.h"

#include <poll.h>
#include <stdio.h>
#include <stdlib.h>

#define OPEN_PATIENCE (3 * SECOND)
#define CLOSE_PATIENCE (500 * MILLISECOND)
#define FAULTY_AFTER SECOND

struct device {
  ask_log_fn *log;
  void *log_user;
  uint32_t cells;
  uint64_t boot_id;
  bool has_just_sent;
  char silence[FAILURE_MESSAGE_SIZE], stall[FAILURE_MESSAGE_SIZE];
  struct line line;
  struct ownership ownership;
  struct jobs jobs;
  struct hairpin hairpin;
};

static void warn(const struct device *self, const char *news) {
  char message[FAILURE_MESSAGE_SIZE];
  snprintf(message, sizeof message, "the device at %s %s", self->line.name, news);
  if (self->log)
    self->log(self->log_user, ASK_LOG_WARN, message);
}

static void drop_lost_work(struct device *self) {
  if (self->boot_id == self->ownership.losses)
    return;
  self->boot_id = self->ownership.losses;
  jobs_drop(&self->jobs);
  warn(self, self->ownership.obstacle.status ? "was taken by another controller" : "has restarted");
}

static void work(struct device *self) {
  line_read(&self->line, hairpin_on_frame, &self->hairpin);
  drop_lost_work(self);
  uint64_t heartbeat_at = ownership_step(&self->ownership);
  if (!self->ownership.is_leaving)
    jobs_step(&self->jobs);
  hairpin_step(&self->hairpin);
  uint64_t resend_at = line_resend(&self->line);
  line_wake_at(&self->line, MIN(heartbeat_at, resend_at));
}

void p4_settle(void *instance) {
  struct device *self = instance;
  do
    work(self);
  while (line_has_inner_answers(&self->line));
}

static void wait_and_work(struct device *self) {
  if (!line_has_inner_answers(&self->line))
    poll(&(struct pollfd){.fd = self->line.epoll_fd, .events = POLLIN}, 1, 100);
  work(self);
}

static bool is_silent(const struct device *self, uint64_t time) {
  return request_is_ignored(&self->line, &self->ownership.request, time);
}

static int claim(struct device *self, const ask_backend_config *config, struct failure *failure) {
  const struct ownership *ownership = &self->ownership;
  for (work(self); ownership->stage != OWNERSHIP_HELD; wait_and_work(self)) {
    if (ownership->obstacle.status)
      return fail_like(failure, &ownership->obstacle);
    if (is_silent(self, OPEN_PATIENCE))
      return fail(failure, ASK_ERROR_BACKEND,
                  "%s: is it running libask's program, and set up with that address?",
                  self->silence);
  }
  uint32_t cells = (uint32_t)floor_power_of_two(ownership->pipes) * DEVICE_CELLS;
  self->cells = config->cells ? config->cells : cells;
  if (self->cells > cells || self->cells < SMALLEST_REGION)
    return fail(failure, ASK_ERROR_BACKEND,
                "%u cells were asked for, and the device at %s can give from %u to %u", self->cells,
                self->line.name, SMALLEST_REGION, cells);
  return ASK_OK;
}

static int open_line(struct line *line, const ask_backend_config *config, struct inner_device inner,
                     struct failure *failure) {
  if (inner.answer)
    return line_open_inner(line, inner, failure);
  if (!config->device || !*config->device)
    return fail(failure, ASK_ERROR_BACKEND,
                "set ASK_DEVICE to the device's HOST:PORT, or ASK_SWITCH to its controller's");
  if (config->interface_count > 1)
    return fail(failure, ASK_ERROR_BACKEND, "it reaches its device through one interface, not %zu",
                config->interface_count);
  return line_open(line, config->device, config->interface_count ? config->interfaces[0] : NULL,
                   failure);
}

static int open_device(void **instance, const ask_backend_config *config,
                       const struct p4_target *target, struct inner_device inner,
                       struct failure *failure) {
  struct device *self = *instance = calloc(1, sizeof *self);
  if (!self)
    return fail_no_memory(failure);
  self->log = config->log;
  self->log_user = config->log_user;
  self->line.epoll_fd = -1;
  self->ownership = (struct ownership){.line = &self->line, .target = target};
  self->jobs.ownership = &self->ownership;
  self->hairpin = (struct hairpin){.line = &self->line, .jobs = &self->jobs};
  open_line(&self->line, config, inner, failure);
  snprintf(self->silence, sizeof self->silence, "the device at %s does not answer",
           self->line.name);
  if (failure->status ||
      (!frame_queue_prepare(&self->hairpin.returned) && fail_no_memory(failure)) ||
      claim(self, config, failure))
    p4_close(self);
  return failure->status;
}

int p4_open_inner(void **instance, const ask_backend_config *config, const struct p4_target *target,
                  struct inner_device inner) {
  struct failure failure = {0};
  if (open_device(instance, config, target, inner, &failure))
    snprintf(config->error, config->error_size, "%s", failure.message);
  return failure.status;
}

int p4_open(void **instance, const ask_backend_config *config, const struct p4_target *target) {
  return p4_open_inner(instance, config, target, (struct inner_device){0});
}

/* The tokens that are left stay until the next controller's sweep. */
void p4_close(void *instance) {
  struct device *self = instance;
  jobs_drop(&self->jobs);
  self->ownership.is_leaving = true;
  if (self->ownership.stage == OWNERSHIP_HELD)
    work(self);
  for (uint64_t deadline = clock_now() + CLOSE_PATIENCE;
       self->ownership.stage == OWNERSHIP_HELD && clock_now() < deadline;)
    wait_and_work(self);
  hairpin_free(&self->hairpin);
  line_close(&self->line);
  free(self);
}

/* Heartbeats go to pipe 0 alone, so they say nothing of the way to the others. */
static bool is_stalled(struct device *self) {
  for (const struct request *each = self->jobs.window; each < self->jobs.window + JOB_WINDOW;
       each++) {
    if (!request_is_ignored(&self->line, each, OPEN_PATIENCE))
      continue;
    snprintf(
        self->stall, sizeof self->stall,
        "the device at %s leaves set-up frames unanswered: is each pipe's recirculation port up?",
        self->line.name);
    return true;
  }
  return false;
}

static void offer_device(ask_capabilities *capabilities, const struct p4_target *target,
                         uint32_t cells) {
  capabilities->cells = cells;
  capabilities->channels = DEVICE_CHANNELS;
  capabilities->leases = DEVICE_LEASES;
  capabilities->pools_of_words = true;
  capabilities->largest_chunk = WORDS_CHUNK_SIZE;
  capabilities->largest_pool = target->largest_pool;
  capabilities->on_path = true;
  capabilities->layout = LAYOUT_PAPER;
  capabilities->smallest_lease = SMALLEST_REGION;
  capabilities->largest_lease = MIN(cells, DEVICE_CELLS);
}

static void offer_tasks(ask_capabilities *capabilities) {
  capabilities->operators = 1U << ASK_OP_SUM;
}

static void offer_groups(ask_capabilities *capabilities) {
  for (ask_type type = ASK_TYPE_I8; !type_is_float(type); type++)
    capabilities->pool_reductions[type] = 1U << ASK_REDUCE_SUM | 1U << ASK_REDUCE_AVERAGE;
}

void p4_describe(ask_capabilities *capabilities, const struct p4_target *target) {
  offer_device(capabilities, target, target->usual_pipes * DEVICE_CELLS);
  offer_tasks(capabilities);
  offer_groups(capabilities);
  capabilities->tasks_or_groups = true;
}

void p4_capabilities(void *instance, ask_capabilities *capabilities) {
  struct device *self = instance;
  const struct failure *obstacle = &self->ownership.obstacle;
  offer_device(capabilities, self->ownership.target, self->cells);
  (self->ownership.serves_groups ? offer_groups : offer_tasks)(capabilities);
  capabilities->boot_id = self->boot_id;
  if (is_silent(self, FAULTY_AFTER))
    capabilities->fault = self->silence;
  else if (obstacle->status)
    capabilities->fault = obstacle->message;
  else if (is_stalled(self))
    capabilities->fault = self->stall;
}

/* Jobs move only in receive(), after which libask looks at the backlog. */
static int add_job(struct device *self, struct job terms) {
  line_wake_at(&self->line, self->line.now);
  return jobs_add(&self->jobs, terms) ? ASK_OK : ASK_ERROR_MEMORY;
}

static void end_job(struct device *self, enum token_kind kind, uint32_t index) {
  line_wake_at(&self->line, self->line.now);
  jobs_end(&self->jobs, kind, index);
}

int p4_lease(void *instance, ask_lease *lease) {
  lease->generation = token_with_note(lease->generation, note_of(lease->first_cell, lease->cells));
  return add_job(instance,
                 (struct job){OF_LEASE, lease->index, lease->generation, .cells = lease->cells});
}

void p4_release(void *instance, uint32_t index) {
  end_job(instance, OF_LEASE, index);
}

int p4_grant(void *instance, ask_channel *channel) {
  struct device *self = instance;
  struct job *lease = self->jobs.current[OF_LEASE][channel->lease];
  if (!lease) /* The device has just lost it. */
    return ASK_ERROR_SWITCH;
  channel->generation = token_with_note(channel->generation, (uint8_t)lease->token);
  return add_job(self, (struct job){OF_CHANNEL, channel->index, channel->generation,
                                    channel->first_seq, .lease = lease});
}

void p4_revoke(void *instance, uint32_t index) {
  end_job(instance, OF_CHANNEL, index);
}

/* A member's token differs from the pool's in the low byte, which is its number. */
int p4_open_pool(void *instance, ask_pool *pool) {
  struct device *self = instance;
  if (!self->ownership.serves_groups) {
    warn(self, "runs the program for tasks, and not that for groups");
    return ASK_ERROR_REFUSED;
  }
  for (pool->index = 0; self->jobs.current[OF_CHANNEL][pool->index];)
    if (++pool->index == DEVICE_POOLS)
      return ASK_ERROR_MEMORY;
  pool->generation = (random_token(note_of(0, SMALLEST_REGION)) & ~TOKEN_UNBATCHED) | TOKEN_CLEAR;
  pool->member_generation = token_with_note(pool->generation, 0);
  pool->device = self->line.address;
  return add_job(self,
                 (struct job){OF_CHANNEL, pool->index, pool->generation, .cells = pool->cells});
}

void p4_close_pool(void *instance, uint64_t generation) {
  struct device *self = instance;
  for (uint32_t index = 0; index < DEVICE_POOLS; index++) {
    const struct job *job = self->jobs.current[OF_CHANNEL][index];
    if (job && job->token == generation)
      end_job(self, OF_CHANNEL, index);
  }
}

void p4_send(void *instance, const ask_frame *frames, size_t count) {
  struct device *self = instance;
  for (size_t i = 0; i < count; i++)
    hairpin_add(&self->hairpin, &frames[i]);
  self->line.now = clock_now();
  bool had_fence = !request_is_idle(&self->hairpin.fence);
  hairpin_step(&self->hairpin);
  if (!had_fence && self->hairpin.waiting)
    line_wake_at(&self->line, self->line.now); /* To time the new fence. */
  self->has_just_sent = true;
}

/* Straight after send(), libask would not look at what the work has changed. */
size_t p4_receive(void *instance, ask_frame *frames, size_t capacity) {
  struct device *self = instance;
  if (!self->has_just_sent && frame_queue_empty(&self->hairpin.returned))
    work(self);
  size_t count = frame_queue_take(&self->hairpin.returned, frames, capacity);
  self->has_just_sent &= count > 0;
  return count;
}

int p4_descriptor(void *instance) {
  return ((struct device *)instance)->line.epoll_fd;
}

size_t p4_backlog(void *instance) {
  return ((struct device *)instance)->jobs.backlog;
}
