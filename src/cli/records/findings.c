#include "cli/records/findings.h"

#include "cli/records/parser_state.h"
#include "cli/system.h"

static bool check_json_fields(const struct parser *parser, const struct parsed *all,
                              struct failure *failure) {
  for (size_t i = 0; all->has_json && i < json_field_count(parser->json); i++)
    if (!all->has_json_field[i])
      return FAIL(failure,
                  "no line%s has the field \"%.*s\"; check its case, and name a field within an "
                  "object as a.b",
                  parser->dialect->bad_records ? " so far" : "",
                  (int)json_field_name(parser->json, i).size,
                  json_field_name(parser->json, i).bytes);
  return true;
}

static void warn_of_json_fields(const struct parser *parser, const struct parsed *all) {
  struct failure failure;
  if (!atomic_exchange(&parser->dialect->bad_records->has_checked_fields, true) &&
      !check_json_fields(parser, all, &failure))
    say_without_waiting("ask: warning: ", failure.text);
}

static void warn_of_nulls_among_text(const struct parser *parser) {
  const struct dialect *dialect = parser->dialect;
  uint64_t both = parser->batch->evidence.marks & parser->batch->evidence.stray_texts;
  if (!both || !dialect->is_table ||
      atomic_exchange(&dialect->bad_records->has_doubted_nulls, true))
    return;
  const char *name = dialect->values[__builtin_ctzll(both)].name;
  struct failure failure;
  failure_set(&failure,
              "a stream takes NA, NULL and the like for nulls, and column %s also has text; give "
              "--type %s=text to count them",
              name, name);
  say_without_waiting("ask: warning: ", failure.text);
}

void parser_check_findings_early(const struct parser *parser) {
  enum { ENOUGH_LINES = 10 };
  struct parsed so_far = {0};
  if (!parser->dialect->bad_records)
    return;
  warn_of_nulls_among_text(parser);
  if (parser->json_lines < ENOUGH_LINES)
    return;
  parser_add_findings(parser, &so_far);
  warn_of_json_fields(parser, &so_far);
}

void parser_add_findings(const struct parser *parser, struct parsed *all) {
  all->cells.marks |= parser->batch->evidence.marks;
  all->cells.stray_texts |= parser->batch->evidence.stray_texts;
  all->has_json |= parser->json_lines > 0;
  for (size_t i = 0; i < json_field_count(parser->json); i++)
    all->has_json_field[i] |= json_has_seen(parser->json, i);
}

/* Another sender may have text in a column in which this one took NA for null. The task compares
 * the types of columns that are only counted if they come in a batch of no rows. */
static bool tell_counted_types(const struct parser *parser, const struct parsed *all,
                               const enum cell_type *types, struct failure *failure) {
  const struct batch *batch = parser->batch;
  ask_column columns[MAX_READ_COLUMNS];
  for (size_t i = 0; i < batch->column_count; i++)
    columns[i] = (ask_column){.format = "n"};
  for (size_t i = 0; i < parser->dialect->value_count; i++) {
    if (!is_only_counted(&parser->dialect->values[i]))
      continue;
    if (types[i] == CELL_TEXT || all->cells.stray_texts >> i & 1)
      columns[batch->key_count + i].format = ASK_FORMAT_TEXT;
    else if (all->cells.marks >> i & 1)
      columns[batch->key_count + i].format = ASK_FORMAT_NUMBER;
  }
  ask_rows rows = {sizeof rows, columns, .column_count = batch->column_count};
  return parser->sink(parser->user, NULL, &rows, failure);
}

bool parser_check_findings(const struct parser *parser, const struct parsed *all,
                           const enum cell_type *types, struct failure *failure) {
  if (parser->dialect->bad_records) {
    warn_of_json_fields(parser, all);
    return true;
  }
  if (!check_json_fields(parser, all, failure))
    return false;
  for (size_t i = 0; parser->dialect->is_table && i < parser->dialect->value_count; i++) {
    const char *name = parser->dialect->values[i].name;
    if (all->cells.marks >> i & 1 &&
        (types[i] == CELL_UNKNOWN || types[i] == CELL_TEXT || all->cells.stray_texts >> i & 1))
      return FAIL(failure,
                  "it is unclear whether NA, NULL and the like are nulls or text in column %s; "
                  "give --type %s=number, date or text",
                  name, name);
  }
  return !parser->dialect->is_table || parser->dialect->has_windows ||
         tell_counted_types(parser, all, types, failure);
}
