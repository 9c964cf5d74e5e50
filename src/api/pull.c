/* Reading a verified result. Its tables no longer change, so cursors need no lock. */
#include "api/task.h"

enum { PULL_BATCH = 2048, PULL_KEY_BYTES = 2 * (ASK_MAX_KEY_SIZE + 1) };

struct ask_cursor {
  const struct store *store;
  uint64_t position, end;
  uint32_t offsets[PULL_BATCH + 1];
  uint8_t keys[PULL_KEY_BYTES + SHORT_KEY_SIZE];
  int64_t values[];
};

int ask_cursor_open(ask_cursor **out, ask_task *task, uint64_t first, uint64_t count) {
  *out = NULL;
  int status = task_status(task);
  if (!status && !task->receiver)
    status = task_fail(task, ASK_ERROR_USAGE, "this handle only sends, and has no result to pull");
  if (status || (status = ask_wait(task)))
    return status;
  size_t words = task->receiver->party.config.task.schema.words;
  ask_cursor *cursor = *out = malloc(sizeof *cursor + PULL_BATCH * words * sizeof(int64_t));
  if (!cursor)
    return task_fail(task, ASK_ERROR_MEMORY, "out of memory");
  cursor->store = task->receiver->store;
  uint64_t keys = store_counters(cursor->store).keys;
  cursor->position = MIN(first, keys);
  cursor->end = cursor->position + MIN(count, keys - cursor->position);
  return ASK_OK;
}

/* Adds entries from `first` on to the `count` that the batch has, until it has `most`. */
SPECIALISED size_t copy_entries(ask_cursor *cursor, struct table table, size_t first, size_t count,
                                size_t most, size_t words) {
  for (uint32_t used = cursor->offsets[count];
       count < most && used + ASK_MAX_KEY_SIZE <= PULL_KEY_BYTES; count++) {
    const struct table_entry *entry = table_entry(&table, first++);
    struct long_key key = table_key(&table, entry);
    if (table_key_is_long(entry))
      memcpy(cursor->keys + used, key.bytes, key.size);
    else
      memcpy(cursor->keys + used, &entry->key, SHORT_KEY_SIZE);
    cursor->offsets[count + 1] = used += key.size;
    memcpy(cursor->values + count * words, entry->words, words * sizeof(int64_t));
  }
  return count;
}

int64_t ask_cursor_next(ask_cursor *cursor, ask_batch *batch) {
  if (!cursor)
    return ASK_ERROR_USAGE;
  size_t count = 0, wanted = MIN(cursor->end - cursor->position, PULL_BATCH);
  cursor->offsets[0] = 0;
  for (size_t most = 0; count == most && count < wanted;) {
    uint64_t first = cursor->position + count;
    const struct table *table = store_table_at(cursor->store, &first);
    most = MIN(wanted, count + (table->count - first));
    count = table->schema->words == 1
                ? copy_entries(cursor, *table, first, count, most, 1)
                : copy_entries(cursor, *table, first, count, most, table->schema->words);
  }
  ask_batch known = {.count = count,
                     .keys = cursor->keys,
                     .keys_size = cursor->offsets[count],
                     .offsets = cursor->offsets,
                     .values = cursor->values};
  if (!sized_write(batch, &known, sizeof known))
    return ASK_ERROR_USAGE;
  cursor->position += count;
  return (int64_t)count;
}

void ask_cursor_close(ask_cursor *cursor) {
  free(cursor);
}

int64_t ask_pull(ask_task *task, ask_batch *batch) {
  int status = task_status(task);
  if (status || (!task->cursor && (status = ask_cursor_open(&task->cursor, task, 0, UINT64_MAX))))
    return status;
  int64_t count = ask_cursor_next(task->cursor, batch);
  return count < 0 ? task_fail(task, ASK_ERROR_USAGE, "ask_batch.size must be sizeof(ask_batch)")
                   : count;
}

void ask_rewind(ask_task *task) {
  if (task && task->cursor)
    task->cursor->position = 0;
}
