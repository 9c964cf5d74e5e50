/* Pushing rows, from plain arrays or from Arrow. */
#include "api/task/push.h"

static const struct query *query_of(const ask_task *task) {
  return task->sender->party.config.query;
}

static int add_rows(ask_task *task, struct locked_lane *held, const void *source, size_t first,
                    size_t count) {
  const struct inputs *inputs = source;
  struct failure why;
  why.status = ASK_OK;
  if (!held->columns)
    held->columns = column_lane_new(held->lane, query_of(task), task->sender->orders.has_rank);
  if (!held->columns)
    fail_no_memory(&why);
  else
    column_lane_add(held->columns, inputs, inputs->first + first, count, &why);
  return why.status ? task_fail(task, why.status, "%s", why.message) : ASK_OK;
}

/* What may be pushed to a plain task depends on its operator, which the receiver may have to tell.
 * The caller frees the inputs. */
static int begin(ask_task *task, struct inputs **inputs) {
  int status = task_check_sender(task);
  if (status || (!task->query && !task->has_room && (status = task_await(task, WAIT_FOR_OPEN))))
    return status;
  if (!task->query && task->sender->party.config.task.schema.words > 1)
    return task_fail(task, ASK_ERROR_USAGE, "a task with several `columns` takes ask_push()");
  *inputs = calloc(1, sizeof **inputs);
  return *inputs ? ASK_OK : task_fail(task, ASK_ERROR_MEMORY, "out of memory");
}

static const struct schema *schema_of_task(const ask_task *task) {
  return task->query ? &task->query->schema : &task->sender->party.config.task.schema;
}

static bool has_same_dictionary(const struct column *one, const struct column *other) {
  const struct array *a = &one->data, *b = &other->data;
  return a->values == b->values && a->bytes == b->bytes && a->validity == b->validity &&
         a->offset == b->offset && a->length == b->length;
}

/* `earlier` may be NULL. Otherwise its buffers are still held, so equal addresses mean equal data.
 */
static int64_t push_inputs(ask_task *task, struct inputs *inputs, const struct inputs *earlier,
                           const int64_t *times, const struct failure *why) {
  const struct query *query = query_of(task);
  if (why->status)
    return task_fail(task, why->status, "%s", why->message);
  for (size_t i = 0; i < query->key_count; i++) {
    struct column *column = &inputs->columns[i];
    if (column_has_dictionary(column))
      column->dictionary_id = earlier && has_same_dictionary(column, &earlier->columns[i])
                                  ? earlier->columns[i].dictionary_id
                                  : ++task->dictionaries;
  }
  size_t steps = query->key_count + schema_of_task(task)->words;
  return task_push(task,
                   (struct push){inputs->count, &inputs->types, add_rows, inputs, steps, times});
}

int64_t ask_push_rows(ask_task *task, const ask_rows *given) {
  struct inputs *inputs = NULL;
  int64_t result = begin(task, &inputs);
  if (!inputs)
    return result;
  ask_rows rows = {0};
  struct failure why = {0};
  if (!given)
    fail(&why, ASK_ERROR_USAGE, "the rows are NULL");
  else if (!sized_read(&rows, sizeof rows, given, "ask_rows", &why))
    inputs_from_rows(inputs, query_of(task), schema_of_task(task), &rows, &why);
  result = push_inputs(task, inputs, NULL, rows.times ? rows.times + rows.first : NULL, &why);
  free(inputs);
  return result;
}

int64_t ask_push_arrow(ask_task *task, const struct ArrowSchema *schema,
                       const struct ArrowArray *batch) {
  return ask_push_timed_arrow(task, schema, batch, NULL);
}

int64_t ask_push_timed_arrow(ask_task *task, const struct ArrowSchema *schema,
                             const struct ArrowArray *batch, const int64_t *times) {
  struct inputs *inputs = NULL;
  int64_t result = begin(task, &inputs);
  if (!inputs)
    return result;
  struct failure why = {0};
  if (!batch)
    fail(&why, ASK_ERROR_USAGE, "the batch is NULL");
  else
    inputs_from_arrow(inputs, query_of(task), schema_of_task(task), schema, batch, &why);
  result = push_inputs(task, inputs, NULL, times, &why);
  free(inputs);
  return result;
}

/* Asks for the schema or the next batch. Its own message may quote data, so peers do not hear it.
 */
static int call_stream(ask_task *task, struct ArrowArrayStream *stream, struct ArrowSchema *schema,
                       struct ArrowArray *batch) {
  pthread_mutex_lock(&task->stream_lock);
  int error = task->status ? 0
              : schema     ? stream->get_schema(stream, schema)
                           : stream->get_next(stream, batch);
  if (error)
    task_fail(task, ASK_ERROR_SYSTEM, "the stream of batches failed: %s", error_show(error).text);
  pthread_mutex_unlock(&task->stream_lock);
  return task->status;
}

static void release_batch(struct ArrowArray *batch) {
  if (batch->release)
    batch->release(batch);
}

/* Each batch is held until the next has been pushed. */
static int push_batches(ask_task *task, struct ArrowArrayStream *stream,
                        const struct ArrowSchema *schema, struct inputs *inputs,
                        struct inputs *earlier) {
  struct failure why = {0};
  inputs_from_arrow(inputs, query_of(task), schema_of_task(task), schema, NULL, &why);
  int64_t result = push_inputs(task, inputs, NULL, NULL, &why);
  struct ArrowArray held = {0}, next = {0};
  while (result >= 0 && !(result = call_stream(task, stream, NULL, &next)) && next.release) {
    memcpy(earlier->columns, inputs->columns, query_of(task)->key_count * sizeof *inputs->columns);
    inputs_from_arrow(inputs, query_of(task), schema_of_task(task), schema, &next, &why);
    result = push_inputs(task, inputs, held.release ? earlier : NULL, NULL, &why);
    release_batch(&held);
    held = next;
    next.release = NULL;
  }
  release_batch(&next);
  release_batch(&held);
  return (int)MIN(result, 0);
}

int ask_push_stream(ask_task *task, struct ArrowArrayStream *stream) {
  int status = task_check_sender(task);
  if (!status && (task->nonblocking || !stream || !stream->release))
    return task_fail(task, ASK_ERROR_USAGE,
                     "ask_push_stream() needs a stream, and a task that blocks");
  struct inputs *inputs = NULL, *earlier = NULL;
  struct ArrowSchema schema = {0};
  if (!(status = begin(task, &inputs)) && !(status = begin(task, &earlier)) &&
      !(status = call_stream(task, stream, &schema, NULL)) && inputs && earlier)
    status = push_batches(task, stream, &schema, inputs, earlier);
  if (schema.release)
    schema.release(&schema);
  free(inputs);
  free(earlier);
  return status;
}
