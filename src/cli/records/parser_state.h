/* What the parts of a parser share: its state, and the record in hand. */
#ifndef ASK_CLI_RECORDS_PARSER_STATE_H
#define ASK_CLI_RECORDS_PARSER_STATE_H

#include "cli/records/batch.h"
#include "cli/records/chunk.h"
#include "cli/records/grid.h"
#include "cli/records/json.h"

enum {
  BATCH_TUPLES = 2048,
  /* A batch that is not yet full has room for a slice of one-byte records. */
  BATCH_CAPACITY = BATCH_TUPLES + SLICE_SIZE / 2 + SCAN_SLACK,
  BATCH_KEY_BYTES = 65536,
  /* The key that finds a batch nearly full is measured only once it is written, with its quotes. */
  KEY_CAPACITY = BATCH_KEY_BYTES + ASK_MAX_KEY_SIZE + 2 * ASK_MAX_KEY_SIZE + 4 + SCAN_SLACK
};

struct parser {
  const struct dialect *dialect;
  const struct scanner *scanner;
  batch_sink *sink;
  void *user;
  bool has_marks; /* The chunk holds a byte-order mark. */

  size_t counted_size; /* Of the chunk's start, which has so many line feeds. */
  uint64_t counted_lines;

  uint64_t json_lines;
  struct json *json;
  struct batch *batch; /* All of a table's rows, and otherwise those whose value is no integer. */

  size_t count;
  uint32_t offsets[BATCH_CAPACITY];
  uint32_t lengths[BATCH_CAPACITY];
  int64_t values[BATCH_CAPACITY];
  int64_t times[BATCH_CAPACITY];
  struct grid grid;
  size_t copied_size;
  uint8_t copied_keys[KEY_CAPACITY]; /* For keys that may not stand in the chunk as they are. */
  struct row row;
};

void parser_begin_chunk(struct parser *parser, const struct chunk *chunk);
uint64_t parser_line_at(struct parser *parser, const struct chunk *chunk, size_t at);
/* Returns whether reading goes on. */
bool parser_pass_over(const struct parser *parser, const struct chunk *chunk, uint64_t line,
                      struct failure *failure);
/* A mark begins a line after `cat`, and a later field after `paste`. */
bool split_without_marks(struct row *row, struct syntax syntax, const uint8_t *data, size_t size,
                         struct failure *failure);
/* Leaves a blank row with no fields. */
bool parser_split(struct parser *parser, const struct chunk *chunk, size_t at, size_t size,
                  struct failure *failure);
struct cell_rules parser_rules_for(const struct parser *parser, const struct chunk *chunk,
                                   size_t value);

#endif
