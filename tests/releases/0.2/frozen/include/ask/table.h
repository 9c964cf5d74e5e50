/* Tables: rows with typed columns and nulls, grouped by several keys, with several aggregates. A
 * task has one if its options give `keys` or `aggregates`. Any other task with one value for a key
 * takes these calls too, as a table of the columns "key" and "value".
 *
 * The task learns the columns' types from what is pushed. Sums are exact, and those of floats are
 * rounded once, at the end, as are means. Only the approx_ aggregates are estimates: a percentile
 * within 1%, and a distinct count within 2% at one standard deviation. No result depends on the
 * order of the rows. */
#ifndef ASK_TABLE_H
#define ASK_TABLE_H

#include <ask/arrow.h>
#include <ask/ask.h>

#ifdef __cplusplus
extern "C" {
#endif

/* ---- Tables ------------------------------------------------------------------------------- */

/* A column's format is a format string of Arrow's, and its values lie as they do there. */
#define ASK_FORMAT_INT32 "i"
#define ASK_FORMAT_INT64 "l"
#define ASK_FORMAT_FLOAT "f"
#define ASK_FORMAT_DOUBLE "g"
#define ASK_FORMAT_DATE "tdD"          /* int32_t days since 1970. */
#define ASK_FORMAT_TIMESTAMP "tsu:UTC" /* int64_t microseconds since 1970. */
#define ASK_FORMAT_STRING "u"          /* Bytes, with offsets. */
/* int64_t units of 10^-places. A result of decimals has 128-bit integers, as "d:38,PLACES". */
#define ASK_FORMAT_DECIMAL(places) "d:18," #places ",64"

/* These are libask's own. */
#define ASK_FORMAT_C_STRING "c string" /* const char *, which is NULL for a null. */
#define ASK_FORMAT_TEXT "text"         /* ask_text. */
#define ASK_FORMAT_UUID "uuid"         /* 16 bytes. */
#define ASK_FORMAT_NUMBER "number"     /* ask_number. It cannot be a key. */
#define ASK_FORMAT_LITERAL "literal"   /* Pulled only: a number, "true" or "false", as a string. */

/* The bytes that the strings under min and max may have: this, divided by how many of those
 * aggregates there are. */
#define ASK_MAX_EXTREME_SIZE 32768
#define ASK_MAX_EXPONENT 400
/* So many bytes may be read past the end of a string that was pulled. */
#define ASK_STRING_PADDING 16

typedef struct ask_text {
  const char *bytes;
  size_t size;
} ask_text;

typedef enum ask_number_kind {
  ASK_NUMBER_FINITE = 0,
  ASK_NUMBER_INFINITE = 1, /* With the sign of `high`. */
  ASK_NUMBER_NAN = 2
} ask_number_kind;

/* A decimal with an exponent of its own: (high * 2^64 + low) * 10^exponent. */
typedef struct ask_number {
  uint64_t low;
  int64_t high;
  int32_t exponent; /* At most ASK_MAX_EXPONENT, either way. */
  ask_number_kind kind;
} ask_number;

typedef struct ask_column {
  const char *name;
  const char *format;
  const void *values;
  const int32_t *offsets;  /* String i is values[offsets[i] .. offsets[i + 1]). */
  const uint8_t *validity; /* Row i is null if bit i % 8 of byte i / 8 is 0. NULL if none is. */
} ask_column;

/* Pushed columns are found by name, and others are ignored. If they have no names, they are the
 * keys, and then the columns that the aggregates name, each once and in that order.
 * Pulled columns are the keys, and then the aggregates. */
typedef struct ask_rows {
  size_t size;
  const ask_column *columns;
  size_t column_count;
  size_t count;
  size_t first;         /* Of the rows to push. */
  const int64_t *times; /* As in ask_batch. It is indexed as the columns are. */
} ask_rows;

/* A column of the result. */
typedef struct ask_column_info {
  size_t size;
  const char *name;     /* These strings live with the task. */
  const char *function; /* Such as "count", "mean" or "approx_p99", or NULL for a key. */
  const char *source;   /* The pushed column that it comes from, or NULL for a count of rows. */
} ask_column_info;

/* As ask_push(), for rows. It reads the columns where they lie. A column that is only counted may
 * change its type freely. A sender whose nulls hang on that type can declare it with a batch of no
 * rows, as ASK_FORMAT_NUMBER or ASK_FORMAT_TEXT, and the task fails if senders declare both. */
ASK_API int64_t ask_push_rows(ask_task *task, const ask_rows *rows);

/* As ask_push_rows(), for a record batch: a struct array, whose children are the columns. Both
 * arguments stay the caller's. It takes dictionaries and string views too. A column of a type that
 * has no aggregates, such as a list, can only be counted. */
ASK_API int64_t ask_push_arrow(ask_task *task, const struct ArrowSchema *schema,
                               const struct ArrowArray *batch);

/* Pushes a stream of record batches, to its end. Threads that call this at once with one stream
 * share its batches. The stream stays the caller's, who can ask it why it failed. Not for a
 * non-blocking task. */
ASK_API int ask_push_stream(ask_task *task, struct ArrowArrayStream *stream);

/* As ask_pull(), in columns. Integers come as int64 or uint64, floats as doubles, decimals with 128
 * bits, dictionaries as their values, and times in the finest unit that any sender pushed. */
ASK_API int64_t ask_pull_rows(ask_task *task, ask_rows *rows);

/* As ask_pull_rows(), for a cursor. */
ASK_API int64_t ask_cursor_next_rows(ask_cursor *cursor, ask_rows *rows);

/* From now on the cursor's rows end in one more column, "partition", of int32: the partition that
 * would own each row's key in a task with this many. */
ASK_API int ask_cursor_partition(ask_cursor *cursor, uint32_t partitions);

/* Calls ask_wait(), then makes *stream give at most `count` rows from position `first`, as record
 * batches. Release the stream before closing the task. Its batches may outlive both. */
ASK_API int ask_pull_stream(ask_task *task, uint64_t first, uint64_t count,
                            struct ArrowArrayStream *stream);

/* The result's columns, by index from 0. Returns 1, or 0 after the last. */
ASK_API int ask_task_column(ask_task *task, size_t index, ask_column_info *info);

#ifdef __cplusplus
}
#endif

#endif
