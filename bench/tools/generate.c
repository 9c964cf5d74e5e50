/* Writes a seeded stream of key<TAB>value lines to standard output. */
#include "draws.h"

#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static const char usage[] =
    "usage: bench_generate ORDER KEY_BITS ROWS MIN_KEY_SIZE MAX_KEY_SIZE MAX_VALUE SEED\n"
    "  uniform     each row draws one of 2^KEY_BITS keys\n"
    "  zipf        the same, by Zipf(1)\n"
    "  cold-first  each key once, coldest first, then as zipf\n"
    "  sorted      the rows of zipf, coldest key first\n"
    "Values are drawn from 1 to MAX_VALUE. Keys take at least a byte for each 6 of KEY_BITS.\n";

enum { MAX_KEY_BITS = 30, MAX_KEY_SIZE = 255, BITS_PER_LETTER = 6 };

static const char letters[] = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789-_";

typedef struct stream {
  uint64_t key_bits;
  uint64_t keys;
  uint64_t rows;
  uint64_t min_key_size;
  uint64_t max_key_size;
  uint64_t max_value;
  dice dice;
} stream;

/* The first letters spell a permutation of the rank, which keeps keys distinct; the rest is noise
 * that depends on the rank alone. */
static size_t spell_key(const stream *s, uint64_t rank, char *key) {
  uint64_t identity = (rank * 0x9e3779b1u + s->dice.seed) & (s->keys - 1);
  size_t size = 0;
  for (uint64_t bit = 0; bit < s->key_bits; bit += BITS_PER_LETTER)
    key[size++] = letters[(identity >> bit) % 64];

  uint64_t noise = hash_number(rank, s->dice.seed);
  size_t full_size = s->min_key_size + noise % (s->max_key_size - s->min_key_size + 1);
  for (; size < full_size; size++) {
    noise = noise * 6364136223846793005u + 1;
    key[size] = letters[noise >> (64 - BITS_PER_LETTER)];
  }
  return size;
}

static void write_row(stream *s, uint64_t rank) {
  char key[MAX_KEY_SIZE];
  fwrite_unlocked(key, 1, spell_key(s, rank, key), stdout);
  printf("\t%llu\n", 1 + (unsigned long long)(draw(&s->dice) % s->max_value));
}

static bool write_sorted(stream *s) {
  uint64_t *counts = calloc(s->keys, sizeof *counts);
  if (!counts)
    return false;
  for (uint64_t row = 0; row < s->rows; row++)
    counts[draw_zipf_rank(&s->dice, s->keys)]++;
  for (uint64_t rank = s->keys; rank-- > 0;) {
    for (uint64_t i = 0; i < counts[rank]; i++)
      write_row(s, rank);
  }
  free(counts);
  return true;
}

static bool write_stream(stream *s, const char *order) {
  if (strcmp(order, "sorted") == 0)
    return write_sorted(s);
  bool uniform = strcmp(order, "uniform") == 0;
  bool cold_first = strcmp(order, "cold-first") == 0;
  if (!uniform && !cold_first && strcmp(order, "zipf") != 0)
    return false;
  for (uint64_t row = 0; row < s->rows; row++) {
    if (cold_first && row < s->keys)
      write_row(s, s->keys - 1 - row);
    else
      write_row(s, uniform ? draw(&s->dice) & (s->keys - 1) : draw_zipf_rank(&s->dice, s->keys));
  }
  return true;
}

static bool parse_stream(stream *s, int count, char **arguments) {
  uint64_t *fields[] = {&s->key_bits,     &s->rows,      &s->min_key_size,
                        &s->max_key_size, &s->max_value, &s->dice.seed};
  if (count != sizeof fields / sizeof *fields)
    return false;
  for (int i = 0; i < count; i++) {
    char *end;
    *fields[i] = strtoull(arguments[i], &end, 10);
    if (end == arguments[i] || *end != '\0')
      return false;
  }
  if (s->key_bits > MAX_KEY_BITS)
    return false;
  s->keys = UINT64_C(1) << s->key_bits;
  return s->min_key_size <= s->max_key_size && s->max_key_size <= MAX_KEY_SIZE && s->max_value > 0;
}

int main(int argc, char **argv) {
  stream s = {0};
  if (!parse_stream(&s, argc - 2, argv + 2) || !write_stream(&s, argv[1])) {
    fputs(usage, stderr);
    return 2;
  }
  if (fflush(stdout) != 0 || ferror(stdout)) {
    perror("bench_generate");
    return 1;
  }
  return 0;
}
