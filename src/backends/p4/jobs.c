#include "backends/p4/jobs.h"

#include "core/base/containers.h"
#include "core/group/pool/laps.h"

#include <stdlib.h>

enum { TOKENS_A_PIPE = DEVICE_CHANNELS + DEVICE_LEASES };

static struct request *idle_request(struct jobs *self) {
  for (size_t i = 0; i < JOB_WINDOW; i++)
    if (request_is_idle(&self->window[i]))
      return &self->window[i];
  return NULL;
}

static bool awaits_answers(const struct jobs *self) {
  for (size_t i = 0; i < JOB_WINDOW; i++)
    if (!request_is_idle(&self->window[i]))
      return true;
  return false;
}

static void cancel_requests(struct jobs *self) {
  for (size_t i = 0; i < JOB_WINDOW; i++)
    request_cancel(self->ownership->line, &self->window[i]);
}

static void exchange(struct jobs *self, enum token_kind kind, uint32_t index, uint64_t wanted,
                     answer_fn *on_answer) {
  unsigned pipe = pipe_of(wanted);
  uint8_t type = kind == OF_LEASE ? FRAME_EXCHANGE_LEASE : FRAME_EXCHANGE_CHANNEL;
  request_start(self->ownership->line, idle_request(self),
                exchange_frame(type, pipe, index, self->tokens[kind][pipe][index], wanted),
                on_answer, self);
}

static enum token_kind kind_of(const struct request *request) {
  return frame_is_of_lease(request->frame.header.type) ? OF_LEASE : OF_CHANNEL;
}

/* Returns whether the exchange succeeded. */
static bool learn_token(struct request *request, const struct management *answer) {
  struct jobs *self = request->user;
  uint64_t wanted = exchange_wanted(&request->frame);
  bool succeeded = exchange_succeeded(answer);
  self->tokens[kind_of(request)][pipe_of(wanted)][request->frame.header.index] =
      succeeded ? wanted : exchange_found(answer);
  return succeeded;
}

static uint64_t unusable_token(unsigned pipe) {
  return random_token(note_of(pipe * DEVICE_CELLS, 0));
}

static void on_swept(struct request *request, const struct management *answer) {
  struct jobs *self = request->user;
  if (learn_token(request, answer))
    return;
  /* Unless this is certain, what it has learnt may be a rival's live token. */
  if (!ownership_is_certain(self->ownership)) {
    cancel_requests(self);
    self->sweeps_sent = 0;
    return;
  }
  exchange(self, kind_of(request), request->frame.header.index,
           unusable_token(pipe_of(exchange_wanted(&request->frame))), on_swept);
}

/* Replaces every token that an earlier controller may have left. Returns whether all are sent. */
static bool sweep(struct jobs *self) {
  uint32_t count = self->ownership->pipes * TOKENS_A_PIPE;
  for (; self->sweeps_sent < count && idle_request(self); self->sweeps_sent++) {
    uint32_t at = self->sweeps_sent % TOKENS_A_PIPE;
    exchange(self, at < DEVICE_CHANNELS ? OF_CHANNEL : OF_LEASE, at % DEVICE_CHANNELS,
             unusable_token(self->sweeps_sent / TOKENS_A_PIPE), on_swept);
  }
  return self->sweeps_sent == count;
}

static void on_exchanged(struct request *request, const struct management *answer) {
  if (!learn_token(request, answer))
    ownership_lose(((struct jobs *)request->user)->ownership, exchange_found(answer));
}

static void on_wiped(struct request *request, const struct management *answer) {
  (void)request;
  (void)answer;
}

static bool is_pool(const struct job *job) {
  return job->kind == OF_CHANNEL && job->cells;
}

static struct management wipe_frame(const struct job *job, uint64_t token, uint32_t number) {
  if (is_pool(job)) {
    struct management frame =
        management_frame(FRAME_BLANK_POOL, number << WORDS_CELL_SHIFT | job->index, token, 0);
    frame.header.epoch = LAP_OF_NEW_CELL;
    return frame;
  }
  if (job->kind == OF_CHANNEL)
    return management_frame(FRAME_RESET_WINDOW, job->index, token,
                            job->first_seq - WINDOW_SIZE + number);
  struct management frame = management_frame(FRAME_BLANK, job->index, token, 0);
  frame.header.epoch = number % 2;
  for (unsigned slot = 0; slot < ROW_SLOTS; slot++)
    store_be32(frame.row + full_row_key_at(slot), number / 2);
  return frame;
}

static void wipe(struct jobs *self, struct job *job) {
  uint32_t count = job->kind == OF_LEASE ? 2 * job->cells : is_pool(job) ? job->cells : WINDOW_SIZE;
  uint64_t token = self->tokens[job->kind][pipe_of(job->token)][job->index];
  for (struct request *request; job->wipes_sent < count && (request = idle_request(self));)
    request_start(self->ownership->line, request, wipe_frame(job, token, job->wipes_sent++),
                  on_wiped, self);
}

static void enter(struct jobs *self, struct job *job, enum job_stage stage, uint64_t token) {
  job->stage = stage;
  exchange(self, job->kind, job->index, token, on_exchanged);
}

static void dequeue(struct jobs *self, struct job *job) {
  DL_DELETE(self->queue, job);
  self->backlog -= job->is_in_backlog;
  job->is_in_backlog = false;
  job->stage = JOB_IN_FORCE;
  if (job->is_ended)
    free(job);
}

/* All of the job's frames so far have their answers. */
static void advance(struct jobs *self, struct job *job) {
  if (job->is_ended && job->stage != JOB_WAITING && job->stage != JOB_FREEING)
    enter(self, job, JOB_FREEING, unusable_token(pipe_of(job->token)));
  else if (job->is_ended || job->stage == JOB_OPENING)
    dequeue(self, job);
  else if (job->stage == JOB_WAITING)
    enter(self, job, JOB_LOCKING, random_token((uint8_t)job->token));
  else if (job->stage == JOB_LOCKING)
    job->stage = JOB_WIPING;
  else
    enter(self, job, JOB_OPENING, job->token);
}

void jobs_step(struct jobs *self) {
  if (!ownership_is_certain(self->ownership) || !sweep(self))
    return;
  for (struct job *job; (job = self->queue); advance(self, job)) {
    if (job->stage == JOB_WIPING && job->is_ended)
      cancel_requests(self);
    else if (job->stage == JOB_WIPING)
      wipe(self, job);
    if (awaits_answers(self))
      return;
  }
}

bool jobs_add(struct jobs *self, struct job terms) {
  struct job *job = malloc(sizeof *job);
  if (!job)
    return false;
  *job = terms;
  /* A pool's members ask for their replicas until it is in force. */
  job->is_in_backlog = !is_pool(job);
  self->backlog += job->is_in_backlog;
  self->current[job->kind][job->index] = job;
  DL_APPEND(self->queue, job);
  return true;
}

void jobs_end(struct jobs *self, enum token_kind kind, uint32_t index) {
  struct job *job = self->current[kind][index];
  if (!job)
    return;
  self->current[kind][index] = NULL;
  job->is_ended = true;
  if (job->stage == JOB_IN_FORCE)
    DL_APPEND(self->queue, job);
}

void jobs_drop(struct jobs *self) {
  cancel_requests(self);
  for (uint32_t index = 0; index < DEVICE_CHANNELS; index++) {
    jobs_end(self, OF_CHANNEL, index);
    jobs_end(self, OF_LEASE, index);
  }
  struct job *job, *following;
  DL_FOREACH_SAFE (self->queue, job, following) {
    free(job);
  }
  *self = (struct jobs){.ownership = self->ownership};
}
