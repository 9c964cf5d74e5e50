/* The tofino backend's controller, with the chip's model in its own memory for a device. A chip
 * runs one program, so tasks and groups have a chip and a controller each. Every call finishes its
 * work before it returns, and nothing runs in between. It opens no socket, so nobody else can send
 * it the controller's frames. */
#include "backends/p4/backend.h"
#include "backends/tofino/chip.h"
#include "backends/tofino/tofino.h"
#include "core/wire/frame_queue.h"

#include <stdio.h>
#include <stdlib.h>

struct model_settings {
  uint32_t pipes;
  bool lacks[PROGRAMS];
};

struct model {
  struct chip chips[PROGRAMS];
  void *controllers[PROGRAMS]; /* One and the same if only one program runs. */
  struct frame_queue to_members;
};

static bool is_word(const char *text, size_t size, const char *word) {
  return size == strlen(word) && memcmp(text, word, size) == 0;
}

static bool read_setting(struct model_settings *settings, const char *text, size_t size) {
  for (uint32_t pipes = 1; pipes <= MOST_PIPES; pipes++) {
    char word[16];
    snprintf(word, sizeof word, "pipes=%u", pipes);
    if (is_word(text, size, word))
      return (settings->pipes = pipes);
  }
  settings->lacks[PROGRAM_GROUPS] = is_word(text, size, "program=tasks");
  settings->lacks[PROGRAM_TASKS] = is_word(text, size, "program=groups");
  return settings->lacks[PROGRAM_GROUPS] || settings->lacks[PROGRAM_TASKS];
}

/* A real device's address may stay in ASK_DEVICE, so that one variable swaps the two. */
static bool read_settings(struct model_settings *settings, const ask_backend_config *config) {
  *settings = (struct model_settings){.pipes = tofino_target.usual_pipes};
  const char *text = config->device && !strchr(config->device, ':') ? config->device : "";
  for (size_t size; *text; text += size + (text[size] == ',')) {
    size = strcspn(text, ",");
    if (read_setting(settings, text, size))
      continue;
    snprintf(config->error, config->error_size,
             "ASK_DEVICE has \"%.*s\", and the model takes pipes=1 to pipes=%u, and program=tasks "
             "or program=groups, with commas between them",
             (int)MIN(size, 32), text, MOST_PIPES);
    return false;
  }
  return true;
}

static size_t answer_controller(void *chip, uint8_t *data, size_t size) {
  struct arrival arrival = {.may_control = true, .is_for_device = true};
  return chip_process(chip, arrival, data, &size) == VERDICT_BACK ? size : 0;
}

static void model_close(void *instance) {
  struct model *self = instance;
  for (enum program program = 0; program < PROGRAMS; program++)
    if (self->controllers[program] && (!program || self->controllers[1] != self->controllers[0]))
      p4_close(self->controllers[program]);
  for (enum program program = 0; program < PROGRAMS; program++)
    chip_free(&self->chips[program]);
  frame_queue_free(&self->to_members);
  free(self);
}

static int fail_for_memory(const ask_backend_config *config) {
  snprintf(config->error, config->error_size, "out of memory");
  return ASK_ERROR_MEMORY;
}

static int start_program(struct model *self, enum program program, uint32_t pipes,
                         const ask_backend_config *config) {
  struct chip *chip = &self->chips[program];
  if (!chip_init(chip, program, pipes))
    return fail_for_memory(config);
  void *controller;
  int status = p4_open_inner(&controller, config, &tofino_target,
                             (struct inner_device){"tofino-model", answer_controller, chip});
  self->controllers[program] = status ? NULL : controller;
  return status;
}

static int model_open(void **instance, const ask_backend_config *config) {
  struct model_settings settings;
  if (!read_settings(&settings, config))
    return ASK_ERROR_BACKEND;
  struct model *self = *instance = calloc(1, sizeof *self);
  if (!self)
    return fail_for_memory(config);
  int status = frame_queue_prepare(&self->to_members) ? ASK_OK : fail_for_memory(config);
  for (enum program program = 0; program < PROGRAMS && !status; program++)
    if (!settings.lacks[program])
      status = start_program(self, program, settings.pipes, config);
  for (enum program program = 0; program < PROGRAMS; program++)
    if (settings.lacks[program])
      self->controllers[program] = self->controllers[!program];
  if (status)
    model_close(self);
  return status;
}

static void *for_tasks(void *instance) {
  return ((struct model *)instance)->controllers[PROGRAM_TASKS];
}

static void *for_groups(void *instance) {
  return ((struct model *)instance)->controllers[PROGRAM_GROUPS];
}

static void model_capabilities(void *instance, ask_capabilities *capabilities) {
  p4_capabilities(for_groups(instance), capabilities);
  p4_capabilities(for_tasks(instance), capabilities);
  capabilities->on_path = false;
}

static int model_lease(void *instance, ask_lease *lease) {
  int status = p4_lease(for_tasks(instance), lease);
  p4_settle(for_tasks(instance));
  return status;
}

static void model_release(void *instance, uint32_t index) {
  p4_release(for_tasks(instance), index);
  p4_settle(for_tasks(instance));
}

static int model_grant(void *instance, ask_channel *channel) {
  int status = p4_grant(for_tasks(instance), channel);
  p4_settle(for_tasks(instance));
  return status;
}

static void model_revoke(void *instance, uint32_t index) {
  p4_revoke(for_tasks(instance), index);
  p4_settle(for_tasks(instance));
}

static int model_open_pool(void *instance, ask_pool *pool) {
  int status = p4_open_pool(for_groups(instance), pool);
  p4_settle(for_groups(instance));
  return status;
}

static void model_close_pool(void *instance, uint64_t generation) {
  p4_close_pool(for_groups(instance), generation);
  p4_settle(for_groups(instance));
}

/* Written again, it loses FLAG_UNCHECKED, as it must: libask gives it a checksum. */
static void answer_member(void *to_members, const ask_address *to, const uint8_t *data,
                          size_t size) {
  uint8_t copy[WORDS_FRAME_SIZE];
  struct frame frame;
  if (frame_parse(&frame, memcpy(copy, data, size), size))
    frame_queue_push(to_members, to, copy,
                     frame_write_header(copy, &frame.header, frame.body_size));
}

/* Neither way takes a management frame, so only the controller can make one. */
static void model_send(void *instance, const ask_frame *frames, size_t count) {
  struct model *self = instance;
  for (size_t i = 0; i < count; i++)
    chip_take_from_member(&self->chips[PROGRAM_GROUPS], &frames[i], answer_member,
                          &self->to_members);
  p4_send(for_tasks(self), frames, count);
  p4_settle(for_tasks(self));
}

static size_t model_receive(void *instance, ask_frame *frames, size_t capacity) {
  struct model *self = instance;
  size_t count = frame_queue_take(&self->to_members, frames, capacity);
  return count ? count : p4_receive(for_tasks(self), frames, capacity);
}

const ask_backend tofino_model_backend = {.size = sizeof(ask_backend),
                                          .name = "tofino-model",
                                          .open = model_open,
                                          .close = model_close,
                                          .capabilities = model_capabilities,
                                          .lease = model_lease,
                                          .release = model_release,
                                          .grant = model_grant,
                                          .revoke = model_revoke,
                                          .send = model_send,
                                          .receive = model_receive,
                                          .open_pool = model_open_pool,
                                          .close_pool = model_close_pool};
