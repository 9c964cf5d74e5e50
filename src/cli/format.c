#include "cli/format.h"

#include <csv.h>
#include <string.h>
#include <strings.h>

static bool ends_in(const char *path, size_t size, const char *extension) {
  size_t own = strlen(extension);
  return size >= own && strncasecmp(path + size - own, extension, own) == 0;
}

enum compression compression_by_name(const char *path) {
  return ends_in(path, strlen(path), ".gz")    ? COMPRESSION_GZIP
         : ends_in(path, strlen(path), ".zst") ? COMPRESSION_ZSTD
                                               : COMPRESSION_NONE;
}

enum format format_by_name(const char *path) {
  size_t size = compression_by_name(path) ? (size_t)(strrchr(path, '.') - path) : strlen(path);
  return ends_in(path, size, ".tsv")                                       ? FORMAT_TSV
         : ends_in(path, size, ".csv")                                     ? FORMAT_CSV
         : ends_in(path, size, ".jsonl") || ends_in(path, size, ".ndjson") ? FORMAT_JSONL
                                                                           : FORMAT_DEFAULT;
}

enum format format_of_file(enum format given, const char *path) {
  return given ? given : format_by_name(path) ? format_by_name(path) : FORMAT_TSV;
}

static bool needs_quotes(const uint8_t *field, size_t size, char delimiter) {
  /* Many readers trim spaces. */
  if (size && (field[0] == ' ' || field[size - 1] == ' '))
    return true;
  for (size_t i = 0; i < size; i++)
    if (csv_quotes_byte(field[i], delimiter))
      return true;
  return false;
}

char *csv_field_write(char *out, const void *field, size_t size, char delimiter) {
  if (needs_quotes(field, size, delimiter))
    return out + csv_write(out, 2 * size + 2, field, size);
  return mempcpy(out, field, size);
}
