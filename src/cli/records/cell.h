/* What one field of an aggregated column says: null, a number, a boolean, a time or text. */
#ifndef ASK_CLI_RECORDS_CELL_H
#define ASK_CLI_RECORDS_CELL_H

#include "cli/records/dialect.h"
#include "cli/records/rows.h"

union cell {
  ask_number number;
  struct date date;
  ask_text text;
};

/* How the cells of one column are read, in one file. */
struct cell_rules {
  const struct dialect *dialect;
  const struct value_column *column;
  enum cell_type type;
  struct number_style numbers;
  bool is_json;
};

enum cell_result {
  CELL_IS_BAD,
  CELL_IS_VALUE,
  CELL_IS_EMPTY,
  CELL_IS_MARK,       /* Such as NA, which is null unless the column turns out to be text. */
  CELL_IS_STRAY_TEXT, /* In a column of numbers or dates that is only counted. */
};

/* A field of JSON's that is null has no bytes. Text points into the field. */
enum cell_result cell_read(const struct cell_rules *rules, struct field field, union cell *cell,
                           struct failure *failure);

/* The type of a column that has this field, or CELL_UNKNOWN if that does not tell. */
enum cell_type cell_type_of(const struct cell_rules *rules, struct field field);
/* Not empty, and no null, number, boolean or time. */
bool cell_is_text(const struct dialect *dialect, struct field field);

#endif
