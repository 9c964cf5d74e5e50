/* Sums up the key<TAB>value lines of the files in a way that ignores their order, since sorting
 * 2^24 lines takes longer than the benchmark. Prints: LINES KEY_BYTES SUM_OF_128_BIT_HASHES */
#include <inttypes.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <xxhash.h>

typedef struct digest {
  uint64_t lines;
  uint64_t key_bytes;
  XXH128_hash_t hash_sum;
} digest;

static bool add_file(digest *total, const char *path) {
  FILE *file = fopen(path, "rb");
  if (!file)
    return false;
  char *line = NULL;
  size_t capacity = 0;
  ssize_t size;
  while ((size = getline(&line, &capacity, file)) > 0) {
    const char *tab = memchr(line, '\t', (size_t)size);
    XXH128_hash_t hash = XXH3_128bits(line, (size_t)size);
    total->lines++;
    total->key_bytes += (uint64_t)(tab ? tab - line : size);
    total->hash_sum.low64 += hash.low64;
    total->hash_sum.high64 += hash.high64;
  }
  bool whole = feof(file);
  free(line);
  fclose(file);
  return whole;
}

int main(int argc, char **argv) {
  digest total = {0};
  for (int i = 1; i < argc; i++) {
    if (!add_file(&total, argv[i])) {
      perror(argv[i]);
      return 1;
    }
  }
  printf("%" PRIu64 " %" PRIu64 " %016" PRIx64 "%016" PRIx64 "\n", total.lines, total.key_bytes,
         total.hash_sum.high64, total.hash_sum.low64);
  return 0;
}
