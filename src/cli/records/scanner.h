/* The loops that look at every byte of the input. */
#ifndef ASK_CLI_RECORDS_SCANNER_H
#define ASK_CLI_RECORDS_SCANNER_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* A scanner may read this many bytes past its input, and write this many entries past its output.
 */
#define SCAN_SLACK 64
#define PAIR_GROUP 32
/* Scanned at once. Small enough for the first-level cache, and for any key in it to be legal. */
#define SLICE_SIZE 8192

struct scanner {
  const char *name;
  size_t (*count_byte)(const uint8_t *data, size_t size, uint8_t byte);
  /* Finds the words of data[from .. to) and returns their count. */
  size_t (*split_words)(const uint8_t *data, uint32_t from, uint32_t to, uint32_t *offsets,
                        uint32_t *lengths);
  /* Finds the line feeds of data[from .. to), and these two bytes, and returns their count. */
  size_t (*find_separators)(const uint8_t *data, uint32_t from, uint32_t to, uint8_t one,
                            uint8_t other, uint32_t *positions);
  /* Reads PAIR_GROUP lines from data[from], given two separators for each. Returns false, with
   * rubbish in the output, unless all are a key, a tab and a short integer. NULL if a line at a
   * time is as fast. */
  bool (*read_short_pairs)(const uint8_t *data, uint32_t from, const uint32_t *separators,
                           uint32_t *offsets, uint32_t *lengths, int64_t *values);
};

static inline bool is_whitespace(uint8_t byte) {
  return byte == ' ' || (byte >= '\t' && byte <= '\r');
}

#endif
