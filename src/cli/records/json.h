/* Picks fields out of a line of JSON Lines. */
#ifndef ASK_CLI_RECORDS_JSON_H
#define ASK_CLI_RECORDS_JSON_H

#include "cli/records/dialect.h"
#include "cli/records/rows.h"

/* NULL without memory. */
struct json *json_open(const struct dialect *dialect);
void json_close(struct json *self);

/* The keys, then the values, and then the time. */
size_t json_key_count(const struct json *self);
size_t json_field_count(const struct json *self);
struct field json_field_name(const struct json *self, size_t field);
/* Whether any line so far has had it, even as a null. */
bool json_has_seen(const struct json *self, size_t field);

/* Gives the row those fields, as their text. A null or a missing one has no bytes at all. A blank
 * line gives an empty row. The line is followed by SCAN_SLACK readable bytes. */
bool json_split(struct json *self, struct field line, bool may_skim, struct row *row,
                struct failure *failure);

#endif
