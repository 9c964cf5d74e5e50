/* io.libask.spark.Blocks: a receiver's totals as Spark's UnsafeRows, in blocks by partition. A row
 * has a bit for each null, a slot of 8 bytes for each field, and then its strings. */
#include "handle.h"
#include "io_libask_spark_Blocks.h"

#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

enum { SLOT = 8, ROWS_AT_ONCE = 128 };

struct open_block {
  uint8_t *bytes;
  size_t used, capacity;
};

struct writer {
  JNIEnv *env;
  jobject blocks;
  jmethodID store;
  size_t block_size;
  struct open_block *open; /* For each partition. */
};

/* A decimal takes two. */
static size_t slots_of(const ask_column *column) {
  return column->format[0] == 'd' ? 2 : 1;
}

static size_t string_size(const ask_column *column, size_t row) {
  return (size_t)(column->offsets[row + 1] - column->offsets[row]);
}

/* Returns false after an exception. */
static bool store(struct writer *self, int32_t partition) {
  JNIEnv *env = self->env;
  struct open_block *block = &self->open[partition];
  if (!block->used)
    return true;
  jobject buffer = (*env)->NewDirectByteBuffer(env, block->bytes, (jlong)block->used);
  if (buffer)
    (*env)->CallVoidMethod(env, self->blocks, self->store, partition, buffer);
  bool has_thrown = (*env)->ExceptionCheck(env);
  (*env)->DeleteLocalRef(env, buffer);
  block->used = 0;
  return !has_thrown;
}

static bool make_room(struct writer *self, int32_t partition, size_t size) {
  struct open_block *block = &self->open[partition];
  if (!store(self, partition))
    return false;
  if (size > block->capacity) {
    free(block->bytes);
    block->bytes = malloc(block->capacity = MAX(size, self->block_size));
  }
  return block->bytes != NULL;
}

/* Rows that have their places, and are filled a column at a time. */
struct placed_rows {
  size_t first, count, null_bytes;
  uint8_t *starts[ROWS_AT_ONCE];
  uint32_t ends[ROWS_AT_ONCE]; /* Of what has been written. */
};

static void write_column(struct placed_rows *rows, const ask_column *column, size_t field) {
  size_t slot = rows->null_bytes + SLOT * field, slots = slots_of(column);
  const uint8_t *values = column->values;
  for (size_t i = 0, row = rows->first; i < rows->count; i++, row++) {
    uint8_t *start = rows->starts[i];
    if (column->validity && !(column->validity[row / 8] >> row % 8 & 1)) {
      for (size_t bit = field; bit < field + slots; bit++)
        start[bit / 8] |= (uint8_t)(1U << bit % 8);
    } else if (column->offsets) {
      size_t size = string_size(column, row);
      memcpy(start + slot, &(uint64_t){(uint64_t)rows->ends[i] << 32 | size}, SLOT);
      memcpy(start + rows->ends[i], values + column->offsets[row], size);
      rows->ends[i] += (uint32_t)roundup(size, SLOT);
    } else if (slots == 1) {
      memcpy(start + slot, values + row * SLOT, SLOT);
    } else {
      memcpy(start + slot, values + row * 2 * SLOT, 2 * (size_t)SLOT);
    }
  }
}

/* Stops before a row whose block is full, since the rows that are placed there must be written
 * first. Each row follows its size. */
static bool place_rows(struct writer *self, const ask_rows *from, size_t fields,
                       struct placed_rows *rows) {
  size_t columns = from->column_count - 1, fixed = rows->null_bytes + SLOT * fields;
  const int32_t *partitions = from->columns[columns].values;
  rows->count = 0;
  for (size_t row = rows->first; row < from->count && rows->count < ROWS_AT_ONCE; row++) {
    uint64_t size = fixed;
    for (size_t i = 0; i < columns; i++)
      size += from->columns[i].offsets ? roundup(string_size(&from->columns[i], row), SLOT) : 0;
    struct open_block *block = &self->open[partitions[row]];
    if (!block->bytes || block->used + SLOT + size > block->capacity) {
      if (rows->count)
        break;
      if (!make_room(self, partitions[row], SLOT + size))
        return false;
    }
    memcpy(block->bytes + block->used, &size, SLOT);
    rows->starts[rows->count] = memset(block->bytes + block->used + SLOT, 0, size);
    rows->ends[rows->count++] = (uint32_t)fixed;
    block->used += SLOT + size;
  }
  return true;
}

static bool write_rows(struct writer *self, const ask_rows *from) {
  size_t fields = 0, columns = from->column_count - 1;
  for (size_t i = 0; i < columns; i++)
    fields += slots_of(&from->columns[i]);
  struct placed_rows rows = {.null_bytes = roundup(fields, 64) / 8};
  for (; rows.first < from->count; rows.first += rows.count) {
    if (!place_rows(self, from, fields, &rows))
      return false;
    for (size_t i = 0, field = 0; i < columns; field += slots_of(&from->columns[i++]))
      write_column(&rows, &from->columns[i], field);
  }
  return true;
}

/* Returns 0, libask's error, or 1 without memory or after an exception. */
static int write_all(struct writer *self, ask_cursor *cursor, int32_t partitions) {
  ask_rows rows = {.size = sizeof rows};
  int64_t count = ask_cursor_partition(cursor, (uint32_t)partitions);
  while (count >= 0 && (count = ask_cursor_next_rows(cursor, &rows)) > 0)
    if (!write_rows(self, &rows))
      return 1;
  for (int32_t partition = 0; !count && partition < partitions; partition++)
    if (!store(self, partition))
      return 1;
  return (int)count;
}

JNIEXPORT jint JNICALL Java_io_libask_spark_Blocks_write(JNIEnv *env, jobject blocks, jlong handle,
                                                         jlong first, jlong count, jint partitions,
                                                         jint block_size) {
  jmethodID method = (*env)->GetMethodID(env, (*env)->GetObjectClass(env, blocks), "store",
                                         "(ILjava/nio/ByteBuffer;)V");
  struct writer writer = {env, blocks, method, (size_t)block_size,
                          calloc((size_t)partitions, sizeof *writer.open)};
  ask_cursor *cursor = NULL;
  int status = method && writer.open
                   ? ask_cursor_open(&cursor, task_of(handle), (uint64_t)first, (uint64_t)count)
                   : 1;
  if (!status)
    status = write_all(&writer, cursor, partitions);
  ask_cursor_close(cursor);
  for (jint i = 0; writer.open && i < partitions; i++)
    free(writer.open[i].bytes);
  free(writer.open);
  return status;
}
