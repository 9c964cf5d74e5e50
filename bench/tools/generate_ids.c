/* Writes a seeded input for the rack's programs, and the totals that it must give. Those are summed
 * by rank as the tuples are drawn, with no hash table, so they are the oracle. */
#include "draws.h"
#include "ids.h"

#include <stdbool.h>

static const char usage[] =
    "usage: bench_generate_ids uniform|zipf|distinct KEY_SIZE KEYS FIRST_KEY COUNT SEED INPUT "
    "TOTALS\n"
    "Draws COUNT tuples over KEYS keys, numbered from FIRST_KEY, with values from 1 to 100.\n";

enum { LARGEST_VALUE = 100 };

/* Ids look random, but no two numbers share one, and none is 0: every step can be undone. */
static uint64_t id_of(uint64_t number, size_t key_size) {
  uint64_t mask = UINT64_MAX >> (64 - 8 * key_size), id = number + 1;
  for (int round = 0; round < 3; round++) {
    id = id * 0xD1342543DE82EF95 & mask;
    id ^= id >> (4 * key_size);
  }
  return id;
}

int main(int argc, char **argv) {
  bool distinct = argc == 9 && strcmp(argv[1], "distinct") == 0;
  bool zipf = argc == 9 && strcmp(argv[1], "zipf") == 0;
  if (argc != 9 || (!zipf && !distinct && strcmp(argv[1], "uniform") != 0) ||
      !parse_number(argv[3])) {
    fputs(usage, stderr);
    return 2;
  }
  size_t key_size = parse_key_size(argv[2]), keys = parse_number(argv[3]);
  size_t first_key = parse_number(argv[4]), count = parse_number(argv[5]);
  dice d = {.seed = parse_number(argv[6])};

  total *totals = allocate_zeros(keys, sizeof *totals);
  int64_t *values = allocate_zeros(count, sizeof *values + key_size);
  uint8_t *key_column = (uint8_t *)(values + count);
  for (size_t i = 0; i < count; i++) {
    uint64_t rank = zipf ? draw_zipf_rank(&d, keys) : (distinct ? i : draw(&d)) % keys;
    values[i] = 1 + (int64_t)(draw(&d) % LARGEST_VALUE);
    totals[rank].key = id_of(first_key + rank, key_size);
    totals[rank].value += values[i];
    memcpy(key_column + i * key_size, &totals[rank].key, key_size);
  }
  FILE *input = fopen(argv[7], "wb");
  if (!input || fwrite(values, sizeof *values + key_size, count, input) != count || fclose(input))
    err(1, "%s", argv[7]);

  size_t drawn = 0;
  for (size_t rank = 0; rank < keys; rank++)
    if (totals[rank].key)
      totals[drawn++] = totals[rank];
  write_totals(argv[8], totals, drawn);
  free(values);
  free(totals);
  return 0;
}
