/* Cuts the input files, one after another, into chunks of whole records. One thread at a time. */
#ifndef ASK_CLI_INPUT_READER_H
#define ASK_CLI_INPUT_READER_H

#include "cli/input/parser.h"
#include "cli/input/source.h"

/* Small enough to be still in the cache when it is parsed. */
#define READ_SIZE (128U << 10)
/* Only a long record touches more than the first READ_SIZE bytes. */
#define READER_BUFFER_SIZE (MAX_RECORD_SIZE + READ_SIZE + SCAN_SLACK)

/* What the input has turned out to be. It starts as zeros. */
struct findings {
  struct headings headings; /* Of the first file that had them. */
  bool has_quoting;         /* In some file, a field may hold a tab or a line feed. */
};

struct reader;

/* NULL without memory. The arguments must outlive the reader. */
struct reader *reader_open(const char *const *paths, size_t path_count,
                           const struct dialect *dialect, const struct scanner *scanner,
                           const struct watch *watch, struct findings *findings);
void reader_close(struct reader *reader);

/* Reads the next chunk into the buffer; an empty one ends the input. Borrows the parser for each
 * file's first row. After a failure the reader can only be closed. */
bool reader_next(struct reader *reader, struct parser *parser, uint8_t *buffer, struct chunk *chunk,
                 struct failure *failure);

/* The types that the values have turned out to have. */
const enum cell_type *reader_types(const struct reader *reader);
/* Of the first file that had one, or NULL. */
const struct header *reader_header(const struct reader *reader);
uint64_t reader_bytes_read(const struct reader *reader);

#endif
