#include "core/columns/key_codec.h"

enum { MOST_NUMBER_SIZE = 2 + sizeof(int128), MOST_SIZE_HEAD = 3, KEYS_SLACK = 32 };

enum field_coding field_coding_of(const struct query *query, enum type_kind kind) {
  bool has_bytes = kind >= KIND_STRING || kind == KIND_NULL;
  if (!query->is_table)
    return has_bytes               ? FIELD_PLAIN_BYTES
           : kind <= KIND_UNSIGNED ? FIELD_PLAIN_INTEGER
                                   : FIELD_NUMBER;
  return !has_bytes ? FIELD_NUMBER : query->key_count > 1 ? FIELD_SIZED_BYTES : FIELD_ONLY_BYTES;
}

static inline uint8_t *write_integer(uint8_t *out, int64_t integer) {
  uint64_t encoded = (uint64_t)integer << 1 ^ (uint64_t)(integer >> 63);
  unsigned size = significant_bytes(encoded);
  *out = (uint8_t)size;
  store64(out + 1, encoded);
  return out + 1 + size;
}

/* Without the zeros at the end of its fraction. */
static uint8_t *write_decimal(uint8_t *out, int128 mantissa, int places) {
  for (; places && (mantissa == (int64_t)mantissa ? (int64_t)mantissa % 10 : mantissa % 10) == 0;
       places--)
    mantissa = mantissa == (int64_t)mantissa ? (int64_t)mantissa / 10 : mantissa / 10;
  unsigned size = significant_bytes(zigzag(mantissa));
  out[0] = (uint8_t)(size | (places ? FIELD_HAS_PLACES : 0));
  out[1] = (uint8_t)places;
  out += places ? 2 : 1;
  store128(out, zigzag(mantissa));
  return out + size;
}

SPECIALISED uint8_t *write_bytes(uint8_t *out, struct long_key field, enum field_coding coding) {
  if (coding == FIELD_SIZED_BYTES) {
    *out = (uint8_t)MIN(field.size, FIELD_LONG_BYTES);
    store16(out + 1, (uint16_t)field.size);
    out += field.size < FIELD_LONG_BYTES ? 1 : 3;
  } else if (coding == FIELD_ONLY_BYTES && field.size && *field.bytes == FIELD_NULL) {
    *out++ = FIELD_NULL;
  }
  return copy_bytes(out, field.bytes, field.size);
}

/* `ends` are the keys' so far. */
static void write_column(uint8_t *bytes, uint32_t *restrict ends, const struct vector *vector,
                         size_t rows, enum field_coding coding) {
#define FOR_EACH_FIELD(write)                                                                      \
  for (size_t i = 0, count = vector->count; i < count; i++) {                                      \
    uint32_t *end = &ends[places ? places[i] : i];                                                 \
    uint8_t *out = bytes + *end;                                                                   \
    *end = (uint32_t)((write)-bytes);                                                              \
  }
  const uint16_t *places = vector->places;
  const int64_t *integers = vector->integers;
  const ask_number *numbers = vector->numbers;
  const struct long_key *fields = vector->bytes;
  for (size_t row = 0, next = 0; places && row < rows; row++)
    if (next < vector->count && places[next] == row)
      next++;
    else
      bytes[ends[row]++] = FIELD_NULL;
  if (vector->form == VECTOR_BYTES && coding == FIELD_SIZED_BYTES)
    FOR_EACH_FIELD(write_bytes(out, fields[i], FIELD_SIZED_BYTES))
  else if (vector->form == VECTOR_BYTES)
    FOR_EACH_FIELD(write_bytes(out, fields[i], coding))
  else if (coding == FIELD_PLAIN_INTEGER)
    FOR_EACH_FIELD(
        (store64(out, vector->form == VECTOR_NUMBERS ? numbers[i].low : (uint64_t)integers[i]),
         out + 8))
  else if (vector->form == VECTOR_NUMBERS)
    FOR_EACH_FIELD(write_decimal(out, number_mantissa(&numbers[i]), -numbers[i].exponent))
  else if (vector->exponent)
    FOR_EACH_FIELD(write_decimal(out, integers[i], -vector->exponent))
  else
    FOR_EACH_FIELD(write_integer(out, integers[i]))
}

/* One column of strings is a column of keys already, unless it needs an escape. */
static bool use_in_place(struct key_writer *self, const struct column *column,
                         struct selection rows, enum field_coding coding, struct key_column *keys) {
  const struct array *data = &column->data;
  if (data->storage != STORED_OFFSETS || column_has_dictionary(column) || data->validity ||
      rows.chosen || !data->bytes)
    return false;
  const uint8_t *offsets =
      (const uint8_t *)data->values + (data->offset + rows.first) * data->width;
  uint64_t base = data->width == 4 ? load32(offsets) : load64(offsets), all_sizes = 0;
  for (size_t i = 0, width = data->width; i < rows.count; i++) {
    uint64_t start = width == 4 ? load32(offsets + 4 * i) : load64(offsets + 8 * i);
    uint64_t end = width == 4 ? load32(offsets + 4 * i + 4) : load64(offsets + 8 * i + 8);
    self->starts[i] = (uint32_t)(start - base);
    self->sizes[i] = (uint32_t)(end - start);
    all_sizes |= end - start;
  }
  size_t size = (size_t)self->starts[rows.count - 1] + self->sizes[rows.count - 1];
  *keys = (struct key_column){data->bytes + base, size, self->starts, self->sizes, rows.count};
  return all_sizes <= ASK_MAX_KEY_SIZE &&
         (coding == FIELD_PLAIN_BYTES || !memchr(keys->bytes, FIELD_NULL, size));
}

static int refuse_long_key(size_t row, struct failure *failure) {
  return fail(failure, ASK_ERROR_USAGE,
              "the key of row %zu of the batch is longer than the limit of %d bytes", row,
              ASK_MAX_KEY_SIZE);
}

int keys_write(struct key_writer *self, const struct query *query, const struct inputs *inputs,
               struct selection rows, struct vector *vectors, struct key_column *keys,
               struct failure *failure) {
  const struct column *columns = inputs->columns;
  if (query->key_count == 1 &&
      use_in_place(self, columns, rows, field_coding_of(query, columns->type.kind), keys))
    return ASK_OK;
  uint32_t *ends = self->sizes, most_beside_bytes = 0, size = 0;
  memset(ends, 0, rows.count * sizeof *ends);
  for (size_t k = 0; k < query->key_count; k++) {
    struct vector *vector = &vectors[k];
    if (!vector_load(vector, &columns[k], rows))
      return refuse_index(query, k, failure);
    if (vector->places && !query->is_table)
      return fail(failure, ASK_ERROR_USAGE, "a key is null, which needs a task with named keys");
    if (vector->form == VECTOR_DOUBLES)
      vector_order_doubles(vector, true);
    most_beside_bytes += vector->form == VECTOR_BYTES ? MOST_SIZE_HEAD : MOST_NUMBER_SIZE;
    for (size_t i = 0; vector->form == VECTOR_BYTES && i < vector->count; i++)
      ends[vector_place(vector, i)] += MIN(vector->bytes[i].size, ASK_MAX_KEY_SIZE + 1);
  }
  for (size_t i = 0; i < rows.count; i++) {
    if (UNLIKELY(ends[i] > ASK_MAX_KEY_SIZE))
      return refuse_long_key(selection_row(rows, i) - inputs->first, failure);
    uint32_t most = ends[i] + most_beside_bytes;
    self->starts[i] = ends[i] = size;
    size += most;
  }
  if (!pages_reserve(&self->bytes, size + KEYS_SLACK))
    return fail_no_memory(failure);
  for (size_t k = 0; k < query->key_count; k++)
    write_column(self->bytes.at, ends, &vectors[k], rows.count,
                 field_coding_of(query, columns[k].type.kind));
  uint32_t all_sizes = 0;
  for (size_t i = 0; i < rows.count; i++)
    all_sizes |= self->sizes[i] = ends[i] - self->starts[i];
  for (size_t i = 0; all_sizes > ASK_MAX_KEY_SIZE; i++)
    if (self->sizes[i] > ASK_MAX_KEY_SIZE)
      return refuse_long_key(selection_row(rows, i) - inputs->first, failure);
  *keys =
      (struct key_column){self->bytes.at, size + KEYS_SLACK, self->starts, self->sizes, rows.count};
  return ASK_OK;
}
