/* Picks fields out of an ordinary line of JSON, several times as fast as a parser with callbacks.
 * It checks the whole line, and leaves any that is wrong or odd to json.c, which has the messages.
 */
#ifndef ASK_CLI_RECORDS_SKIM_H
#define ASK_CLI_RECORDS_SKIM_H

#include "cli/records/rows.h"

#define MAX_JSON_DEPTH 64
#define MAX_SKIMMED_FIELDS 64

/* It starts as zeros. A set of fields has a bit for each. */
struct skimmer {
  size_t count;
  struct field names[MAX_SKIMMED_FIELDS];
  uint64_t all, may_be_nested;
  uint64_t by_ending[256];
};

void skimmer_want(struct skimmer *self, struct field name, bool may_be_nested);

/* The line is followed by a line feed and SCAN_SLACK - 1 readable bytes. Sets those of the row's
 * fields that it has found, as json_split() does. If it returns false, they are rubbish. */
bool skim(const struct skimmer *self, const uint8_t *line, struct row *row, uint64_t *found);

#endif
