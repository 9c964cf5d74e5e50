/* Where records end, and how one splits into fields. */
#ifndef ASK_CLI_RECORDS_ROWS_H
#define ASK_CLI_RECORDS_ROWS_H

#include "cli/failure.h"
#include "cli/format.h"
#include "cli/records/scan.h"

#include <csv.h>

#define MAX_RECORD_SIZE (1U << 20)
#define MAX_COLUMNS 16384

struct syntax {
  enum format format;
  uint8_t delimiter;
};

/* Data for these begins at a record and is followed by SCAN_SLACK readable bytes. */

/* The size of the first record without the byte that ends it, or `size` if it does not end. */
size_t first_record_size(struct syntax syntax, const uint8_t *data, size_t size);
/* The size of the records that end within the data. */
size_t whole_records_size(struct syntax syntax, const struct scanner *scanner, const uint8_t *data,
                          size_t size);
/* Whether the first line ends in a carriage return alone. `is_all` says that no more will be seen.
 */
bool has_cr_line_ends(struct syntax syntax, const uint8_t *data, size_t size, bool is_all);
/* Makes line feeds of those. */
void convert_cr_line_ends(struct syntax syntax, uint8_t *data, size_t size);

struct field {
  const uint8_t *bytes;
  size_t size;
};

/* The fields of one record. They point into the record, or into `unquoted`. */
struct row {
  size_t count;    /* May exceed MAX_COLUMNS only while splitting. */
  bool has_quotes; /* Around any field. */
  uint8_t delimiter;
  struct field fields[MAX_COLUMNS];

  struct csv_parser csv;
  bool saw_lone_cr;
  size_t unquoted_size;
  uint8_t unquoted[MAX_RECORD_SIZE + SCAN_SLACK];
};

/* Expects zeroed memory. */
void row_init(struct row *row);
void row_free(struct row *row);

/* The record comes without its line feed. */
bool row_split(struct row *row, struct syntax syntax, const uint8_t *record, size_t size,
               struct failure *failure);

/* The count of fields up to the last that is not blank. */
size_t row_filled_count(const struct row *row);
/* An empty line, or a spreadsheet's empty row. */
bool row_is_blank(const struct row *row);

struct field field_trim(struct field field);

/* UTF-8's byte-order mark, which `cat` leaves wherever one of its files began. */
#define MARK_SIZE 3
/* The offset of the first mark, or the field's size. */
size_t field_find_mark(struct field field);
struct field field_skip_marks(struct field field);

/* Sets the message and returns false. */
bool refuse_long_record(enum format format, struct failure *failure);

#endif
