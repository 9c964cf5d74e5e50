#include "core/columns/accumulate.h"

#include "core/agg/wide.h"

/* One word of each row's key. */
struct targets {
  int64_t *const *words;
  size_t at;
  struct arena *arena;
};

static inline struct value *total_at(struct targets targets, size_t i) {
  return (struct value *)(targets.words[i] + targets.at);
}

SPECIALISED void merge_integers(struct targets targets, const struct vector *vector, ask_op op) {
  const int64_t *integers = vector->integers;
  unsigned form = (unsigned)(FORM_DECIMAL + vector->exponent);
  if (form <= FORM_BYTES || form > UINT16_MAX)
    __builtin_unreachable();
  for (size_t i = 0, count = vector->count; i < count; i++)
    value_merge(op, total_at(targets, i), value_of_short(integers[i], form), targets.arena);
}

/* Each total has an exponent of its own. A term that lies a little above it takes one
 * multiplication to line up, and any other makes value_add() find the total a better one. */
static void add_doubles(struct targets targets, const struct vector *vector) {
  enum { MOST_SHIFT = 62 - FORM_BITS, BIAS = 1075 };
  const double *doubles = vector->doubles;
  for (size_t i = 0, count = vector->count; i < count; i++) {
    struct value *total = total_at(targets, i);
    uint64_t bits = load64(&doubles[i]), biased = bits >> 52 & 0x7FF;
    uint64_t shift = biased + FORM_BINARY - BIAS - total->form;
    int64_t sign = (int64_t)bits >> 63;
    int64_t mantissa = ((int64_t)(bits << 11 >> 11 | UINT64_C(1) << 52) ^ sign) - sign;
    if (LIKELY(shift <= MOST_SHIFT && biased - 1 < 0x7FE &&
               value_add_bits(total, (int128)mantissa * (INT64_C(1) << FORM_BITS << shift))))
      continue;
    if (!total->form)
      *total = value_of_double(doubles[i]);
    else if (bits << 1)
      value_add(total, value_of_double(doubles[i]), targets.arena);
  }
}

static void merge_numbers(struct targets targets, const struct vector *vector, ask_op op) {
  enum { MOST_PLACES = 14 };
  for (size_t i = 0; i < vector->count; i++) {
    const ask_number *number = &vector->numbers[i];
    struct value *total = total_at(targets, i);
    int128 mantissa = number_mantissa(number);
    unsigned places = (unsigned)(FORM_DECIMAL + number->exponent - total->form);
    struct limbs room;
    struct value value;
    if (UNLIKELY(number->kind))
      value = value_of_form(number->kind != ASK_NUMBER_INFINITE ? FORM_NAN
                            : number->high < 0                  ? FORM_MINUS_INFINITY
                                                                : FORM_INFINITY);
    else if (LIKELY(places <= MOST_PLACES && mantissa == (int64_t)mantissa))
      value =
          value_of_short((int128)(int64_t)mantissa * (int64_t)powers_of_ten[places], total->form);
    else
      value = value_of_decimal(mantissa, number->exponent, &room);
    value_merge(op, total, value, targets.arena);
  }
}

/* A key and all of its words must fit one block. */
static size_t most_bytes_of_extreme(const struct schema *schema) {
  size_t extremes = 0;
  for (size_t i = 0; i < schema->words; i++)
    extremes += schema->ops[i] == ASK_OP_MIN || schema->ops[i] == ASK_OP_MAX;
  return ASK_MAX_EXTREME_SIZE / MAX(extremes, 1);
}

static bool merge_bytes(struct targets targets, const struct vector *vector, ask_op op,
                        size_t most_bytes) {
  for (size_t i = 0; i < vector->count; i++) {
    struct long_key bytes = vector->bytes[i];
    if (bytes.size > most_bytes)
      return false;
    value_keep_extreme(total_at(targets, i), value_of_bytes(bytes.bytes, bytes.size),
                       op == ASK_OP_MAX ? 1 : -1, targets.arena);
  }
  return true;
}

static bool merge_vector(struct targets targets, struct vector *vector, const struct schema *schema,
                         ask_op op) {
  if (vector->form == VECTOR_DOUBLES && op != ASK_OP_SUM)
    vector_order_doubles(vector, false);
  if (vector->form == VECTOR_DOUBLES)
    add_doubles(targets, vector);
  else if (vector->form == VECTOR_NUMBERS)
    merge_numbers(targets, vector, op);
  else if (vector->form == VECTOR_BYTES)
    return merge_bytes(targets, vector, op, most_bytes_of_extreme(schema));
  else if (op == ASK_OP_SUM)
    merge_integers(targets, vector, ASK_OP_SUM);
  else if (op == ASK_OP_MIN)
    merge_integers(targets, vector, ASK_OP_MIN);
  else
    merge_integers(targets, vector, ASK_OP_MAX);
  return true;
}

static void add_to_counts(int64_t *const *words, size_t at, size_t count, int64_t step) {
  for (size_t i = 0; i < count; i++)
    words[i][at] += step;
}

int accumulator_load(struct accumulator *self, const struct inputs *inputs, size_t input,
                     struct selection rows, struct failure *failure) {
  static const int64_t ones[VECTOR_SIZE] = {[0 ... VECTOR_SIZE - 1] = 1};
  struct vector *vector = &self->vector;
  if (column_is_given(&inputs->columns[input]))
    return vector_load(vector, &inputs->columns[input], rows)
               ? ASK_OK
               : refuse_index(self->query, input, failure);
  vector->form = VECTOR_INTEGERS;
  vector->count = rows.count;
  vector->places = NULL;
  vector->exponent = 0;
  vector->integers = ones;
  return ASK_OK;
}

int accumulate(struct accumulator *self, const struct inputs *inputs, struct selection rows,
               struct arena *arena, struct failure *failure) {
  const struct schema *schema = self->schema;
  struct vector *vector = &self->vector;
  for (size_t word = 0, at = 0; word < schema->words; at += wide_word_size(schema->ops[word++])) {
    ask_op op = schema->ops[word];
    size_t input = self->query->word_inputs[word];
    if (op == ASK_OP_COUNT && (input == NO_INPUT || !self->query->is_table)) {
      add_to_counts(self->words, at, rows.count, 1);
      continue;
    }
    if (op == ASK_OP_COUNT && !column_may_have_nulls(&inputs->columns[input]))
      continue;
    if (accumulator_load(self, inputs, input, rows, failure))
      return failure->status;
    for (size_t i = 0; vector->places && i < vector->count; i++)
      self->present[i] = self->words[vector->places[i]];
    struct targets targets = {vector->places ? self->present : self->words, at, arena};
    if (op == ASK_OP_COUNT && vector->places) {
      add_to_counts(self->words, at, rows.count, 1);
      add_to_counts(self->present, at, vector->count, -1);
    } else if (op != ASK_OP_COUNT && vector->count && !merge_vector(targets, vector, schema, op)) {
      return fail(failure, ASK_ERROR_USAGE,
                  "a string in %s is longer than the limit of %zu bytes for min and max",
                  query_input_title(self->query, input).text, most_bytes_of_extreme(schema));
    }
  }
  return arena->out_of_memory ? fail_no_memory(failure) : ASK_OK;
}
