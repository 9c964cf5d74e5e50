#include "core/agg/table.h"

#include "core/agg/op.h"
#include "core/wire/record.h"

#if defined(__SSE2__)
#include <emmintrin.h>
#endif

enum { SLOTS_A_LINE = 8, LINES_A_RUN = 128, LINES_A_STEP = 4096 };
enum { MIN_INDEX_SIZE = LINES_A_RUN * SLOTS_A_LINE, LOOKAHEAD = 64 };

/* A cache line of the index, which fills from the front. A tag is 31 bits of a hash under a set
 * bit, and its low bits are its home.
 */
struct line {
  uint32_t tags[SLOTS_A_LINE], positions[SLOTS_A_LINE];
};

/* A bit for each slot with this tag. How far a key lies from home must not be a branch. */
static inline unsigned slots_with(const struct line *line, uint32_t tag) {
#if defined(__SSE2__)
  const __m128i *tags = (const __m128i *)line->tags, sought = _mm_set1_epi32((int)tag);
  __m128i equal =
      _mm_packs_epi32(_mm_cmpeq_epi32(tags[0], sought), _mm_cmpeq_epi32(tags[1], sought));
  return (unsigned)_mm_movemask_epi8(_mm_packs_epi16(equal, _mm_setzero_si128()));
#else
  unsigned slots = 0;
  for (unsigned i = 0; i < SLOTS_A_LINE; i++)
    slots |= line->tags[i] == tag ? 1U << i : 0;
  return slots;
#endif
}

static inline uint32_t tag_of(uint64_t hash) {
  return (uint32_t)(hash >> 32) | UINT32_C(1) << 31;
}

/* Returns false if the line is full. */
static inline bool fill(struct line *line, uint32_t tag, uint32_t position) {
  unsigned blanks = slots_with(line, 0);
  if (!blanks)
    return false;
  line->tags[__builtin_ctz(blanks)] = tag;
  line->positions[__builtin_ctz(blanks)] = position;
  return true;
}

void table_init(struct table *table, struct hash_seed seed, const struct schema *schema,
                bool is_wide) {
  size_t entry_size = sizeof(struct table_entry) + schema_size(schema, is_wide) * sizeof(int64_t);
  *table = (struct table){seed, schema, entry_size, .is_wide = is_wide};
}

void table_free_index(struct table *table) {
  pages_free(&table->index);
  table->index_size = table->lines_moved = table->lines_to_move = 0;
}

void table_free(struct table *table) {
  table_free_index(table);
  pages_free(&table->entries);
  pages_free(&table->key_bytes);
  arena_free(&table->arena);
  table->count = 0;
  table->key_bytes_used = 0;
}

static inline struct line *line_at(const struct table *table, size_t at) {
  return (struct line *)table->index.at + (at & (table->index_size / SLOTS_A_LINE - 1));
}

/* Past a load of 3/4, too many keys lie a line away from home. */
static size_t index_size_for(const struct table *table, size_t more_keys) {
  size_t size = MAX(table->index_size, MIN_INDEX_SIZE);
  while (4 * (table->count + more_keys) > 3 * size)
    size *= 2;
  return size;
}

size_t table_memory(const struct table *table) {
  return table->index_size * sizeof(uint64_t) + table->count * table->entry_size +
         table->key_bytes_used + table->arena.size;
}

size_t table_memory_after(const struct table *table, size_t keys, size_t key_bytes) {
  return table_memory(table) + keys * table->entry_size + key_bytes +
         (index_size_for(table, keys) - table->index_size) * sizeof(uint64_t);
}

bool table_is_crowded(const struct table *table, size_t keys) {
  return table->lines_moved < table->lines_to_move ||
         index_size_for(table, keys) > table->index_size;
}

/* Empties a run of lines, and puts their slots back from their new homes. Returns whether all
 * were full, so that slots may have spilled past them. */
static bool move_run(const struct table *table, struct line *run) {
  /* Gathering first spares a branch that cannot be predicted. Lines take turns, since a slot that
   * was just filled is slow to read with its neighbours. */
  uint32_t tags[MIN_INDEX_SIZE], positions[MIN_INDEX_SIZE];
  size_t count = 0;
  for (size_t slot = 0; slot < SLOTS_A_LINE; slot++) {
    for (size_t i = 0; i < LINES_A_RUN; i++) {
      tags[count] = run[i].tags[slot];
      positions[count] = run[i].positions[slot];
      count += tags[count] != 0;
    }
  }
  memset(run, 0, LINES_A_RUN * sizeof *run);
  for (size_t i = 0; i < count; i++)
    for (size_t at = tags[i]; !fill(line_at(table, at), tags[i], positions[i]); at++)
      continue;
  return count == MIN_INDEX_SIZE;
}

/* The index doubles in place, and needs no entry: a slot's home stays, or moves up by the old size.
 * Slots that had wrapped round the old end spill into the new half, so they move a second time. */
bool table_grow(struct table *table) {
  size_t old_lines = table->index_size / SLOTS_A_LINE;
  if (table->lines_moved == table->lines_to_move) {
    size_t size = MAX(2 * table->index_size, MIN_INDEX_SIZE);
    if (!pages_reserve(&table->index, size * sizeof(uint64_t)))
      return false;
    table->index_size = size;
    table->lines_moved = 0;
    table->lines_to_move = old_lines ? old_lines + LINES_A_RUN : 0;
  }
  size_t half = table->index_size / SLOTS_A_LINE / 2, end = table->lines_moved + LINES_A_STEP;
  if (table->lines_moved < half)
    pages_touch(&table->index, (half + table->lines_moved) * sizeof(struct line),
                (half + MIN(end, half)) * sizeof(struct line));
  for (; table->lines_moved < MIN(end, table->lines_to_move); table->lines_moved += LINES_A_RUN)
    if (move_run(table, line_at(table, table->lines_moved)))
      table->lines_to_move =
          MAX(table->lines_to_move, table->lines_moved + 2 * (size_t)LINES_A_RUN);
  return true;
}

static bool reserve_entries(struct table *table, size_t keys, size_t key_bytes) {
  return pages_reserve(&table->entries, (table->count + keys + 1) * table->entry_size) &&
         pages_reserve(&table->key_bytes, table->key_bytes_used + key_bytes + SHORT_KEY_SIZE);
}

bool table_reserve(struct table *table, size_t keys, size_t key_bytes) {
  if (table->count + keys > TABLE_MAX_KEYS)
    return false;
  while (table_is_crowded(table, keys))
    if (!table_grow(table))
      return false;
  return reserve_entries(table, keys, key_bytes);
}

/* What a loop is compiled for. */
struct variant {
  bool is_long, is_one_word;
};

/* Four pieces, which may overlap, cover most long keys with no branch on their size. */
static inline bool are_equal(const uint8_t *one, const uint8_t *other, size_t size) {
  typedef uint64_t piece __attribute__((vector_size(16), aligned(1), may_alias));
  if (size < sizeof(piece) || size > 4 * sizeof(piece))
    return memcmp(one, other, size) == 0;
  piece difference = {0};
  for (size_t i = 0; i < 4; i++) {
    size_t at = MIN(i * sizeof(piece), size - sizeof(piece));
    difference |= *(const piece *)(one + at) ^ *(const piece *)(other + at);
  }
  return !(difference[0] | difference[1]);
}

SPECIALISED bool holds(const struct table *table, uint32_t position, struct key_batch keys,
                       size_t i, struct variant variant) {
  const struct table_entry *entry = table_entry(table, position);
  if (!variant.is_long)
    return short_key_equal(entry->key, keys.shorts[i]);
  struct long_key held = table_key(table, entry);
  return held.size == keys.longs[i].size && are_equal(held.bytes, keys.longs[i].bytes, held.size);
}

SPECIALISED uint32_t append(struct table *table, struct key_batch keys, size_t i,
                            const int64_t *identities, struct variant variant) {
  struct table_entry *entry = table_entry(table, table->count);
  if (identities) /* Pages begin as zeros, which are nulls. */
    memcpy(entry->words, identities, table->entry_size - sizeof *entry);
  if (variant.is_long) {
    struct long_key key = keys.longs[i];
    entry->key =
        (struct short_key){table->key_bytes_used, (uint64_t)KEY_MARK_LONG << 56 | key.size};
    memcpy((uint8_t *)table->key_bytes.at + table->key_bytes_used, key.bytes, key.size);
    table->key_bytes_used += key.size;
  } else {
    entry->key = keys.shorts[i];
  }
  return table->count++;
}

#define FURTHER_ON UINT32_MAX

/* A guess takes an equal tag for the key, and the caller checks it later. */
enum search { GUESS_AT_HOME, GUESS, CERTAIN };

SPECIALISED uint32_t probe(struct table *table, uint32_t tag, struct key_batch keys, size_t i,
                           const int64_t *identities, struct variant variant, enum search search) {
  for (size_t at = tag;; at++) {
    struct line *line = line_at(table, at);
    for (unsigned slots = slots_with(line, tag); slots; slots &= slots - 1) {
      uint32_t position = line->positions[__builtin_ctz(slots)];
      __builtin_prefetch(table_entry(table, position));
      __builtin_prefetch((uint8_t *)table_entry(table, position + 1) - 1);
      if (search != CERTAIN || holds(table, position, keys, i, variant))
        return position;
    }
    if (fill(line, tag, table->count))
      return append(table, keys, i, identities, variant);
    if (search == GUESS_AT_HOME) {
      __builtin_prefetch(line_at(table, at + 1));
      return FURTHER_ON;
    }
  }
}

SPECIALISED void find(struct table *shared, struct key_batch keys, uint32_t *positions,
                      struct variant variant) {
  struct table table = *shared; /* A copy that no store can alias stays in registers. */
  if (variant.is_one_word)
    table.entry_size = sizeof(struct short_tuple);
  int64_t of_narrow[MAX_WORDS];
  for (size_t i = 0; i < (variant.is_one_word ? 1 : table.schema->words); i++)
    of_narrow[i] = op_identity(table.schema->ops[i]);
  const int64_t *identities = variant.is_one_word || !table.is_wide ? of_narrow : NULL;
  uint32_t tags[TABLE_BATCH];
  for (size_t i = 0; i < keys.count; i++) {
    uint64_t hash = variant.is_long ? long_key_hash(keys.longs[i], table.seed)
                                    : short_key_hash(keys.shorts[i], table.seed);
    tags[i] = tag_of(hash);
    if (i < LOOKAHEAD)
      __builtin_prefetch(line_at(&table, tags[i]));
  }
  uint16_t displaced[TABLE_BATCH];
  size_t count = 0;
  for (size_t i = 0; i < keys.count; i++) {
    __builtin_prefetch(line_at(&table, tags[MIN(i + LOOKAHEAD, keys.count - 1)]));
    positions[i] = probe(&table, tags[i], keys, i, identities, variant, GUESS_AT_HOME);
    if (UNLIKELY(positions[i] == FURTHER_ON))
      displaced[count++] = (uint16_t)i;
  }
  for (const uint16_t *i = displaced; i < displaced + count; i++)
    positions[*i] = probe(&table, tags[*i], keys, *i, identities, variant, GUESS);
  for (size_t i = 0; variant.is_long && i < keys.count; i++) {
    struct long_key held = table_key(&table, table_entry(&table, positions[i]));
    __builtin_prefetch(held.bytes);
    __builtin_prefetch(held.bytes + held.size - 1);
  }
  for (size_t i = 0; i < keys.count; i++)
    if (UNLIKELY(!holds(&table, positions[i], keys, i, variant)))
      positions[i] = probe(&table, tags[i], keys, i, identities, variant, CERTAIN);
  shared->count = table.count;
  shared->key_bytes_used = table.key_bytes_used;
}

void table_find(struct table *table, struct key_batch keys, uint32_t *positions) {
  if (keys.longs)
    find(table, keys, positions, (struct variant){.is_long = true});
  else if (table->entry_size == sizeof(struct short_tuple))
    find(table, keys, positions, (struct variant){.is_one_word = true});
  else
    find(table, keys, positions, (struct variant){0});
}

struct table_entry *table_twin(const struct table *table, const struct table *other,
                               const struct table_entry *entry) {
  struct long_key key = table_key(other, entry);
  struct variant variant = {.is_long = table_key_is_long(entry)};
  uint32_t tag = tag_of(table_hash(other, entry, table->seed));
  for (size_t at = tag;; at++) {
    const struct line *line = line_at(table, at);
    for (unsigned slots = slots_with(line, tag); slots; slots &= slots - 1) {
      uint32_t position = line->positions[__builtin_ctz(slots)];
      if (table_key_is_long(table_entry(table, position)) == variant.is_long &&
          holds(table, position, (struct key_batch){&entry->key, &key, 1}, 0, variant))
        return table_entry(table, position);
    }
    if (slots_with(line, 0))
      return NULL;
  }
}

bool table_append(struct table *table, struct long_key key, const int64_t *words) {
  struct short_key short_key;
  struct variant variant = {.is_long = !record_short_key(&short_key, key)};
  if (!reserve_entries(table, 1, key.size))
    return false;
  append(table, (struct key_batch){&short_key, &key, 1}, 0, words, variant);
  return true;
}
