#include "core/agg/digest.h"
#include "core/agg/key_load.h"
#include "core/agg/scatter.h"
#include "core/columns/result.h"
#include "core/task/receive/row_receiver.h"
#include "support/drive.h"
#include "support/stores.h"

#include <criterion/criterion.h>
#include <stdio.h>

static struct workers workers;
static struct schema schema;
static struct store *store;
static struct scatter scatter;
static struct block_queue blocks;
static struct failure failure;
static struct drive *drive;
static uint64_t digest;
static uint32_t lane = NO_LANE;

static void open_store(struct schema given, uint32_t shards, uint64_t memory_limit) {
  workers = WORKERS_AT_ONCE;
  schema = given;
  digest = 0;
  store = store_open(&(struct store_config){
      schema, shards, memory_limit, KIB, {1, 2}, &workers, .disk = (struct disk *)drive});
  cr_assert_not_null(store);
  scatter_init(&scatter, (struct scatter_terms){&schema, 0, shards, 2 * KIB}, &blocks);
}

static void close_store(void) {
  scatter_free(&scatter);
  store_release(store);
  store = NULL;
}

TestSuite(store, .fini = close_store);

static void submit(void) {
  for (struct block *block; (block = block_queue_pop(&blocks));) {
    digest += block->digest;
    store_submit(store, block, lane);
  }
}

static void add_words(const void *key, size_t size, const int64_t *values) {
  scatter_add_long(&scatter, (struct long_key){key, (uint32_t)size}, key_fingerprint(key, size),
                   values);
  submit();
}

static void add(const char *key, int64_t value) {
  add_words(key, strlen(key), &value);
}

static int seal(void) {
  scatter_flush(&scatter);
  submit();
  struct result_terms terms;
  struct total_check check;
  result_terms_init(&terms, &plain_query, &schema, ASK_VALUE_INT64, 0);
  result_check(&terms, &check);
  cr_assert(store_seal(store, &check));
  return store_status(store, &failure);
}

static void assert_totals(const struct tuples *input, size_t column) {
  struct tuples result = {0};
  tuples_add_store(&result, store, column);
  const char *difference = oracle_check(&result, input, schema.ops[column]);
  cr_assert_null(difference, "%s", difference);
  cr_assert_eq(store_digest(store), digest);
  tuples_free(&result);
}

/* So many that some share a line and a tag of the index, and it grows in several steps.
 */
Test(store, keeps_keys_with_equal_hashes_apart) {
  open_store(schema_of(ASK_OP_SUM), 1, UINT64_MAX);
  struct tuples input = {0};
  for (uint64_t i = 0; i < 600000; i++) {
    uint64_t key[3] = {i % 300000, 7, 7};
    size_t size = i % 2 ? sizeof key : sizeof *key;
    tuples_add(&input, key, size, (int64_t)i);
    add_words(key, size, &(int64_t){(int64_t)i});
  }
  cr_assert_eq(seal(), ASK_OK);
  assert_totals(&input, 0);
  tuples_free(&input);
}

/* Only keys with equal hashes are compared, so it changes those that the table holds. */
Test(table, tells_long_keys_apart_by_any_byte) {
  struct schema sum = schema_of(ASK_OP_SUM);
  static const uint8_t zeros[70];
  for (uint32_t size = SHORT_KEY_SIZE; size <= sizeof zeros; size++) {
    struct table table;
    table_init(&table, (struct hash_seed){1, 2}, &sum, TABLE_NARROW);
    struct key_batch key = {.longs = &(struct long_key){zeros, size}, .count = 1};
    for (uint32_t at = 0, position; at <= size; at++) {
      for (int again = 0; again < 2; again++) {
        cr_assert(table_reserve(&table, 1, size));
        table_find(&table, key, &position);
        cr_assert_eq(position, at);
      }
      ((uint8_t *)table.key_bytes.at)[at * size + at % size] = 1;
    }
    table_free(&table);
  }
}

static int compare_words(const void *one, const void *other) {
  return memcmp(one, other, sizeof(uint64_t));
}

Test(table, hashes_every_byte_of_a_long_key_and_its_size) {
  enum { LONGEST = 70 };
  for (int is_best = 0; is_best < 2; is_best++) {
    static uint64_t hashes[LONGEST * LONGEST];
    size_t count = 0;
    for (uint32_t size = SHORT_KEY_SIZE; size <= LONGEST; size++) {
      for (uint32_t at = 0; at <= size; at++) {
        uint8_t bytes[LONGEST + 1] = {0};
        bytes[at] = 1;
        key_loader_find(is_best ? NULL : "portable")
            ->hash_longs(&(struct long_key){bytes, size}, 1, FINGERPRINT_SEED, &hashes[count++]);
      }
    }
    qsort(hashes, count, sizeof *hashes, compare_words);
    for (size_t i = 1; i < count; i++)
      cr_assert_neq(hashes[i - 1], hashes[i]);
  }
}

Test(store, takes_at_most_32_bytes_for_an_eight_byte_key_with_a_sum) {
  open_store(schema_of(ASK_OP_SUM), 1, UINT64_MAX);
  size_t empty = store_counters(store).memory;
  for (uint64_t key = 1; key <= 400000; key++) {
    add_words(&(uint64_t){key * 0x9E3779B97F4A7C15}, sizeof key, &(int64_t){1});
    struct store_counters counters = store_counters(store);
    if (counters.keys > 50000 && counters.memory - empty > 32 * counters.keys)
      cr_assert_fail("%lu bytes for %lu keys", counters.memory - empty, counters.keys);
  }
  cr_assert_gt(store_counters(store).keys, 390000);
}

static uint32_t position_of(struct table *table, struct short_key key) {
  uint32_t position;
  cr_assert(table_reserve(table, 1, 0));
  table_find(table, (struct key_batch){&key, .count = 1}, &position);
  return position;
}

/* The chosen bits of the hash are all ones. That crowds the keys at the end of the index, where
 * they wrap round, or makes their tags alike. */
Test(table, finds_its_keys_again_after_growing_however_they_crowd) {
  enum { KEYS = 7000 };
  static const uint64_t crowds[] = {0,        0xF8ULL << 56,          0xFFULL << 56, 0x7FULL << 56,
                                    0xFF0000, 0xFULL << 60 | 0x3F0000};
  struct schema sum = schema_of(ASK_OP_SUM);
  for (size_t trial = 0; trial < 2 * COUNT_OF(crowds); trial++) {
    static struct short_key keys[KEYS];
    struct random random = {trial};
    struct table table;
    table_init(&table, FINGERPRINT_SEED, &sum, TABLE_NARROW);
    for (uint32_t i = 0; i < KEYS; i++) {
      uint64_t ones = trial % 2 && i % 3 ? 0 : crowds[trial / 2];
      do
        keys[i] = (struct short_key){random_below(&random, UINT32_MAX), i + 1};
      while (~short_key_hash(keys[i], table.seed) & ones);
      cr_assert_eq(position_of(&table, keys[i]), i);
      cr_assert_eq(position_of(&table, keys[i / 2]), i / 2);
    }
    for (uint32_t i = 0; i < KEYS; i++)
      cr_assert_eq(position_of(&table, keys[i]), i, "trial %zu", trial);
    table_free(&table);
  }
}

Test(store, merges_each_word_by_its_own_operator_in_any_number_of_shards) {
  struct random random = {3};
  struct tuples input = {0};
  tuples_draw(&input, &random, &(struct stream_shape){0, 300, 40, VALUES_EDGES}, 3000);
  static const uint8_t longest[ASK_MAX_KEY_SIZE];
  tuples_add(&input, longest, sizeof longest, 9);
  for (uint32_t shards = 1; shards <= 7; shards += 3, close_store()) {
    open_store((struct schema){3, .ops = {ASK_OP_MAX, ASK_OP_SUM, ASK_OP_MIN}}, shards, UINT64_MAX);
    for (size_t i = 0; i < input.count; i++)
      add_words(input.keys + input.offsets[i], input.offsets[i + 1] - input.offsets[i],
                (int64_t[]){input.values[i], input.values[i], input.values[i]});
    cr_assert_eq(seal(), ASK_OK);
    for (size_t column = 0; column < 3; column++)
      assert_totals(&input, column);
  }
  tuples_free(&input);
}

Test(store, merges_what_waits_for_a_lane_that_has_stopped) {
  open_store(schema_of(ASK_OP_SUM), 3, UINT64_MAX);
  scatter.terms.block_size = 32;
  lane = 0;
  struct tuples input = {0};
  bool has_waited = false;
  for (uint64_t key = 0; key < 3000; key++) {
    tuples_add(&input, &key, sizeof key, 5);
    add_words(&key, sizeof key, &(int64_t){5});
    has_waited |= store_counters(store).queued > 0;
    cr_assert(!store_is_full(store));
  }
  cr_assert(has_waited);
  cr_assert_eq(seal(), ASK_OK);
  assert_totals(&input, 0);
  tuples_free(&input);
}

Test(store, has_a_digest_that_sees_a_changed_total_under_every_operator) {
  for (ask_op op = ASK_OP_SUM; op <= ASK_OP_MAX; op++, close_store()) {
    open_store(schema_of(op), 1, UINT64_MAX);
    add("key", 5);
    add("key", 7);
    scatter_flush(&scatter);
    submit();
    *table_words(store_table_at(store, &(uint64_t){0}, NULL), 0) ^= 1 << 20;
    cr_assert_eq(seal(), ASK_OK);
    cr_assert_neq(store_digest(store), digest);
  }
}

Test(store, returns_a_total_that_left_the_range_and_came_back) {
  open_store(schema_of(ASK_OP_SUM), 1, UINT64_MAX);
  const int64_t parts[] = {INT64_MAX, INT64_MAX, INT64_MAX, 5, INT64_MIN, INT64_MIN, -10};
  for (size_t i = 0; i < COUNT_OF(parts); i++)
    add("key", parts[i]);
  cr_assert_eq(seal(), ASK_OK);
  struct tuples result = {0};
  tuples_add_store(&result, store, 0);
  cr_assert(result.count == 1 && result.values[0] == INT64_MAX - 7);
  cr_assert_eq(store_digest(store), digest);
  tuples_free(&result);
}

Test(store, names_the_key_whose_total_does_not_fit) {
  open_store(schema_of(ASK_OP_SUM), 2, UINT64_MAX);
  add("fine", INT64_MIN);
  add("a rather long key\n", INT64_MIN);
  add("a rather long key\n", -1);
  cr_assert_eq(seal(), ASK_ERROR_OVERFLOW);
  cr_assert_str_eq((const char *)store_misfit(store)->key, "a rather long key\n");
}

Test(store, refuses_a_block_that_ends_within_a_record) {
  open_store(schema_of(ASK_OP_SUM), 1, UINT64_MAX);
  add("key", 1000);
  scatter_flush(&scatter);
  blocks.first->size--;
  blocks.bytes--;
  cr_assert_eq(seal(), ASK_ERROR_CORRUPT);
}

Test(store, never_holds_more_than_its_limit) {
  open_store(schema_of(ASK_OP_SUM), 2, 100000);
  for (uint64_t key = 0; key < 10000; key++) {
    add_words(&key, sizeof key, &(int64_t){1});
    struct store_counters counters = store_counters(store);
    cr_assert(counters.memory <= 100000 && counters.memory >= counters.keys * 24);
  }
  cr_assert_eq(seal(), ASK_ERROR_MEMORY);
  cr_assert_not_null(strstr(failure.message, "memory limit of 100000 bytes"));
}

/* A disk in memory. */
/* Some totals pass int64 on the way, so that both kinds of table spill. */
static void spill(ask_op op, size_t keys, size_t capacity, struct tuples *input) {
  drive = drive_new(capacity);
  open_store(schema_of(op), 1, 200000);
  for (size_t i = 0; i < 3 * keys; i++) {
    char key[64];
    size_t number = i * 7919 % keys,
           size = (size_t)sprintf(key, "%*zu", number % 5 ? 1 : 30, number);
    const int64_t wild[] = {INT64_MAX, INT64_MAX - 9}, plain = (int64_t)(i % 1000) - 500;
    for (size_t j = 0; j < (i < keys && number % 9 == 0 && op == ASK_OP_SUM ? 4 : 0); j++)
      add_words(key, size, &(int64_t){j < 2 ? wild[j] : -wild[j - 2]});
    add_words(key, size, &plain);
    tuples_add(input, key, size, plain);
    cr_assert_leq(store_counters(store).memory, 200000);
  }
}

/* At the most keys, a bucket is too large and is split again. */
Test(store, goes_on_to_disk_past_its_limit) {
  const size_t sizes[] = {500, 20000, 150000};
  for (size_t i = 0; i < 2 * COUNT_OF(sizes); i++, close_store()) {
    struct tuples input = {0};
    spill(i % 2 ? ASK_OP_MIN : ASK_OP_SUM, sizes[i / 2], 64 * MIB, &input);
    cr_assert_eq(seal(), ASK_OK, "%s", failure.message);
    cr_assert_eq(store_counters(store).keys, sizes[i / 2]);
    cr_assert_eq(drive->size > 0, i >= 2);
    assert_totals(&input, 0);
    tuples_free(&input);
  }
}

Test(store, fails_when_its_disk_fills_or_changes) {
  for (size_t capacity = 100 * KIB; capacity < 2 * MIB; capacity += 450 * KIB, close_store()) {
    struct tuples input = {0};
    failure = (struct failure){0};
    spill(ASK_OP_SUM, 20000, capacity, &input);
    drive->bytes[drive->size / 2] ^= capacity > MIB;
    cr_assert_eq(seal(), capacity > MIB ? ASK_ERROR_CORRUPT : ASK_ERROR_SYSTEM, "%zu", capacity);
    tuples_free(&input);
  }
}

/* In lines whose last slot is taken. */
static size_t longest_cluster(const struct table *table) {
  size_t longest = 0, run = 0;
  for (size_t i = 0; i < table->lines; i++) {
    run = ((const uint32_t *)table->index.at)[16 * i + 14] ? run + 1 : 0;
    longest = MAX(longest, run);
  }
  return longest;
}

Test(store, spreads_keys_chosen_to_collide_under_the_public_hash) {
  open_store(schema_of(ASK_OP_SUM), 1, UINT64_MAX);
  for (uint64_t high = 1; high <= 2000; high++)
    add_words((uint64_t[]){FINGERPRINT_SEED.low, high}, 16, &(int64_t){1});
  scatter_flush(&scatter);
  submit();
  cr_assert_eq(store_counters(store).keys, 2000);
  cr_assert_lt(longest_cluster(store_table_at(store, &(uint64_t){0}, NULL)), 50);
}

Test(rounds, hold_no_row_with_a_value_that_the_digest_cannot_see) {
  for (ask_op op = ASK_OP_SUM; op <= ASK_OP_MAX; op++) {
    schema = schema_of(op);
    struct rounds rounds = {.drain = {.op = op_arithmetic(op), .epoch = 1}};
    struct round *round = rounds.both;
    scatter_init(&round->tuples, (struct scatter_terms){&schema, 0, 1, KIB}, &round->blocks);
    struct short_tuple row[] = {{{1, 1}, 5}, {{2, 2}, digest_neutral(op)}};
    rounds_take_row(&rounds, &(struct header){0}, 0, row, 1);
    rounds_take_row(&rounds, &(struct header){0}, 0, row, 2);
    scatter_flush(&round->tuples);
    cr_assert_eq(round->blocks.tuples, 1);
    scatter_free(&round->tuples);
    block_queue_free(&round->blocks);
  }
}

Test(row_receiver, tells_new_rows_from_repeats_across_gaps_and_the_wrap) {
  struct row_receiver rows = {
      .highest = FIRST_SEQ - 1, .window = WINDOW_SIZE, .seen = (uint64_t[WINDOW_SIZE / 64]){0}};
  /* A whole lap is absorbed by the switch each time, which would defeat the parity trick. */
  for (uint32_t seq = FIRST_SEQ + 5, lap = 0; lap < 8; lap++, seq += 2 * WINDOW_SIZE) {
    cr_assert_eq(row_receiver_admit(&rows, seq), ARRIVAL_NEW);
    cr_assert_eq(row_receiver_admit(&rows, seq), ARRIVAL_REPEAT);
    cr_assert_eq(row_receiver_admit(&rows, seq - WINDOW_SIZE + 1), ARRIVAL_NEW);
    cr_assert_eq(row_receiver_admit(&rows, seq - WINDOW_SIZE + 1), ARRIVAL_REPEAT);
    cr_assert_eq(row_receiver_admit(&rows, seq - WINDOW_SIZE), ARRIVAL_DROPPED);
  }
}
