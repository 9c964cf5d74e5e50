/* Rows that have been read, in typed columns, for ask_push_rows(). */
#ifndef ASK_CLI_RECORDS_BATCH_H
#define ASK_CLI_RECORDS_BATCH_H

#include "cli/records/cell.h"
#include "cli/records/timestamp.h"

/* A batch is full at the first, and has room for the second. */
enum { BATCH_ROWS = 1024, BATCH_ROOM = BATCH_ROWS + SLICE_SIZE };
enum { BATCH_BYTES = 65536 };

/* What the input has shown, with a bit for each aggregated column. */
struct evidence {
  uint64_t marks, stray_texts;
};

struct batch_column {
  struct cell_rules rules; /* Of a key, zeros. */
  bool has_nulls;
  uint8_t is_null[BATCH_ROOM], validity[BATCH_ROOM / 8];
  union {
    ask_text texts[BATCH_ROOM];
    ask_number numbers[BATCH_ROOM];
    struct date dates[BATCH_ROOM];
  };
};

struct batch {
  const struct dialect *dialect;
  size_t key_count, column_count, rows;
  struct evidence evidence;
  struct last_timestamp last_timestamp;
  int64_t times[BATCH_ROOM];
  size_t copied_size;
  uint8_t copied[BATCH_BYTES + MAX_READ_COLUMNS * SLICE_SIZE + MAX_RECORD_SIZE];
  struct batch_column columns[];
};

/* Takes tuples or rows, one of which is NULL. Both may point into the input. */
typedef bool batch_sink(void *user, const ask_batch *tuples, const ask_rows *rows,
                        struct failure *failure);

/* NULL without memory. The caller frees it, and sets the rules of the values. */
struct batch *batch_new(const struct dialect *dialect);

static inline bool batch_is_full(const struct batch *batch) {
  return batch->rows >= BATCH_ROWS || batch->copied_size >= BATCH_BYTES;
}

/* Sets a column of the next `count` rows, whose fields stay until the batch is pushed, and are
 * followed by SCAN_SLACK readable bytes. The caller adds to `rows` once all columns are set. */
bool batch_set_column(struct batch *batch, size_t column, const struct field *fields, size_t count,
                      struct failure *failure);
/* Likewise sets their times, if the dialect has a column for them. */
bool batch_set_times(struct batch *batch, const struct field *fields, size_t count,
                     struct failure *failure);
/* Adds a row whose time is set, from a field for each column, and copies what it keeps. The flag is
 * about keys. Nothing stays of a row that fails. */
bool batch_add_row(struct batch *batch, const struct field *fields, bool empty_is_null,
                   struct failure *failure);

/* Describes the rows, which then last until the batch is used again. */
bool batch_take(struct batch *batch, ask_column columns[MAX_READ_COLUMNS], ask_rows *rows,
                struct failure *failure);

#endif
