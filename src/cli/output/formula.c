#include "cli/output/formula.h"

#include <string.h>

static const uint8_t *skip_digits(const uint8_t *at, const uint8_t *end) {
  while (at < end && *at >= '0' && *at <= '9')
    at++;
  return at;
}

/* Such as 5, 0.25, 1,5 or 1e-05. */
static bool is_unsigned_number(const uint8_t *start, const uint8_t *end) {
  const uint8_t *at = skip_digits(start, end);
  bool has_mark = at < end && (*at == '.' || *at == ',');
  at = skip_digits(at + has_mark, end);
  if (at - start == has_mark)
    return false;
  if (end - at < 2 || (*at != 'e' && *at != 'E'))
    return at == end;
  at += 1 + (at[1] == '+' || at[1] == '-');
  return at < end && skip_digits(at, end) == end;
}

static bool is_formula(enum format format, const uint8_t *at, const uint8_t *end) {
  /* Spreadsheets may trim spaces, and take TSV's quotes for their own. A key that looks escaped is
   * escaped again, so that no two keys are printed alike. */
  while (at < end && (*at == ' ' || *at == '\'' || (*at == '"' && format == FORMAT_TSV)))
    at++;
  if (end - at < 2)
    return false;
  if (*at == '+' || *at == '-')
    return !is_unsigned_number(at + 1, end);
  return *at == '=' || *at == '@' || *at == '\t' || *at == '\r' || *at == '\n';
}

/* TSV has no quotes to keep a carriage return from starting a new row. */
static const uint8_t *cell_end(enum format format, const uint8_t *at, const uint8_t *end) {
  const uint8_t *found = format == FORMAT_TSV ? memchr(at, '\r', (size_t)(end - at)) : NULL;
  return found ? found + 1 : end;
}

bool formula_is_in(enum format format, const uint8_t *key, size_t size) {
  for (const uint8_t *end = key + size; key < end; key = cell_end(format, key, end))
    if (is_formula(format, key, end))
      return true;
  return false;
}

char *formula_escape(char *out, enum format format, const uint8_t *key, size_t size) {
  for (const uint8_t *end = key + size, *next; key < end; key = next) {
    if (is_formula(format, key, end))
      *out++ = '\'';
    next = cell_end(format, key, end);
    out = mempcpy(out, key, (size_t)(next - key));
  }
  return out;
}
