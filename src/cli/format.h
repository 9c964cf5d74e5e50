/* The forms of text that the command reads and writes. */
#ifndef ASK_CLI_FORMAT_H
#define ASK_CLI_FORMAT_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum format { FORMAT_DEFAULT, FORMAT_TSV, FORMAT_CSV, FORMAT_JSONL, FORMAT_WORDS };

enum compression { COMPRESSION_NONE, COMPRESSION_GZIP, COMPRESSION_ZSTD };

/* These two go by the extension. The format is FORMAT_DEFAULT if that says nothing. */
enum compression compression_by_name(const char *path);
enum format format_by_name(const char *path);

/* Of an input: the format given, else the one that the file's name implies. */
enum format format_of_file(enum format given, const char *path);

/* Spreadsheets split at a semicolon or a tab in some locales. */
static inline bool csv_quotes_byte(uint8_t byte, char delimiter) {
  return (byte < ' ') | (byte == '"') | (byte == ';') | (byte == (uint8_t)delimiter);
}

/* Writes a CSV field, in quotes if it needs them, and returns its end. out must have
 * 2 * size + 2 bytes. */
char *csv_field_write(char *out, const void *field, size_t size, char delimiter);

#endif
