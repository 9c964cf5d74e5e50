/* Files of tuples with integer keys, as the rack's programs read and write them, in the machine's
 * byte order. An input is a column of 64-bit values, then a column of keys. A result is a run of
 * struct total. */
#ifndef ASK_BENCH_IDS_H
#define ASK_BENCH_IDS_H

#include <err.h>
#include <fcntl.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

typedef struct tuples {
  size_t count;
  size_t key_size; /* 4 or 8. */
  const int64_t *values;
  const uint8_t *keys;
} tuples;

typedef struct total {
  uint64_t key;
  int64_t value;
} total;

static inline void *allocate_zeros(size_t count, size_t size) {
  void *memory = calloc(count, size);
  if (!memory)
    errx(1, "out of memory");
  return memory;
}

static inline size_t parse_number(const char *text) {
  char *end;
  size_t number = strtoull(text, &end, 10);
  if (end == text || *end)
    errx(2, "%s is not a number", text);
  return number;
}

static inline size_t parse_key_size(const char *text) {
  size_t size = parse_number(text);
  if (size != 4 && size != 8)
    errx(2, "a key has 4 or 8 bytes");
  return size;
}

static inline uint64_t load_key(const uint8_t *bytes, size_t size) {
  uint64_t key = 0;
  memcpy(&key, bytes, size);
  return key;
}

/* Returns with every page mapped, so that no clock counts the faults. */
static inline tuples map_tuples(const char *path, size_t key_size) {
  struct stat status;
  int file = open(path, O_RDONLY);
  if (file < 0 || fstat(file, &status))
    err(1, "%s", path);
  size_t size = (size_t)status.st_size, count = size / (sizeof(int64_t) + key_size);
  const int64_t *values = mmap(NULL, size, PROT_READ, MAP_SHARED | MAP_POPULATE, file, 0);
  if (values == MAP_FAILED)
    err(1, "%s", path);
  close(file);
  return (tuples){count, key_size, values, (const uint8_t *)(values + count)};
}

static inline void write_totals(const char *path, const total *totals, size_t count) {
  FILE *file = fopen(path, "wb");
  if (!file || fwrite(totals, sizeof *totals, count, file) != count || fclose(file))
    err(1, "%s", path);
}

static inline double read_clock(clockid_t clock) {
  struct timespec time;
  clock_gettime(clock, &time);
  return (double)time.tv_sec + (double)time.tv_nsec * 1e-9;
}

#endif
