/* Turns whole records in a buffer into batches. Does no I/O. */
#ifndef ASK_CLI_RECORDS_PARSER_H
#define ASK_CLI_RECORDS_PARSER_H

#include "cli/records/discovery.h"
#include "cli/records/findings.h"

/* One for each thread. After a failure it can only be closed. */
struct parser;

/* NULL without memory. The dialect must outlive the parser. */
struct parser *parser_open(const struct dialect *dialect, const struct scanner *scanner,
                           batch_sink *sink, void *user);
void parser_close(struct parser *parser);

/* Hands all the chunk's records to the sink, or names the first bad record. In a stream, bad ones
 * go to dialect->bad_records instead, and only the sink can fail. */
bool parser_read(struct parser *parser, const struct chunk *chunk, struct failure *failure);

#endif
