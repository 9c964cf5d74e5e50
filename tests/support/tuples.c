#include "support/tuples.h"

#include <stdlib.h>
#include <string.h>

static void *resize(void *memory, size_t size) {
  memory = realloc(memory, size);
  if (!memory)
    abort();
  return memory;
}

void tuples_add(struct tuples *tuples, const void *key, size_t size, int64_t value) {
  size_t used = tuples->count ? tuples->offsets[tuples->count] : 0;
  if (tuples->count == tuples->capacity) {
    tuples->capacity = 2 * tuples->capacity + 16;
    tuples->offsets = resize(tuples->offsets, (tuples->capacity + 1) * sizeof *tuples->offsets);
    tuples->values = resize(tuples->values, tuples->capacity * sizeof *tuples->values);
  }
  if (used + size >= tuples->keys_capacity)
    tuples->keys = resize(tuples->keys, tuples->keys_capacity = 2 * (used + size) + 1);
  memcpy(tuples->keys + used, key, size);
  tuples->offsets[tuples->count] = (uint32_t)used;
  tuples->values[tuples->count++] = value;
  tuples->offsets[tuples->count] = (uint32_t)(used + size);
}

void tuples_add_batch(struct tuples *tuples, const ask_batch *batch) {
  for (size_t i = 0; i < batch->count; i++)
    tuples_add(tuples, (const uint8_t *)batch->keys + batch->offsets[i],
               batch->offsets[i + 1] - batch->offsets[i], batch->values[i]);
}

ask_batch tuples_slice(const struct tuples *tuples, size_t first, size_t count) {
  if (!count)
    return (ask_batch){.size = sizeof(ask_batch)};
  return (ask_batch){.size = sizeof(ask_batch),
                     .count = count,
                     .keys = tuples->keys,
                     .offsets = tuples->offsets + first,
                     .values = tuples->values + first};
}

void tuples_free(struct tuples *tuples) {
  free(tuples->keys);
  free(tuples->offsets);
  free(tuples->values);
  *tuples = (struct tuples){0};
}

/* Favours the sizes at which a key changes its container, and bytes that could pass for padding. */
static size_t make_key(uint8_t *key, const struct stream_shape *shape, uint64_t id) {
  static const uint8_t awkward[] = {0,    0,    0,    'a',  0xC0, 0xC1, 0xC3,
                                    0xC4, 0xC7, 0xC8, 0xCF, 0xD0, 0xFF};
  static const size_t sizes[] = {0, 1, 2, 3, 3, 4, 4, 4, 5, 7, 8, 8, 9, 12, 15, 16, 16, 17, 40};
  struct random random = {shape->key_seed * 0x10001 + id * 0xA24BAED4963EE407};
  size_t size = RANDOM_FROM(&random, sizes);
  if (random_below(&random, 400) == 0 && id > 8)
    size = random_percent(&random, 30) ? shape->longest_key : random_skewed(&random, 65536);
  size = size < shape->longest_key ? size : shape->longest_key;
  unsigned awkward_percent = random_percent(&random, 30) ? 100 : 10;
  memset(key, 'k', size);
  /* Long keys differ in their last bytes only. */
  for (size_t i = size > 24 ? size - 24 : 0; i < size; i++)
    key[i] = random_percent(&random, awkward_percent) ? RANDOM_FROM(&random, awkward)
                                                      : (uint8_t)random_word(&random);
  return size;
}

static int64_t draw_value(struct random *random, enum value_range range) {
  static const int64_t edges[] = {0,
                                  1,
                                  -1,
                                  INT32_MAX,
                                  INT32_MIN,
                                  -INT32_MAX,
                                  1LL << 31,
                                  (1LL << 32) - 1,
                                  -(1LL << 31) - 1,
                                  1LL << 40};
  if (range == VALUES_NEAR_32_BITS)
    return (INT64_C(1) << (24 + random_below(random, 7))) - 1 - (int64_t)random_below(random, 99);
  if (range == VALUES_EDGES && random_percent(random, 30))
    return RANDOM_FROM(random, edges);
  return (int64_t)random_below(random, 200) - 50;
}

void tuples_draw(struct tuples *tuples, struct random *random, const struct stream_shape *shape,
                 size_t count) {
  uint8_t key[ASK_MAX_KEY_SIZE];
  for (size_t end = tuples->count + count; tuples->count < end;) {
    uint64_t id = random_percent(random, 70) ? random_skewed(random, shape->distinct_keys)
                                             : random_below(random, shape->distinct_keys);
    size_t size = make_key(key, shape, id);
    if (shape->values == VALUES_EDGES && tuples->count + 4 <= end && random_percent(random, 2)) {
      static const int64_t there_and_back[] = {INT64_MAX, INT64_MAX, INT64_MIN, INT64_MIN};
      for (size_t i = 0, turn = random_below(random, 4); i < 4; i++)
        tuples_add(tuples, key, size, there_and_back[(i + turn) % 4]);
    } else {
      tuples_add(tuples, key, size, draw_value(random, shape->values));
    }
  }
}

struct reference {
  const uint8_t *key;
  size_t size;
  int64_t value;
};

static int by_key(const void *left, const void *right) {
  const struct reference *a = left, *b = right;
  return a->size != b->size ? (a->size < b->size ? -1 : 1) : memcmp(a->key, b->key, a->size);
}

static struct reference *sorted(const struct tuples *tuples) {
  struct reference *all = resize(NULL, (tuples->count + 1) * sizeof *all);
  for (size_t i = 0; i < tuples->count; i++)
    all[i] = (struct reference){tuples->keys + tuples->offsets[i],
                                tuples->offsets[i + 1] - tuples->offsets[i], tuples->values[i]};
  qsort(all, tuples->count, sizeof *all, by_key);
  return all;
}

bool oracle_totals(struct tuples *totals, const struct tuples *input, ask_op op) {
  struct reference *all = sorted(input);
  bool fits = true;
  for (size_t first = 0, end; first < input->count; first = end) {
    __int128 total = op == ASK_OP_MIN || op == ASK_OP_MAX ? all[first].value : 0;
    for (end = first; end < input->count && by_key(&all[first], &all[end]) == 0; end++) {
      int64_t value = all[end].value;
      if (op == ASK_OP_MIN || op == ASK_OP_MAX)
        total = (value < total) == (op == ASK_OP_MIN) ? value : total;
      else
        total += op == ASK_OP_COUNT ? 1 : value;
    }
    fits = fits && total == (int64_t)total;
    tuples_add(totals, all[first].key, all[first].size, (int64_t)total);
  }
  free(all);
  return fits;
}

const char *oracle_check(const struct tuples *result, const struct tuples *input, ask_op op) {
  struct tuples totals = {0};
  const char *difference = oracle_totals(&totals, input, op) ? NULL : "a total does not fit int64";
  struct reference *expected = sorted(&totals), *got = sorted(result);
  if (!difference && totals.count != result->count)
    difference = "the number of keys differs";
  for (size_t i = 0; !difference && i < totals.count; i++) {
    if (by_key(&expected[i], &got[i]) != 0)
      difference = "a key differs";
    else if (expected[i].value != got[i].value)
      difference = "a total differs";
  }
  free(expected);
  free(got);
  tuples_free(&totals);
  return difference;
}
