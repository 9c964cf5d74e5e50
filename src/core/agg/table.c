#include "core/agg/table.h"

#include "core/agg/op.h"
#include "core/wire/record.h"

#if defined(__SSE2__)
#include <emmintrin.h>
#endif

/* Past eight keys a line, too many lie a line away from home. */
enum { SLOTS_A_LINE = 10, KEYS_A_LINE = 8, MIN_LINES = 64 };
enum { LINES_A_STEP = 8192, KEYS_A_STEP = 16384, LOOKAHEAD = 128 };
#define NEAR_SIZE (256 * KIB) /* What lies in a core's own cache, and needs no prefetch. */

/* A cache line of the index, which fills from the front. The top half of a hash picks a key's home
 * line, and the next 16 bits make its tag. */
struct line {
  uint16_t tags[SLOTS_A_LINE];
  uint32_t positions[SLOTS_A_LINE], used;
};

static inline uint16_t tag_of(uint64_t hash) {
  return (uint16_t)(hash >> 16) | 1;
}

/* A bit for each slot with this tag. Which slot holds a key must not be a branch. */
static inline unsigned slots_with(const struct line *line, uint16_t tag) {
#if defined(__SSE2__)
  const __m128i *tags = (const __m128i *)line, sought = _mm_set1_epi16((short)tag);
  return (unsigned)_mm_movemask_epi8(
             _mm_packs_epi16(_mm_cmpeq_epi16(tags[0], sought), _mm_cmpeq_epi16(tags[1], sought))) &
         ((1U << SLOTS_A_LINE) - 1);
#else
  unsigned slots = 0;
  for (unsigned i = 0; i < SLOTS_A_LINE; i++)
    slots |= line->tags[i] == tag ? 1U << i : 0;
  return slots;
#endif
}

/* Returns false if the line is full. */
static inline bool fill(struct line *line, uint16_t tag, uint32_t position) {
  uint32_t slot = line->used;
  if (UNLIKELY(slot == SLOTS_A_LINE))
    return false;
  line->tags[slot] = tag;
  line->positions[slot] = position;
  line->used = slot + 1;
  return true;
}

static inline struct line *home_of(const struct table *table, uint64_t hash) {
  return (struct line *)table->index.at + ((hash >> 32) * table->lines >> 32);
}

static inline struct line *line_after(const struct table *table, struct line *line) {
  return ++line == (struct line *)table->index.at + table->lines ? table->index.at : line;
}

void table_init(struct table *table, struct hash_seed seed, const struct schema *schema,
                enum table_kind kind) {
  size_t key_size = kind == TABLE_TINY ? TINY_KEY_SIZE : SHORT_KEY_SIZE;
  size_t entry_size = key_size + schema_size(schema, kind == TABLE_WIDE) * sizeof(int64_t);
  *table = (struct table){seed,
                          schema,
                          key_size,
                          entry_size,
                          .is_wide = kind == TABLE_WIDE,
                          .hash_longs = long_keys_hash_portable};
}

void table_free_index(struct table *table) {
  pages_free(&table->index);
  table->lines = table->lines_cleared = table->indexed = 0;
}

void table_clear(struct table *table) {
  pages_free(&table->entries);
  pages_free(&table->key_bytes);
  arena_free(&table->arena);
  table->key_bytes_used = table->lines_cleared = table->count = table->indexed = 0;
}

void table_free(struct table *table) {
  table_free_index(table);
  table_clear(table);
}

/* Growing by three quarters keeps a large index between 8 and 14 bytes a key. */
static size_t lines_for(const struct table *table, size_t more_keys) {
  size_t lines = MAX(table->lines, MIN_LINES);
  while (table->count + more_keys > lines * KEYS_A_LINE)
    lines += lines * 3 / 4;
  return lines;
}

size_t table_memory(const struct table *table) {
  return table->lines * sizeof(struct line) + table->count * table->entry_size +
         table->key_bytes_used + table->arena.size;
}

size_t table_memory_after(const struct table *table, size_t keys, size_t key_bytes) {
  return table_memory(table) + keys * table->entry_size + key_bytes +
         (lines_for(table, keys) - table->lines) * sizeof(struct line);
}

static bool is_rebuilding(const struct table *table) {
  return table->lines_cleared < table->lines || table->indexed < table->count;
}

bool table_is_crowded(const struct table *table, size_t keys) {
  return is_rebuilding(table) || table->count + keys > table->lines * KEYS_A_LINE;
}

static inline uint64_t tiny_key_hash(uint64_t key, struct hash_seed seed) {
  return short_key_hash((struct short_key){key, 0}, seed);
}

static inline uint64_t index_hash_at(const struct table *table, size_t position) {
  const uint8_t *entry = table_entry(table, position);
  return table_is_tiny(table) ? tiny_key_hash(load64(entry), table->seed)
         : table_key_is_long(table, position)
             ? load64(entry)
             : short_key_hash(*(struct short_key *)entry, table->seed);
}

static void index_entries(const struct table table, uint32_t first, uint32_t end) {
  uint64_t hashes[LOOKAHEAD];
  for (size_t i = first; i < (size_t)end + LOOKAHEAD; i++) {
    uint64_t *hash = &hashes[i % LOOKAHEAD];
    if (i >= (size_t)first + LOOKAHEAD)
      for (struct line *line = home_of(&table, *hash);
           !fill(line, tag_of(*hash), (uint32_t)(i - LOOKAHEAD)); line = line_after(&table, line))
        continue;
    if (i < end)
      __builtin_prefetch(home_of(&table, *hash = index_hash_at(&table, i)));
  }
}

/* The index is made anew from the entries, in the same memory, so growing takes no more than the
 * grown table does. */
bool table_grow(struct table *table, size_t keys) {
  size_t lines = lines_for(table, keys);
  if (lines > table->lines) {
    if (!pages_reserve(&table->index, lines * sizeof(struct line)))
      return false;
    table->lines = lines;
    table->lines_cleared = table->indexed = 0;
  }
  if (table->lines_cleared < table->lines) {
    size_t count = MIN(table->lines - table->lines_cleared, LINES_A_STEP);
    memset((struct line *)table->index.at + table->lines_cleared, 0, count * sizeof(struct line));
    table->lines_cleared += count;
    if (count == LINES_A_STEP)
      return true;
  }
  uint32_t end = MIN(table->indexed + KEYS_A_STEP, table->count);
  index_entries(*table, table->indexed, end);
  table->indexed = end;
  return true;
}

static bool reserve_entries(struct table *table, size_t keys, size_t key_bytes) {
  return pages_reserve(&table->entries, (table->count + keys + 1) * table->entry_size) &&
         pages_reserve(&table->key_bytes, table->key_bytes_used + key_bytes + SHORT_KEY_SIZE);
}

bool table_reserve(struct table *table, size_t keys, size_t key_bytes) {
  if (table->count + keys > TABLE_MAX_KEYS)
    return false;
  while (table_is_crowded(table, MAX(keys, 1)))
    if (!table_grow(table, MAX(keys, 1)))
      return false;
  return reserve_entries(table, keys, key_bytes);
}

/* What a loop is compiled for. */
struct variant {
  enum { TINY, SHORT, LONG } form;
  bool is_one_word;
};

SPECIALISED void hash_keys(const struct table *table, struct key_batch keys, uint64_t *hashes,
                           struct variant variant) {
  if (variant.form == LONG)
    table->hash_longs(keys.longs, keys.count, table->seed, hashes);
  for (size_t i = 0; variant.form != LONG && i < keys.count; i++)
    hashes[i] = variant.form == TINY ? tiny_key_hash(keys.tinies[i], table->seed)
                                     : short_key_hash(keys.shorts[i], table->seed);
}

static inline uint64_t long_key_label(struct long_key key, uint64_t hash) {
  return (hash & ~(uint64_t)UINT16_MAX) | key.size;
}

static inline bool has_label(const struct table *table, uint32_t position, struct long_key key,
                             uint64_t hash) {
  return load64(table_entry(table, position)) == long_key_label(key, hash) &&
         table_key_is_long(table, position);
}

SPECIALISED bool holds(const struct table *table, uint32_t position, struct key_batch keys,
                       size_t i, uint64_t hash, struct variant variant) {
  const uint8_t *entry = table_entry(table, position);
  if (variant.form == TINY)
    return load64(entry) == keys.tinies[i];
  if (variant.form == SHORT)
    return short_key_equal(*(const struct short_key *)entry, keys.shorts[i]);
  return has_label(table, position, keys.longs[i], hash) &&
         memcmp(keys.longs[i].bytes, table_key(table, position).bytes, keys.longs[i].size) == 0;
}

SPECIALISED uint32_t append(struct table *table, struct key_batch keys, size_t i, uint64_t hash,
                            const int64_t *identities, struct variant variant) {
  uint8_t *entry = table_entry(table, table->count);
  if (identities) /* Pages begin as zeros, which are nulls. */
    memcpy(entry + table->key_size, identities, table->entry_size - table->key_size);
  if (variant.form == TINY) {
    store64(entry, keys.tinies[i]);
  } else if (variant.form == SHORT) {
    memcpy(entry, &keys.shorts[i], SHORT_KEY_SIZE);
  } else {
    store64(entry, long_key_label(keys.longs[i], hash));
    store64(entry + 8, (uint64_t)KEY_MARK_LONG << 56 | table->key_bytes_used);
    long_key_copy((uint8_t *)table->key_bytes.at + table->key_bytes_used, keys.longs[i]);
    table->key_bytes_used += keys.longs[i].size;
  }
  return table->count++;
}

/* GCC drops a call to a function that only prefetches, unless it must be inlined. */
SPECIALISED void prefetch_entry(const struct table *table, uint32_t position) {
  __builtin_prefetch(table_entry(table, position));
  if (!table_is_tiny(table) || table->entry_size != 2 * sizeof(uint64_t))
    __builtin_prefetch(table_entry(table, position) + table->entry_size - 1);
}

/* A guess takes an equal tag for the key, and the caller checks it later. */
enum search { GUESS, CERTAIN };

SPECIALISED uint32_t probe(struct table *table, struct key_batch keys, size_t i, uint64_t hash,
                           const int64_t *identities, struct variant variant, enum search search) {
  for (struct line *line = home_of(table, hash);; line = line_after(table, line)) {
    for (unsigned slots = slots_with(line, tag_of(hash)); slots; slots &= slots - 1) {
      uint32_t position = line->positions[__builtin_ctz(slots)];
      prefetch_entry(table, position);
      if (search == GUESS || holds(table, position, keys, i, hash, variant))
        return position;
    }
    if (fill(line, tag_of(hash), table->count))
      return append(table, keys, i, hash, identities, variant);
  }
}

/* Looks at each key's home line alone, with no branch on what it finds there. Lists the keys that
 * are new or lie further on, and returns how many. */
SPECIALISED size_t guess_at_home(const struct table *table, const uint64_t *hashes, size_t count,
                                 uint32_t *positions, uint16_t *missed, bool is_far) {
  for (size_t i = 0; is_far && i < MIN(count, LOOKAHEAD); i++)
    __builtin_prefetch(home_of(table, hashes[i]));
  size_t misses = 0;
  for (size_t i = 0; i < count; i++) {
    const struct line *line = home_of(table, hashes[i]);
    unsigned slots = slots_with(line, tag_of(hashes[i]));
    positions[i] = line->positions[__builtin_ctz(slots | 1U << (SLOTS_A_LINE - 1))];
    missed[misses] = (uint16_t)i;
    misses += !slots;
    if (is_far) {
      if (i + LOOKAHEAD < count)
        __builtin_prefetch(home_of(table, hashes[i + LOOKAHEAD]));
      __builtin_prefetch(line + (!slots & (line->used == SLOTS_A_LINE)));
      prefetch_entry(table, positions[i]);
    }
  }
  return misses;
}

/* An entry leads to its key's bytes, so those are fetched in one pass and compared in the next. */
SPECIALISED void check_long_guesses(struct table *table, struct key_batch keys,
                                    const uint64_t *hashes, uint32_t *positions,
                                    const int64_t *identities, struct variant variant) {
  const uint8_t *held[TABLE_BATCH];
  for (size_t i = 0; i < keys.count; i++) {
    if (UNLIKELY(!has_label(table, positions[i], keys.longs[i], hashes[i])))
      positions[i] = probe(table, keys, i, hashes[i], identities, variant, CERTAIN);
    held[i] = table_key(table, positions[i]).bytes;
    __builtin_prefetch(held[i]);
    __builtin_prefetch(held[i] + keys.longs[i].size - 1);
  }
  for (size_t i = 0;
       (i += long_keys_count_equal(keys.longs + i, held + i, keys.count - i)) < keys.count; i++)
    positions[i] = probe(table, keys, i, hashes[i], identities, variant, CERTAIN);
}

SPECIALISED void find(struct table *shared, struct key_batch keys, uint32_t *positions,
                      struct variant variant) {
  struct table table = *shared; /* A copy that no store can alias stays in registers. */
  table.key_size = variant.form == TINY ? TINY_KEY_SIZE : SHORT_KEY_SIZE;
  if (variant.is_one_word)
    table.entry_size = table.key_size + sizeof(int64_t);
  int64_t of_narrow[MAX_WORDS];
  for (size_t i = 0; i < (variant.is_one_word ? 1 : table.schema->words); i++)
    of_narrow[i] = op_identity(table.schema->ops[i]);
  const int64_t *identities = variant.is_one_word || !table.is_wide ? of_narrow : NULL;

  uint64_t hashes[TABLE_BATCH];
  hash_keys(&table, keys, hashes, variant);
  bool is_far = table_memory(&table) > NEAR_SIZE;
  uint16_t missed[TABLE_BATCH];
  size_t misses = is_far ? guess_at_home(&table, hashes, keys.count, positions, missed, true)
                         : guess_at_home(&table, hashes, keys.count, positions, missed, false);
  for (const uint16_t *i = missed; i < missed + misses; i++)
    positions[*i] = probe(&table, keys, *i, hashes[*i], identities, variant, GUESS);
  if (variant.form == LONG)
    check_long_guesses(&table, keys, hashes, positions, identities, variant);
  for (size_t i = 0; variant.form != LONG && i < keys.count; i++)
    if (UNLIKELY(!holds(&table, positions[i], keys, i, hashes[i], variant)))
      positions[i] = probe(&table, keys, i, hashes[i], identities, variant, CERTAIN);
  shared->count = shared->indexed = table.count;
  shared->key_bytes_used = table.key_bytes_used;
}

void table_find(struct table *table, struct key_batch keys, uint32_t *positions) {
  bool is_one_word = !table->is_wide && table->schema->words == 1;
  if (keys.longs && is_one_word)
    find(table, keys, positions, (struct variant){LONG, true});
  else if (keys.longs)
    find(table, keys, positions, (struct variant){LONG, false});
  else if (keys.shorts && is_one_word)
    find(table, keys, positions, (struct variant){SHORT, true});
  else if (keys.shorts)
    find(table, keys, positions, (struct variant){SHORT, false});
  else if (is_one_word)
    find(table, keys, positions, (struct variant){TINY, true});
  else
    find(table, keys, positions, (struct variant){TINY, false});
}

bool table_look_up(const struct table *table, struct long_key key, uint32_t *position) {
  struct short_key short_key = {0};
  uint64_t tiny = 0;
  struct variant variant = {.form = record_short_key(&short_key, key) ? SHORT : LONG};
  if (!table->count ||
      (table_is_tiny(table) && (variant.form == LONG || !tiny_key_from(&tiny, short_key))))
    return false;
  variant.form = table_is_tiny(table) ? TINY : variant.form;
  struct key_batch keys = {&short_key, &key, 1, &tiny};
  uint64_t hash;
  hash_keys(table, keys, &hash, variant);
  for (struct line *line = home_of(table, hash);; line = line_after(table, line)) {
    for (unsigned slots = slots_with(line, tag_of(hash)); slots; slots &= slots - 1) {
      *position = line->positions[__builtin_ctz(slots)];
      if (holds(table, *position, keys, 0, hash, variant))
        return true;
    }
    if (line->used < SLOTS_A_LINE)
      return false;
  }
}

bool table_append(struct table *table, struct long_key key, const int64_t *words) {
  struct short_key short_key;
  struct variant variant = {.form = record_short_key(&short_key, key) ? SHORT : LONG};
  if (!reserve_entries(table, 1, key.size))
    return false;
  append(table, (struct key_batch){&short_key, &key, .count = 1}, 0, 0, words, variant);
  return true;
}

void table_fingerprints(const struct table *table, size_t first, size_t count,
                        uint64_t *fingerprints) {
  struct long_key longs[TABLE_BATCH];
  uint64_t of_longs[TABLE_BATCH];
  uint16_t places[TABLE_BATCH];
  size_t long_count = 0;
  for (size_t i = 0; i < count; i++) {
    if (table_key_is_long(table, first + i)) {
      places[long_count] = (uint16_t)i;
      longs[long_count++] = table_key(table, first + i);
    } else {
      fingerprints[i] = short_key_hash(table_short_key(table, first + i), FINGERPRINT_SEED);
    }
  }
  if (long_count)
    long_key_fingerprints(longs, long_count, of_longs);
  for (size_t i = 0; i < long_count; i++)
    fingerprints[places[i]] = of_longs[i];
}
