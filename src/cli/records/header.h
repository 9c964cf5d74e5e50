/* What is remembered of a file's header, in order to know it when it comes again. */
#ifndef ASK_CLI_RECORDS_HEADER_H
#define ASK_CLI_RECORDS_HEADER_H

#include "cli/records/dialect.h"
#include "cli/records/rows.h"

/* Of text in any ASCII case. The outline takes no loop, and tells most texts apart. */
struct fingerprint {
  uint64_t outline, hash;
};

static inline uint64_t header_outline(struct field field) {
  enum { LOWER_CASE = 0x20 };
  return field.size ? field.size << 16 | field.bytes[0] | LOWER_CASE : 0;
}

/* Of the columns that are read, keys first. They are NULL if there is no header. */
struct headings {
  char *of[MAX_READ_COLUMNS];
};

void headings_free(struct headings *headings);

struct header {
  size_t count;                  /* Of cells; 0 if the file has no header. */
  size_t filled_count;           /* Without the empty ones at the end. */
  struct fingerprint all;        /* Of the headings, in any order. */
  struct fingerprint leading[2]; /* Of the first two. */
  uint64_t chosen_hash;          /* Of the headings of the columns that are read, in order. */
  char chosen[sizeof(struct shown)];
};

void header_remember(struct header *header, const struct row *row);
/* Notes that the column with this heading is read. */
void header_choose(struct header *header, struct field heading);

/* Whether the row consists of the headings, in any order. */
bool header_is_repeated(const struct header *header, const struct row *row);
/* Whether any of these keys is one of the first two headings. */
bool header_is_among(const struct header *header, const uint8_t *keys, const uint32_t *offsets,
                     const uint32_t *lengths, size_t count);

/* Refuses a file in which other headings stand over the columns that are read. */
bool header_check_same(const struct header *header, const struct header *first,
                       const char *first_file, struct failure *failure);

#endif
