#include "core/task/send/packer.h"

#include "core/agg/digest.h"
#include "core/agg/parts.h"
#include "core/agg/wide.h"
#include "core/wire/frame.h"
#include "core/wire/record.h"
#include "core/wire/slot_key.h"
#include "core/wire/wide_record.h"

enum { SORT_BATCH = 256, MIN_DEPTH = 8, QUEUE_SLOTS = ROW_SLOTS / 4 };

void packer_init(struct packer *packer, const struct packing_terms *terms,
                 const struct schema *schema, uint32_t partition, uint32_t partitions,
                 struct block_queue *out) {
  *packer =
      (struct packer){.terms = terms,
                      .neutral = digest_neutral(schema->ops[0]),
                      .depth = MAX(MIN(4 * WINDOW_SIZE / partitions, WINDOW_SIZE), MIN_DEPTH)};
  scatter_init(&packer->records,
               (struct scatter_terms){schema, partition, terms->shards,
                                      scatter_block_size((size_t)partitions * terms->shards)},
               out);
  packer_update(packer);
}

void packer_free(struct packer *packer) {
  free(packer->waiting);
  scatter_free(&packer->records);
}

static ask_layout layout_of(struct row_format format) {
  return (ask_layout){.singles = format.singles, .pairs = format.pairs, .quads = format.quads};
}

static inline uint8_t *waiting_at(const struct packer *packer, unsigned slot, uint32_t row,
                                  unsigned width) {
  return packer->waiting + 8 * packer->depth * slot + row * (4 * width + 4);
}

SPECIALISED uint8_t *copy_groups(const struct packer *packer, uint8_t *out, uint32_t bits,
                                 uint32_t row, unsigned width) {
  for (; bits; bits &= bits - 1, out += 4 * width + 4)
    memcpy(out, waiting_at(packer, __builtin_ctz(bits), row, width), 4 * width + 4);
  return out;
}

static struct block *new_block(struct packer *packer, size_t capacity) {
  struct block *block = block_new(BLOCK_ROWS, capacity);
  packer->out_of_memory |= !block;
  if (!block)
    return NULL;
  block->digest = packer->waiting_digest;
  block->partition = packer->records.terms.partition;
  block->layout = layout_of(packer->format);
  block->is_uniform = packer->format.is_uniform;
  block->has_negative = packer->has_negative;
  block->size_as_records = packer->size_as_records;
  packer->waiting_digest = packer->size_as_records = 0;
  packer->has_negative = false;
  return block;
}

static unsigned queue_of_width(unsigned width) {
  return width / 2 * QUEUE_SLOTS;
}

/* Values take as many bytes as the largest of the row needs. */
static unsigned halvings_for(const uint8_t *groups, uint32_t count, unsigned width) {
  uint32_t bits = 0;
  for (uint32_t i = 0; i < count; i++) {
    int32_t value = (int32_t)load_be32(groups + i * (4 * width + 4) + 4 * width);
    bits |= (uint32_t)(value ^ value >> 31);
  }
  return (bits <= INT16_MAX) + (bits <= INT8_MAX);
}

SPECIALISED uint8_t *write_uniform_rows(const struct packer *packer, uint8_t *out, uint32_t tuples,
                                        unsigned width) {
  for (uint32_t first = 0, count; first < tuples; first += count) {
    const uint8_t *in = waiting_at(packer, queue_of_width(width), first, width);
    count = MIN(tuples - first, ROW_SLOTS / width);
    unsigned halvings = halvings_for(in, count, width), value_size = 4 >> halvings;
    store_be32(out + ROW_EPOCH_AT,
               (1 + width / 2) << ROW_WIDTH_SHIFT | halvings << ROW_HALVINGS_SHIFT);
    store_be32(out + ROW_BITMAP_AT, heads_of_width(width) >> (ROW_SLOTS - count * width));
    out += ROW_HEADER_SIZE;
    for (uint32_t i = 0; i < count; i++, in += 4 * width + 4, out += 4 * width + value_size) {
      memcpy(out, in, 4 * width);
      store32(out + 4 * width, load32(in + 4 * width) >> (32 - 8 * value_size));
    }
  }
  return out;
}

static void flush_uniform_rows(struct packer *packer) {
  uint32_t singles = packer->queued[queue_of_width(1)], pairs = packer->queued[queue_of_width(2)],
           quads = packer->queued[queue_of_width(4)];
  size_t most_rows = (singles + 2 * pairs + 4 * quads) / ROW_SLOTS + WIDTHS;
  struct block *block =
      singles + pairs + quads
          ? new_block(packer, most_rows * ROW_HEADER_SIZE + 8 * singles + 12 * pairs + 20 * quads)
          : NULL;
  memset(packer->queued, 0, sizeof packer->queued);
  if (!block)
    return;
  uint8_t *out = write_uniform_rows(packer, block->bytes, singles, 1);
  out = write_uniform_rows(packer, out, pairs, 2);
  block->size = (uint32_t)(write_uniform_rows(packer, out, quads, 4) - block->bytes);
  block->tuples = singles + pairs + quads;
  /* The replay log counts only what is used. */
  struct block *shrunk = realloc(block, sizeof *block + block->size + BLOCK_SLACK);
  block_queue_push(packer->records.out, shrunk ? shrunk : block);
}

/* Row n takes the nth tuple of each group's queue. */
static void flush_laid_out_rows(struct packer *packer) {
  const struct geometry *geometry = &packer->geometry;
  uint32_t ending_at[WINDOW_SIZE + 1] = {0};
  uint32_t rows = 0, tuples = 0, size = 0;
  for (uint32_t bits = geometry->all_heads; bits; bits &= bits - 1) {
    unsigned slot = __builtin_ctz(bits);
    uint32_t queued = packer->queued[slot];
    packer->queued[slot] = 0;
    ending_at[queued] |= 1U << slot;
    rows = MAX(rows, queued);
    tuples += queued;
    size += queued * (4 * geometry_width_at(geometry, slot) + 4);
  }
  size += rows * ROW_HEADER_SIZE;
  struct block *block = rows ? new_block(packer, size) : NULL;
  if (!block)
    return;
  uint8_t *out = block->bytes;
  uint32_t bitmap = geometry->all_heads;
  for (uint32_t row = 0; row < rows; row++) {
    bitmap &= ~ending_at[row];
    store_be32(out + ROW_EPOCH_AT, 0);
    store_be32(out + ROW_BITMAP_AT, bitmap);
    out = copy_groups(packer, out + ROW_HEADER_SIZE, bitmap & geometry->heads[0], row, 1);
    out = copy_groups(packer, out, bitmap & geometry->heads[1], row, 2);
    out = copy_groups(packer, out, bitmap & geometry->heads[2], row, 4);
  }
  block->size = size;
  block->tuples = tuples;
  block_queue_push(packer->records.out, block);
}

static void flush_rows(struct packer *packer) {
  (packer->format.is_uniform ? flush_uniform_rows : flush_laid_out_rows)(packer);
}

/* That of the record which the receiver will make of it. */
static uint64_t digest_of_part(const struct short_tuple *part, const struct schema *schema) {
  struct short_key key;
  int64_t words[2 * MOST_PARTS];
  return part_widen(part, schema, &key, words) ? digest_term(short_key_hash(key, FINGERPRINT_SEED),
                                                             (int64_t)digest_of_wide(words, schema))
                                               : 0;
}

SPECIALISED void enqueue(struct packer *packer, const struct short_tuple *tuples,
                         const uint8_t *chosen, size_t count, unsigned width) {
  const struct geometry geometry = packer->geometry;
  const struct schema *schema = packer->records.terms.schema;
  bool is_uniform = packer->format.is_uniform, has_parts = schema_has_parts(schema);
  uint32_t depth =
      is_uniform ? packer->depth * QUEUE_SLOTS / ROW_SLOTS * (ROW_SLOTS / width) : packer->depth;
  for (size_t i = 0; i < count; i++) {
    const struct short_tuple *tuple = &tuples[chosen[i]];
    uint8_t encoded[SHORT_KEY_SIZE];
    if (UNLIKELY(!slot_key_encode(encoded, tuple->key, width))) {
      MARK("sender: key that looks blank");
      scatter_add_row_tuples(&packer->records, tuple, 1);
      continue;
    }
    unsigned slot = is_uniform ? queue_of_width(width) : slot_key_slot(&geometry, encoded, width);
    uint32_t row = packer->queued[slot]++;
    uint8_t *out = waiting_at(packer, slot, row, width);
    memcpy(out, encoded, 4 * width);
    store_be32(out + 4 * width, (uint32_t)tuple->value);
    packer->waiting_digest += has_parts ? digest_of_part(tuple, schema)
                                        : digest_term(short_key_hash(tuple->key, FINGERPRINT_SEED),
                                                      tuple->value - packer->neutral);
    packer->has_negative |= tuple->value < 0;
    packer->size_as_records +=
        has_parts ? 0 : record_size(short_key_size(tuple->key), &tuple->value, 1);
    if (UNLIKELY(row + 1 == depth))
      flush_rows(packer);
  }
}

/* The digest cannot see what a switch does to the key of a neutral value. */
static inline bool value_fits(int64_t value, uint32_t largest_value, int64_t neutral) {
  return (magnitude(value) <= largest_value) & (value != neutral);
}

/* Sorts by width first: a branch on each key's size would be mispredicted on most text. */
static void add_batch(struct packer *packer, const struct short_tuple *tuples, size_t count) {
  const struct geometry geometry = packer->geometry;
  uint32_t largest_value = packer->format.largest_value;
  uint8_t singles[SORT_BATCH], pairs[SORT_BATCH], quads[SORT_BATCH], others[SORT_BATCH];
  size_t single_count = 0, pair_count = 0, quad_count = 0, other_count = 0;
  for (size_t i = 0; i < count; i++) {
    bool fits = value_fits(tuples[i].value, largest_value, packer->neutral);
    unsigned width = slot_key_width(&geometry, tuples[i].key) * fits;
    singles[single_count] = pairs[pair_count] = quads[quad_count] = others[other_count] = i;
    single_count += width == 1;
    pair_count += width == 2;
    quad_count += width == 4;
    other_count += width == 0;
  }
  enqueue(packer, tuples, singles, single_count, 1);
  enqueue(packer, tuples, pairs, pair_count, 2);
  enqueue(packer, tuples, quads, quad_count, 4);
  for (size_t i = 0; i < other_count; i++)
    scatter_add_row_tuples(&packer->records, &tuples[others[i]], 1);
}

void packer_change_format(struct packer *packer, struct row_format format) {
  packer_flush(packer);
  packer->format = format;
  packer->geometry = geometry_of(layout_of(format));
  packer->records.is_bypass = format.largest_value != 0;
}

static void add_to_rows(struct packer *packer, const struct short_tuple *tuples, size_t count) {
  if (count && !packer->waiting && !(packer->waiting = malloc(8 * packer->depth * ROW_SLOTS))) {
    packer->out_of_memory = true;
    return;
  }
  for (size_t first = 0; first < count; first += SORT_BATCH)
    add_batch(packer, tuples + first, MIN(count - first, SORT_BATCH));
}

/* All of its parts or none, since a record for the rest would be as long as one for the whole. */
static bool add_in_parts(struct packer *packer, struct long_key key, const int64_t *words,
                         const int64_t *narrow) {
  struct short_tuple parts[MOST_PARTS];
  size_t count = parts_split(parts, key, words, packer->records.terms.schema);
  for (size_t i = 0; i < count; i++)
    if (!value_fits(parts[i].value, packer->format.largest_value, 0) ||
        !slot_key_width(&packer->geometry, parts[i].key))
      return false;
  if (!count)
    return false;
  const struct schema *schema = packer->records.terms.schema;
  uint8_t record[SHORT_KEY_SIZE + MOST_PARTS * 32 + BLOCK_SLACK];
  packer->size_as_records += narrow
                                 ? record_size(key.size, narrow, schema->words)
                                 : (size_t)(wide_record_write(record, key, schema, words) - record);
  add_to_rows(packer, parts, count);
  return true;
}

static bool takes_parts(const struct packer *packer) {
  return packer->format.largest_value && schema_has_parts(packer->records.terms.schema);
}

void packer_add_narrow(struct packer *packer, struct short_key key, uint64_t fingerprint,
                       const int64_t *words) {
  if (takes_parts(packer)) {
    int64_t wide[MAX_WIDE_SIZE];
    wide_from_narrow(wide, words, packer->records.terms.schema);
    if (add_in_parts(packer, short_key_bytes(&key), wide, words))
      return;
  }
  scatter_add_short(&packer->records, key, fingerprint, words);
}

void packer_add_wide(struct packer *packer, struct long_key key, uint64_t fingerprint,
                     const int64_t *words) {
  if (!takes_parts(packer) || !add_in_parts(packer, key, words, NULL))
    scatter_add_wide(&packer->records, key, fingerprint, words);
}

void packer_add_entry(struct packer *packer, const struct table *table, size_t position,
                      uint64_t fingerprint) {
  const int64_t *words = table_words(table, position);
  if (table->is_wide)
    packer_add_wide(packer, table_key(table, position), fingerprint, words);
  else if (table_key_is_long(table, position))
    scatter_add_long(&packer->records, table_key(table, position), fingerprint, words);
  else
    packer_add_narrow(packer, table_short_key(table, position), fingerprint, words);
}

void packer_add_tuples(struct packer *packer, const struct short_tuple *tuples, size_t count) {
  if (!packer->format.largest_value)
    scatter_add_tuples(&packer->records, tuples, count);
  else if (!takes_parts(packer))
    add_to_rows(packer, tuples, count);
  else
    for (const struct short_tuple *tuple = tuples; tuple < tuples + count; tuple++)
      packer_add_narrow(packer, tuple->key, short_key_hash(tuple->key, FINGERPRINT_SEED),
                        &tuple->value);
}

void packer_flush(struct packer *packer) {
  flush_rows(packer);
  scatter_flush(&packer->records);
}
