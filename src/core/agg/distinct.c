#include "core/agg/distinct.h"

#include "core/agg/number.h"
#include "core/wire/key.h"

/* Of a mark, or of a register's number. */
static inline uint64_t weight_of(uint32_t number) {
  return fold_multiply(number + FINGERPRINT_SEED.low, 0x9E3779B97F4A7C15) | 1;
}

static inline size_t count_marks(const struct value *sketch) {
  return sketch->size / sizeof(uint32_t);
}

static inline uint32_t mark_at(const struct value *sketch, size_t i) {
  return load32(sketch->bytes + i * sizeof(uint32_t));
}

/* This and those below return what they take from the digests. */
static inline uint64_t raise_register(uint8_t *registers, uint32_t number, uint8_t rank) {
  uint8_t had = registers[number];
  registers[number] = MAX(had, rank);
  return weight_of(number) * MIN(had, rank);
}

SPECIALISED uint64_t put_in_registers(uint8_t *registers, uint32_t mark) {
  enum { BITS_BETWEEN = MARK_PREFIX_BITS - REGISTER_BITS };
  uint32_t number = mark >> (32 - REGISTER_BITS), rest = mark << REGISTER_BITS;
  uint8_t rank = (uint8_t)(rest >> (32 - BITS_BETWEEN) ? (unsigned)__builtin_clz(rest) + 1
                                                       : BITS_BETWEEN + mark_rank(mark));
  return weight_of(mark) - weight_of(number) * rank + raise_register(registers, number, rank);
}

static uint64_t turn_into_registers(struct value *total, struct arena *arena) {
  uint8_t registers[REGISTERS] = {0};
  uint64_t discarded = 0;
  for (size_t i = 0; i < count_marks(total); i++)
    discarded += put_in_registers(registers, mark_at(total, i));
  if (value_insert(total, total->size, REGISTERS - total->size, arena)) {
    total->form = FORM_REGISTERS;
    memcpy(total->bytes, registers, REGISTERS);
  }
  return discarded;
}

static inline bool has_at(const struct value *total, size_t at, uint32_t mark) {
  return at < count_marks(total) && mark_at(total, at) == mark;
}

static uint64_t put_among_marks(struct value *total, uint32_t mark, struct arena *arena) {
  size_t at = sorted_place(total, mark, sizeof mark);
  if (has_at(total, at, mark))
    return weight_of(mark);
  if (count_marks(total) == MOST_MARKS) {
    uint64_t discarded = turn_into_registers(total, arena); /* They take the marks' room. */
    return discarded + put_in_registers(total->bytes, mark);
  }
  if (value_insert(total, at * sizeof mark, sizeof mark, arena)) {
    total->form = FORM_MARKS;
    store32(total->bytes + at * sizeof mark, mark);
  }
  return 0;
}

SPECIALISED uint64_t put(struct value *total, uint32_t mark, struct arena *arena) {
  return total->form == FORM_REGISTERS ? put_in_registers(total->bytes, mark)
                                       : put_among_marks(total, mark, arena);
}

static inline uint32_t mark_of(uint64_t hash) {
  uint64_t rest = hash << MARK_PREFIX_BITS | UINT64_C(1) << (MARK_PREFIX_BITS - 1);
  uint32_t prefix = (uint32_t)(hash >> (64 - MARK_PREFIX_BITS));
  return prefix << MARK_RANK_BITS | ((uint32_t)__builtin_clzll(rest) + 1);
}

void distincts_add(struct value *const *totals, const uint64_t *hashes, size_t count,
                   struct arena *arena) {
  struct value *with_marks[SEARCHES_AT_ONCE];
  uint64_t marks[SEARCHES_AT_ONCE];
  size_t places[SEARCHES_AT_ONCE], left = 0;
  for (size_t i = 0; i < count; i++) {
    if (totals[i]->form == FORM_REGISTERS) {
      put_in_registers(totals[i]->bytes, mark_of(hashes[i]));
    } else {
      with_marks[left] = totals[i];
      marks[left++] = mark_of(hashes[i]);
    }
  }
  sorted_look_ahead(places, with_marks, marks, left, sizeof(uint32_t));
  for (size_t i = 0; i < left; i++)
    if (with_marks[i]->form != FORM_MARKS || !has_at(with_marks[i], places[i], (uint32_t)marks[i]))
      put(with_marks[i], (uint32_t)marks[i], arena);
}

uint64_t distinct_merge(struct value *total, struct value other, struct arena *arena) {
  uint64_t discarded = 0;
  if (!total->form) {
    value_copy(total, other, arena);
  } else if (other.form != FORM_REGISTERS) {
    for (size_t i = 0; i < count_marks(&other); i++)
      discarded += put(total, mark_at(&other, i), arena);
  } else {
    if (total->form != FORM_REGISTERS)
      discarded = turn_into_registers(total, arena);
    for (uint32_t i = 0; total->form == FORM_REGISTERS && i < REGISTERS; i++)
      discarded += raise_register(total->bytes, i, other.bytes[i]);
  }
  return discarded;
}

uint64_t distinct_digest(struct value sketch) {
  uint64_t digest = 0;
  if (sketch.form == FORM_REGISTERS)
    for (uint32_t i = 0; i < REGISTERS; i++)
      digest += weight_of(i) * sketch.bytes[i];
  else
    for (size_t i = 0; i < count_marks(&sketch); i++)
      digest += weight_of(mark_at(&sketch, i));
  return digest;
}

/* Ertl's improved estimator (arXiv:1702.01284), which needs no table of corrections. Its term for
 * full registers would matter only near 2^64 values. Fractions have POINT bits. */
int64_t distinct_estimate(struct value sketch) {
  enum { POINT = MOST_REGISTER_RANK };
  const uint128 alpha = 6497320848556798; /* 1 / (2 ln 2) */
  if (sketch.form != FORM_REGISTERS)
    return (int64_t)count_marks(&sketch);
  uint128 sum = 0, empty = 0;
  for (size_t i = 0; i < REGISTERS; i++) {
    sum += UINT64_C(1) << (POINT - sketch.bytes[i]);
    empty += !sketch.bytes[i];
  }
  for (uint128 power = empty << (POINT - REGISTER_BITS), factor = REGISTERS; power; factor *= 2) {
    power = power * power >> POINT;
    sum += factor * power;
  }
  uint128 estimate = (alpha * REGISTERS * REGISTERS + sum / 2) / sum;
  return (int64_t)MIN(MAX(estimate, MOST_MARKS + 1), INT64_MAX);
}
