#ifndef ASK_CLI_RECORDS_CHUNK_H
#define ASK_CLI_RECORDS_CHUNK_H

#include "cli/records/columns.h"

/* Whole records of one file, followed by SCAN_SLACK readable bytes. The last need not be ended. */
struct chunk {
  const uint8_t *data;
  size_t size;
  struct syntax syntax;
  bool is_guessed; /* Nothing has said what its format is, or its delimiter. */
  const char *file;
  uint64_t line; /* Of the first byte. */
  struct columns columns;
  enum cell_type types[ASK_MAX_COLUMNS]; /* Of the values, as far as the input so far tells. */
};

#endif
