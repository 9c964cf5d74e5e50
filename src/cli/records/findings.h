/* The checks that need the whole input. */
#ifndef ASK_CLI_RECORDS_FINDINGS_H
#define ASK_CLI_RECORDS_FINDINGS_H

#include "cli/records/batch.h"

struct parser;

/* What parsers have seen of the whole input. */
struct parsed {
  struct evidence cells;
  bool has_json;
  bool has_json_field[MAX_READ_COLUMNS];
};

void parser_add_findings(const struct parser *parser, struct parsed *all);
/* At the end: refuses an input whose nulls were unclear after all, or that never has a field. A
 * stream is only warned. The sink may get a last batch, of no rows. */
bool parser_check_findings(const struct parser *parser, const struct parsed *all,
                           const enum cell_type *types, struct failure *failure);
/* A stream has no end at which to tell of a name that is mistyped, or of unclear nulls. */
void parser_check_findings_early(const struct parser *parser);

#endif
