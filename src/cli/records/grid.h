/* Reads a slice of ordinary rows a column at a time, which is several times as fast as by rows. */
#ifndef ASK_CLI_RECORDS_GRID_H
#define ASK_CLI_RECORDS_GRID_H

#include "cli/records/batch.h"
#include "cli/records/chunk.h"

struct grid {
  uint32_t ends[1 + SLICE_SIZE + SCAN_SLACK]; /* Of each field, after that of the one before. */
  struct field fields[SLICE_SIZE];
};

/* The slice is whole records of TSV or CSV. Returns false, having added none, if any needs a closer
 * look. */
bool grid_read(struct grid *grid, const struct scanner *scanner, const struct chunk *chunk,
               size_t from, size_t to, struct batch *batch);

#endif
