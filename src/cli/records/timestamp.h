/* The time of a record, as --time names it. */
#ifndef ASK_CLI_RECORDS_TIMESTAMP_H
#define ASK_CLI_RECORDS_TIMESTAMP_H

#include "cli/records/dialect.h"
#include "cli/records/rows.h"

/* The last time of a form that is slow to read, since a log repeats it. It starts as zeros. */
struct last_timestamp {
  uint8_t text[64];
  size_t size;
  int64_t ms;
};

/* Gives milliseconds since 1970, rounded down. */
bool timestamp_read(const struct dialect *dialect, struct last_timestamp *last, struct field field,
                    int64_t *ms, struct failure *failure);

#endif
