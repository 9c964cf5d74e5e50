#include "core/base/text.h"

#include <stdint.h>
#include <stdio.h>
#include <string.h>

/* The size of the printable UTF-8 character at bytes, or 0. iswprint() would need a locale, which a
 * library cannot set. */
static size_t printable_size(const uint8_t *bytes, size_t left) {
  static const uint32_t lowest_of_size[] = {0, 0, 0xA0, 0x800, 0x10000};
  if (bytes[0] < 0xC0 || bytes[0] > 0xF4)
    return bytes[0] >= ' ' && bytes[0] < 0x7F;
  size_t size = bytes[0] < 0xE0 ? 2 : bytes[0] < 0xF0 ? 3 : 4;
  if (size > left)
    return 0;
  uint32_t code = bytes[0] & (0x7FU >> size);
  for (size_t i = 1; i < size; i++) {
    if ((bytes[i] & 0xC0) != 0x80)
      return 0;
    code = code << 6 | (bytes[i] & 0x3F);
  }
  if (code < lowest_of_size[size] || code > 0x10FFFF || (code >= 0xD800 && code <= 0xDFFF))
    return 0;
  return size;
}

void text_escape(char *out, size_t capacity, const void *bytes, size_t size) {
  const uint8_t *in = bytes;
  size_t used = 0;
  for (size_t at = 0; at < size;) {
    if (used + 4 + sizeof "..." > capacity) {
      memcpy(out + used, "...", sizeof "...");
      return;
    }
    size_t printable = printable_size(in + at, size - at);
    if (printable) {
      memcpy(out + used, in + at, printable);
      used += printable;
      at += printable;
    } else {
      used += (size_t)snprintf(out + used, 5, "\\x%02x", in[at++]);
    }
  }
  out[used] = '\0';
}

struct shown text_show(const void *bytes, size_t size) {
  struct shown shown;
  text_escape(shown.text, sizeof shown.text, bytes, size);
  return shown;
}
