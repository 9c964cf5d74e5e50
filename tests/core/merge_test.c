#include "core/task/receive/inbox.h"
#include "support/tuples.h"

#include <criterion/criterion.h>

static struct failure failure;
static struct merge merge;
static uint64_t digest;

static void set_up(void) {
  merge_init(&merge, ASK_OP_SUM, (struct hash_seed){1, 2}, UINT64_MAX, &failure);
}

static void tear_down(void) {
  merge_free(&merge);
}

TestSuite(merge, .init = set_up, .fini = tear_down);

static void add_bytes(const void *key, size_t size, int64_t value) {
  merge_record(&merge, (struct long_key){key, (uint32_t)size}, value);
  merge_release_keys(&merge);
  digest += digest_term(key_fingerprint(key, size), value);
}

static void add(const char *key, int64_t value) {
  add_bytes(key, strlen(key), value);
}

static void assert_totals(const struct tuples *input) {
  struct tuples result = {0};
  for (size_t i = 0; i < merge.table.count; i++) {
    const struct short_tuple *entry = table_entry(&merge.table, i);
    struct long_key key = table_key(&merge.table, entry);
    tuples_add(&result, key.bytes, key.size, entry->value);
  }
  const char *difference = oracle_check(&result, input, ASK_OP_SUM);
  cr_assert_null(difference, "%s", difference);
  tuples_free(&result);
}

/* So many that some share the 32 bits of hash that the index holds. */
Test(merge, keeps_keys_with_equal_hashes_apart) {
  struct tuples input = {0};
  for (uint64_t i = 0; i < 600000; i++) {
    uint64_t key[3] = {i % 300000, 7, 7};
    size_t size = i % 2 ? sizeof key : sizeof *key;
    tuples_add(&input, key, size, (int64_t)i);
    add_bytes(key, size, (int64_t)i);
  }
  cr_assert_eq(merge_seal(&merge, digest), ASK_OK);
  assert_totals(&input);
  tuples_free(&input);
}

Test(merge, returns_a_total_that_left_the_range_and_came_back) {
  const int64_t parts[] = {INT64_MAX, INT64_MAX, INT64_MAX, 5, INT64_MIN, INT64_MIN, -10};
  for (size_t i = 0; i < COUNT_OF(parts); i++)
    add("key", parts[i]);
  cr_assert_eq(merge_seal(&merge, digest), ASK_OK);
  cr_assert_eq(table_entry(&merge.table, 0)->value, INT64_MAX - 7);
}

Test(merge, names_the_key_whose_total_does_not_fit) {
  add("fine", INT64_MIN);
  add("a rather long key\n", INT64_MIN);
  add("a rather long key\n", -1);
  cr_assert_eq(merge_seal(&merge, digest), ASK_ERROR_OVERFLOW);
  cr_assert_not_null(strstr(failure.message, "\"a rather long key\\x0a\""), "%s", failure.message);
}

Test(merge, refuses_totals_that_miss_the_digest) {
  add("a", 1);
  digest += digest_term(key_fingerprint((const uint8_t *)"a", 1), INT64_C(1) << 32);
  cr_assert_eq(merge_seal(&merge, digest), ASK_ERROR_CORRUPT);
}

Test(merge, never_holds_more_than_its_limit) {
  merge.memory_limit = 100000;
  for (uint64_t key = 0; key < 10000; key++) {
    add_bytes(&key, sizeof key, 1);
    cr_assert_leq(merge_memory(&merge), 100000);
  }
  cr_assert_eq(merge_seal(&merge, digest), ASK_ERROR_MEMORY);
  cr_assert_not_null(strstr(failure.message, "memory limit of 100000 bytes"));
}

static size_t longest_cluster(const struct table *table) {
  size_t longest = 0, run = 0;
  for (size_t i = 0; i < table->index_size; i++) {
    run = ((const uint64_t *)table->index.at)[i] ? run + 1 : 0;
    longest = MAX(longest, run);
  }
  return longest;
}

Test(merge, spreads_keys_chosen_to_collide_under_the_public_hash) {
  for (uint64_t high = 1; high <= 2000; high++)
    add_bytes((uint64_t[]){FINGERPRINT_SEED.low, high}, 16, 1);
  cr_assert_eq(merge_count_keys(&merge), 2000);
  cr_assert_lt(longest_cluster(&merge.table), 200);
}

Test(merge, joins_records_from_segments_in_any_order) {
  struct random random = {3};
  struct tuples input = {0};
  tuples_draw(&input, &random, &(struct stream_shape){0, 300, 40, VALUES_EDGES}, 1000);
  static uint8_t longest[ASK_MAX_KEY_SIZE], stream[200000];
  tuples_add(&input, longest, sizeof longest, 9);
  size_t size = 0;
  for (size_t i = 0; i < input.count; i++) {
    uint32_t key_size = input.offsets[i + 1] - input.offsets[i];
    store_be16(stream + size, (uint16_t)key_size);
    store_be64(stream + size + 2, (uint64_t)input.values[i]);
    memcpy(stream + size + RECORD_HEADER_SIZE, input.keys + input.offsets[i], key_size);
    size += RECORD_HEADER_SIZE + key_size;
  }
  enum { SEGMENT = 37 };
  size_t early_bytes = 0, segments = (size + SEGMENT - 1) / SEGMENT;
  struct bypass_inbox inbox;
  bypass_inbox_init(&inbox, &early_bytes);
  while (inbox.next - FIRST_SEQ < segments) {
    uint32_t seq = inbox.next + (uint32_t)random_below(&random, 12) - 3;
    size_t at = (size_t)(seq - FIRST_SEQ) * SEGMENT;
    if (at < size)
      bypass_inbox_admit(&inbox, seq, stream + at, MIN(SEGMENT, size - at), &merge);
  }
  merge_count_keys(&merge);
  assert_totals(&input);
  cr_assert_eq(early_bytes, 0);
  bypass_inbox_free(&inbox);
  tuples_free(&input);
}

Test(row_inbox, tells_new_rows_from_repeats_across_gaps_and_the_wrap) {
  struct row_inbox inbox = ROW_INBOX_EMPTY;
  /* A whole lap is absorbed by the switch each time, which would defeat the parity trick. */
  for (uint32_t seq = FIRST_SEQ + 5, lap = 0; lap < 8; lap++, seq += 2 * WINDOW_SIZE) {
    cr_assert_eq(row_inbox_admit(&inbox, seq), ARRIVAL_NEW);
    cr_assert_eq(row_inbox_admit(&inbox, seq), ARRIVAL_REPEAT);
    cr_assert_eq(row_inbox_admit(&inbox, seq - WINDOW_SIZE + 1), ARRIVAL_NEW);
    cr_assert_eq(row_inbox_admit(&inbox, seq - WINDOW_SIZE + 1), ARRIVAL_REPEAT);
    cr_assert_eq(row_inbox_admit(&inbox, seq - WINDOW_SIZE), ARRIVAL_DROPPED);
  }
}
