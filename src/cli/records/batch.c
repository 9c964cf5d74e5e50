#include "cli/records/batch.h"

#include "cli/records/digits.h"

#include <stdlib.h>
#include <sys/param.h>

struct batch *batch_new(const struct dialect *dialect) {
  size_t keys = dialect->is_table ? dialect->key_count : 1, count = keys + dialect->value_count;
  struct batch *batch = calloc(1, sizeof *batch + count * sizeof *batch->columns);
  if (!batch)
    return NULL;
  batch->key_count = keys;
  batch->column_count = count;
  batch->dialect = dialect;
  return batch;
}

static bool keeps_text(const struct cell_rules *rules) {
  return !rules->column || (rules->type == CELL_TEXT && !is_only_counted(rules->column));
}

static void set_keys(struct batch_column *column, size_t first, const struct field *fields,
                     size_t count, bool empty_is_null) {
  bool has_nulls = false;
  for (size_t i = 0; i < count; i++) {
    column->texts[first + i] = (ask_text){(const char *)fields[i].bytes, fields[i].size};
    has_nulls |= column->is_null[first + i] = empty_is_null ? !fields[i].size : !fields[i].bytes;
  }
  column->has_nulls |= has_nulls;
}

static bool set_cell(struct batch *batch, size_t index, size_t row, struct field field,
                     struct failure *failure) {
  struct batch_column *column = &batch->columns[index];
  union cell cell = {0};
  enum cell_result result = cell_read(&column->rules, field, &cell, failure);
  uint64_t bit = UINT64_C(1) << (index - batch->key_count);
  batch->evidence.marks |= result == CELL_IS_MARK ? bit : 0;
  batch->evidence.stray_texts |= result == CELL_IS_STRAY_TEXT ? bit : 0;
  column->has_nulls |= column->is_null[row] = result == CELL_IS_EMPTY || result == CELL_IS_MARK;
  if (column->rules.type == CELL_TEXT)
    column->texts[row] = cell.text;
  else if (column->rules.type == CELL_NUMBER || column->rules.type == CELL_BOOLEAN)
    column->numbers[row] = cell.number;
  else
    column->dates[row] = cell.date;
  return result != CELL_IS_BAD;
}

static bool has_plain_numbers(const struct cell_rules *rules) {
  return rules->type == CELL_NUMBER && !rules->numbers.decimals &&
         !rules->numbers.doubts_the_mark && !rules->dialect->null_mark && rules->dialect->is_table;
}

static inline bool set_values(struct batch *batch, size_t index, const struct field *fields,
                              size_t count, struct failure *failure) {
  struct batch_column *column = &batch->columns[index];
  size_t first = batch->rows;
  bool is_plain = has_plain_numbers(&column->rules);
  uint8_t mark = column->rules.numbers.decimal_comma ? ',' : '.';
  memset(column->is_null + first, false, count);
  for (size_t i = 0; i < count; i++)
    if (!(is_plain && fields[i].size &&
          parse_short_decimal(fields[i].bytes, fields[i].size, mark,
                              &column->numbers[first + i])) &&
        !set_cell(batch, index, first + i, fields[i], failure))
      return false;
  return true;
}

bool batch_set_column(struct batch *batch, size_t index, const struct field *fields, size_t count,
                      struct failure *failure) {
  if (index >= batch->key_count)
    return set_values(batch, index, fields, count, failure);
  set_keys(&batch->columns[index], batch->rows, fields, count, true);
  return true;
}

bool batch_set_times(struct batch *batch, const struct field *fields, size_t count,
                     struct failure *failure) {
  for (size_t i = 0; i < count; i++)
    if (!timestamp_read(batch->dialect, &batch->last_timestamp, fields[i],
                        &batch->times[batch->rows + i], failure))
      return false;
  return true;
}

static bool set_row(struct batch *batch, const struct field *fields, bool empty_is_null,
                    struct failure *failure) {
  size_t most_copied = batch->copied_size + MAX_RECORD_SIZE;
  for (size_t i = 0; i < batch->column_count; i++) {
    struct batch_column *column = &batch->columns[i];
    if (i < batch->key_count)
      set_keys(column, batch->rows, &fields[i], 1, empty_is_null);
    else if (!set_values(batch, i, &fields[i], 1, failure))
      return false;
    ask_text *text = &column->texts[batch->rows];
    if (!keeps_text(&column->rules) || !text->size)
      continue;
    if (batch->copied_size + text->size > MIN(most_copied, sizeof batch->copied))
      return FAIL(failure, "the line's keys and values are longer than the limit of %u bytes",
                  MAX_RECORD_SIZE);
    text->bytes = memcpy(batch->copied + batch->copied_size, text->bytes, text->size);
    batch->copied_size += text->size;
  }
  return true;
}

bool batch_add_row(struct batch *batch, const struct field *fields, bool empty_is_null,
                   struct failure *failure) {
  enum { MOST_FOR_A_SIZE = 3 };
  size_t key_size = 0, copied_size = batch->copied_size;
  for (size_t i = 0; i < batch->key_count; i++)
    key_size += fields[i].size + (batch->dialect->is_table ? MOST_FOR_A_SIZE : 0);
  if (key_size > (size_t)most_key_size(batch->dialect))
    return FAIL(failure, "the key is longer than the limit of %d bytes",
                most_key_size(batch->dialect));
  if (!set_row(batch, fields, empty_is_null, failure)) {
    batch->copied_size = copied_size;
    return false;
  }
  batch->rows++;
  return true;
}

/* Makes integers of them in place, in the coarsest unit that holds them all. NULL if none does. */
static const char *format_dates(struct batch_column *column, size_t rows) {
  static const char *const formats[][4] = {{"tss:", "tsm:", "tsu:", "tsn:"},
                                           {"tss:UTC", "tsm:UTC", "tsu:UTC", "tsn:UTC"},
                                           {"tts", "ttm", "ttu", "ttn"}};
  static const int32_t units_a_second[] = {1, 1000, 1000000, 1000000000};
  unsigned unit = 0;
  bool has_clock = column->rules.type != CELL_NAIVE_TIME;
  for (size_t i = 0; i < rows; i++) {
    unit = MAX(unit, (column->dates[i].places + 2U) / 3);
    has_clock |= column->dates[i].has_clock;
  }
  size_t width = !has_clock || (column->rules.type == CELL_TIME_OF_DAY && unit < 2) ? 4 : 8;
  for (size_t i = 0; i < rows; i++) {
    struct date date = column->dates[i];
    int64_t units = date.seconds / 86400;
    if (has_clock &&
        (__builtin_mul_overflow(date.seconds, units_a_second[unit], &units) ||
         __builtin_add_overflow(units, date.nanoseconds / units_a_second[3 - unit], &units)))
      return NULL;
    memcpy((uint8_t *)column->dates + i * width, &units, width);
  }
  return has_clock ? formats[column->rules.type - CELL_NAIVE_TIME][unit] : ASK_FORMAT_DATE;
}

/* Makes bits of them in place. */
static const char *format_booleans(struct batch_column *column, size_t rows) {
  uint8_t *bits = (uint8_t *)column->numbers;
  for (size_t i = 0; i < rows; i++)
    bits[i / 8] = (uint8_t)((i % 8 ? bits[i / 8] : 0) | column->numbers[i].low << i % 8);
  return "b";
}

static const char *format_of(struct batch_column *column, size_t rows) {
  enum cell_type type = column->rules.type;
  return keeps_text(&column->rules) || is_only_counted(column->rules.column) ? ASK_FORMAT_TEXT
         : type == CELL_NUMBER                                               ? ASK_FORMAT_NUMBER
         : type == CELL_BOOLEAN    ? format_booleans(column, rows)
         : type >= CELL_NAIVE_TIME ? format_dates(column, rows)
                                   : "n";
}

bool batch_take(struct batch *batch, ask_column columns[MAX_READ_COLUMNS], ask_rows *rows,
                struct failure *failure) {
  for (size_t i = 0; i < batch->column_count; i++) {
    struct batch_column *column = &batch->columns[i];
    if (column->has_nulls)
      memset(column->validity, 0, batch->rows / 8 + 1);
    for (size_t row = 0; column->has_nulls && row < batch->rows; row++)
      column->validity[row / 8] |= (uint8_t)(!column->is_null[row] << row % 8);
    columns[i] = (ask_column){.format = format_of(column, batch->rows),
                              .values = column->texts,
                              .validity = column->has_nulls ? column->validity : NULL};
    column->has_nulls = false;
    if (!columns[i].format)
      return FAIL(failure, "times with nanoseconds must lie between the years 1678 and 2261");
  }
  *rows = (ask_rows){sizeof *rows, columns, batch->column_count, .count = batch->rows,
                     .times = batch->dialect->time ? batch->times : NULL};
  batch->rows = batch->copied_size = 0;
  return true;
}
