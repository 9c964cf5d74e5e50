/* Plays a stream of key<TAB>value lines through a direct-mapped table under four fixed swap
 * policies, and prints for each: SHARE_KEPT<TAB>NAME. Swaps take no time here, and each drained
 * cell counts as one tuple that reached the receiver. */
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <xxhash.h>

enum { MAX_CELLS = 1 << 16, KEY_SLOTS = 1 << 18, MAX_KEYS = KEY_SLOTS / 2 };

/* Keys are known by their 64-bit hashes. */
typedef struct key_count {
  uint64_t hash;
  uint64_t tuples;
} key_count;

typedef struct policy {
  const char *name;
  uint64_t misses_per_swap; /* 0: never. */
  bool reseeds;
} policy;

typedef struct table {
  const key_count *owners[MAX_CELLS];
  uint64_t misses;
  uint64_t traffic;
} table;

static const policy policies[] = {
    {"never swap", 0, false},
    {"swap every 1,024 misses", 1024, false},
    {"swap every 65,536 misses", 65536, false},
    {"swap every 65,536 misses, and reseed", 65536, true},
};
enum { POLICIES = sizeof policies / sizeof *policies };

typedef struct simulation {
  size_t cells;
  key_count keys[KEY_SLOTS];
  size_t key_total;
  const key_count *hottest[MAX_CELLS]; /* Of the keys that map to each cell, so far. */
  table tables[POLICIES];
} simulation;

static key_count *find_key(simulation *sim, uint64_t hash) {
  size_t slot = (hash >> 32) % KEY_SLOTS;
  while (sim->keys[slot].tuples > 0 && sim->keys[slot].hash != hash)
    slot = (slot + 1) % KEY_SLOTS;
  sim->key_total += sim->keys[slot].tuples == 0;
  sim->keys[slot].hash = hash;
  return &sim->keys[slot];
}

static void drain(const simulation *sim, table *t, bool reseed) {
  for (size_t cell = 0; cell < sim->cells; cell++) {
    t->traffic += t->owners[cell] != NULL;
    t->owners[cell] = reseed ? sim->hottest[cell] : NULL;
  }
}

static void play_tuple(simulation *sim, uint64_t hash) {
  key_count *key = find_key(sim, hash);
  size_t cell = hash % sim->cells;
  key->tuples++;
  if (!sim->hottest[cell] || key->tuples > sim->hottest[cell]->tuples)
    sim->hottest[cell] = key;

  for (size_t i = 0; i < POLICIES; i++) {
    table *t = &sim->tables[i];
    if (!t->owners[cell])
      t->owners[cell] = key;
    if (t->owners[cell] == key)
      continue;
    t->traffic++;
    if (++t->misses == policies[i].misses_per_swap) {
      t->misses = 0;
      drain(sim, t, policies[i].reseeds);
    }
  }
}

int main(int argc, char **argv) {
  static simulation sim;
  sim.cells = argc == 2 ? strtoul(argv[1], NULL, 10) : 0;
  if (sim.cells == 0 || sim.cells > MAX_CELLS) {
    fprintf(stderr, "usage: bench_swap_policies CELLS < RECORDS, with up to %d cells\n", MAX_CELLS);
    return 2;
  }
  uint64_t tuples = 0;
  char *line = NULL;
  size_t capacity = 0;
  for (; sim.key_total <= MAX_KEYS && getline(&line, &capacity, stdin) > 0; tuples++)
    play_tuple(&sim, XXH3_64bits(line, strcspn(line, "\t")));
  free(line);
  if (tuples == 0 || !feof(stdin)) {
    fprintf(stderr, "bench_swap_policies: needs 1 to %d keys on standard input\n", MAX_KEYS);
    return 1;
  }
  for (size_t i = 0; i < POLICIES; i++) {
    drain(&sim, &sim.tables[i], false);
    printf("%.6f\t%s\n", 1 - (double)sim.tables[i].traffic / (double)tuples, policies[i].name);
  }
  return 0;
}
