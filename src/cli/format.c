#include "cli/format.h"

#include <csv.h>
#include <string.h>
#include <strings.h>

enum format format_of_file(enum format given, const char *path) {
  if (given != FORMAT_DEFAULT)
    return given;
  const char *extension = strrchr(path, '.');
  return extension && strcasecmp(extension, ".csv") == 0 ? FORMAT_CSV : FORMAT_TSV;
}

static bool needs_quotes(const uint8_t *field, size_t size, char delimiter) {
  /* Many readers trim spaces, and spreadsheets split at a semicolon or a tab in some locales. */
  if (size && (field[0] == ' ' || field[size - 1] == ' '))
    return true;
  for (size_t i = 0; i < size; i++)
    if (field[i] < ' ' || field[i] == '"' || field[i] == ';' || field[i] == (uint8_t)delimiter)
      return true;
  return false;
}

char *csv_field_write(char *out, const void *field, size_t size, char delimiter) {
  if (needs_quotes(field, size, delimiter))
    return out + csv_write(out, 2 * size + 2, field, size);
  return mempcpy(out, field, size);
}
