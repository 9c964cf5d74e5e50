/* A list of keys and one of aggregates, each on a line, then types, and then wide records. What a
 * shard takes must come out as columns, or as a named error, and keep its digest. */
#include "core/agg/digest.h"
#include "core/columns/builder.h"
#include "core/wire/wide_record.h"
#include "fuzz/input.h"

static char *take_line(struct input *input, const char *usual) {
  if (!take_rare(input))
    return strdup(usual);
  char *line = calloc(1, 256);
  REQUIRE(line);
  take_bytes(input, (uint8_t *)line, take_byte(input));
  return line;
}

static struct value take_value(struct input *input, uint8_t *room) {
  static const unsigned forms[] = {
      FORM_DECIMAL,       FORM_DECIMAL - 2,  FORM_DECIMAL - 400, FORM_DECIMAL + 400, FORM_BINARY,
      FORM_BINARY - 1086, FORM_BINARY + 960, FORM_NULL,          FORM_INFINITY,      FORM_NAN,
      FORM_BYTES,         FORM_LONG_DECIMAL, FORM_LONG_BINARY};
  struct value value = value_of_form(TAKE_FROM(input, forms));
  memset(room, 0, 32);
  take_bytes(input, room, take_below(input, 17));
  if (value_is_short(value))
    return value_of_short((int128)load128(room), value_form(value));
  if (value_has_bytes(value)) {
    value.size = (uint16_t)(8 * take_below(input, 4));
    value.first_limb = (int16_t)(LOWEST_LIMB + (int)take_below(input, MOST_LIMBS));
    value.bytes = room;
  }
  return value;
}

/* A run of values, which may be long enough for a histogram to fold, or for registers. */
static struct value take_sketch(struct input *input, ask_op op, const struct schema *schema,
                                struct arena *arena) {
  struct value sketch = {0}, *total = &sketch;
  size_t count = take_rare(input) ? take_below(input, 10000) : take_below(input, 4);
  uint64_t next = take_number(input, 3), step = take_number(input, 2);
  for (; count; count--, next += step)
    if (op == OP_HISTOGRAM)
      histograms_add(&total, &(uint32_t){1 + next % BUCKET_NAN}, 1, schema, arena);
    else
      distincts_add(&total, &(uint64_t){next * 0x9E3779B97F4A7C15}, 1, arena);
  return sketch;
}

static struct block *take_block(struct input *input, const struct schema *schema) {
  enum { CAPACITY = 16384 };
  struct block *block = block_new(BLOCK_RECORDS, CAPACITY + MAX_BLOCK_SIZE);
  REQUIRE(block);
  block->is_wide = true;
  for (size_t left = take_below(input, 8); left && block->size < CAPACITY; left--) {
    uint8_t key[32], rooms[MAX_WORDS][32];
    int64_t words[MAX_WIDE_SIZE];
    struct arena arena = {0};
    uint32_t size = take_below(input, 2) * take_below(input, sizeof key);
    take_bytes(input, key, size);
    for (size_t i = 0, at = 0; i < schema->words; at += wide_word_size(schema->ops[i++]))
      if (schema->ops[i] == ASK_OP_COUNT)
        words[at] = take_byte(input) - 128;
      else if (op_is_sketch(schema->ops[i]))
        *(struct value *)(words + at) = take_sketch(input, schema->ops[i], schema, &arena);
      else
        *(struct value *)(words + at) = take_value(input, rooms[i]);
    block->digest +=
        digest_term(key_fingerprint(key, size), (int64_t)digest_of_wide(words, schema));
    block->size = (uint32_t)(wide_record_write(block->bytes + block->size,
                                               (struct long_key){key, size}, schema, words) -
                             block->bytes);
    arena_free(&arena);
  }
  memset(block->bytes + block->size, 0, BLOCK_SLACK);
  return block;
}

static void read_result(struct shard *shard, const struct result_terms *terms) {
  struct failure failure = {0};
  if (shard->failure.status == ASK_ERROR_OVERFLOW)
    result_refuse_misfit(terms, &shard->misfit, &failure, &(struct failure){0});
  struct builder *builder = builder_new(terms);
  size_t count = MIN(shard->tables[TABLE_WIDE].count, TABLE_BATCH);
  REQUIRE(builder && !builder_begin(builder, count, &(struct failure){0}));
  if (!shard->failure.status)
    REQUIRE(builder_add(builder, &shard->tables[TABLE_WIDE], 0, count, &failure)
                ? failure.message[0]
                : builder->rows == count);
  builder_free(builder);
}

static void merge(struct input *input, const struct query *query) {
  struct result_terms terms;
  result_terms_init(&terms, query, &query->schema, take_below(input, 3), 0);
  for (size_t i = 0; i < query->input_count; i++) {
    struct column_type type = {take_below(input, KIND_OTHER),
                               .scale = (uint16_t)(3 * take_below(input, 4))};
    terms.types.of[i] = column_type_is_valid(type) ? type : (struct column_type){.kind = type.kind};
  }
  struct block *block = take_block(input, &query->schema);
  bool is_patched = take_rare(input) && block->size;
  if (is_patched)
    take_patches(input, block->bytes, block->size);
  struct shard shard;
  struct memory_budget budget = {.limit = UINT64_MAX};
  struct total_check check;
  shard_init(&shard, &query->schema, FINGERPRINT_SEED, &budget);
  result_check(&terms, &check);
  while (shard_merge(&shard, block) != MERGE_DONE)
    continue;
  while (!shard.failure.status && !shard_seal(&shard, &check))
    continue;
  REQUIRE(shard.failure.status || is_patched || shard.digest + shard.discarded == block->digest);
  free(block);
  read_result(&shard, &terms);
  shard_empty(&shard);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
  static const char *const usual_keys[] = {"", "a", "a, \"b\""};
  struct input input = {data, size};
  char *keys = take_line(&input, TAKE_FROM(&input, usual_keys));
  static const char *const usual_aggregates[] = {
      "count,s=sum:x,mean:x,min:y,max:Price, net",
      "approx_p0:x,approx_distinct:y,max:x,approx_p99.9:x,approx_p50:y"};
  char *aggregates = take_line(&input, TAKE_FROM(&input, usual_aggregates));
  struct failure failure = {0};
  struct query *query = query_parse(keys, aggregates, &failure);
  REQUIRE(query ? !query_compare(query, query->description, query->description_size, &failure)
                : failure.status);
  if (query)
    merge(&input, query);
  free(query);
  free(keys);
  free(aggregates);
  return 0;
}
