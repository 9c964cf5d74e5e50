#include "cli/format.h"

#include <csv.h>
#include <string.h>
#include <strings.h>

enum format format_by_name(const char *path) {
  static const char *const extensions[] = {
      [FORMAT_TSV] = ".tsv", [FORMAT_CSV] = ".csv", [FORMAT_JSONL] = ".jsonl"};
  const char *extension = strrchr(path, '.');
  for (enum format format = FORMAT_TSV; extension && format <= FORMAT_JSONL; format++)
    if (strcasecmp(extension, extensions[format]) == 0)
      return format;
  return FORMAT_DEFAULT;
}

enum format format_of_file(enum format given, const char *path) {
  if (given != FORMAT_DEFAULT)
    return given;
  return format_by_name(path) == FORMAT_CSV ? FORMAT_CSV : FORMAT_TSV;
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
