#include "cli/commands/table.h"

#include "cli/input/columns.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

static bool get_column(ask_task *task, size_t index, ask_column_info *column) {
  *column = (ask_column_info){.size = sizeof *column};
  return ask_task_column(task, index, column) == 1;
}

static bool computes(const ask_column_info *column, const char *one, const char *other) {
  return column->function &&
         (strcmp(column->function, one) == 0 || strcmp(column->function, other) == 0);
}

/* Returns value_count if there is none. */
static size_t value_named(const struct dialect *dialect, const char *name, size_t size) {
  size_t i = 0;
  while (i < dialect->value_count && (strlen(dialect->values[i].name) != size ||
                                      memcmp(dialect->values[i].name, name, size) != 0))
    i++;
  return i;
}

static bool add_table_columns(struct dialect *dialect, ask_task *task, struct failure *failure) {
  ask_column_info column;
  size_t extremes = 0;
  for (size_t i = 0; get_column(task, i, &column); i++) {
    if (!column.source)
      continue;
    dialect->header |= columns_need_header(column.source);
    if (!column.function && dialect->key_count == MAX_KEY_COLUMNS)
      return FAIL(failure, "--key takes at most %d columns", MAX_KEY_COLUMNS);
    if (!column.function) {
      dialect->keys[dialect->key_count++] = column.source;
      continue;
    }
    size_t index = value_named(dialect, column.source, strlen(column.source));
    dialect->value_count = MAX(dialect->value_count, index + 1);
    dialect->values[index].name = column.source;
    dialect->values[index].is_summed |= computes(&column, "sum", "mean");
    dialect->values[index].is_ordered |= computes(&column, "min", "max");
    extremes += computes(&column, "min", "max");
  }
  dialect->most_text_size = ASK_MAX_EXTREME_SIZE / MAX(extremes, 1);
  return true;
}

static bool add_given_type(struct dialect *dialect, const char *given, struct failure *failure) {
  static const char *const names[] = {
      [CELL_NUMBER] = "number", [CELL_DATE] = "date", [CELL_TEXT] = "text"};
  const char *equals = strrchr(given, '=');
  enum cell_type type = CELL_TEXT;
  while (type && !(equals && strcasecmp(equals + 1, names[type]) == 0))
    type--;
  if (!type || !equals)
    return FAIL(failure, "--type takes COLUMN=number, COLUMN=date or COLUMN=text, not \"%s\"",
                given);
  size_t index = value_named(dialect, given, (size_t)(equals - given));
  if (index == dialect->value_count)
    return FAIL(failure, "--type %s is about no column of --agg; a key is always text", given);
  dialect->values[index].given_type = type;
  return type == CELL_NUMBER || !dialect->values[index].is_summed ||
         FAIL(failure, "--type %s does not go with a sum or a mean", given);
}

bool describe_input(struct dialect *dialect, const struct settings *settings, ask_task *task,
                    struct failure *failure) {
  *dialect = (struct dialect){
      .format = settings->words ? FORMAT_WORDS : (enum format)settings->format,
      .delimiter = (char)settings->delimiter,
      .encoding = settings->encoding,
      .skip = settings->skip,
      .header = settings->header,
      .is_table = settings->aggregates.count > 0,
      .numbers = {(unsigned)settings->decimals, settings->decimal_comma,
                  .has_thousands = settings->thousands},
      .date_order = (enum date_order)settings->date_order,
      .null_mark = settings->null_mark,
  };
  if (dialect->is_table) {
    bool is_valid = add_table_columns(dialect, task, failure);
    for (size_t i = 0; is_valid && i < settings->types.count; i++)
      is_valid = add_given_type(dialect, settings->types.items[i], failure);
    dialect->may_have_header = !dialect->header && !settings->no_header && !settings->skip;
    failure->is_usage = !is_valid;
    return is_valid;
  }
  if (settings->keys.count > MAX_KEY_COLUMNS)
    return FAIL(failure, "--key takes at most %d columns", MAX_KEY_COLUMNS);
  for (; dialect->key_count < settings->keys.count; dialect->key_count++)
    dialect->keys[dialect->key_count] = settings->keys.items[dialect->key_count];
  ask_column_info value;
  get_column(task, 1, &value);
  dialect->values[0] = (struct value_column){settings->value, computes(&value, "sum", "mean"),
                                             .is_ordered = computes(&value, "min", "max")};
  dialect->value_count = !computes(&value, "count", "count");
  return true;
}

static bool reads(const struct settings *settings, enum format format) {
  for (size_t i = 0; i < settings->files.count && !settings->words; i++)
    if (format_of_file((enum format)settings->format, settings->files.items[i]) == format)
      return true;
  return false;
}

static enum format output_format(const struct settings *settings) {
  if (settings->output_format)
    return (enum format)settings->output_format;
  /* Where nothing is read as records, --format is about the output. */
  bool has_records = settings->command->bit == FOR_REDUCE;
  enum format named = settings->output ? format_by_name(settings->output) : FORMAT_DEFAULT;
  if (named && (has_records || !settings->format))
    return named;
  if (settings->format)
    return (enum format)settings->format;
  return reads(settings, FORMAT_CSV)     ? FORMAT_CSV
         : reads(settings, FORMAT_JSONL) ? FORMAT_JSONL
                                         : FORMAT_TSV;
}

/* Words, and fields of TSV, are sure to fit TSV. */
bool result_needs_checking(const struct settings *settings, enum format format,
                           bool has_read_only_tsv) {
  return format == FORMAT_JSONL ||
         (format == FORMAT_TSV && (settings->listen || !has_read_only_tsv));
}

/* NULL if the name is to stay. */
static char *name_by_heading(const ask_column_info *column, size_t index,
                             const struct dialect *dialect, const struct headings *headings) {
  if (!column->source || columns_need_header(column->source) || !dialect->is_table)
    return NULL;
  size_t read = column->function ? dialect->key_count +
                                       value_named(dialect, column->source, strlen(column->source))
                                 : index;
  size_t before = column->function ? strlen(column->function) + 1 : 0;
  bool is_default = !before || (strncmp(column->name, column->function, before - 1) == 0 &&
                                strlen(column->name) > before &&
                                strcmp(column->name + before, column->source) == 0);
  char *name;
  return is_default && headings->of[read] &&
                 asprintf(&name, "%.*s%s", (int)before, column->name, headings->of[read]) >= 0
             ? name
             : NULL;
}

bool describe_output(struct result_style *style, const struct settings *settings, ask_task *task,
                     const struct dialect *dialect, const struct headings *headings,
                     bool for_terminal, struct failure *failure) {
  enum format format = output_format(settings);
  struct line_style *line = &style->line;
  *line = (struct line_style){
      .format = format,
      .delimiter = settings->delimiter ? (char)settings->delimiter : ',',
      .decimal_comma = settings->decimal_comma,
      .for_terminal = for_terminal,
      .escape_formulas =
          settings->escape_formulas || (format == FORMAT_CSV && !settings->no_escape_formulas),
      .is_table = settings->aggregates.count > 0,
  };
  ask_column_info column;
  for (size_t i = 0; get_column(task, i, &column); line->column_count = ++i) {
    style->own_names[i] = name_by_heading(&column, i, dialect, headings);
    const char *name = style->own_names[i] ? style->own_names[i] : column.name;
    line->names[i] = (struct result_cell){(const uint8_t *)name, .size = (uint32_t)strlen(name)};
    line->key_count += !column.function;
    line->decimals[i] =
        column.function && !computes(&column, "count", "mean") ? (unsigned)settings->decimals : 0;
    if (!line_check_cell(line, line->names[i], failure))
      return false;
  }
  return true;
}

void result_style_free(struct result_style *style) {
  for (size_t i = 0; i < MAX_RESULT_COLUMNS; i++)
    free(style->own_names[i]);
}
