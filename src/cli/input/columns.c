#include "cli/input/columns.h"

#include "core/text.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

static struct shown show(struct field field) {
  return text_show(field.bytes, field.size);
}

static bool holds(struct field field, char byte) {
  return memchr(field.bytes, byte, field.size) != NULL;
}

bool column_is_name(const char *column) {
  return column[strspn(column, "0123456789")] != '\0';
}

static size_t count_named(const char *name, const struct row *header,
                          int (*compare)(const char *, const char *, size_t), size_t *index) {
  size_t matches = 0;
  for (size_t i = 0; header && i < header->count; i++) {
    struct field heading = field_trim(header->fields[i]);
    if (heading.size == strlen(name) &&
        compare((const char *)heading.bytes, name, heading.size) == 0) {
      *index = i;
      matches++;
    }
  }
  return matches;
}

static bool find_column(const char *column, const struct row *header, size_t *index,
                        struct failure *failure) {
  size_t matches = count_named(column, header, strncmp, index);
  if (matches == 0)
    matches = count_named(column, header, strncasecmp, index);
  if (matches > 1)
    return FAIL(failure, "%zu columns are named \"%s\"; give its number", matches, column);
  if (matches == 1)
    return true;
  if (header && column_is_name(column))
    return FAIL(failure,
                "no column is named \"%s\" in the header that begins with \"%s\"; check the name, "
                "--delimiter and --skip",
                column, show(header->fields[0]).text);
  unsigned long long number = strtoull(column, NULL, 10);
  if (number < 1 || number > MAX_COLUMNS)
    return FAIL(failure, "there is no column %s: columns count from 1 to %d", column, MAX_COLUMNS);
  *index = (size_t)number - 1;
  return true;
}

static bool is_key_column(const struct columns *columns, size_t index) {
  for (size_t i = 0; i < columns->key_count; i++)
    if (columns->keys[i] == index)
      return true;
  return false;
}

/* Split at commas, `tea;1,50` would pass for the key "tea;1" with the value 50. */
static bool is_cut_at_decimal_comma(struct field before, struct field after) {
  const uint8_t *semicolon = memrchr(before.bytes, ';', before.size);
  if (!semicolon || !after.size || !isdigit(after.bytes[0]))
    return false;
  size_t size = (size_t)(before.bytes + before.size - semicolon) - 1;
  int64_t whole_part;
  enum number_result result =
      number_parse(semicolon + 1, size, (struct number_style){0}, &whole_part);
  return result != NUMBER_EMPTY && result != NUMBER_MALFORMED;
}

static bool check_default_delimiter(const struct row *row, struct failure *failure) {
  const char *other = NULL;
  if (row->count == 1 && !row->has_quotes) {
    struct field line = row->fields[0];
    other = holds(line, ';') ? "';'" : holds(line, '\t') ? "tab" : holds(line, '|') ? "'|'" : NULL;
  }
  for (size_t i = 1; i < row->count && !row->has_quotes; i++)
    if (is_cut_at_decimal_comma(row->fields[i - 1], row->fields[i]))
      other = "';'";
  if (other)
    return FAIL(failure, "the delimiter is unclear; give --delimiter %s or --delimiter ','", other);
  return true;
}

static bool refuse_few_fields(const struct columns *columns, enum format format,
                              const struct row *row, bool is_first, struct failure *failure) {
  struct field first = row->fields[0];
  const char *title_hint = is_first ? "; --skip N passes over a title" : "";
  if (row->count == 1 && format == FORMAT_TSV)
    return FAIL(failure, "no tab between key and value in \"%s\"%s", show(first).text,
                holds(first, '\0')  ? "; for UTF-16 give --encoding"
                : holds(first, ';') ? "; for CSV give --delimiter ';'"
                : holds(first, ',') ? "; for CSV give --format csv"
                : is_first ? "; --op count needs no value, and --skip N passes over a title"
                           : "");
  return FAIL(failure, "%zu of %zu columns in the line that begins with \"%s\"%s", row->count,
              columns->fewest, show(first).text, title_hint);
}

static bool refuse_many_fields(const struct columns *columns, enum format format,
                               const struct row *row, struct failure *failure) {
  const char *hint = format == FORMAT_CSV && row->delimiter == ','
                         ? "; a key or a number such as 1,234 with a comma in it needs quotes"
                         : "";
  if (columns->chosen)
    return FAIL(failure, "%zu columns where line %llu has %zu%s", row->count,
                (unsigned long long)columns->first_line, columns->most, hint);
  return FAIL(failure, "%zu columns instead of %zu; choose columns with --key and --value%s",
              row->count, columns->most, hint);
}

bool columns_resolve(struct columns *columns, const struct dialect *dialect, enum format format,
                     const struct row *first, struct failure *failure) {
  if (format == FORMAT_CSV && !dialect->delimiter && !check_default_delimiter(first, failure))
    return false;
  const struct row *header = dialect->header ? first : NULL;
  if (dialect->value && !find_column(dialect->value, header, &columns->value, failure))
    return false;
  columns->key_count = dialect->key_count ? dialect->key_count : 1;
  columns->keys[0] = dialect->value && columns->value == 0 ? 1 : 0;
  for (size_t i = 0; i < dialect->key_count; i++)
    if (!find_column(dialect->keys[i], header, &columns->keys[i], failure))
      return false;
  if (!dialect->value)
    for (columns->value = 0; is_key_column(columns, columns->value);)
      columns->value++;

  columns->fewest = dialect->counting ? 0 : columns->value + 1;
  for (size_t i = 0; i < columns->key_count; i++)
    if (columns->fewest <= columns->keys[i])
      columns->fewest = columns->keys[i] + 1;
  columns->chosen = dialect->value || (dialect->counting && dialect->key_count);
  columns->most = columns->chosen ? first->count : columns->key_count + 1;
  if (header && header->count < columns->fewest)
    return refuse_few_fields(columns, format, header, true, failure);
  if (header && row_filled_count(header) > columns->most)
    return refuse_many_fields(columns, format, header, failure);
  if (header && header->count < columns->most)
    columns->most = header->count;
  /* With no header to vouch for it, the first row may be the one with a delimiter too many. */
  if (!header && columns->chosen && columns->fewest < first->count)
    columns->fewest = first->count;

  columns->plain = columns->key_count == 1 && columns->keys[0] == 0 && columns->value == 1 &&
                   columns->most == 2 && columns->fewest == (dialect->counting ? 1U : 2U);
  return true;
}

static bool refuse_value(enum number_result result, struct field value,
                         const struct dialect *dialect, bool is_first, struct failure *failure) {
  struct shown shown = show(value);
  struct number_style style = dialect->numbers;
  switch (result) {
  case NUMBER_EMPTY:
    return FAIL(failure, "the value is empty; fill it in, or use --op count%s",
                is_first ? "; --skip N passes over a title" : "");
  case NUMBER_TOO_LARGE:
    return FAIL(failure, "the value \"%s\" does not fit a 64-bit integer%s", shown.text,
                style.decimals ? " with these --decimals" : "");
  case NUMBER_TOO_PRECISE:
    if (style.decimals)
      return FAIL(failure, "the value \"%s\" has more than %u decimals; raise --decimals",
                  shown.text, style.decimals);
    return FAIL(
        failure, "the value \"%s\" is a decimal number; give --decimals N to keep N places%s",
        shown.text,
        value.size > 4 && ispunct(value.bytes[value.size - 4]) ? ", or remove thousands separators"
                                                               : "");
  case NUMBER_SEPARATORS:
    return FAIL(failure, "the value \"%s\" is ambiguous; remove thousands separators%s", shown.text,
                style.decimal_comma ? ", or drop --decimal-comma if the point is the decimal mark"
                : holds(value, ',') ? ", or give --decimal-comma and --decimals N if the comma is "
                                      "the decimal mark"
                                    : "");
  default:
    if (holds(value, '\0') || holds(value, '"'))
      return FAIL(failure, "the value \"%s\" is not a number; %s", shown.text,
                  holds(value, '"') ? "for TSV with quoted fields give --delimiter tab"
                                    : "for UTF-16 give --encoding");
    return FAIL(failure, "the value \"%s\" is not a number; write it in plain digits%s", shown.text,
                is_first ? ", or give --header if this line is one" : ", as in -1234");
  }
}

bool columns_read_value(const struct columns *columns, const struct dialect *dialect,
                        enum format format, const struct row *row, bool is_first, int64_t *value,
                        struct failure *failure) {
  if (row->count > columns->most) {
    /* Spreadsheets pad rows with empty cells. But if a column that may be empty comes last, an
     * extra cell can as well mean that an unquoted delimiter has shifted the value. */
    bool last_is_read = !columns->chosen || columns->value + 1 == columns->most;
    if (!last_is_read || row_filled_count(row) > columns->most)
      return refuse_many_fields(columns, format, row, failure);
  }
  if (row->count < columns->fewest)
    return refuse_few_fields(columns, format, row, is_first, failure);
  *value = 1;
  if (dialect->counting)
    return true;
  struct field field = row->fields[columns->value];
  enum number_result result = number_parse(field.bytes, field.size, dialect->numbers, value);
  return result == NUMBER_OK || refuse_value(result, field, dialect, is_first, failure);
}
