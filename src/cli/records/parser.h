/* Turns whole records in a buffer into batches. Does no I/O. */
#ifndef ASK_CLI_RECORDS_PARSER_H
#define ASK_CLI_RECORDS_PARSER_H

#include "cli/records/batch.h"
#include "cli/records/chunk.h"

/* Takes tuples or rows, one of which is NULL. Both may point into the chunk. */
typedef bool batch_sink(void *user, const ask_batch *tuples, const ask_rows *rows,
                        struct failure *failure);

/* What parsers have seen of the whole input. */
struct parsed {
  struct evidence cells;
  bool has_json;
  bool has_json_field[MAX_READ_COLUMNS];
};

/* One for each thread. After a failure it can only be closed. */
struct parser;

/* NULL without memory. The dialect must outlive the parser. */
struct parser *parser_open(const struct dialect *dialect, const struct scanner *scanner,
                           batch_sink *sink, void *user);
void parser_close(struct parser *parser);

/* Looks for a file's first row, and sets chunk->columns if it is there. Drops the blank rows before
 * it, and the header, from the chunk. It sets the headings
 * that are not set. A stream passes every chunk through here, since it may correct the width. */
bool parser_find_columns(struct parser *parser, struct chunk *chunk, struct headings *headings,
                         struct failure *failure);
/* Sets those of chunk->types that are open and that its rows decide. */
void parser_find_types(struct parser *parser, struct chunk *chunk);

/* Hands all the chunk's records to the sink, or names the first bad record. In a stream, bad ones
 * go to dialect->bad_records instead, and only the sink can fail. */
bool parser_read(struct parser *parser, const struct chunk *chunk, struct failure *failure);

void parser_add_findings(const struct parser *parser, struct parsed *all);
/* At the end: refuses an input whose nulls were unclear after all, or that never has a field. A
 * stream is only warned. */
bool parser_check_findings(const struct parser *parser, const struct parsed *all,
                           const enum cell_type *types, struct failure *failure);

#endif
