#include "core/columns/vector.h"

/* Runs the statement for each `i` of the vector, with `row` as its place in the array. Rows that
 * follow each other get a loop of their own, which the compiler can vectorise. */
#define FOR_EACH_ROW(statement)                                                                    \
  do {                                                                                             \
    const size_t count = vector->count;                                                            \
    if (first == SCATTERED)                                                                        \
      for (size_t i = 0, row; i < count && (row = vector->rows[i], true); i++)                     \
        (statement);                                                                               \
    else                                                                                           \
      for (size_t i = 0, row = first; i < count; i++, row++)                                       \
        (statement);                                                                               \
  } while (0)
#define SCATTERED SIZE_MAX

static inline bool bit_at(const uint8_t *bits, size_t i) {
  return bits[i / 8] >> i % 8 & 1;
}

static bool may_have_nulls(const struct array *array, size_t first, size_t count) {
  if (array->storage == STORED_C_STRINGS || !array->validity || first == SCATTERED)
    return array->storage == STORED_C_STRINGS || array->validity;
  uint8_t all = 0xFF;
  for (size_t i = first / 8; i < (first + count + 7) / 8; i++)
    all &= array->validity[i];
  return all != 0xFF;
}

/* `first` is the first row, or SCATTERED if they are listed. Returns the same for those left. */
static size_t drop_nulls(struct vector *vector, const struct array *array, size_t first) {
  if (array->storage != STORED_NULLS && !may_have_nulls(array, first, vector->count))
    return first;
  size_t kept = 0;
  for (size_t i = 0; array->storage != STORED_NULLS && i < vector->count; i++) {
    size_t row = vector->rows[kept] = first == SCATTERED ? vector->rows[i] : first + i;
    vector->own_places[kept] = (uint16_t)vector_place(vector, i);
    kept += (!array->validity || bit_at(array->validity, row)) &
            (array->storage != STORED_C_STRINGS || ((const char *const *)array->values)[row]);
  }
  vector->places = kept < vector->count ? vector->own_places : vector->places;
  vector->count = kept;
  return SCATTERED;
}

static size_t select_rows(struct vector *vector, const struct array *array, struct selection rows) {
  vector->count = rows.count;
  vector->places = NULL;
  vector->width = array->width;
  vector->ahead =
      (uintptr_t)array->values + (array->offset + rows.first + rows.count) * array->width;
  for (size_t i = 0; rows.chosen && i < rows.count; i++)
    vector->rows[i] = array->offset + rows.first + rows.chosen[i];
  return drop_nulls(vector, array, rows.chosen ? SCATTERED : array->offset + rows.first);
}

/* Arrow does not promise that a buffer is aligned. */
static const int64_t *load_integers(struct vector *vector, const struct array *array,
                                    size_t first) {
  const uint8_t *restrict in = array->values;
  int64_t *restrict out = vector->own_integers;
  bool is_signed = array->storage == STORED_SIGNED;
  if (array->width == 8 && first != SCATTERED && (uintptr_t)in % 8 == 0)
    return (const int64_t *)in + first;
  if (array->storage == STORED_BITS)
    FOR_EACH_ROW(out[i] = bit_at(in, row));
  else if (array->width == 8)
    FOR_EACH_ROW(out[i] = (int64_t)load64(in + 8 * row));
  else if (array->width == 4)
    FOR_EACH_ROW(out[i] =
                     is_signed ? (int64_t)(int32_t)load32(in + 4 * row) : load32(in + 4 * row));
  else if (array->width == 2)
    FOR_EACH_ROW(out[i] = is_signed ? (int16_t)load16(in + 2 * row) : load16(in + 2 * row));
  else
    FOR_EACH_ROW(out[i] = is_signed ? (int8_t)in[row] : in[row]);
  return out;
}

static inline double double_at(const uint8_t *at, size_t width) {
  float single;
  double number;
  return width == sizeof single ? (memcpy(&single, at, sizeof single), single)
                                : (memcpy(&number, at, sizeof number), number);
}

static const double *load_doubles(struct vector *vector, const struct array *array, size_t first) {
  const uint8_t *restrict in = array->values;
  double *restrict out = vector->own.doubles;
  if (array->width == 8 && first != SCATTERED && (uintptr_t)in % 8 == 0)
    return (const double *)in + first;
  if (array->width == 8)
    FOR_EACH_ROW(out[i] = double_at(in + 8 * row, 8));
  else
    FOR_EACH_ROW(out[i] = double_at(in + 4 * row, 4));
  return out;
}

/* Most such columns turn out to be integers of one exponent. */
static void load_numbers(struct vector *vector, const struct column *column, size_t first) {
  const uint8_t *in = column->data.values;
  ask_number *out = vector->own.numbers;
  vector->numbers = out;
  if (column->data.storage == STORED_UNSIGNED)
    FOR_EACH_ROW((out[i] = (ask_number){.low = load64(in + 8 * row)}));
  else if (column->data.storage == STORED_SIGNED)
    FOR_EACH_ROW((out[i] = (ask_number){load64(in + 16 * row), (int64_t)load64(in + 16 * row + 8),
                                        .exponent = column->exponent}));
  else if (first == SCATTERED)
    FOR_EACH_ROW(out[i] = ((const ask_number *)in)[row]);
  else
    vector->numbers = (const ask_number *)in + first;
  const ask_number *numbers = vector->numbers;
  for (size_t i = 0; i < vector->count; i++) {
    vector->own_integers[i] = (int64_t)numbers[i].low;
    if (numbers[i].high != vector->own_integers[i] >> 63 || numbers[i].kind ||
        numbers[i].exponent != numbers->exponent) {
      vector->form = VECTOR_NUMBERS;
      return;
    }
  }
  vector->form = VECTOR_INTEGERS;
  vector->exponent = numbers->exponent;
  vector->integers = vector->own_integers;
}

static inline struct long_key bytes_of(const void *bytes, uint64_t size) {
  return (struct long_key){size ? bytes : "", (uint32_t)MIN(size, INT32_MAX)};
}

static inline struct long_key bytes_between(const uint8_t *bytes, uint64_t start, uint64_t end) {
  return bytes_of((const void *)((uintptr_t)bytes + start), end - start);
}

/* A view has its size, and then up to 12 bytes, or 4 of them, a buffer's number and an offset. */
static inline struct long_key bytes_of_view(const uint8_t *view, const void *const *buffers) {
  uint32_t size = load32(view);
  return bytes_of(
      size <= 12 ? view + 4 : (const uint8_t *)buffers[load32(view + 8)] + load32(view + 12), size);
}

static const struct long_key *load_bytes(struct vector *vector, const struct array *array,
                                         size_t first) {
  const uint8_t *in = array->values, *bytes = array->bytes;
  const ask_text *texts = array->values;
  const char *const *strings = array->values;
  struct long_key *restrict out = vector->own.bytes;
  if (array->storage == STORED_OFFSETS && array->width == 4)
    FOR_EACH_ROW(out[i] = bytes_between(bytes, load32(in + 4 * row), load32(in + 4 * row + 4)));
  else if (array->storage == STORED_OFFSETS)
    FOR_EACH_ROW(out[i] = bytes_between(bytes, load64(in + 8 * row), load64(in + 8 * row + 8)));
  else if (array->storage == STORED_FIXED)
    FOR_EACH_ROW(out[i] = bytes_between(in, row * array->width, (row + 1) * array->width));
  else if (array->storage == STORED_VIEWS)
    FOR_EACH_ROW(out[i] = bytes_of_view(in + 16 * row, array->buffers));
  else if (array->storage == STORED_TEXTS)
    FOR_EACH_ROW(out[i] = bytes_of(texts[row].bytes, texts[row].size));
  else
    FOR_EACH_ROW(out[i] = bytes_of(strings[row], strlen(strings[row])));
  return out;
}

static bool has_integers(const struct array *array) {
  return array->storage == STORED_BITS || (array->storage == STORED_SIGNED && array->width <= 8) ||
         (array->storage == STORED_UNSIGNED && array->width < 8);
}

static void load_values(struct vector *vector, const struct column *column, size_t first) {
  const struct array *data = &column->data;
  if (data->storage <= STORED_OTHERWISE || !vector->count) {
    vector->form = VECTOR_NONE;
  } else if (has_integers(data)) {
    vector->form = VECTOR_INTEGERS;
    vector->exponent = column->exponent;
    vector->integers = load_integers(vector, data, first);
    for (size_t i = 0; column->factor != 1 && i < vector->count; i++)
      vector->own_integers[i] *= column->factor;
  } else if (data->storage == STORED_FLOATS) {
    vector->form = VECTOR_DOUBLES;
    vector->doubles = load_doubles(vector, data, first);
  } else if (data->storage <= STORED_NUMBERS) {
    load_numbers(vector, column, first);
  } else {
    vector->form = VECTOR_BYTES;
    vector->bytes = load_bytes(vector, data, first);
  }
}

bool vector_load(struct vector *vector, const struct column *column, struct selection rows) {
  if (!column_has_dictionary(column)) {
    load_values(vector, column, select_rows(vector, &column->data, rows));
    return true;
  }
  const int64_t *indices =
      load_integers(vector, &column->indices, select_rows(vector, &column->indices, rows));
  bool is_outside = false;
  for (size_t i = 0; i < vector->count; i++) {
    is_outside |= (uint64_t)indices[i] >= column->data.length;
    vector->rows[i] = column->data.offset + (size_t)indices[i];
  }
  if (!is_outside)
    load_values(vector, column, drop_nulls(vector, &column->data, SCATTERED));
  return !is_outside;
}

int refuse_index(const struct query *query, size_t input, struct failure *failure) {
  return fail(failure, ASK_ERROR_USAGE, "an index in %s lies outside its dictionary",
              query_input_title(query, input).text);
}

const int64_t *vector_load_codes(struct vector *vector, const struct column *column,
                                 struct selection rows) {
  const struct array *array = column_has_dictionary(column) ? &column->indices : &column->data;
  if (!column_has_dictionary(column) && !has_integers(array))
    return NULL;
  size_t first = select_rows(vector, array, rows);
  return vector->places ? NULL : load_integers(vector, array, first);
}

void vector_order_doubles(struct vector *vector, bool merges_zeros) {
  const int64_t infinity = INT64_C(0x7FF) << 52, nan = INT64_C(0xFFF) << 51;
  for (size_t i = 0; i < vector->count; i++) {
    int64_t size = (int64_t)load64(&vector->doubles[i]) & INT64_MAX;
    vector->own_integers[i] = size > infinity         ? nan
                              : !size && merges_zeros ? 0
                                                      : ordered_of_double(vector->doubles[i]);
  }
  vector->form = VECTOR_INTEGERS;
  vector->exponent = 0;
  vector->integers = vector->own_integers;
}
