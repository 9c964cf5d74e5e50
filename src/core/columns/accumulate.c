#include "core/columns/accumulate.h"

#include "core/agg/wide.h"

/* One word of each row's key. */
struct targets {
  int64_t *words;
  const uint32_t *places;
  struct arena *arena;
};

static inline struct value *total_at(struct targets targets, size_t i) {
  return (struct value *)(targets.words + targets.places[i]);
}

/* These loops bound most jobs. Each is a function of its own, and leaves all that is rare to
 * another, so that its variables stay in registers. */
#define APART __attribute__((noinline))

APART static void merge_integer(struct targets *targets, size_t i, const struct vector *vector,
                                ask_op op) {
  struct value value =
      value_of_short(vector->integers[i], (unsigned)(FORM_DECIMAL + vector->exponent));
  value_merge(op, total_at(*targets, i), value, targets->arena);
}

APART static void add_integers(struct targets *given, const struct vector *vector) {
  const struct targets targets = *given;
  const int64_t *integers = vector->integers;
  uint16_t form = (uint16_t)(FORM_DECIMAL + vector->exponent);
  VECTOR_FOR_EACH(vector, {
    struct value *total = total_at(targets, i);
    if (UNLIKELY((uint16_t)total->low != form ||
                 !value_add_bits(total, (uint64_t)integers[i] << FORM_BITS,
                                 integers[i] >> (64 - FORM_BITS))))
      merge_integer(given, i, vector, ASK_OP_SUM);
  });
}

/* Which of two values wins is a coin toss until a key has had many, so it must not be a branch. */
SPECIALISED void keep_extremes(struct targets *given, const struct vector *vector, ask_op op) {
  const struct targets targets = *given;
  const int64_t *integers = vector->integers;
  uint16_t form = (uint16_t)(FORM_DECIMAL + vector->exponent);
  VECTOR_FOR_EACH(vector, {
    struct value *total = total_at(targets, i);
    int64_t held = (int64_t)(total->low >> FORM_BITS | (uint64_t)total->high << (64 - FORM_BITS));
    if (UNLIKELY((uint16_t)total->low != form || total->high != held >> (64 - FORM_BITS))) {
      merge_integer(given, i, vector, op);
      continue;
    }
    int64_t winner = op == ASK_OP_MIN ? MIN(held, integers[i]) : MAX(held, integers[i]);
    total->low = (uint64_t)winner << FORM_BITS | form;
    total->high = winner >> (64 - FORM_BITS);
  });
}

APART static void keep_least(struct targets *targets, const struct vector *vector) {
  keep_extremes(targets, vector, ASK_OP_MIN);
}

APART static void keep_greatest(struct targets *targets, const struct vector *vector) {
  keep_extremes(targets, vector, ASK_OP_MAX);
}

APART static void add_double(struct targets *targets, size_t i, double term) {
  struct value *total = total_at(*targets, i);
  if (!total->form)
    *total = value_of_double(term);
  else if (term != 0)
    value_add(total, value_of_double(term), targets->arena);
}

/* Each total has an exponent of its own. A term that lies a little above it takes one
 * multiplication to line up, and any other makes value_add() find the total a better one. */
APART static void add_doubles(struct targets *given, const struct vector *vector) {
  enum { SHIFTS = 63 - FORM_BITS, BIAS = 1075 };
#define EIGHT(unit)                                                                                \
  (unit), (unit)*2, (unit)*4, (unit)*8, (unit)*16, (unit)*32, (unit)*64, (unit)*128
  static const int64_t factors[] = {EIGHT(1L << 16), EIGHT(1L << 24), EIGHT(1L << 32),
                                    EIGHT(1L << 40), EIGHT(1L << 48), 1L << 56,
                                    1L << 57,        1L << 58,        1L << 59,
                                    1L << 60,        1L << 61,        1L << 62};
  const struct targets targets = *given;
  const double *doubles = vector->doubles;
  size_t count = vector->count;
  /* This loop is vectorised. Zeros and what is not finite get an exponent that lines up with none.
   */
  int64_t mantissas[VECTOR_SIZE];
  uint32_t forms[VECTOR_SIZE];
  for (size_t i = 0; i < count; i++) {
    uint64_t bits = load64(&doubles[i]), sign = -(bits >> 63);
    uint32_t biased = (uint32_t)(bits >> 52) & 0x7FF;
    mantissas[i] =
        (int64_t)((((bits & ((UINT64_C(1) << 52) - 1)) | UINT64_C(1) << 52) ^ sign) - sign);
    forms[i] = biased - 1 < 0x7FE ? FORM_BINARY - BIAS + biased : INT32_MAX;
  }
  VECTOR_FOR_EACH(vector, {
    struct value *total = total_at(targets, i);
    uint32_t shift = forms[i] - (uint16_t)total->low;
    if (LIKELY(shift < SHIFTS)) {
      int128 term = (int128)mantissas[i] * factors[shift];
      if (LIKELY(value_add_bits(total, (uint64_t)term, (int64_t)(term >> 64))))
        continue;
    }
    add_double(given, i, doubles[i]);
  });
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
    add_doubles(&targets, vector);
  else if (vector->form == VECTOR_NUMBERS)
    merge_numbers(targets, vector, op);
  else if (vector->form == VECTOR_BYTES)
    return merge_bytes(targets, vector, op, most_bytes_of_extreme(schema));
  else if (op == ASK_OP_SUM)
    add_integers(&targets, vector);
  else if (op == ASK_OP_MIN)
    keep_least(&targets, vector);
  else
    keep_greatest(&targets, vector);
  return true;
}

static void add_to_counts(int64_t *words, const uint32_t *places, size_t count, int64_t step) {
#pragma GCC unroll 4
  for (size_t i = 0; i < count; i++)
    words[places[i]] += step;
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
      add_to_counts(self->words + at, self->places, rows.count, 1);
      continue;
    }
    if (op == ASK_OP_COUNT && !column_may_have_nulls(&inputs->columns[input]))
      continue;
    if (accumulator_load(self, inputs, input, rows, failure))
      return failure->status;
    for (size_t i = 0; vector->places && i < vector->count; i++)
      self->places_of_present[i] = self->places[vector->places[i]];
    struct targets targets = {self->words + at,
                              vector->places ? self->places_of_present : self->places, arena};
    if (op == ASK_OP_COUNT && vector->places) {
      add_to_counts(self->words + at, self->places, rows.count, 1);
      add_to_counts(self->words + at, self->places_of_present, vector->count, -1);
    } else if (op != ASK_OP_COUNT && vector->count && !merge_vector(targets, vector, schema, op)) {
      return fail(failure, ASK_ERROR_USAGE,
                  "a string in %s is longer than the limit of %zu bytes for min and max",
                  query_input_title(self->query, input).text, most_bytes_of_extreme(schema));
    }
  }
  return arena->out_of_memory ? fail_no_memory(failure) : ASK_OK;
}
