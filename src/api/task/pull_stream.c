/* A result as a stream of Arrow's record batches, which take over the builder's memory. */
#include "api/task/cursor.h"

#include <errno.h>

/* So many that a column of them lies on huge pages. */
enum { ROWS_A_BATCH = (1 << 19) - 1 };

/* A consumer may move a child out of its parent, so each owns its memory. */
struct field_data {
  struct format format;
  char name[];
};

struct column_data {
  struct pages pages[3];
  const void *buffers[3];
};

static void release_field(struct ArrowSchema *field) {
  for (int64_t i = 0; i < field->n_children; i++)
    if (field->children[i]->release)
      field->children[i]->release(field->children[i]);
  free(field->private_data);
  field->release = NULL;
}

static void release_batch(struct ArrowArray *batch) {
  for (int64_t i = 0; i < batch->n_children; i++)
    if (batch->children[i]->release)
      batch->children[i]->release(batch->children[i]);
  free(batch->private_data);
  batch->release = NULL;
}

static void release_column(struct ArrowArray *column) {
  struct column_data *data = column->private_data;
  for (size_t i = 0; i < COUNT_OF(data->pages); i++)
    pages_free(&data->pages[i]);
  release_batch(column);
}

/* Pointers, and after them the zeroed structs that they point to. */
static void *new_children(size_t count, size_t size) {
  void **children = calloc(count, sizeof(void *) + size);
  for (size_t i = 0; children && i < count; i++)
    children[i] = (char *)(children + count) + i * size;
  return children;
}

static bool export_field(struct ArrowSchema *out, const char *name,
                         const struct built_column *column) {
  struct field_data *data = malloc(sizeof *data + strlen(name) + 1);
  if (!data)
    return false;
  bool has_uuids = column->type.kind == KIND_UUID && !column->is_text;
  data->format = column->is_text ? (struct format){"u"}
                 : has_uuids     ? (struct format){"w:16"}
                                 : column->format;
  memcpy(data->name, name, strlen(name) + 1);
  *out = (struct ArrowSchema){data->format.text,
                              data->name,
                              has_uuids ? uuid_metadata : NULL,
                              ARROW_FLAG_NULLABLE,
                              .release = release_field,
                              .private_data = data};
  return true;
}

static bool export_column(struct ArrowArray *out, struct built_column *column, int64_t rows) {
  struct column_data *data = calloc(1, sizeof *data);
  if (!data)
    return false;
  int64_t count = column->type.kind == KIND_NULL && !column->is_text ? 0 : column->width ? 2 : 3;
  pages_move(&data->pages[0], &column->validity);
  pages_move(&data->pages[1], column->width ? &column->values : &column->offsets);
  pages_move(&data->pages[2], &column->values);
  for (size_t i = !column->nulls; i < COUNT_OF(data->pages); i++)
    data->buffers[i] = data->pages[i].at;
  *out = (struct ArrowArray){rows,
                             (int64_t)column->nulls,
                             0,
                             count,
                             0,
                             data->buffers,
                             .release = release_column,
                             .private_data = data};
  return true;
}

static int fail_for_memory(const ask_cursor *cursor) {
  task_fail(cursor->task, ASK_ERROR_MEMORY, "out of memory");
  return ENOMEM;
}

static int get_schema(struct ArrowArrayStream *stream, struct ArrowSchema *out) {
  const ask_cursor *cursor = stream->private_data;
  const struct query *query = cursor->builder->terms->query;
  struct ArrowSchema **fields = new_children(query->output_count, sizeof **fields);
  if (!fields)
    return fail_for_memory(cursor);
  *out = (struct ArrowSchema){"+s",
                              "",
                              .n_children = (int64_t)query->output_count,
                              fields,
                              .release = release_field,
                              .private_data = fields};
  for (size_t i = 0; i < query->output_count; i++) {
    if (!export_field(fields[i], query->outputs[i].name, &cursor->builder->columns[i])) {
      release_field(out);
      return fail_for_memory(cursor);
    }
  }
  return 0;
}

static int get_next(struct ArrowArrayStream *stream, struct ArrowArray *out) {
  static const void *no_nulls[1];
  ask_cursor *cursor = stream->private_data;
  *out = (struct ArrowArray){0};
  int64_t rows = cursor_build(cursor, ROWS_A_BATCH);
  if (rows <= 0)
    return !rows ? 0 : rows == ASK_ERROR_MEMORY ? ENOMEM : EIO;
  size_t count = cursor->builder->terms->query->output_count;
  struct ArrowArray **columns = new_children(count, sizeof **columns);
  if (!columns)
    return fail_for_memory(cursor);
  *out = (struct ArrowArray){rows,
                             0,
                             0,
                             1,
                             (int64_t)count,
                             no_nulls,
                             columns,
                             .release = release_batch,
                             .private_data = columns};
  for (size_t i = 0; i < count; i++) {
    if (!export_column(columns[i], &cursor->builder->columns[i], rows)) {
      release_batch(out);
      return fail_for_memory(cursor);
    }
  }
  return 0;
}

static const char *get_last_error(struct ArrowArrayStream *stream) {
  return ask_task_error(((const ask_cursor *)stream->private_data)->task);
}

static void release_stream(struct ArrowArrayStream *stream) {
  ask_cursor_close(stream->private_data);
  stream->release = NULL;
}

int ask_pull_stream(ask_task *task, uint64_t first, uint64_t count,
                    struct ArrowArrayStream *stream) {
  *stream = (struct ArrowArrayStream){0};
  ask_cursor *cursor;
  int status = ask_cursor_open(&cursor, task, first, count);
  if (status || (status = cursor_prepare_builder(cursor)))
    ask_cursor_close(cursor);
  else
    *stream =
        (struct ArrowArrayStream){get_schema, get_next, get_last_error, release_stream, cursor};
  return status;
}
