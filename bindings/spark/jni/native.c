/* io.libask.Native. Task.java keeps a handle open during each call, and checks the buffers. */
#include "handle.h"
#include "io_libask_Native.h"

#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#define NATIVE(name) JNICALL Java_io_libask_Native_##name
#define CONSTANT(name) io_libask_Native_##name

enum {
  TEXTS = CONSTANT(TEXTS),
  NUMBERS = CONSTANT(NUMBERS),
  PARTS = CONSTANT(PARTS),
  PUSH_SLICE = 4096
};

struct shared_context {
  ask_context *context;
  atomic_int users;
};

static jbyteArray copy_of(JNIEnv *env, const void *from, size_t size) {
  jbyteArray bytes = (*env)->NewByteArray(env, (jsize)size);
  if (bytes)
    (*env)->SetByteArrayRegion(env, bytes, 0, (jsize)size, from);
  return bytes;
}

static jbyteArray bytes_of(JNIEnv *env, const char *text) {
  return copy_of(env, text, strlen(text));
}

static int open_handle(struct handle *handle, const char *const *texts, const jlong *numbers) {
#define TEXT(name) texts[CONSTANT(name)]
#define NUMBER(name) numbers[CONSTANT(name)]
  ask_context_options own = {.size = sizeof own,
                             .backend = TEXT(BACKEND),
                             .key_file = TEXT(KEY_FILE),
                             .secret = TEXT(SECRET),
                             .secret_size = (size_t)NUMBER(SECRET_SIZE),
                             .device = TEXT(DEVICE),
                             .insecure = NUMBER(INSECURE)};
  int status = handle->shared->users++ ? ASK_OK : ask_context_open(&handle->shared->context, &own);
  ask_task_options options = {.size = sizeof options,
                              .context = handle->shared->context,
                              .name = TEXT(NAME),
                              .run = TEXT(RUN),
                              .listen = TEXT(LISTEN),
                              .to = TEXT(TO),
                              .op = (ask_op)NUMBER(OP),
                              .value_type = (ask_value_type)NUMBER(VALUE_TYPE),
                              .decimals = (uint32_t)NUMBER(DECIMALS),
                              .senders = (uint32_t)NUMBER(SENDERS),
                              .rank = (uint32_t)NUMBER(RANK),
                              .has_rank = NUMBER(HAS_RANK),
                              .open_in_background = !NUMBER(WAITS_TO_OPEN),
                              .defer_verdict = NUMBER(DEFER_VERDICT),
                              .partition = (uint32_t)NUMBER(PARTITION),
                              .partitions = (uint32_t)NUMBER(PARTITIONS),
                              .timeout_ms = (uint64_t)NUMBER(TIMEOUT),
                              .join_timeout_ms = (uint64_t)NUMBER(JOIN_TIMEOUT),
                              .deadline_ms = (uint64_t)NUMBER(DEADLINE),
                              .memory_limit = (uint64_t)NUMBER(MEMORY_LIMIT),
                              .switch_address = TEXT(SWITCH),
                              .layout = TEXT(LAYOUT),
                              .cells = (uint32_t)NUMBER(CELLS),
                              .combine = (ask_toggle)NUMBER(COMBINE),
                              .combiner_memory = (uint64_t)NUMBER(COMBINER_MEMORY),
                              .replay_memory = (uint64_t)NUMBER(REPLAY_MEMORY),
                              .threads = (uint32_t)NUMBER(THREADS),
                              .via = TEXT(VIA),
                              .spill_dir = TEXT(SPILL_DIR),
                              .keys = TEXT(KEYS),
                              .aggregates = TEXT(AGGREGATES)};
  return status ? status : ask_task_open(&handle->task, &options);
}

/* The texts lie in one buffer, each ending in a NUL, at the places given, or -1 for none. */
JNIEXPORT jint NATIVE(open)(JNIEnv *env, UNUSED jclass class, jobject text_bytes, jintArray places,
                            jlongArray given_numbers, jlong neighbour, jlongArray out) {
  const char *bytes = (*env)->GetDirectBufferAddress(env, text_bytes), *texts[TEXTS];
  jint at[TEXTS];
  jlong numbers[NUMBERS];
  (*env)->GetIntArrayRegion(env, places, 0, TEXTS, at);
  (*env)->GetLongArrayRegion(env, given_numbers, 0, NUMBERS, numbers);
  for (size_t i = 0; i < TEXTS; i++)
    texts[i] = at[i] < 0 ? NULL : bytes + at[i];
  struct handle *handle = calloc(1, sizeof *handle);
  if (!handle || !(handle->shared = neighbour ? ((struct handle *)neighbour)->shared
                                              : calloc(1, sizeof *handle->shared))) {
    free(handle);
    return ASK_ERROR_MEMORY;
  }
  (*env)->SetLongArrayRegion(env, out, 0, 1, &(jlong){(jlong)handle});
  return open_handle(handle, texts, numbers);
}

JNIEXPORT void NATIVE(close)(UNUSED JNIEnv *env, UNUSED jclass class, jlong given) {
  struct handle *handle = (struct handle *)given;
  ask_task_close(handle->task);
  if (!--handle->shared->users) {
    ask_context_close(handle->shared->context);
    free(handle->shared);
  }
  free(handle);
}

JNIEXPORT jbyteArray NATIVE(error)(JNIEnv *env, UNUSED jclass class, jlong given) {
  const struct handle *handle = (struct handle *)given;
  return bytes_of(env, handle->task ? ask_task_error(handle->task)
                                    : ask_context_error(handle->shared->context));
}

/* The offsets are copied, since another thread could change them after libask has checked them. */
JNIEXPORT jint NATIVE(push)(JNIEnv *env, UNUSED jclass class, jlong handle, jobject keys,
                            jobject given_offsets, jobject given_values, jint count) {
  const uint32_t *all_offsets = (*env)->GetDirectBufferAddress(env, given_offsets);
  const int64_t *values = (*env)->GetDirectBufferAddress(env, given_values);
  uint32_t offsets[PUSH_SLICE + 1];
  ask_batch batch = {.size = sizeof batch,
                     .keys = (*env)->GetDirectBufferAddress(env, keys),
                     .keys_size = (size_t)(*env)->GetDirectBufferCapacity(env, keys),
                     .offsets = offsets};
  size_t first = 0;
  do {
    batch.count = MIN((size_t)count - first, PUSH_SLICE);
    batch.values = values + first;
    memcpy(offsets, all_offsets + first, (batch.count + 1) * sizeof *offsets);
    int64_t taken = ask_push(task_of(handle), &batch);
    if (taken < 0)
      return (jint)taken;
  } while ((first += batch.count) < (size_t)count);
  return ASK_OK;
}

/* Returns how many totals from `first` on it has copied. The keys' buffer has room for any one. */
JNIEXPORT jint NATIVE(pull)(JNIEnv *env, UNUSED jclass class, jlong handle, jlong first,
                            jobject given_keys, jobject given_offsets, jobject given_values) {
  uint8_t *keys = (*env)->GetDirectBufferAddress(env, given_keys);
  uint32_t *offsets = (*env)->GetDirectBufferAddress(env, given_offsets);
  int64_t *values = (*env)->GetDirectBufferAddress(env, given_values);
  uint32_t room = (uint32_t)(*env)->GetDirectBufferCapacity(env, given_keys), used = offsets[0] = 0;
  ask_cursor *cursor;
  int status = ask_cursor_open(&cursor, task_of(handle), (uint64_t)first,
                               (uint64_t)(*env)->GetDirectBufferCapacity(env, given_values));
  if (status)
    return status;
  ask_batch batch = {.size = sizeof batch};
  size_t count = 0, fitting = 0;
  int64_t got = 0;
  while (fitting == batch.count && (got = ask_cursor_next(cursor, &batch)) > 0) {
    for (fitting = 0; fitting < batch.count && batch.offsets[fitting + 1] <= room - used; fitting++)
      offsets[count + fitting + 1] = used + batch.offsets[fitting + 1];
    memcpy(keys + used, batch.keys, batch.offsets[fitting]);
    memcpy(values + count, batch.values, fitting * sizeof *values);
    used += batch.offsets[fitting];
    count += fitting;
  }
  ask_cursor_close(cursor);
  return got < 0 ? (jint)got : (jint)count;
}

static void *copy_part(JNIEnv *env, jobjectArray parts, size_t index, bool *has_memory) {
  jbyteArray part = (*env)->GetObjectArrayElement(env, parts, (jsize)index);
  jsize size = part ? (*env)->GetArrayLength(env, part) : 0;
  void *copy = part ? malloc((size_t)size + 1) : NULL;
  if (copy)
    (*env)->GetByteArrayRegion(env, part, 0, size, copy);
  *has_memory &= copy || !part;
  (*env)->DeleteLocalRef(env, part);
  return copy;
}

/* A push may wait, so it cannot hold the arrays themselves. */
JNIEXPORT jint NATIVE(pushRows)(JNIEnv *env, UNUSED jclass class, jlong handle, jobjectArray parts,
                                jint count) {
  size_t columns = (size_t)(*env)->GetArrayLength(env, parts) / PARTS;
  void *(*copies)[PARTS] = calloc(columns + 1, sizeof *copies);
  ask_column *given = calloc(columns + 1, sizeof *given);
  bool has_memory = copies && given;
  for (size_t i = 0; has_memory && i < columns; i++) {
    for (size_t part = 0; part < PARTS; part++)
      copies[i][part] = copy_part(env, parts, i * PARTS + part, &has_memory);
    given[i] = (ask_column){copies[i][0], copies[i][1], copies[i][2], copies[i][3], copies[i][4]};
  }
  ask_rows rows = {sizeof rows, given, columns, .count = (size_t)count};
  int64_t taken = has_memory ? ask_push_rows(task_of(handle), &rows) : ASK_ERROR_MEMORY;
  if (!has_memory)
    ask_cancel(task_of(handle), "out of memory");
  for (size_t i = 0; copies && i < columns * PARTS; i++)
    free(copies[i / PARTS][i % PARTS]);
  free(copies);
  free(given);
  return (jint)MIN(taken, 0);
}

static size_t size_of_values(const ask_column *column, size_t rows) {
  const char *format = column->format;
  if (column->offsets)
    return (size_t)column->offsets[rows];
  return rows * (*format == 'd' || strcmp(format, ASK_FORMAT_UUID) == 0 ? 16
                 : strcmp(format, ASK_FORMAT_DATE) == 0                 ? 4
                                                                        : 8);
}

/* It stops at an exception, which only a lack of memory causes. */
static void copy_rows(JNIEnv *env, const ask_rows *rows, jobjectArray out) {
  jobjectArray parts = (*env)->NewObjectArray(env, (jsize)(rows->column_count * PARTS),
                                              (*env)->FindClass(env, "[B"), NULL);
  for (size_t i = 0; parts && i < rows->column_count * PARTS; i++) {
    const ask_column *column = &rows->columns[i / PARTS];
    const void *starts[PARTS] = {column->name, column->format, column->values, column->offsets,
                                 column->validity};
    size_t sizes[PARTS] = {strlen(column->name), strlen(column->format),
                           size_of_values(column, rows->count), sizeof(int32_t) * (rows->count + 1),
                           rows->count / 8 + 1};
    jbyteArray part = starts[i % PARTS] ? copy_of(env, starts[i % PARTS], sizes[i % PARTS]) : NULL;
    if ((*env)->ExceptionCheck(env))
      return;
    (*env)->SetObjectArrayElement(env, parts, (jsize)i, part);
    (*env)->DeleteLocalRef(env, part);
  }
  if (parts)
    (*env)->SetObjectArrayElement(env, out, 0, parts);
}

JNIEXPORT jint NATIVE(pullRows)(JNIEnv *env, UNUSED jclass class, jlong handle, jlong first,
                                jobjectArray out) {
  ask_cursor *cursor;
  ask_rows rows = {.size = sizeof rows};
  int64_t count = ask_cursor_open(&cursor, task_of(handle), (uint64_t)first, UINT64_MAX);
  if (!count && (count = ask_cursor_next_rows(cursor, &rows)) > 0)
    copy_rows(env, &rows, out);
  ask_cursor_close(cursor);
  return (jint)count;
}

JNIEXPORT jint NATIVE(finish)(UNUSED JNIEnv *env, UNUSED jclass class, jlong handle) {
  return ask_finish(task_of(handle));
}

JNIEXPORT jint NATIVE(await)(UNUSED JNIEnv *env, UNUSED jclass class, jlong handle) {
  return ask_wait(task_of(handle));
}

JNIEXPORT jint NATIVE(test)(UNUSED JNIEnv *env, UNUSED jclass class, jlong handle) {
  int status = ask_test(task_of(handle));
  return status == ASK_OK ? 1 : status == ASK_AGAIN ? 0 : status;
}

JNIEXPORT jint NATIVE(confirm)(UNUSED JNIEnv *env, UNUSED jclass class, jlong handle) {
  return ask_confirm(task_of(handle));
}

JNIEXPORT jint NATIVE(settleSenders)(UNUSED JNIEnv *env, UNUSED jclass class, jlong handle,
                                     jint senders) {
  return ask_settle_senders(task_of(handle), (uint32_t)MAX(senders, 0));
}

JNIEXPORT void NATIVE(cancel)(JNIEnv *env, UNUSED jclass class, jlong handle, jbyteArray given) {
  char reason[256] = "";
  jsize size = MIN((*env)->GetArrayLength(env, given), (jsize)sizeof reason - 1);
  (*env)->GetByteArrayRegion(env, given, 0, size, (jbyte *)reason);
  ask_cancel(task_of(handle), reason);
}

JNIEXPORT jbyteArray NATIVE(address)(JNIEnv *env, UNUSED jclass class, jlong handle) {
  ask_task_info info = {.size = sizeof info, .address = ""};
  ask_task_describe(task_of(handle), &info);
  return bytes_of(env, info.address);
}

/* Returns the backend's name. The counters are in the order of Stats's constructor. */
JNIEXPORT jbyteArray NATIVE(stats)(JNIEnv *env, UNUSED jclass class, jlong handle, jlongArray out) {
  ask_stats stats = {.size = sizeof stats, .backend = ""};
  ask_task_stats(task_of(handle), &stats);
  uint64_t kept_bits;
  memcpy(&kept_bits, &stats.kept, sizeof kept_bits);
  const uint64_t counters[CONSTANT(COUNTERS)] = {
      stats.tuples_in,       stats.tuples_sent,  stats.tuples_bypassed, stats.tuples_forwarded,
      stats.cells_drained,   stats.keys,         stats.memory,          stats.resends,
      stats.bytes_sent,      kept_bits,          stats.miss_cause,      stats.switch_losses,
      stats.tuples_replayed, stats.reconnections};
  (*env)->SetLongArrayRegion(env, out, 0, CONSTANT(COUNTERS), (const jlong *)counters);
  return bytes_of(env, stats.backend);
}

JNIEXPORT jint NATIVE(partitionOf)(JNIEnv *env, UNUSED jclass class, jbyteArray key, jint size,
                                   jint partitions) {
  void *bytes = (*env)->GetPrimitiveArrayCritical(env, key, NULL);
  if (!bytes)
    return 0;
  uint32_t partition = ask_partition_of(bytes, (size_t)size, (uint32_t)partitions);
  (*env)->ReleasePrimitiveArrayCritical(env, key, bytes, JNI_ABORT);
  return (jint)partition;
}
