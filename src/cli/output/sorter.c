#include "cli/output/sorter.h"

#include "core/base/arena.h"
#include "core/base/pages.h"
#include "io/files/nameless_file.h"

#include <errno.h>
#include <pthread.h>
#include <stdlib.h>
#include <unistd.h>

/* Even if the task has left it less, so that runs are not tiny. */
#define SHORTEST_RUN (16 * MIB)

struct run {
  uint64_t offset, end; /* Of what is yet to be read. */
  struct pages buffer;
  size_t at, size;
};

struct sorter {
  struct sort_room *room;
  uint64_t most;
  const char *option;
  pthread_mutex_t lock;

  struct arena items;
  struct pages entries;
  size_t count, charged;
  const struct item *last_kept; /* Once `most` have been. */

  int fd;
  uint64_t file_size;
  struct run *runs;
  size_t run_count;
};

struct sorter *sorter_new(struct sort_room *room, uint64_t most, const char *option) {
  struct sorter *self = malloc(sizeof *self);
  if (self)
    *self = (struct sorter){room, most, option, PTHREAD_MUTEX_INITIALIZER, .fd = -1};
  return self;
}

static void drop_items(struct sorter *self) {
  arena_free(&self->items);
  self->room->used -= self->charged;
  self->count = self->charged = 0;
  self->last_kept = NULL;
}

void sorter_free(struct sorter *self) {
  if (!self)
    return;
  drop_items(self);
  pages_free(&self->entries);
  for (size_t i = 0; i < self->run_count; i++)
    pages_free(&self->runs[i].buffer);
  free(self->runs);
  if (self->fd >= 0)
    close(self->fd);
  free(self);
}

static bool refuse_memory(const struct sorter *self, struct failure *failure) {
  return FAIL(failure, "out of memory for %s", self->option);
}

static bool check_disk(const struct sorter *self, int error, struct failure *failure) {
  return !error || FAIL(failure, "cannot spill to %s: %s", self->room->spill_dir, strerror(error));
}

static bool keep(struct sorter *self, const struct item *item) {
  size_t size = item_size(item);
  uint8_t *copy = arena_take(&self->items, size + (item->line_size < ITEM_SLACK ? ITEM_SLACK : 0));
  if (!copy || !pages_reserve(&self->entries, (self->count + 1) * sizeof(struct entry)))
    return false;
  copy_bytes(copy, item, size);
  ((struct entry *)self->entries.at)[self->count++].item = (struct item *)copy;
  self->charged += size + sizeof(struct entry);
  self->room->used += size + sizeof(struct entry);
  return true;
}

static const struct entry *sort(struct sorter *self) {
  sort_entries(self->entries.at, self->count, self->room->threads);
  self->count = MIN(self->count, self->most);
  return self->entries.at;
}

static bool prune(struct sorter *self) {
  const struct entry *entries = sort(self);
  struct arena old = self->items;
  size_t count = self->count;
  self->items = (struct arena){0};
  drop_items(self);
  while (self->count < count && keep(self, entries[self->count].item))
    continue;
  arena_free(&old);
  self->last_kept = self->count ? entries[self->count - 1].item : NULL;
  return self->count == count;
}

static int write_items(struct sorter *self, const void *bytes, size_t size) {
  self->file_size += size;
  return write_at(self->fd, bytes, size, self->file_size - size);
}

static bool write_run(struct sorter *self, struct failure *failure) {
  struct run *runs = reallocarray(self->runs, self->run_count + 1, sizeof *runs);
  if (!runs)
    return refuse_memory(self, failure);
  self->runs = runs;
  if (self->fd < 0 && (self->fd = nameless_file_in(self->room->spill_dir)) < 0)
    return check_disk(self, errno, failure);
  const struct entry *entries = sort(self);
  uint64_t start = self->file_size;
  uint8_t buffer[64 * KIB];
  size_t used = 0;
  int error = 0;
  for (size_t i = 0; i < self->count && !error; i++) {
    __builtin_prefetch(entries[MIN(i + 16, self->count - 1)].item);
    size_t size = item_size(entries[i].item);
    if (used + size > sizeof buffer) {
      error = write_items(self, buffer, used);
      used = 0;
    }
    if (size <= sizeof buffer)
      used = (size_t)((uint8_t *)copy_bytes(buffer + used, entries[i].item, size) - buffer);
    else if (!error)
      error = write_items(self, entries[i].item, size);
  }
  error = error ? error : write_items(self, buffer, used);
  runs[self->run_count++] = (struct run){start, .end = self->file_size};
  drop_items(self);
  return check_disk(self, error, failure);
}

static bool make_room(struct sorter *self, struct failure *failure) {
  struct sort_room *room = self->room;
  bool is_over = room->used > room->limit && (!room->spill_dir || self->charged > SHORTEST_RUN);
  if (self->count > self->most && (self->count / 2 > self->most || (is_over && !room->spill_dir)) &&
      !prune(self))
    return refuse_memory(self, failure);
  room->peak = MAX(room->peak, room->used);
  if (!is_over || room->used <= room->limit)
    return true;
  return room->spill_dir
             ? write_run(self, failure)
             : FAIL(failure,
                    "the receiver reached its memory limit of %ju bytes with the copies that %s "
                    "needs; with --spill-dir it would go on to disk",
                    (uintmax_t)room->limit, self->option);
}

bool sorter_add(struct sorter *self, const uint8_t *items, size_t size, struct failure *failure) {
  pthread_mutex_lock(&self->lock);
  const uint8_t *at = items;
  while (at < items + size && keep(self, (const struct item *)at))
    at += item_size((const struct item *)at);
  bool is_added = at == items + size ? make_room(self, failure) : refuse_memory(self, failure);
  pthread_mutex_unlock(&self->lock);
  return is_added;
}

size_t sorter_bound(struct sorter *self, uint8_t *key, size_t capacity) {
  pthread_mutex_lock(&self->lock);
  size_t size = self->last_kept ? MIN(self->last_kept->key_size, capacity) : 0;
  if (size)
    memcpy(key, self->last_kept->key, size);
  pthread_mutex_unlock(&self->lock);
  return size;
}

bool sorter_finish(struct sorter *self, struct failure *failure) {
  if (!self->run_count) {
    sort(self);
    return true;
  }
  bool is_written = write_run(self, failure);
  pages_free(&self->entries);
  return is_written;
}

static const struct item *head_of(const struct run *run) {
  return (const struct item *)((const uint8_t *)run->buffer.at + run->at);
}

/* Reads until the run's next item is whole, or there is none. */
static bool refill(struct sorter *self, struct run *run, struct failure *failure) {
  for (size_t left, needed;
       left = run->size - run->at,
       needed = left < sizeof(struct item) ? sizeof(struct item) : item_size(head_of(run)),
       left < needed && run->offset < run->end;) {
    size_t capacity = MAX(needed, MAX(MIN(SHORTEST_RUN / self->run_count, 256 * KIB), 4 * KIB));
    if (!pages_reserve(&run->buffer, capacity))
      return refuse_memory(self, failure);
    memmove(run->buffer.at, head_of(run), left);
    size_t more = MIN(capacity - left, run->end - run->offset);
    if (!check_disk(self, read_at(self->fd, (uint8_t *)run->buffer.at + left, more, run->offset),
                    failure))
      return false;
    *run = (struct run){run->offset + more, run->end, run->buffer, 0, left + more};
  }
  return true;
}

/* A run that has ended comes last. */
static bool precedes(const struct run *one, const struct run *other) {
  if (one->at == one->size || other->at == other->size)
    return one->at < one->size;
  const struct item *a = head_of(one), *b = head_of(other);
  return compare_keys(a->key, a->key_size, b->key, b->key_size) < 0;
}

static void sift_down(struct run *runs, size_t count, size_t at) {
  struct run sinking = runs[at];
  for (size_t child; (child = 2 * at + 1) < count; at = child) {
    child += child + 1 < count && precedes(&runs[child + 1], &runs[child]);
    if (!precedes(&runs[child], &sinking))
      break;
    runs[at] = runs[child];
  }
  runs[at] = sinking;
}

static bool merge_runs(struct sorter *self, item_visitor *visit, void *user,
                       struct failure *failure) {
  struct run *first = self->runs;
  for (size_t i = self->run_count; i--;) {
    if (!refill(self, &self->runs[i], failure))
      return false;
    sift_down(self->runs, self->run_count, i);
  }
  for (uint64_t left = self->most; left && first->at < first->size; left--) {
    if (!visit(user, head_of(first), failure))
      return false;
    first->at += item_size(head_of(first));
    if (!refill(self, first, failure))
      return false;
    sift_down(self->runs, self->run_count, 0);
  }
  return true;
}

bool sorter_visit(struct sorter *self, item_visitor *visit, void *user, struct failure *failure) {
  const struct entry *entries = self->entries.at;
  for (size_t i = 0; i < self->count; i++) {
    __builtin_prefetch(entries[MIN(i + 16, self->count - 1)].item);
    if (!visit(user, entries[i].item, failure))
      return false;
  }
  return !self->run_count || merge_runs(self, visit, user, failure);
}
