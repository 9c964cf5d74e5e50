#include "cli/commands/table.h"

#include "cli/records/columns.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

bool get_column(ask_task *task, size_t index, ask_column_info *column) {
  *column = (ask_column_info){.size = sizeof *column};
  return ask_task_column(task, index, column) == 1;
}

bool computes(const ask_column_info *column, const char *one, const char *other) {
  return column->function &&
         (strcmp(column->function, one) == 0 || strcmp(column->function, other) == 0);
}

size_t value_named(const struct dialect *dialect, const char *name, size_t size) {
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
    dialect->values[index].is_summed |=
        computes(&column, "sum", "mean") || strncmp(column.function, "approx_p", 8) == 0;
    dialect->values[index].has_distinct_count |= strcmp(column.function, "approx_distinct") == 0;
    dialect->values[index].is_ordered |= computes(&column, "min", "max");
    extremes += computes(&column, "min", "max");
  }
  for (struct value_column *each = dialect->values; each < dialect->values + dialect->value_count;
       each++)
    if (each->has_distinct_count && !each->is_summed && !each->is_ordered)
      each->given_type = CELL_TEXT;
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
         FAIL(failure, "--type %s does not go with a sum, a mean or a percentile", given);
}

static bool is_header_open(const struct dialect *dialect, const struct settings *settings) {
  return !dialect->header && !settings->no_header && !settings->skip;
}

bool describe_input(struct dialect *dialect, const struct settings *settings, ask_task *task,
                    struct failure *failure) {
  ask_task_info info = {.size = sizeof info};
  ask_task_describe(task, &info);
  *dialect = (struct dialect){
      .format = settings->words ? FORMAT_WORDS : (enum format)settings->format,
      .delimiter = (char)settings->delimiter,
      .encoding = settings->encoding,
      .skip = settings->skip,
      .header = settings->header || (settings->time && columns_need_header(settings->time)),
      .is_table = settings->aggregates.count > 0,
      .numbers = {(unsigned)settings->decimals, settings->decimal_comma,
                  .has_thousands = settings->thousands},
      .date_order = (enum date_order)settings->date_order,
      .null_mark = settings->null_mark,
      .time = settings->time,
      .has_windows = settings->window_ms || info.window_ms,
  };
  if (dialect->time && (settings->words || !dialect->has_windows)) {
    failure_set(failure, "%s",
                settings->words ? "--words reads plain text, so it does not go with --time"
                                : "--time needs a receiver with --window");
    failure->is_usage = true;
    return false;
  }
  if (dialect->is_table) {
    bool is_valid = add_table_columns(dialect, task, failure);
    for (size_t i = 0; is_valid && i < settings->types.count; i++)
      is_valid = add_given_type(dialect, settings->types.items[i], failure);
    dialect->may_have_header = is_header_open(dialect, settings);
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
  /* A value that is read gives a header away by itself. */
  dialect->may_have_header = !dialect->value_count && is_header_open(dialect, settings);
  return true;
}
