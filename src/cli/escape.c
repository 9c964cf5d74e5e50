#include "cli/escape.h"

#include <stdbool.h>
#include <string.h>

static const char hex[16] = "0123456789abcdef";

static bool may_be_unfit(enum escapes escapes, unsigned byte) {
  return escapes == ESCAPES_OF_TSV ? byte == '\t' || byte == '\n'
                                   : byte >= 0x80 || (escapes == ESCAPES_OF_LABEL && !byte);
}

/* Of a character of several bytes, by RFC 3629, or 0. */
static size_t utf8_size(const uint8_t *at, size_t left) {
  size_t size = *at < 0xC2 || *at > 0xF4 ? 0 : *at < 0xE0 ? 2 : *at < 0xF0 ? 3 : 4;
  if (!size || size > left ||
      at[1] < (*at == 0xE0   ? 0xA0
               : *at == 0xF0 ? 0x90
                             : 0) ||
      at[1] > (*at == 0xED   ? 0x9F
               : *at == 0xF4 ? 0x8F
                             : 0xFF))
    return 0;
  for (size_t i = 1; i < size; i++)
    if ((at[i] & 0xC0) != 0x80)
      return 0;
  return size;
}

static bool passes_for_escape(enum escapes escapes, const uint8_t *at, size_t left) {
  if (left < 4 || at[0] != '\\' || at[1] != 'x')
    return false;
  const char *high = memchr(hex, at[2], sizeof hex), *low = memchr(hex, at[3], sizeof hex);
  if (!high || !low)
    return false;
  unsigned byte = (unsigned)(16 * (high - hex) + (low - hex));
  return byte == '\\' || may_be_unfit(escapes, byte);
}

char *escape_unfit(char *out, enum escapes escapes, const uint8_t *text, size_t size) {
  for (size_t at = 0, fit; at < size; at += fit ? fit : 1) {
    fit = may_be_unfit(escapes, text[at]) ? utf8_size(text + at, size - at)
                                          : !passes_for_escape(escapes, text + at, size - at);
    out = fit ? mempcpy(out, text + at, fit)
              : mempcpy(out, (char[]){'\\', 'x', hex[text[at] >> 4], hex[text[at] & 15]}, 4);
  }
  return out;
}
