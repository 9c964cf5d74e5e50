/* Reading a result, as tuples or as rows. */
#include "api/task/cursor.h"
#include "core/agg/wide.h"
#include "core/columns/convert.h"

enum { PULL_BATCH = 2048, PULL_KEY_BYTES = 2 * (ASK_MAX_KEY_SIZE + 1) };

struct tuple_buffer {
  uint32_t offsets[PULL_BATCH + 1];
  uint8_t keys[PULL_KEY_BYTES + SHORT_KEY_SIZE];
  int64_t values[];
};

static const struct result_terms *terms_of(const ask_cursor *cursor) {
  const struct receiver *receiver = cursor->task->receiver;
  return receiver->windows ? &receiver->windows->result : &receiver->membership.result;
}

static int fail_for_memory(ask_task *task) {
  return task_fail(task, ASK_ERROR_MEMORY, "out of memory");
}

int ask_cursor_open(ask_cursor **out, ask_task *task, uint64_t first, uint64_t count) {
  *out = NULL;
  int status = task_status(task);
  if (!status && !task->receiver)
    status = task_fail(task, ASK_ERROR_USAGE, "this handle only sends, and has no result to pull");
  if (status || (!task_windows(task) && (status = ask_wait(task))))
    return status;
  const struct closed_window *window =
      task_windows(task) ? windows_current(task_windows(task)) : NULL;
  if (task_windows(task) && !window)
    return task_fail(task, ASK_ERROR_USAGE,
                     "there is no window to read: call ask_next_window() first");
  ask_cursor *cursor = *out = calloc(1, sizeof *cursor);
  if (!cursor)
    return fail_for_memory(task);
  cursor->task = task;
  uint64_t keys = window ? window->rows : store_counters(task->receiver->store).keys;
  first = MIN(first, keys);
  cursor->position = cursor->start = first + (window ? window->first : 0);
  cursor->end = cursor->position + MIN(count, keys - first);
  return ASK_OK;
}

void ask_cursor_close(ask_cursor *cursor) {
  if (!cursor)
    return;
  loaded_block_free(&cursor->loaded);
  free(cursor->tuples);
  builder_free(cursor->builder);
  free(cursor->columns);
  free(cursor->owners);
  free(cursor);
}

/* The table that has the total `ahead` of the cursor, with its place there, and how many follow in
 * a row. NULL fails the task. */
static const struct table *table_ahead(ask_cursor *cursor, size_t ahead, uint64_t *place,
                                       size_t *run) {
  *place = cursor->position + ahead;
  if (task_windows(cursor->task))
    return cut_table_at(task_windows(cursor->task)->cut, place, run);
  const struct table *table = store_table_at(cursor->task->receiver->store, place, &cursor->loaded);
  if (table)
    *run = table->count - *place;
  else
    task_fail(cursor->task, cursor->loaded.failure.status, "%s", cursor->loaded.failure.message);
  return table;
}

static bool copy_wide_words(int64_t *out, const int64_t *words, const struct schema *schema) {
  for (size_t i = 0; i < schema->words; words += wide_word_size(schema->ops[i++])) {
    int128 integer;
    if (!value_to_integer(word_as_value(words, schema->ops[i], true),
                          (struct column_type){.kind = KIND_INTEGER}, &integer))
      return false;
    out[i] = (int64_t)integer;
  }
  return true;
}

/* Adds entries from `first` on to the `count` that the buffer has, until it has `most`. Returns
 * SIZE_MAX at a total that is no int64. */
SPECIALISED size_t copy_entries(struct tuple_buffer *out, struct table table, size_t first,
                                size_t count, size_t most, size_t words, bool has_windows) {
  for (uint32_t used = out->offsets[count];
       count < most && used + ASK_MAX_KEY_SIZE <= PULL_KEY_BYTES; count++) {
    const int64_t *totals = table_words(&table, first);
    struct long_key key = table_key(&table, first++);
    if (has_windows)
      window_key_read(&key, &(int64_t){0});
    if (key.size > SHORT_KEY_SIZE)
      long_key_copy(out->keys + used, key);
    else
      memcpy(out->keys + used, key.bytes, SHORT_KEY_SIZE);
    out->offsets[count + 1] = used += key.size;
    if (!table.is_wide)
      memcpy(out->values + count * words, totals, words * sizeof(int64_t));
    else if (!copy_wide_words(out->values + count * words, totals, table.schema))
      return SIZE_MAX;
  }
  return count;
}

int64_t ask_cursor_next(ask_cursor *cursor, ask_batch *batch) {
  if (!cursor)
    return ASK_ERROR_USAGE;
  ask_task *task = cursor->task;
  size_t words = terms_of(cursor)->schema->words;
  if (task->query || terms_of(cursor)->types.of[1].kind > KIND_DECIMAL)
    return task_fail(task, ASK_ERROR_USAGE, "this result needs ask_pull_rows()");
  if (!cursor->tuples &&
      !(cursor->tuples = malloc(sizeof *cursor->tuples + PULL_BATCH * words * sizeof(int64_t))))
    return fail_for_memory(task);
  struct tuple_buffer *out = cursor->tuples;
  size_t count = 0, wanted = MIN(cursor->end - cursor->position, PULL_BATCH);
  out->offsets[0] = 0;
  for (size_t most = 0; count == most && count < wanted;) {
    uint64_t first;
    size_t run = 0;
    const struct table *table = table_ahead(cursor, count, &first, &run);
    if (!table)
      return task->status;
    most = MIN(wanted, count + run);
    bool has_windows = terms_of(cursor)->has_windows;
    count = words == 1 && !has_windows
                ? copy_entries(out, *table, first, count, most, 1, false)
                : copy_entries(out, *table, first, count, most, words, has_windows);
  }
  if (count == SIZE_MAX)
    return task_fail(task, ASK_ERROR_OVERFLOW, "a total is no int64, so it needs ask_pull_rows()");
  ask_batch known = {.count = count,
                     .keys = out->keys,
                     .keys_size = out->offsets[count],
                     .offsets = out->offsets,
                     .values = out->values};
  if (!sized_write(batch, &known, sizeof known))
    return ASK_ERROR_USAGE;
  cursor->position += count;
  return (int64_t)count;
}

int cursor_prepare_builder(ask_cursor *cursor) {
  if (!cursor->task->query && terms_of(cursor)->schema->words > 1)
    return task_fail(cursor->task, ASK_ERROR_USAGE,
                     "a task with several `columns` needs ask_pull()");
  if (!cursor->builder)
    cursor->builder = builder_new(terms_of(cursor));
  return cursor->builder ? ASK_OK : fail_for_memory(cursor->task);
}

int ask_cursor_partition(ask_cursor *cursor, uint32_t partitions) {
  if (!cursor || !partitions || partitions > INT32_MAX || task_windows(cursor->task))
    return ASK_ERROR_USAGE;
  if (!cursor->owners && !(cursor->owners = malloc(PULL_BATCH * sizeof *cursor->owners)))
    return fail_for_memory(cursor->task);
  cursor->partitions = partitions;
  return ASK_OK;
}

int64_t cursor_build(ask_cursor *cursor, size_t most) {
  enum { BYTES_A_ROW = 128 }; /* Longer strings make a shorter batch. */
  int status = cursor_prepare_builder(cursor);
  if (status)
    return status;
  struct builder *builder = cursor->builder;
  struct failure why = {0};
  size_t wanted = MIN(cursor->end - cursor->position, most);
  builder_begin(builder, wanted, &why);
  while (builder->rows < wanted && !why.status && builder_bytes(builder) < most * BYTES_A_ROW) {
    uint64_t first;
    size_t run = 0;
    const struct table *table = table_ahead(cursor, builder->rows, &first, &run);
    if (!table)
      return cursor->task->status;
    size_t count = MIN(MIN(wanted - builder->rows, run), TABLE_BATCH);
    for (size_t i = 0; cursor->owners && i < count; i++)
      cursor->owners[builder->rows + i] =
          fingerprint_partition(table_fingerprint(table, first + i), cursor->partitions);
    builder_add(builder, table, first, count, &why);
  }
  if (why.status)
    return task_fail(cursor->task, why.status, "%s", why.message);
  cursor->position += builder->rows;
  return (int64_t)builder->rows;
}

int64_t ask_cursor_next_rows(ask_cursor *cursor, ask_rows *rows) {
  if (!cursor || !sized_write(rows, &(ask_rows){0}, sizeof *rows))
    return ASK_ERROR_USAGE;
  const struct query *query = terms_of(cursor)->query;
  size_t columns = query->output_count;
  if (!cursor->columns && !(cursor->columns = calloc(columns + 1, sizeof *cursor->columns)))
    return fail_for_memory(cursor->task);
  int64_t count = cursor_build(cursor, PULL_BATCH);
  if (count < 0)
    return count;
  for (size_t i = 0; i < query->output_count; i++) {
    const struct built_column *built = &cursor->builder->columns[i];
    cursor->columns[i] = (ask_column){query->outputs[i].name, built->format.text, built->values.at,
                                      built->offsets.at, built->nulls ? built->validity.at : NULL};
  }
  if (cursor->owners)
    cursor->columns[columns++] =
        (ask_column){"partition", ASK_FORMAT_INT32, .values = cursor->owners};
  sized_write(rows, &(ask_rows){0, cursor->columns, columns, .count = (size_t)count}, sizeof *rows);
  return count;
}

static int open_own_cursor(ask_task *task) {
  int status = task_status(task);
  return status || task->cursor ? status : ask_cursor_open(&task->cursor, task, 0, UINT64_MAX);
}

/* A cursor leaves the task alone if a struct has the wrong size. */
static int64_t check_pulled(ask_task *task, int64_t count, const char *type) {
  return count < 0 ? task_fail(task, ASK_ERROR_USAGE, "%s.size must be sizeof(%s)", type, type)
                   : count;
}

int64_t ask_pull(ask_task *task, ask_batch *batch) {
  int status = open_own_cursor(task);
  return status ? status : check_pulled(task, ask_cursor_next(task->cursor, batch), "ask_batch");
}

int64_t ask_pull_rows(ask_task *task, ask_rows *rows) {
  int status = open_own_cursor(task);
  return status ? status : check_pulled(task, ask_cursor_next_rows(task->cursor, rows), "ask_rows");
}

void ask_rewind(ask_task *task) {
  if (task && task->cursor)
    task->cursor->position = task->cursor->start;
}
