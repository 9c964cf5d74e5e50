#include "cli/records/cell.h"

#include <ctype.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <time.h>

static bool is_word(struct field field, const char *word) {
  return field.size == strlen(word) &&
         strncasecmp((const char *)field.bytes, word, field.size) == 0;
}

static bool is_boolean(struct field field) {
  return is_word(field, "true") || is_word(field, "false");
}

static bool holds(struct field field, char byte) {
  return memchr(field.bytes, byte, field.size) != NULL;
}

static bool is_mark(struct field field) {
  static const char *const marks[] = {"NA", "N/A", "#N/A", "NULL", "\\N"};
  for (size_t i = 0; field.size <= 4 && i < sizeof marks / sizeof *marks; i++)
    if (is_word(field, marks[i]))
      return true;
  return false;
}

static bool is_own_mark(const struct cell_rules *rules, struct field field) {
  const char *own = rules->dialect->null_mark;
  return own && field.size == strlen(own) && memcmp(field.bytes, own, field.size) == 0;
}

static enum cell_type type_of_date(const struct date *date) {
  return !date->has_day ? CELL_TIME_OF_DAY : date->has_zone ? CELL_ZONED_TIME : CELL_NAIVE_TIME;
}

/* Amounts such as $12 and 5 kg, and dates such as Jan-24, would be in the wrong order as text. */
static bool may_be_quantity(struct field field) {
  size_t letters = 0, digits = 0;
  while (letters < field.size && isalpha(field.bytes[letters]))
    letters++;
  for (size_t i = letters; i < field.size; i++)
    digits += isdigit(field.bytes[i]) != 0;
  if (!digits || !letters)
    return digits;
  char word[16];
  snprintf(word, sizeof word, "%.*s", (int)letters, (const char *)field.bytes);
  struct tm time;
  const char *month = strptime(word, "%b", &time), *day = strptime(word, "%a", &time);
  bool is_currency = letters <= 3 && strchr(" $.", field.bytes[letters]);
  return (month && !*month) || (day && !*day) || is_currency;
}

/* CELL_TEXT for all else. */
static enum cell_type type_of_value(const struct cell_rules *rules, struct field field,
                                    union cell *cell) {
  enum number_result number = number_read(field.bytes, field.size, rules->numbers, &cell->number);
  if (number != NUMBER_MALFORMED && number != NUMBER_SEPARATORS)
    return CELL_NUMBER;
  if (date_read(field.bytes, field.size, rules->dialect->date_order, &cell->date) != DATE_MALFORMED)
    return type_of_date(&cell->date);
  return number == NUMBER_SEPARATORS ? CELL_NUMBER : is_boolean(field) ? CELL_BOOLEAN : CELL_TEXT;
}

enum cell_type cell_type_of(const struct cell_rules *rules, struct field field) {
  field = field_trim(field);
  if (!field.size || is_mark(field) || is_own_mark(rules, field))
    return CELL_UNKNOWN;
  union cell cell;
  enum cell_type type = type_of_value(rules, field, &cell);
  if (rules->type == CELL_DATE)
    return type >= CELL_NAIVE_TIME       ? type
           : rules->dialect->bad_records ? CELL_UNKNOWN
                                         : CELL_NAIVE_TIME;
  if (!rules->dialect->is_table && type < CELL_NAIVE_TIME)
    return CELL_NUMBER;
  return type == CELL_TEXT && rules->column->is_ordered && may_be_quantity(field) ? CELL_UNKNOWN
                                                                                  : type;
}

bool cell_is_text(const struct dialect *dialect, struct field field) {
  struct cell_rules rules = {dialect, .numbers = dialect->numbers};
  field = field_trim(field);
  return field.size && !is_mark(field) && !is_own_mark(&rules, field) &&
         type_of_value(&rules, field, &(union cell){0}) == CELL_TEXT;
}

static const char *advice_on_number(enum number_result result, struct field field,
                                    struct number_style style) {
  switch (result) {
  case NUMBER_TOO_LONG:
    return "has more digits than the limit of 38";
  case NUMBER_OUT_OF_RANGE:
    return "is past the limits: its digits must lie between 1e-400 and 1e400";
  case NUMBER_TOO_PRECISE:
    return "has more places than --decimals allows; raise that, or leave it out";
  case NUMBER_AMBIGUOUS:
    return style.decimal_comma ? "is ambiguous; give --thousands if the point separates thousands, "
                                 "or drop --decimal-comma if it is the decimal mark"
           : holds(field, ',')
               ? "is ambiguous; give --thousands if the comma separates thousands, or "
                 "--decimal-comma if it is the decimal mark"
               : "is ambiguous in a file with semicolons; give --decimal-comma and --thousands if "
                 "the point separates thousands, or --decimals 3 if it is the decimal mark";
  case NUMBER_SEPARATORS:
    return style.decimal_comma ? "is not a number with a decimal comma; drop --decimal-comma if "
                                 "the point is the decimal mark"
           : holds(field, ',')
               ? "is not a number; give --decimal-comma if the comma is the decimal mark"
               : "is not a number; give --decimal-comma if points separate its thousands";
  default:
    return holds(field, '"') ? "is not a number; for TSV with quoted fields give --delimiter tab"
           : holds(field, '\0')
               ? "is not a number; for UTF-16 give --encoding"
               : "is not a number; write it in plain digits, or give --null if it stands for none";
  }
}

static enum cell_result refuse(const struct cell_rules *rules, struct field field,
                               const char *problem, bool may_be_text, struct failure *failure) {
  struct excerpt shown = excerpt(field.bytes, field.size);
  const char *name = rules->column->name;
  if (!rules->dialect->is_table)
    failure_set(failure, "the value \"%s\" %s", shown.text, problem);
  else if (may_be_text && !rules->column->is_summed && !rules->column->given_type &&
           rules->dialect->bad_records)
    failure_set(failure,
                "the value \"%s\" in column %s %s; in a stream, min and max take numbers unless "
                "you give --type %s=date or text",
                shown.text, name, problem, name);
  else if (may_be_text && rules->column->is_ordered && !rules->column->is_summed)
    failure_set(
        failure,
        "the value \"%s\" in column %s %s; to order the column as text, give --type %s=text",
        shown.text, name, problem, name);
  else
    failure_set(failure, "the value \"%s\" in column %s %s", shown.text, name, problem);
  return CELL_IS_BAD;
}

static enum cell_result read_number(const struct cell_rules *rules, struct field field,
                                    ask_number *number, struct failure *failure) {
  enum number_result result = number_read(field.bytes, field.size, rules->numbers, number);
  /* A task that is no table counts in units of its last decimal place. */
  if (!result && !number_shift(number, rules->dialect->is_table ? 0 : rules->numbers.decimals))
    result = NUMBER_OUT_OF_RANGE;
  if (!result)
    return CELL_IS_VALUE;
  *number = (ask_number){.low = is_word(field, "true")};
  if (rules->dialect->is_table && rules->column->is_summed && is_boolean(field))
    return CELL_IS_VALUE;
  return refuse(rules, field, advice_on_number(result, field, rules->numbers), true, failure);
}

static enum cell_result read_date(const struct cell_rules *rules, struct field field,
                                  struct date *date, struct failure *failure) {
  enum date_result result = date_read(field.bytes, field.size, rules->dialect->date_order, date);
  if (result == DATE_AMBIGUOUS)
    return refuse(rules, field, "is an ambiguous date; give --date-order dmy or --date-order mdy",
                  false, failure);
  if (result == DATE_NO_CENTURY)
    return refuse(rules, field, "may be of either century; save its year with four digits", false,
                  failure);
  if (result)
    return refuse(rules, field,
                  rules->dialect->date_order
                      ? "is not a valid date in that --date-order"
                      : "is not a valid date or time, such as 2024-03-01 12:30:00",
                  true, failure);
  /* In a stream any other may come with nanoseconds, and so set the unit of all. */
  if (rules->dialect->bad_records && llabs(date->seconds) >= INT64_MAX / 1000000000)
    return refuse(rules, field, "is outside the years 1678 to 2261, which is the limit in a stream",
                  false, failure);
  if (type_of_date(date) == rules->type)
    return CELL_IS_VALUE;
  return refuse(rules, field,
                date->has_day != (rules->type != CELL_TIME_OF_DAY) ? "mixes dates and times of day"
                : date->has_zone ? "has a time zone, and an earlier one has none"
                                 : "has no time zone, and an earlier one has one",
                false, failure);
}

static enum cell_result read_text(const struct cell_rules *rules, struct field field,
                                  union cell *cell, struct failure *failure) {
  struct field trimmed = field_trim(field);
  if (rules->column->is_ordered && field.size > rules->dialect->most_text_size) {
    char problem[80];
    snprintf(problem, sizeof problem, "is longer than the limit of %zu bytes for min and max",
             rules->dialect->most_text_size);
    return refuse(rules, field, problem, false, failure);
  }
  if (rules->column->is_ordered && !rules->column->given_type && may_be_quantity(trimmed) &&
      type_of_value(rules, trimmed, cell) != CELL_TEXT)
    return refuse(
        rules, field,
        "is a number or a date, and an earlier one is text; give --null if that stands for none",
        true, failure);
  cell->text = (ask_text){(const char *)field.bytes, field.size};
  return CELL_IS_VALUE;
}

/* What it means in a column that is only counted hangs on the whole input, and a window cannot wait
 * for that. A stream's columns are numbers by rule. */
static enum cell_result read_mark(const struct cell_rules *rules, struct field field,
                                  struct failure *failure) {
  const struct value_column *column = rules->column;
  if (!column->name || !is_only_counted(column) || column->given_type ||
      !rules->dialect->has_windows || rules->dialect->bad_records)
    return CELL_IS_MARK;
  failure_set(failure,
              "it is unclear whether %s is a null or text in column %s; give --type %s=number, "
              "date or text",
              excerpt(field.bytes, field.size).text, column->name, column->name);
  return CELL_IS_BAD;
}

enum cell_result cell_read(const struct cell_rules *rules, struct field field, union cell *cell,
                           struct failure *failure) {
  struct field trimmed = field_trim(field);
  bool may_be_empty = rules->is_json && rules->type == CELL_TEXT && !rules->column->is_ordered &&
                      rules->column->has_distinct_count;
  if ((may_be_empty ? !field.bytes : !field.size) || is_own_mark(rules, trimmed))
    return CELL_IS_EMPTY;
  if (rules->type == CELL_TEXT)
    return read_text(rules, field, cell, failure);
  if (!trimmed.size || is_mark(trimmed))
    return trimmed.size ? read_mark(rules, trimmed, failure) : CELL_IS_EMPTY;
  if (is_only_counted(rules->column))
    return rules->column->given_type || type_of_value(rules, trimmed, cell) != CELL_TEXT
               ? CELL_IS_VALUE
               : CELL_IS_STRAY_TEXT;
  if (rules->type == CELL_UNKNOWN)
    return refuse(rules, field,
                  "is neither a plain number nor a date, such as -1234.5 or 2024-03-01", true,
                  failure);
  if (rules->type == CELL_BOOLEAN) {
    cell->number.low = is_word(trimmed, "true");
    return is_boolean(trimmed)
               ? CELL_IS_VALUE
               : refuse(rules, field, "is neither true nor false, as an earlier one is", true,
                        failure);
  }
  return rules->type == CELL_NUMBER ? read_number(rules, trimmed, &cell->number, failure)
                                    : read_date(rules, trimmed, &cell->date, failure);
}
