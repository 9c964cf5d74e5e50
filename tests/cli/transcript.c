#include "transcript.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* Tuples and rows are flushed at times of their own, so each has a stream. */
struct streams {
  const struct dialect *dialect;
  FILE *tuples, *rows;
};

static void write_number(FILE *out, ask_number number) {
  __int128 mantissa = (__int128)((unsigned __int128)(uint64_t)number.high << 64 | number.low);
  if (number.kind) {
    fputs(number.kind == ASK_NUMBER_NAN ? "nan" : number.high < 0 ? "-inf" : "inf", out);
    return;
  }
  for (; mantissa && mantissa % 10 == 0; mantissa /= 10)
    number.exponent++;
  if (mantissa != (int64_t)mantissa)
    fprintf(out, "%" PRId64 ":", (int64_t)(mantissa >> 64));
  fprintf(out, "%" PRId64 "e%d", (int64_t)mantissa, mantissa ? number.exponent : 0);
}

/* In seconds, since a batch's unit depends on where it ends. */
static void write_time(FILE *out, const ask_column *column, size_t row) {
  const char *format = column->format, *unit = strchr("smun", format[2]);
  bool is_narrow = !unit || (format[1] == 't' && strchr("sm", *unit));
  int64_t units = is_narrow ? ((const int32_t *)column->values)[row] * (unit ? 1L : 86400L)
                            : ((const int64_t *)column->values)[row];
  int exponent = unit ? 3 * (int)strlen(unit) - 12 : 0;
  write_number(out, (ask_number){(uint64_t)units, units >> 63, .exponent = exponent});
}

static void write_rows(FILE *out, const ask_rows *rows, const struct dialect *dialect) {
  size_t keys = rows->column_count - dialect->value_count;
  for (size_t row = 0; row < rows->count; row++) {
    for (size_t i = 0; i < rows->column_count; i++) {
      const ask_column *column = &rows->columns[i];
      const ask_text *text = (const ask_text *)column->values + row;
      if (column->validity && !(column->validity[row / 8] >> row % 8 & 1))
        fputs("null", out);
      else if (i >= keys && is_only_counted(&dialect->values[i - keys]))
        fputs("some", out);
      else if (strcmp(column->format, ASK_FORMAT_TEXT) == 0)
        fwrite(text->bytes, 1, text->size, out);
      else if (strcmp(column->format, ASK_FORMAT_NUMBER) == 0)
        write_number(out, ((const ask_number *)column->values)[row]);
      else
        write_time(out, column, row);
      fputc('|', out);
    }
    if (rows->times)
      fprintf(out, "@%" PRId64, rows->times[row]);
    fputc(';', out);
  }
}

static void write_tuples(FILE *out, const ask_batch *batch) {
  for (size_t i = 0; i < batch->count; i++) {
    size_t end = (size_t)batch->offsets[i] + batch->lengths[i];
    if (batch->lengths[i] > ASK_MAX_KEY_SIZE || end + SCAN_SLACK > batch->keys_size)
      abort();
    fwrite((const char *)batch->keys + batch->offsets[i], 1, batch->lengths[i], out);
    fprintf(out, "=%" PRId64, batch->values ? batch->values[i] : 1);
    if (batch->times)
      fprintf(out, "@%" PRId64, batch->times[i]);
    fputc(';', out);
  }
}

static bool write_batch(void *user, const ask_batch *tuples, const ask_rows *rows,
                        struct failure *failure) {
  (void)failure;
  struct streams *streams = user;
  if (rows)
    write_rows(streams->rows, rows, streams->dialect);
  else
    write_tuples(streams->tuples, tuples);
  return true;
}

/* A slice with stray carriage returns is not read by columns. */
static size_t count_too_many_returns(const uint8_t *data, size_t size, uint8_t byte) {
  return byte == '\r' ? SIZE_MAX : scanner_portable.count_byte(data, size, byte);
}

static bool parse(struct parser *parser, const struct dialect *dialect, struct chunk *chunk,
                  bool one_by_one, struct failure *failure) {
  bool is_csv = dialect->format == FORMAT_CSV;
  chunk->syntax =
      (struct syntax){dialect->format, !is_csv              ? '\t'
                                       : dialect->delimiter ? (uint8_t)dialect->delimiter
                                                            : ','};
  chunk->is_guessed = is_csv && !dialect->delimiter;
  for (size_t i = 0; i < dialect->value_count; i++)
    chunk->types[i] = dialect->values[i].is_summed ? CELL_NUMBER : dialect->values[i].given_type;
  struct headings headings = {0};
  bool has_columns = parser_find_columns(parser, chunk, &headings, failure);
  headings_free(&headings);
  if (has_columns)
    parser_find_types(parser, chunk);
  chunk->columns.plain &= !one_by_one;
  chunk->columns.may_skim &= !one_by_one;
  return has_columns && parser_read(parser, chunk, failure);
}

struct transcript transcribe(const struct dialect *dialect, const struct scanner *scanner,
                             bool one_by_one, const void *input, size_t size) {
  struct transcript transcript = {0}, rows = {0};
  struct streams streams = {dialect, open_memstream(&transcript.text, &transcript.size),
                            open_memstream(&rows.text, &rows.size)};
  struct scanner own = *scanner;
  own.count_byte = one_by_one ? count_too_many_returns : own.count_byte;
  struct parser *parser = parser_open(dialect, &own, write_batch, &streams);
  uint8_t *data = malloc(size + SCAN_SLACK);
  if (!streams.tuples || !streams.rows || !parser || !data)
    abort();
  memcpy(data, input, size);
  /* Slack that looks like records, so that reading it shows. */
  for (size_t i = 0; i < SCAN_SLACK; i++)
    data[size + i] = (uint8_t) "7\t7\n\""[i % 5];

  uint64_t bad = dialect->bad_records ? bad_records_count(dialect->bad_records) : 0;
  struct failure failure;
  bool parsed = parse(parser, dialect, &(struct chunk){data, size, .file = "in", .line = 1},
                      one_by_one, &failure);
  fclose(streams.rows);
  if (parsed) {
    fwrite(rows.text, 1, rows.size, streams.tuples);
    if (dialect->bad_records)
      fprintf(streams.tuples, "%" PRIu64 " bad", bad_records_count(dialect->bad_records) - bad);
  } else {
    rewind(streams.tuples);
    fputs(failure.text, streams.tuples);
  }
  fclose(streams.tuples);
  transcript.text[transcript.size] = '\0';
  parser_close(parser);
  free(rows.text);
  free(data);
  return transcript;
}

bool all_paths_agree(const struct dialect *dialect, const void *input, size_t size) {
  static const char *const levels[] = {"portable", "avx2", "avx512"};
  struct transcript expected = transcribe(dialect, &scanner_portable, true, input, size);
  bool agree = true;
  for (size_t i = 0; i < sizeof levels / sizeof *levels; i++) {
    const struct scanner *scanner = scanner_find(levels[i]);
    if (!scanner)
      continue;
    struct transcript got = transcribe(dialect, scanner, false, input, size);
    agree &= got.size == expected.size && memcmp(got.text, expected.text, got.size) == 0;
    free(got.text);
  }
  free(expected.text);
  return agree;
}
