#include "cli/output/line.h"

#include "cli/output/formula.h"

#include <jansson.h>
#include <string.h>

#define APPEND(out, literal) mempcpy(out, literal, sizeof(literal) - 1)

/* Nearly every key is, and then needs no allocation. */
static bool is_plain_json(const uint8_t *key, size_t size) {
  bool plain = true;
  for (size_t i = 0; i < size; i++)
    plain &= key[i] >= ' ' && key[i] <= '~' && key[i] != '"' && key[i] != '\\';
  return plain;
}

bool line_check_key(const struct line_style *style, const uint8_t *key, size_t key_size,
                    struct failure *failure) {
  if (style->format == FORMAT_TSV && (memchr(key, '\t', key_size) || memchr(key, '\n', key_size)))
    return FAIL(failure,
                "the key \"%s\" has a tab or a line end, which TSV cannot hold; give "
                "--output-format csv",
                excerpt(key, key_size).text);
  if (style->format != FORMAT_JSONL || is_plain_json(key, key_size))
    return true;
  json_t *string = json_stringn((const char *)key, key_size);
  if (!string)
    return FAIL(failure,
                "the key \"%s\" is not UTF-8, which JSON needs; give the input's --encoding, or "
                "--output-format csv",
                excerpt(key, key_size).text);
  json_decref(string);
  return true;
}

static char *write_json_string(char *out, const uint8_t *key, size_t size, bool for_terminal) {
  if (is_plain_json(key, size))
    return APPEND(mempcpy(APPEND(out, "\""), key, size), "\"");
  json_t *string = json_stringn_nocheck((const char *)key, size);
  size_t flags = JSON_ENCODE_ANY | (for_terminal ? JSON_ENSURE_ASCII : 0);
  size_t written = json_dumpb(string, out, 6 * size + 2, flags);
  json_decref(string);
  return written ? out + written : NULL;
}

/* Rewrites the key at the far end of the line's room, where the line itself does not reach. */
static const uint8_t *disarm_key(char *out, const struct line_style *style, bool has_formula,
                                 const uint8_t *key, size_t *size) {
  size_t capacity = 5 * *size + 16;
  char *copy = out + line_room(*size) - capacity;
  if (has_formula) {
    char *escaped = style->for_terminal ? out : copy;
    *size = (size_t)(formula_escape(escaped, style->format, key, *size) - escaped);
    key = (const uint8_t *)escaped;
  }
  if (style->for_terminal) {
    text_escape(copy, capacity, key, *size);
    *size = strlen(copy);
  }
  return (const uint8_t *)copy;
}

char *line_write(char *out, const struct line_style *style, const uint8_t *key, size_t key_size,
                 int64_t value, uint64_t *formulas) {
  if (style->format == FORMAT_JSONL) {
    out = write_json_string(APPEND(out, "{\"key\":"), key, key_size, style->for_terminal);
    if (!out)
      return NULL;
    struct number_style with_point = {.decimals = style->numbers.decimals};
    return APPEND(number_format(APPEND(out, ",\"value\":"), value, with_point), "}\n");
  }
  bool has_formula = style->escape_formulas && formula_is_in(style->format, key, key_size);
  *formulas += has_formula;
  if (style->for_terminal || has_formula)
    key = disarm_key(out, style, has_formula, key, &key_size);
  if (style->format == FORMAT_TSV) {
    out = number_format(APPEND(mempcpy(out, key, key_size), "\t"), value, style->numbers);
  } else {
    char number[NUMBER_ROOM];
    size_t number_size = (size_t)(number_format(number, value, style->numbers) - number);
    out = csv_field_write(out, key, key_size, style->delimiter);
    *out++ = style->delimiter;
    out = csv_field_write(out, number, number_size, style->delimiter);
  }
  return APPEND(out, "\n");
}
