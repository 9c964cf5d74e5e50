/* Turns whole records in a buffer into batches of tuples. Does no I/O. */
#ifndef ASK_CLI_INPUT_PARSER_H
#define ASK_CLI_INPUT_PARSER_H

#include "cli/input/columns.h"

#include <ask/ask.h>

/* Whole records of one file, followed by SCAN_SLACK readable bytes. The last need not be ended. */
struct chunk {
  const uint8_t *data;
  size_t size;
  enum format format;
  const char *file;
  uint64_t line; /* Of the first byte. */
  struct columns columns;
};

/* Takes a batch, whose keys may point into the chunk. */
typedef bool batch_sink(void *user, const ask_batch *batch, struct failure *failure);

/* One for each thread. After a failure it can only be closed. */
struct parser;

/* NULL without memory. The dialect must outlive the parser. */
struct parser *parser_open(const struct dialect *dialect, const struct scanner *scanner,
                           batch_sink *sink, void *user);
void parser_close(struct parser *parser);

/* Looks for a file's first row, and sets chunk->columns if it is there. Drops the blank rows before
 * it, and the header, from the chunk. Does nothing once the columns are known. */
bool parser_find_columns(struct parser *parser, struct chunk *chunk, struct failure *failure);

/* Hands all the chunk's tuples to the sink, in order, or names the first bad record. */
bool parser_read(struct parser *parser, const struct chunk *chunk, struct failure *failure);

#endif
