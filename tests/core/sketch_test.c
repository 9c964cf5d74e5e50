#include "core/agg/wide.h"
#include "core/columns/query.h"
#include "core/wire/block.h"
#include "core/wire/wide_record.h"
#include "support/random.h"

#include <criterion/criterion.h>

static struct arena arena;
static uint8_t record[2 * MAX_BLOCK_SIZE];

static void free_arena(void) {
  arena_free(&arena);
}

TestSuite(sketch, .fini = free_arena);

/* With the fewest buckets that a histogram may have, or little more. */
static const struct schema crowded = {9, .is_table = true,
                                      .ops = {ASK_OP_COUNT, OP_HISTOGRAM, OP_DISTINCT, OP_HISTOGRAM,
                                              OP_HISTOGRAM, OP_HISTOGRAM, OP_DISTINCT, ASK_OP_MAX,
                                              ASK_OP_SUM}};

static struct value *word_of(int64_t *words, size_t word) {
  return (struct value *)(words + 2 * word - 1);
}

static void add_hash(struct value *total, uint64_t hash) {
  distincts_add(&total, &hash, 1, &arena);
}

static size_t write_record(uint8_t *out, const int64_t *words) {
  return (size_t)(wide_record_write(out, (struct long_key){out, 0}, &crowded, words) - out);
}

/* Returns what the merge has discarded. */
static uint64_t merge_by_wire(int64_t *totals, const int64_t *words) {
  int64_t read[MAX_WIDE_SIZE];
  const uint8_t *end = record + write_record(record, words);
  cr_assert_eq(wide_record_read(record, end, &(struct long_key){0}, &crowded, read), end);
  cr_assert_eq(digest_of_wide(read, &crowded), digest_of_wide(words, &crowded));
  return wide_merge(totals, read, &crowded, false, &arena);
}

Test(sketch, any_tree_of_merges_gives_the_same_bytes_and_keeps_the_digest) {
  enum { PARTS = 8 };
  static uint8_t expected[sizeof record];
  for (uint64_t seed = 0; seed < 300; seed++, free_arena()) {
    struct random random = {seed};
    int64_t whole[MAX_WIDE_SIZE] = {0}, parts[PARTS][MAX_WIDE_SIZE] = {{0}};
    uint64_t spread = 1 + random_below(&random, 1500), digest = 0;
    for (uint64_t left = random_below(&random, 6000); left; left--) {
      uint32_t bucket =
          (uint32_t)(BUCKET_ZERO + random_below(&random, 2 * spread) - seed % 3 * spread);
      uint64_t hash = random_word(&(struct random){random_below(&random, 2 * spread)});
      int64_t *both[] = {whole, parts[random_skewed(&random, PARTS)]};
      for (size_t i = 0; i < 2; i++) {
        histograms_add((struct value *[]){word_of(both[i], 1)}, &bucket, 1, &crowded, &arena);
        add_hash(word_of(both[i], 2), hash >> seed % 2 * (hash % 64));
      }
    }
    for (size_t i = 0; i < PARTS; i++)
      digest += digest_of_wide(parts[i], &crowded);
    for (size_t i = PARTS - 1; i; i--)
      digest -= merge_by_wire(parts[random_below(&random, i)], parts[i]);
    cr_assert_eq(digest, digest_of_wide(whole, &crowded), "seed %d", (int)seed);
    size_t size = write_record(expected, whole);
    cr_assert_eq(write_record(record, parts[0]), size);
    cr_assert_arr_eq(record, expected, size);
  }
}

static void add_tally(struct value *total, uint64_t tally) {
  struct value one = {.form = FORM_TALLIES, .size = sizeof tally, .bytes = (uint8_t *)&tally};
  histogram_merge(total, one, &crowded, &arena);
}

Test(sketch, the_largest_record_fits_a_block) {
  static const uint8_t bytes[ASK_MAX_KEY_SIZE];
  int64_t words[MAX_WIDE_SIZE] = {INT64_MAX};
  cr_assert(schema_suits_sketches(&crowded));
  for (size_t word = 1; word < 7; word++)
    for (uint32_t bucket = BUCKET_ZERO % 128; bucket <= BUCKET_NAN; bucket += 128)
      if (crowded.ops[word] == OP_HISTOGRAM)
        add_tally(word_of(words, word), tally_of(bucket, TALLY_MOST_COUNT));
      else
        add_hash(word_of(words, word), random_word(&(struct random){bucket}));
  *word_of(words, 7) = value_of_bytes(bytes, MOST_VALUE_BYTES);
  *word_of(words, 8) = value_of_bytes(bytes, sizeof(struct limbs));
  size_t size =
      (size_t)(wide_record_write(record, (struct long_key){bytes, sizeof bytes}, &crowded, words) -
               record);
  cr_assert(size <= MAX_BLOCK_SIZE && size > MAX_BLOCK_SIZE - KIB, "%zu", size);
  cr_assert_leq(size, wide_record_size_bound(sizeof bytes, &crowded, words));
}

Test(sketch, a_count_that_overflows_gives_no_percentile) {
  struct value total = {0};
  add_tally(&total, tally_of(5, TALLY_MOST_COUNT - 1));
  cr_assert_eq(histogram_bucket_at(total, WHOLE_SHARE), 5);
  add_tally(&total, tally_of(5, 9));
  cr_assert_eq(histogram_bucket_at(total, WHOLE_SHARE), 0);
}

static bool is_read(ask_op op, const void *bytes, size_t size) {
  store16(record, (uint16_t)size);
  memcpy(record + 2, bytes, size);
  cr_assert_null(sketch_read(record, record + 1 + size, op, &(struct value){0}));
  return sketch_read(record, record + 2 + size, op, &(struct value){0});
}

#define IS_READ(op, text) is_read(op, text, sizeof(text) - 1)

Test(sketch, what_is_malformed_is_refused) {
  cr_assert(IS_READ(OP_HISTOGRAM, "\1\1\x80\x80\1\xff\1"));
  cr_assert_not(IS_READ(OP_HISTOGRAM, "\1\1\0\1"), "a bucket twice");
  cr_assert_not(IS_READ(OP_HISTOGRAM, "\1\0"), "a count of 0");
  cr_assert_not(IS_READ(OP_HISTOGRAM, "\1\x81"), "a count that is cut short");
  cr_assert_not(IS_READ(OP_HISTOGRAM, "\1\x81\x80\x80\x80\x80\x80\1"), "too large a count");
  cr_assert_not(IS_READ(OP_HISTOGRAM, "\xff\xff\x7f\1"), "a bucket past the last");
  cr_assert(IS_READ(OP_DISTINCT, "\1\0\0\0\2\0\0\0"));
  cr_assert_not(IS_READ(OP_DISTINCT, "\1\0\0\0\1\0\0\0"), "a mark twice");
  cr_assert_not(IS_READ(OP_DISTINCT, "\0\1\0\0"), "a rank of 0");
  cr_assert_not(IS_READ(OP_DISTINCT, "\x28\0\0\0"), "too high a rank");
  cr_assert_not(IS_READ(OP_DISTINCT, "\1\0\0"), "a mark that is cut short");
  uint8_t registers[REGISTERS] = {0};
  for (; *registers < 64; ++*registers)
    cr_assert_eq(is_read(OP_DISTINCT, registers, REGISTERS), *registers && *registers <= 53);
}

Test(sketch, percentiles_of_a_column_share_a_word_that_is_small_for_few_values) {
  struct query *query = query_parse("", "count,approx_p50:x,approx_p99:x", &(struct failure){0});
  cr_assert_eq(query->schema.words, 2);
  struct value total = {0};
  for (uint32_t i = 0; i < 100; i++)
    add_tally(&total, tally_of(BUCKET_ZERO + 70000 + i % 10, 1));
  cr_assert_eq(sketch_write(record, total) - record, 2 + 4 + 9 * 2);
  cr_assert_leq(total.capacity, 128);
  free(query);
}
