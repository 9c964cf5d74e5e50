/* How the user says that the input is to be read. */
#ifndef ASK_CLI_RECORDS_DIALECT_H
#define ASK_CLI_RECORDS_DIALECT_H

#include "cli/format.h"
#include "cli/number.h"
#include "cli/records/bad_records.h"
#include "cli/records/date.h"

#include <ask/window.h>

#define MAX_KEY_COLUMNS 16
/* The keys, the values and the time. */
#define MAX_READ_COLUMNS (MAX_KEY_COLUMNS + ASK_MAX_COLUMNS + 1)

/* The first four are those of --type. */
enum cell_type {
  CELL_UNKNOWN,
  CELL_NUMBER,
  CELL_DATE, /* Any of the last three, until the first value says which. */
  CELL_TEXT,
  CELL_BOOLEAN,
  CELL_NAIVE_TIME,
  CELL_ZONED_TIME,
  CELL_TIME_OF_DAY,
};

/* A column that is aggregated. `is_summed` stands for all that needs numbers. */
struct value_column {
  const char *name; /* Or its number. Without --agg it may be NULL. */
  bool is_summed, is_ordered;
  enum cell_type given_type;
  bool has_distinct_count;
};

static inline bool is_only_counted(const struct value_column *column) {
  return !column->is_summed && !column->is_ordered && !column->has_distinct_count;
}

struct dialect {
  enum format format;   /* FORMAT_DEFAULT goes by each file's name. */
  char delimiter;       /* Of CSV. 0 if none was given. */
  const char *encoding; /* NULL reads bytes as they are. */
  uint64_t skip;
  bool header;
  bool may_have_header; /* No option has said. */
  bool
      is_table; /* As with --agg. Otherwise the key columns make one key, with at most one value. */
  /* Names or numbers of columns. Except in a table, each may be several, with commas between. */
  const char *keys[MAX_KEY_COLUMNS];
  size_t key_count;
  struct value_column values[ASK_MAX_COLUMNS];
  size_t value_count;
  size_t most_text_size; /* Under min and max. */
  struct number_style numbers;
  enum date_order date_order;
  const char *null_mark;           /* One more of the user's own, or NULL. */
  struct bad_records *bad_records; /* Takes each bad record of a stream. If NULL, one fails. */
  const char *time;                /* The column of each record's time, or NULL. */
  bool has_windows;
};

static inline int most_key_size(const struct dialect *dialect) {
  return ASK_MAX_KEY_SIZE - (dialect->has_windows ? ASK_WINDOW_KEY_SIZE : 0);
}

#endif
