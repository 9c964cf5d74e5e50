/* Counts the records that a stream passes over, and warns of them at a bounded rate. */
#ifndef ASK_CLI_RECORDS_BAD_RECORDS_H
#define ASK_CLI_RECORDS_BAD_RECORDS_H

#include "cli/failure.h"

#include <stdatomic.h>

/* Starts as zeros. Any thread may use it, and no call waits for standard error. */
struct bad_records {
  _Atomic uint64_t count, unshown;
  _Atomic double shown_at;
  _Atomic bool has_checked_fields, has_doubted_nulls; /* So that only one parser warns of each. */
};

void bad_records_add(struct bad_records *self, const struct failure *located);
uint64_t bad_records_count(const struct bad_records *self);
/* Prints how many there were, if any. */
void bad_records_summarise(struct bad_records *self);

#endif
