/* Learns a file's columns, and their types, from its first rows. */
#ifndef ASK_CLI_RECORDS_DISCOVERY_H
#define ASK_CLI_RECORDS_DISCOVERY_H

#include "cli/records/chunk.h"

struct parser;

/* Looks for a file's first row, and sets chunk->columns if it is there. Drops the blank rows before
 * it, and the header, from the chunk. It sets the headings that are not set. A stream passes every
 * chunk through here, since it may correct the width. */
bool parser_find_columns(struct parser *parser, struct chunk *chunk, struct headings *headings,
                         struct failure *failure);
/* Sets those of chunk->types that are open and that its rows decide. */
void parser_find_types(struct parser *parser, struct chunk *chunk);

#endif
