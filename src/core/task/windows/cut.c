#include "core/task/windows/cut.h"

struct cut *cut_new(void) {
  struct cut *self = calloc(1, sizeof *self);
  if (self)
    self->references = 1;
  return self;
}

void cut_release(struct cut *self) {
  if (!self || --self->references)
    return;
  store_release(self->store);
  free(self->closed);
  pages_free(&self->state.bytes);
  vault_close(self->owns_vault ? self->vault : NULL);
  block_queue_free(&self->open);
  free(self->order);
  free(self);
}

/* NULL for a window that stays open. */
static struct closed_window *window_of(const struct cut *self, struct long_key key) {
  int64_t number = 0;
  window_key_read(&key, &number);
  size_t low = 0;
  for (size_t high = self->closed_count; low < high;) {
    size_t middle = (low + high) / 2;
    *(self->closed[middle].number < number ? &low : &high) =
        middle + (self->closed[middle].number < number);
  }
  return low < self->closed_count && self->closed[low].number == number ? &self->closed[low] : NULL;
}

#define FOR_EACH_TOTAL(store, ...)                                                                 \
  for (uint64_t position = 0, at;;) {                                                              \
    const struct table *table = store_table_at(store, (at = position, &at), NULL);                 \
    if (!table)                                                                                    \
      break;                                                                                       \
    for (; at < table->count; at++, position++) {                                                  \
      struct closed_window *window = window_of(self, table_key(table, at));                        \
      __VA_ARGS__                                                                                  \
    }                                                                                              \
  }

/* Returns false without memory. */
static bool split(struct cut *self) {
  struct scatter_terms terms = {&self->schema, 0, self->shards, scatter_block_size(self->shards)};
  struct block_queue closed_blocks = {0};
  struct scatter open, closed;
  scatter_init(&open, terms, &self->open);
  scatter_init(&closed, terms, &closed_blocks);
  FOR_EACH_TOTAL(self->store, {
    if (window)
      window->rows++;
    if (!window || self->state.size)
      scatter_add_entry(window ? &closed : &open, table, at, table_fingerprint(table, at));
    for (struct block *block; (block = block_queue_pop(&closed_blocks)); free(block))
      state_write_totals(&self->state, block);
  })
  scatter_flush(&open);
  scatter_flush(&closed);
  for (const struct block *block = closed_blocks.first; block; block = block->next)
    state_write_totals(&self->state, block);
  for (const struct block *block = self->open.first; block && self->state.size; block = block->next)
    state_write_totals(&self->state, block);
  if (self->state.size)
    state_write_end(&self->state);
  block_queue_free(&closed_blocks);
  scatter_free(&open);
  scatter_free(&closed);
  return !open.out_of_memory && !closed.out_of_memory && !self->state.out_of_memory;
}

static bool put_in_order(struct cut *self) {
  uint64_t count = 0;
  for (size_t i = 0; i < self->closed_count; i++) {
    self->closed[i].first = count;
    count += self->closed[i].rows;
    self->closed[i].rows = 0;
  }
  if (!count)
    return true;
  if (!(self->order = malloc((count + 1) * sizeof *self->order)))
    return false;
  self->order[count] = 0; /* Ends the last run. */
  FOR_EACH_TOTAL(self->store, {
    if (window)
      self->order[window->first + window->rows++] = position;
  })
  return true;
}

static bool step(struct work *work) {
  struct cut *self = CONTAINER_OF(work, struct cut, work);
  struct workers *workers = self->workers;
  if (!split(self) || !put_in_order(self))
    fail_no_memory(&self->failure);
  else if (self->vault)
    self->vault->replace(self->vault, self->state.bytes.at, self->state.size, &self->failure);
  pages_free(&self->state.bytes);
  self->is_done = true;
  cut_release(self);
  workers->notify(workers);
  return false;
}

void cut_start(struct cut *self, struct workers *workers) {
  self->workers = workers;
  self->work.step = step;
  self->references++;
  workers->offer(workers, &self->work);
}

const struct table *cut_table_at(const struct cut *self, uint64_t *position, size_t *run) {
  const uint64_t *order = self->order + *position;
  *position = *order;
  const struct table *table = store_table_at(self->store, position, NULL);
  size_t most = MIN(table->count - *position, TABLE_BATCH);
  for (*run = 1; *run < most && order[*run] == *order + *run;)
    ++*run;
  return table;
}
