/* A fleet's receiver, with its disk. It checks each row as it writes it. */
#include "sim/fleet.h"
#include "support/tuples.h"

#include <inttypes.h>

static struct sim_vault *disk_of(struct vault *vault) {
  return CONTAINER_OF(vault, struct sim_vault, vault);
}

static int read_vault(struct vault *vault, struct pages *bytes, size_t *size,
                      struct failure *failure) {
  const struct sim_vault *self = disk_of(vault);
  if (!pages_reserve(bytes, *size = self->size))
    return fail_no_memory(failure);
  if (self->size)
    memcpy(bytes->at, self->bytes, self->size);
  return ASK_OK;
}

/* A process that dies meanwhile may have come as far as the rename. */
static int replace_vault(struct vault *vault, const void *bytes, size_t size,
                         struct failure *failure) {
  (void)failure;
  struct sim_vault *self = disk_of(vault);
  struct fleet *fleet = self->fleet;
  if (!fleet->hub->running && random_percent(&fleet->world.random, 50))
    return ASK_OK;
  free(self->bytes);
  self->bytes = must_allocate(size + (OUTPUT_MARK_SIZE + 2) * MOST_SHIPPERS * MOST_RECORDS);
  if (size)
    memcpy(self->bytes, bytes, size);
  self->size = self->durable_size = size;
  fleet->has_ended_run |= !size;
  fleet->doubted_count = fleet->hub->running ? 0 : fleet->doubted_count;
  return ASK_OK;
}

static int append_to_vault(struct vault *vault, const void *bytes, size_t size,
                           struct failure *failure) {
  (void)failure;
  memcpy(disk_of(vault)->bytes + disk_of(vault)->size, bytes, size);
  disk_of(vault)->size += size;
  return ASK_OK;
}

static void close_vault(struct vault *vault) {
  (void)vault;
}

static struct log_record *record_at(struct fleet *self, uint32_t key, unsigned bit) {
  size_t number = key * RECORDS_A_KEY + bit, log = number % MOST_SHIPPERS;
  return log < self->log_count && number / MOST_SHIPPERS < self->logs[log].count
             ? &self->logs[log].records[number / MOST_SHIPPERS]
             : NULL;
}

static bool is_in(const struct fleet *self, const struct log_record *record,
                  const struct closed_window *window) {
  return !window || window_number(record->time, self->task.window) == window->number;
}

/* `window` is NULL for a batch task. */
static void write_row(struct fleet *self, const struct table *table, uint64_t position,
                      const struct closed_window *window) {
  struct failure *broken = &self->broken;
  struct long_key key = table_key(table, position);
  if (window)
    window_key_read(&key, &(int64_t){0});
  uint64_t bits = (uint64_t)table_words(table, position)[0];
  if (table->is_wide || __builtin_popcountll(bits) != table_words(table, position)[1])
    BROKEN("a row has a record twice");
  for (; bits; bits &= bits - 1) {
    struct log_record *record = record_at(self, load32(key.bytes), (unsigned)__builtin_ctzll(bits));
    bool may_repeat =
        record && self->has_lost_state && (record->is_in_file || !window || !window->is_complete);
    if (!record || !is_in(self, record, window))
      BROKEN("a row has a record that is not its own");
    else if (record->is_written && !may_repeat)
      BROKEN("a record is written twice");
    else
      record->is_written = true, record->written_in = self->windows_written;
  }
  self->rows++;
}

#define FOR_EACH_RECORD(self, record)                                                              \
  for (struct input_log *log = (self)->logs; log < (self)->logs + (self)->log_count; log++)        \
    for (struct log_record * (record) = log->records; (record) < log->records + log->count;        \
         (record)++)

static struct output_end measure_output(struct vault *vault) {
  const struct fleet *self = disk_of(vault)->fleet;
  return (struct output_end){self->has_window_file, self->windows_written};
}

static bool rewind_output(struct vault *vault, struct output_end end) {
  struct fleet *self = disk_of(vault)->fleet;
  if (!end.file)
    return false;
  FOR_EACH_RECORD(self, record) {
    record->is_written &= record->written_in < end.size;
  }
  while (self->complete_count && self->complete_in[self->complete_count - 1] >= end.size)
    self->complete_count--;
  self->windows_written = end.size;
  return true;
}

/* A sender that joins as the window closes comes too late to be waited for. One with no id
 * whose connection is reset looks dead. */
static void judge_complete(struct fleet *self, const struct closed_window *window) {
  struct failure *broken = &self->broken;
  for (size_t i = 0; i < self->complete_count; i++)
    if (self->complete[i] == window->number && !self->has_lost_state)
      BROKEN("window %" PRId64 " is complete twice", window->number);
  self->complete_in[self->complete_count] = self->windows_written;
  self->complete[self->complete_count++] = window->number;
  FOR_EACH_RECORD(self, record) {
    if (is_in(self, record, window) && record->is_orderly && !record->is_written &&
        (record->is_in_file || !self->has_had_reset) &&
        record->expected_since < self->receiver->windows->cut_began_at && !self->has_lost_state)
      BROKEN("window %" PRId64 " is complete without record %td of log %td", window->number,
             record - log->records, log - self->logs);
  }
}

static void judge_calm(struct fleet *self, const struct closed_window *window) {
  struct failure *broken = &self->broken;
  int64_t due = (window->number + 1) * self->task.window + self->task.lateness;
  int64_t delay = fleet_clock(self) - due;
  /* A receiver that stops cuts short a window that has not ended. */
  int64_t cut_at = SIM_EPOCH + (int64_t)(self->receiver->windows->cut_began_at / MILLISECOND);
  bool is_present = due > SIM_EPOCH + 5000 && cut_at >= due - self->task.lateness;
  if (is_present && !window->is_late && !window->is_complete)
    BROKEN("window %" PRId64 " is incomplete for no reason", window->number);
  if (is_present && !window->is_late &&
      delay > 1500 + 20 * (int64_t)(self->world.latency / MILLISECOND))
    BROKEN("window %" PRId64 " comes %" PRId64 " ms after its time", window->number, delay);
}

static void write_window(struct fleet *self, const struct closed_window *window) {
  world_say(self->hub, "writes window %" PRId64 ": %s%s%s", window->number,
            window->is_complete ? "complete" : "incomplete", window->is_late ? ", late" : "",
            window->is_early ? ", early" : "");
  for (uint64_t i = window->first; i < window->first + window->rows; i++) {
    uint64_t position = i;
    const struct table *table = cut_table_at(self->receiver->windows->cut, &position, &(size_t){0});
    write_row(self, table, position, window);
  }
  if (window->is_complete)
    judge_complete(self, window);
  if (self->is_calm)
    judge_calm(self, window);
  self->windows_written++;
}

static void put_in_doubt(struct fleet *self, const struct closed_window *window) {
  FOR_EACH_RECORD(self, record) {
    record->may_be_lost |= is_in(self, record, window);
  }
}

void collector_lose_power(struct fleet *self) {
  struct sim_vault *vault = &self->vault;
  vault->vault.boot++;
  vault->size -= random_below(&self->world.random, vault->size - vault->durable_size + 1);
}

static void end(struct fleet *self) {
  struct windows *windows = self->receiver ? self->receiver->windows : NULL;
  const struct cut *cut = windows ? windows->cut : NULL;
  if (windows && windows_current(windows) && self->has_window_file && !windows->is_forgotten) {
    if (random_percent(&self->world.random, 50))
      write_window(self, windows_current(windows));
  } else if (windows && windows_current(windows)) {
    put_in_doubt(self, windows_current(windows));
    self->has_unnamed_loss = true;
  }
  /* If the machine starts again first, no mark is trusted. */
  for (size_t i = 0; cut && i < cut->closed_count; i++)
    self->doubted[self->doubted_count++] = cut->closed[i].number;
  DL_DELETE(self->hub->programs, &self->program);
  receiver_close(self->receiver);
  self->receiver = NULL;
  for (size_t i = 0; i < self->shipper_count; i++)
    host_wake_at(self->shippers[i].host, 0);
  world_at(&self->world,
           self->world.now + 50 * MILLISECOND + draw_time(&self->world.random, 8 * SECOND),
           collector_start, self);
}

static void kill_collector(struct program *program) {
  end(CONTAINER_OF(program, struct fleet, program));
}

static void on_change(void *user) {
  host_wake_at(((struct fleet *)user)->hub, 0);
}

static int64_t clock_of(void *user) {
  return fleet_clock(user);
}

static void open_receiver(struct fleet *self) {
  struct failure *broken = &self->broken;
  struct sim_vault *vault = &self->vault;
  vault->fleet = self;
  vault->vault = (struct vault){read_vault,    replace_vault, append_to_vault,   measure_output,
                                rewind_output, close_vault,   vault->vault.boot, ""};
  self->receiver = receivers_open(
      &self->hub->roles.receivers,
      &(struct receiver_config){{self->task, .timeout = SIM_TIMEOUT, .join_timeout = SIM_TIMEOUT,
                                 .on_change = on_change, .user = self, .clock = clock_of},
                                self->hub,
                                self->senders,
                                UINT64_MAX,
                                self->lease,
                                .shards = self->shards,
                                .round_limit = MIB,
                                .queue_limit = 4 * KIB << self->shards,
                                .vault = self->task.window ? &vault->vault : NULL},
      broken);
  const struct windows *windows = self->receiver->windows;
  if (windows && self->has_unnamed_loss && !windows->lost && !self->has_lost_state)
    BROKEN("a window is lost without a word");
  if (windows && windows->lost && self->has_window_file)
    BROKEN("a window is lost, though its file could be rewound");
  for (size_t i = 0; windows && windows->lost && i < self->doubted_count; i++)
    if (vault->vault.boot)
      put_in_doubt(self, &(struct closed_window){.number = self->doubted[i]});
  self->has_unnamed_loss = false;
}

static bool is_all_sent(const struct fleet *self) {
  for (size_t i = 0; i < self->log_count; i++)
    if (!self->logs[i].is_sent)
      return false;
  return true;
}

static void step_windows(struct fleet *self) {
  struct world *world = &self->world;
  struct windows *windows = self->receiver->windows;
  if (!self->senders && is_all_sent(self) && !self->stops_at)
    host_wake_at(self->hub, self->stops_at = world->now + draw_time(&world->random, 20 * SECOND));
  if (self->stops_at && world->now >= self->stops_at && !windows->is_stopping) {
    world_say(self->hub, "the receiver is told to stop");
    self->is_last_stop = is_all_sent(self);
    self->stops_at = 0;
    windows_stop(windows);
  }
  if (windows_current(windows) && world->now < self->written_at)
    return;
  if (windows_current(windows))
    write_window(self, windows_current(windows));
  windows_ask(windows);
  if (!windows_are_ready(windows))
    return;
  if (windows_give(windows)) {
    host_wake_at(self->hub,
                 self->written_at = world->now + draw_time(&world->random, self->longest_write));
    return;
  }
  self->is_over |= self->is_last_stop || windows->run.is_over;
  self->has_ended_run = false;
  end(self);
}

static void step(struct program *program) {
  struct fleet *self = CONTAINER_OF(program, struct fleet, program);
  struct failure *broken = &self->broken;
  if (!self->receiver)
    open_receiver(self);
  struct receiver *receiver = self->receiver;
  const struct failure *failure = &receiver->party.failure;
  if (failure->status) {
    world_say(self->hub, "the receiver fails: %s", failure->message);
    if (self->is_calm ||
        (failure->status == ASK_ERROR_CORRUPT ? !self->may_be_corrupt : !self->senders))
      BROKEN("the receiver fails for no reason: %s", failure->message);
    if (receiver->windows && windows_current(receiver->windows))
      write_window(self, windows_current(receiver->windows));
    if (receiver->windows)
      windows_ask(receiver->windows);
    end(self);
  } else if (receiver->windows) {
    step_windows(self);
  } else if (receiver_has_succeeded(receiver)) {
    const struct table *table;
    for (uint64_t i = 0, at = 0; (table = store_table_at(receiver->store, &at, NULL)); at = ++i)
      write_row(self, table, at, NULL);
    self->is_over = true;
    end(self);
  }
  self->is_over |= broken->status;
  if (broken->status && self->receiver)
    end(self);
}

void collector_start(void *fleet) {
  struct fleet *self = fleet;
  if (self->has_ended_run) { /* It has failed as a batch task would, and the next is a new job. */
    put_in_doubt(self, NULL);
    self->is_over = true;
    for (size_t i = 0; i < self->shipper_count; i++)
      host_wake_at(self->shippers[i].host, 0);
  }
  if (self->is_over)
    return;
  if (!self->hub->running) {
    world_at(&self->world, self->world.now + SECOND, collector_start, self);
    return;
  }
  self->is_last_stop = false;
  self->program = (struct program){.step = step, .kill = kill_collector};
  DL_APPEND(self->hub->programs, &self->program);
  host_wake_at(self->hub, 0);
}
