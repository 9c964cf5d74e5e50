#include "cli/records/columns.h"

#include "cli/records/cell.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

static struct excerpt show(struct field field) {
  return excerpt(field.bytes, field.size);
}

static bool holds(struct field field, char byte) {
  return memchr(field.bytes, byte, field.size) != NULL;
}

bool columns_need_header(const char *argument) {
  return argument[strspn(argument, "0123456789,")] != '\0';
}

static size_t count_matches(const char *name, size_t size, const struct row *header,
                            int (*compare)(const char *, const char *, size_t), size_t *index) {
  size_t matches = 0;
  for (size_t i = 0; header && i < header->count; i++) {
    struct field heading = field_trim(header->fields[i]);
    if (heading.size == size && compare((const char *)heading.bytes, name, size) == 0) {
      *index = i;
      matches++;
    }
  }
  return matches;
}

static size_t count_named(const char *name, size_t size, const struct row *header, size_t *index) {
  size_t matches = count_matches(name, size, header, strncmp, index);
  return matches ? matches : count_matches(name, size, header, strncasecmp, index);
}

static bool find_column(const char *column, size_t size, const struct row *header, size_t *index,
                        struct failure *failure) {
  if (size == 0)
    return FAIL(failure, "--key, --value or --time has an empty COLUMN");
  size_t matches = count_named(column, size, header, index);
  if (matches > 1)
    return FAIL(failure, "%zu columns are named \"%.*s\"; give its number", matches, (int)size,
                column);
  if (matches == 1)
    return true;
  bool is_number = strspn(column, "0123456789") >= size;
  if (header && !is_number)
    return FAIL(
        failure,
        "no column is named \"%.*s\" in the header that begins with \"%s\"; check the name, "
        "--format, --delimiter and --skip",
        (int)size, column, show(header->fields[0]).text);
  unsigned long long number = strtoull(column, NULL, 10);
  if (!is_number || number < 1 || number > MAX_COLUMNS)
    return FAIL(failure, "there is no column %.*s: columns count from 1 to %d", (int)size, column,
                MAX_COLUMNS);
  *index = (size_t)number - 1;
  return true;
}

/* The longest heading that the list begins with, or else all up to its first comma. */
static size_t first_column_size(const char *list, const struct row *header) {
  size_t size = strlen(list), index;
  for (const char *comma;
       (comma = memrchr(list, ',', size)) && !count_named(list, size, header, &index);)
    size = (size_t)(comma - list);
  return size;
}

static bool add_key_columns(struct columns *columns, const char *list, const struct row *header,
                            struct failure *failure) {
  do {
    if (columns->key_count == MAX_KEY_COLUMNS)
      return FAIL(failure, "--key takes at most %d columns", MAX_KEY_COLUMNS);
    size_t size = first_column_size(list, header);
    if (!find_column(list, size, header, &columns->keys[columns->key_count++], failure))
      return false;
    list += size;
  } while (*list++);
  return true;
}

static bool is_key_column(const struct columns *columns, size_t index) {
  for (size_t i = 0; i < columns->key_count; i++)
    if (columns->keys[i] == index)
      return true;
  return false;
}

static size_t first_free_column(const struct columns *columns, const struct dialect *dialect) {
  size_t index = 0;
  while (is_key_column(columns, index) || (dialect->time && index == columns->time) ||
         (dialect->values[0].name && index == columns->values[0]))
    index++;
  return index;
}

/* Split at commas, `tea;1,50` would pass for the key "tea;1" with the value 50. */
static bool is_cut_at_decimal_comma(struct field before, struct field after) {
  const uint8_t *semicolon = memrchr(before.bytes, ';', before.size);
  if (!semicolon || !after.size || !isdigit(after.bytes[0]))
    return false;
  size_t size = (size_t)(before.bytes + before.size - semicolon) - 1;
  enum number_result result =
      number_read(semicolon + 1, size, (struct number_style){0}, &(ask_number){0});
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

/* Otherwise whole lines would be counted, or a header would be one heading. */
static bool check_default_format(const struct dialect *dialect, const struct row *row,
                                 struct failure *failure) {
  struct field line = row->fields[0];
  if (row->count > 1 ||
      !(dialect->key_count || dialect->time || (dialect->is_table && dialect->value_count)))
    return true;
  const char *other = line.size && line.bytes[0] == '{' ? "--format jsonl"
                      : holds(line, ';')                ? "--delimiter ';'"
                      : holds(line, ',')                ? "--format csv"
                      : holds(line, '|')                ? "--delimiter '|'"
                                                        : NULL;
  return !other ||
         FAIL(failure, "the format is unclear, since the line has no tab; give %s, or --format tsv",
              other);
}

static bool refuse_few_fields(const struct columns *columns, enum format format,
                              const struct row *row, bool is_first, struct failure *failure) {
  struct field first = row->fields[0];
  const char *title_hint = is_first ? "; --skip N passes over a title" : "";
  if (row->count == 1 && format == FORMAT_TSV)
    return FAIL(failure, "no tab between key and value in \"%s\"%s", show(first).text,
                holds(first, '\0')                    ? "; for UTF-16 give --encoding"
                : first.size && first.bytes[0] == '{' ? "; for JSON Lines give --format jsonl"
                : holds(first, ';')                   ? "; for CSV give --delimiter ';'"
                : holds(first, ',')                   ? "; for CSV give --format csv"
                : is_first ? "; --op count needs no value, and --skip N passes over a title"
                           : "");
  return FAIL(failure, "%zu of %zu columns in the line that begins with \"%s\"%s", row->count,
              columns->fewest, show(first).text, title_hint);
}

static const char *quoting_hint(enum format format, const struct row *row) {
  return format == FORMAT_CSV && row->delimiter == ','
             ? "; a key or a number such as 1,234 with a comma in it needs quotes"
             : "";
}

static bool refuse_many_fields(const struct columns *columns, enum format format,
                               const struct row *row, struct failure *failure) {
  const char *hint = quoting_hint(format, row);
  if (columns->chosen)
    return FAIL(failure, "%zu columns where line %llu has %zu%s", row->count,
                (unsigned long long)columns->first_line, columns->most, hint);
  return FAIL(failure, "%zu columns instead of %zu; choose columns with --key and --value%s",
              row->count, columns->most, hint);
}

static bool choose_table_columns(struct columns *columns, const struct dialect *dialect,
                                 const struct row *header, struct failure *failure) {
  columns->key_count = dialect->key_count;
  for (size_t i = 0; i < dialect->key_count + dialect->value_count; i++) {
    bool is_key = i < dialect->key_count;
    const char *name = is_key ? dialect->keys[i] : dialect->values[i - dialect->key_count].name;
    if (!find_column(name, strlen(name), header,
                     is_key ? &columns->keys[i] : &columns->values[i - dialect->key_count],
                     failure))
      return false;
  }
  return true;
}

static bool choose_columns(struct columns *columns, const struct dialect *dialect,
                           const struct row *header, struct failure *failure) {
  const char *value = dialect->values[0].name;
  if (value && !find_column(value, strlen(value), header, columns->values, failure))
    return false;
  columns->key_count = 0;
  for (size_t i = 0; i < dialect->key_count; i++)
    if (!add_key_columns(columns, dialect->keys[i], header, failure))
      return false;
  if (columns->key_count == 0) {
    columns->keys[0] = first_free_column(columns, dialect);
    columns->key_count = 1;
  }
  if (!value)
    columns->values[0] = first_free_column(columns, dialect);
  return true;
}

static bool adopt_header(struct columns *columns, const struct dialect *dialect, enum format format,
                         const struct row *row, struct failure *failure) {
  if (row->count < columns->fewest)
    return refuse_few_fields(columns, format, row, true, failure);
  if (row_filled_count(row) > columns->most)
    return refuse_many_fields(columns, format, row, failure);
  struct header *header = &columns->header;
  header_remember(header, row);
  for (size_t i = 0; i < columns->key_count; i++)
    header_choose(header, row->fields[columns->keys[i]]);
  columns->header_looks_like_data = true;
  for (size_t i = 0; i < dialect->value_count; i++) {
    header_choose(header, row->fields[columns->values[i]]);
    columns->header_looks_like_data &= dialect->is_table && !dialect->values[i].is_summed;
  }
  for (size_t i = 0; i < row->count; i++) {
    struct cell_rules rules = {dialect, &(struct value_column){0}, .numbers = dialect->numbers};
    union cell cell;
    enum cell_result result = cell_read(&rules, row->fields[i], &cell, failure);
    columns->header_looks_like_data |=
        result != CELL_IS_STRAY_TEXT && (dialect->is_table || i < header->filled_count);
  }
  if (columns->most > header->count)
    columns->most = header->count;
  if (columns->fewest < header->filled_count)
    columns->fewest = header->filled_count;
  return true;
}

bool columns_check_guess(const struct dialect *dialect, enum format format, const struct row *first,
                         struct failure *failure) {
  return format == FORMAT_CSV ? check_default_delimiter(first, failure)
                              : check_default_format(dialect, first, failure);
}

bool columns_resolve(struct columns *columns, const struct dialect *dialect, enum format format,
                     const struct row *first, struct failure *failure) {
  const struct row *header = dialect->header ? first : NULL;
  if ((dialect->time &&
       !find_column(dialect->time, strlen(dialect->time), header, &columns->time, failure)) ||
      !(dialect->is_table ? choose_table_columns : choose_columns)(columns, dialect, header,
                                                                   failure))
    return false;

  columns->fewest = dialect->time ? columns->time + 1 : 0;
  for (size_t i = 0; i < columns->key_count; i++)
    columns->fewest = MAX(columns->fewest, columns->keys[i] + 1);
  for (size_t i = 0; i < dialect->value_count; i++)
    columns->fewest = MAX(columns->fewest, columns->values[i] + 1);
  columns->needed = columns->fewest;
  columns->chosen =
      dialect->is_table || dialect->values[0].name || (!dialect->value_count && dialect->key_count);
  bool time_is_apart = dialect->time && !is_key_column(columns, columns->time);
  columns->most = columns->chosen ? first->count : columns->key_count + 1 + time_is_apart;
  if (dialect->header && !adopt_header(columns, dialect, format, first, failure))
    return false;
  /* With no header to vouch for it, the first row may be the one with a delimiter too many. */
  if (!dialect->header && columns->chosen && columns->fewest < first->count)
    columns->fewest = first->count;

  columns->last_is_read =
      !dialect->is_table && (!columns->chosen || columns->values[0] + 1 == columns->most);
  columns->plain = !dialect->is_table && columns->key_count == 1 && columns->keys[0] == 0 &&
                   columns->values[0] == 1 && columns->most == 2 && columns->fewest <= 2 &&
                   columns->header.count <= 2 && !dialect->time;
  return true;
}

bool columns_need_votes(const struct columns *columns, const struct dialect *dialect) {
  enum { CLEAR_LEAD = 100 };
  return dialect->bad_records && !dialect->header && columns->chosen && columns->lead < CLEAR_LEAD;
}

/* Boyer and Moore's majority vote. */
void columns_vote(struct columns *columns, const struct row *row, uint64_t line) {
  if (row->count < columns->needed)
    return;
  if (!columns->lead && row->count != columns->most) {
    columns->fewest = columns->most = row->count;
    columns->first_line = line;
    columns->plain = columns->last_is_read = false;
  }
  columns->lead = row->count == columns->most ? columns->lead + 1 : columns->lead - 1;
}

bool columns_check_width(const struct columns *columns, enum format format, const struct row *row,
                         bool is_first, struct failure *failure) {
  /* A cell too few or too many anywhere in a row shifts all that follow it. */
  const struct header *header = &columns->header;
  if (header->count && row->count != header->count && row->count != header->filled_count)
    return FAIL(failure, "%zu column%s where the header in line %llu has %zu%s", row->count,
                row->count == 1 ? "" : "s", (unsigned long long)columns->first_line, header->count,
                row->count > header->count ? quoting_hint(format, row)
                                           : "; an empty cell needs its delimiter too");
  /* Below a header that ends in empty cells, a shifted row can have one of the two widths. */
  size_t named = header->filled_count > columns->fewest ? header->filled_count : columns->fewest;
  if (header->count > named && row_filled_count(row) > named)
    return FAIL(failure, "column %zu has a cell, but no heading in line %llu%s",
                row_filled_count(row), (unsigned long long)columns->first_line,
                quoting_hint(format, row));
  if (header->count > named && row->count == named && row_filled_count(row) < named)
    return FAIL(failure,
                "the header in line %llu ends in a delimiter, so this row may lack a cell; remove "
                "that delimiter, or end every row in one",
                (unsigned long long)columns->first_line);
  if (row->count > columns->most) {
    /* Spreadsheets pad rows with empty cells. But if a column that may be empty comes last, an
     * extra cell can as well mean that an unquoted delimiter has shifted the value. */
    if (!columns->last_is_read || row_filled_count(row) > columns->most)
      return refuse_many_fields(columns, format, row, failure);
  }
  return row->count >= columns->fewest ||
         refuse_few_fields(columns, format, row, is_first, failure);
}
