/* Reading a verified result. Its table no longer changes, so cursors need no lock. */
#include "api/task.h"

enum { PULL_BATCH = 2048, PULL_KEY_BYTES = 2 * (ASK_MAX_KEY_SIZE + 1) };

struct ask_cursor {
  const struct table *table;
  uint64_t position, end;
  int64_t values[PULL_BATCH];
  uint32_t offsets[PULL_BATCH + 1];
  uint8_t keys[PULL_KEY_BYTES + SHORT_KEY_SIZE];
};

int ask_cursor_open(ask_cursor **out, ask_task *task, uint64_t first, uint64_t count) {
  *out = NULL;
  int status = task_status(task);
  if (!status && !task->receiver)
    status = task_fail(task, ASK_ERROR_USAGE, "this handle only sends, and has no result to pull");
  if (status || (status = ask_wait(task)))
    return status;
  ask_cursor *cursor = *out = malloc(sizeof *cursor);
  if (!cursor)
    return task_fail(task, ASK_ERROR_MEMORY, "out of memory");
  cursor->table = &task->receiver->merge.table;
  cursor->position = MIN(first, cursor->table->count);
  cursor->end = cursor->position + MIN(count, cursor->table->count - cursor->position);
  return ASK_OK;
}

int64_t ask_cursor_next(ask_cursor *cursor, ask_batch *batch) {
  if (!cursor)
    return ASK_ERROR_USAGE;
  const struct table table = *cursor->table;
  size_t count = 0, most = MIN(cursor->end - cursor->position, PULL_BATCH);
  uint32_t used = cursor->offsets[0] = 0;
  for (; count < most && used + ASK_MAX_KEY_SIZE <= PULL_KEY_BYTES; count++) {
    const struct short_tuple *entry = table_entry(&table, cursor->position + count);
    struct long_key key = table_key(&table, entry);
    if (table_key_is_long(entry))
      memcpy(cursor->keys + used, key.bytes, key.size);
    else
      memcpy(cursor->keys + used, &entry->key, SHORT_KEY_SIZE);
    cursor->offsets[count + 1] = used += key.size;
    cursor->values[count] = entry->value;
  }
  ask_batch known = {.count = count,
                     .keys = cursor->keys,
                     .keys_size = used,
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
