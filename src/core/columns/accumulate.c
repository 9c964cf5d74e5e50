#include "core/columns/accumulate.h"

#include "core/agg/wide.h"
#include "core/columns/buckets.h"
#include "core/columns/hashes.h"

/* One word of each row's key. */
struct targets {
  int64_t *words;
  const uint32_t *places;
  struct arena *arena;
  bool are_far; /* Too many for the nearest caches. */
};

SPECIALISED int64_t *word_at(struct targets targets, size_t i, bool are_far) {
  if (are_far)
    __builtin_prefetch((const void *)((uintptr_t)targets.words +
                                      targets.places[i + PLACES_AHEAD] * sizeof(int64_t)));
  return targets.words + targets.places[i];
}

static inline struct value *total_at(struct targets targets, size_t i) {
  return (struct value *)word_at(targets, i, false);
}

/* These loops bound most jobs. Each is compiled into a function of its own, and leaves all that is
 * rare to another, so that its variables stay in registers. */
#define APART __attribute__((noinline))

APART static void merge_integer(const struct targets *targets, size_t i,
                                const struct vector *vector, ask_op op) {
  struct value value =
      value_of_short(vector->integers[i], (unsigned)(FORM_DECIMAL + vector->exponent));
  value_merge(op, total_at(*targets, i), value, targets->arena);
}

SPECIALISED void merge_integers(const struct targets *given, const struct vector *vector, ask_op op,
                                bool are_far) {
  const struct targets targets = *given;
  const int64_t *integers = vector->integers;
  uint16_t form = (uint16_t)(FORM_DECIMAL + vector->exponent);
  VECTOR_FOR_EACH(vector, {
    struct value *total = (struct value *)word_at(targets, i, are_far);
    uint64_t low = (uint64_t)integers[i] << FORM_BITS, sum;
    int64_t high = integers[i] >> (64 - FORM_BITS);
    struct value rival = {.low = low | form, .high = high};
    if (UNLIKELY((uint16_t)total->low != form)) { /* NOLINT(bugprone-branch-clone) */
      merge_integer(given, i, vector, op);
    } else if (op != ASK_OP_SUM) {
      if (UNLIKELY(op == ASK_OP_MIN ? value_bits(rival) < value_bits(*total)
                                    : value_bits(rival) > value_bits(*total)))
        *total = rival;
    } else if (LIKELY(__builtin_add_overflow(total->low, low, &sum) + high == 0)) {
      total->low = sum;
    } else if (!value_add_bits(total, low, high)) {
      merge_integer(given, i, vector, op);
    }
  });
}

APART static void add_integers(const struct targets *targets, const struct vector *vector) {
  if (targets->are_far)
    merge_integers(targets, vector, ASK_OP_SUM, true);
  else
    merge_integers(targets, vector, ASK_OP_SUM, false);
}

APART static void keep_extremes(const struct targets *targets, const struct vector *vector,
                                ask_op op) {
  if (op == ASK_OP_MIN)
    merge_integers(targets, vector, ASK_OP_MIN, true);
  else
    merge_integers(targets, vector, ASK_OP_MAX, true);
}

APART static void add_double(const struct targets *targets, size_t i, double term) {
  struct value *total = total_at(*targets, i);
  if (!total->form)
    *total = value_of_double(term);
  else if (term != 0)
    value_add(total, value_of_double(term), targets->arena);
}

/* Doubles as mantissas and forms. A zero, and what is subnormal or not finite, has a form that
 * lines up with no total's. */
struct split_doubles {
  int64_t mantissas[VECTOR_SIZE];
  uint32_t forms[VECTOR_SIZE];
};

SPECIALISED void split_doubles(struct split_doubles *restrict out, const double *doubles,
                               size_t count) {
  enum { BIAS = 1075 };
  for (size_t i = 0; i < count; i++) {
    uint64_t bits = load64(&doubles[i]), sign = -(bits >> 63), one = UINT64_C(1) << 52;
    uint32_t biased = (uint32_t)(bits >> 52) & 0x7FF;
    out->mantissas[i] = (int64_t)((((bits & (one - 1)) | one) ^ sign) - sign);
    out->forms[i] = biased - 1 < 0x7FE ? FORM_BINARY - BIAS + biased : INT32_MAX;
  }
}

#if defined(__x86_64__)
__attribute__((target("avx2"))) static void
split_doubles_avx2(struct split_doubles *out, const double *doubles, size_t count) {
  split_doubles(out, doubles, count);
}
#else
#define split_doubles_avx2 split_doubles
#endif

/* Each total has an exponent of its own. A term that lies a little above it takes one
 * multiplication to line up, and any other makes value_add() find the total a better one. */
static inline bool add_lined_up(struct value *total, unsigned form,
                                const struct split_doubles *terms, size_t i) {
#define EIGHT(unit)                                                                                \
  (unit), (unit)*2, (unit)*4, (unit)*8, (unit)*16, (unit)*32, (unit)*64, (unit)*128
  static const int64_t factors[] = {EIGHT(1L << 16), EIGHT(1L << 24), EIGHT(1L << 32),
                                    EIGHT(1L << 40), EIGHT(1L << 48), 1L << 56,
                                    1L << 57,        1L << 58,        1L << 59,
                                    1L << 60,        1L << 61,        1L << 62};
  uint32_t shift = terms->forms[i] - form;
  if (UNLIKELY(shift >= COUNT_OF(factors)))
    return false;
  int128 term = (int128)terms->mantissas[i] * factors[shift];
  return value_add_bits(total, (uint64_t)term, (int64_t)(term >> 64));
}

SPECIALISED void add_doubles_by_key(const struct targets *given, const struct vector *vector,
                                    const struct split_doubles *terms, bool are_far) {
  const struct targets targets = *given;
  VECTOR_FOR_EACH(vector, {
    struct value *total = (struct value *)word_at(targets, i, are_far);
    if (UNLIKELY(!add_lined_up(total, (uint16_t)total->low, terms, i)))
      add_double(given, i, vector->doubles[i]);
  });
}

/* In memory, each addition would wait for the last one's store. */
APART static void add_doubles_of_one_key(const struct targets *targets, const struct vector *vector,
                                         const struct split_doubles *terms) {
  struct value *stored = total_at(*targets, 0), total = *stored;
  unsigned form = value_form(total);
  VECTOR_FOR_EACH(vector, {
    if (LIKELY(add_lined_up(&total, form, terms, i)))
      continue;
    *stored = total;
    add_double(targets, i, vector->doubles[i]);
    form = value_form(total = *stored);
  });
  *stored = total;
}

static bool has_one_key(const uint32_t *places, size_t count) {
  uint32_t difference = places[0] ^ places[count - 1];
  for (size_t i = 0, end = difference ? 0 : count; i < end; i++)
    difference |= places[i] ^ places[0];
  return !difference;
}

APART static void add_doubles(const struct targets *targets, const struct vector *vector,
                              bool has_avx2) {
  struct split_doubles terms;
  if (has_avx2)
    split_doubles_avx2(&terms, vector->doubles, vector->count);
  else
    split_doubles(&terms, vector->doubles, vector->count);
  if (has_one_key(targets->places, vector->count))
    add_doubles_of_one_key(targets, vector, &terms);
  else if (targets->are_far)
    add_doubles_by_key(targets, vector, &terms, true);
  else
    add_doubles_by_key(targets, vector, &terms, false);
}

static void merge_numbers(struct targets targets, const struct vector *vector, ask_op op) {
  enum { MOST_PLACES = 14 };
  for (size_t i = 0; i < vector->count; i++) {
    const ask_number *number = &vector->numbers[i];
    struct value *total = (struct value *)word_at(targets, i, true);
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

APART static bool add_to_sketches(struct targets targets, struct vector *vector, ask_op op,
                                  const struct schema *schema) {
  uint32_t buckets[VECTOR_SIZE];
  uint64_t hashes[VECTOR_SIZE];
  if (op == OP_HISTOGRAM)
    buckets_of_vector(buckets, vector);
  else if (!hashes_of_vector(hashes, vector))
    return false;
  for (size_t first = 0; first < vector->count; first += SEARCHES_AT_ONCE) {
    struct value *totals[SEARCHES_AT_ONCE];
    size_t count = MIN(vector->count - first, SEARCHES_AT_ONCE);
    for (size_t i = 0; i < count; i++)
      totals[i] = (struct value *)word_at(targets, first + i, true);
    if (op == OP_HISTOGRAM)
      histograms_add(totals, buckets + first, count, schema, targets.arena);
    else
      distincts_add(totals, hashes + first, count, targets.arena);
  }
  return true;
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

static bool merge_vector(struct accumulator *self, struct targets targets, ask_op op) {
  struct vector *vector = &self->vector;
  if (op_is_sketch(op))
    return add_to_sketches(targets, vector, op, self->schema);
  if (vector->form == VECTOR_DOUBLES && op != ASK_OP_SUM)
    vector_order_doubles(vector, false);
  if (vector->form == VECTOR_DOUBLES)
    add_doubles(&targets, vector, self->has_avx2);
  else if (vector->form == VECTOR_NUMBERS)
    merge_numbers(targets, vector, op);
  else if (vector->form == VECTOR_BYTES)
    return merge_bytes(targets, vector, op, most_bytes_of_extreme(self->schema));
  else if (op == ASK_OP_SUM)
    add_integers(&targets, vector);
  else
    keep_extremes(&targets, vector, op);
  return true;
}

static void add_to_counts(struct targets targets, size_t count, int64_t step) {
#pragma GCC unroll 4
  for (size_t i = 0; i < count; i++)
    *word_at(targets, i, targets.are_far) += step;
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
    struct targets all = {self->words + at, self->places, arena, self->words_are_far},
                   present = all;
    if (op == ASK_OP_COUNT && (input == NO_INPUT || !self->query->is_table)) {
      add_to_counts(all, rows.count, 1);
      continue;
    }
    if (op == ASK_OP_COUNT && !column_may_have_nulls(&inputs->columns[input]))
      continue;
    if (accumulator_load(self, inputs, input, rows, failure))
      return failure->status;
    for (size_t i = 0; vector->places && i < vector->count; i++)
      self->places_of_present[i] = self->places[vector->places[i]];
    present.places = vector->places ? self->places_of_present : self->places;
    if (op == ASK_OP_COUNT && vector->places) {
      add_to_counts(all, rows.count, 1);
      add_to_counts(present, vector->count, -1);
    } else if (op != ASK_OP_COUNT && vector->count && !merge_vector(self, present, op)) {
      return fail(failure, ASK_ERROR_USAGE,
                  "a string in %s is longer than the limit of %zu bytes for %s",
                  query_input_title(self->query, input).text,
                  op == OP_DISTINCT ? MOST_HASHED_BYTES : most_bytes_of_extreme(schema),
                  op == OP_DISTINCT ? "approx_distinct" : "min and max");
    }
  }
  return arena->out_of_memory ? fail_no_memory(failure) : ASK_OK;
}
