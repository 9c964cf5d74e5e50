#include "cli/commands/style.h"

#include "cli/records/columns.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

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
  *style = (struct result_style){0};
}

void note_formulas(const struct settings *settings, uint64_t count) {
  if (count && !settings->escape_formulas)
    fprintf(stderr,
            "ask: note: put ' before %llu key%s that a spreadsheet would run as a formula; "
            "--no-escape-formulas keeps keys as they came\n",
            (unsigned long long)count, count == 1 ? "" : "s");
}
