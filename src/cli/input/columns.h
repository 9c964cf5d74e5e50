/* Which fields of a file's rows are the key and the value. */
#ifndef ASK_CLI_INPUT_COLUMNS_H
#define ASK_CLI_INPUT_COLUMNS_H

#include "cli/input/dialect.h"
#include "cli/input/header.h"

struct columns {
  uint64_t first_line; /* Of the first row that is not blank; 0 until it has come. */
  size_t keys[MAX_KEY_COLUMNS];
  size_t key_count;
  size_t value;
  size_t fewest, most; /* Fields in a row. */
  bool chosen;         /* The user picked columns, so the first row sets the width. */
  bool plain;          /* A key, then a value, and nothing else. */
  struct header header;
  bool header_looks_like_data; /* If it came again, no value would give it away. */
};

/* Whether the argument of --key or --value is anything but numbers. */
bool columns_need_header(const char *argument);

/* Fills all but first_line from the first row, which is the header if there is one. */
bool columns_resolve(struct columns *columns, const struct dialect *dialect, enum format format,
                     const struct row *first, struct failure *failure);

/* Checks that a row has the right number of fields, and reads its value unless counting. */
bool columns_read_value(const struct columns *columns, const struct dialect *dialect,
                        enum format format, const struct row *row, bool is_first, int64_t *value,
                        struct failure *failure);

#endif
