/* Which fields of a file's rows are the keys and the values. */
#ifndef ASK_CLI_RECORDS_COLUMNS_H
#define ASK_CLI_RECORDS_COLUMNS_H

#include "cli/records/dialect.h"
#include "cli/records/header.h"

struct columns {
  uint64_t first_line; /* Of the first row that is not blank; 0 until it has come. */
  size_t keys[MAX_KEY_COLUMNS];
  size_t key_count;
  size_t values[ASK_MAX_COLUMNS]; /* The first is set even where rows are counted, unless in a
                                     table. */
  size_t time;
  size_t needed; /* Fields in a row that has all of those. */
  size_t lead;   /* In a stream with no header: of the rows with `most` fields over the others. */
  size_t fewest, most; /* Fields in a row. */
  bool chosen;         /* The user picked columns, so the first row sets the width. */
  bool plain;          /* A key, then a value, and nothing else. */
  bool may_skim;       /* JSON. Tests turn it off, to compare. */
  struct header header;
  bool last_is_read;           /* The last of `most` is a value. */
  bool header_looks_like_data; /* If it came again, no value would give it away. */
};

/* Whether the argument of --key or --value is anything but numbers. */
bool columns_need_header(const char *argument);

/* Where nothing has named the format or the delimiter, checks that the first row bears it out. */
bool columns_check_guess(const struct dialect *dialect, enum format format, const struct row *first,
                         struct failure *failure);
/* Fills all but first_line from the first row, which is the header if there is one. */
bool columns_resolve(struct columns *columns, const struct dialect *dialect, enum format format,
                     const struct row *first, struct failure *failure);

/* A stream outlives a bad first row, so with no header its width is that of most of its first rows.
 */
bool columns_need_votes(const struct columns *columns, const struct dialect *dialect);
void columns_vote(struct columns *columns, const struct row *row, uint64_t line);

/* Checks that a row has the right number of fields. */
bool columns_check_width(const struct columns *columns, enum format format, const struct row *row,
                         bool is_first, struct failure *failure);

/* Whether every row with `most` fields passes that check. */
static inline bool columns_have_one_width(const struct columns *columns) {
  return columns->fewest == columns->most && columns->header.count <= columns->most;
}

#endif
