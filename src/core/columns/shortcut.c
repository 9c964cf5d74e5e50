#include "core/columns/shortcut.h"

enum { MOST_BITS = 20, REST = 256 };

/* Returns false if a code lies outside the range. */
static bool add_codes(uint32_t *restrict codes, const int64_t *restrict given, size_t count,
                      struct code_range range, unsigned shift) {
  uint64_t all = 0;
  for (size_t i = 0; i < count; i++) {
    uint64_t code = (uint64_t)given[i] - (uint64_t)range.base;
    all |= code;
    codes[i] |= (uint32_t)code << shift;
  }
  return all >> range.bits == 0;
}

/* At least doubles a range that has been used, so that keys which drift cost few of these. */
static void widen(struct code_range *range, const int64_t *codes, size_t count, bool was_used) {
  int64_t lowest = was_used ? range->base : *codes, highest = lowest;
  if (was_used && __builtin_add_overflow(lowest, (1 << range->bits) - 1, &highest))
    highest = INT64_MAX;
  for (size_t i = 0; i < count; i++) {
    lowest = MIN(lowest, codes[i]);
    highest = MAX(highest, codes[i]);
  }
  uint64_t span = (uint64_t)highest - (uint64_t)lowest;
  range->bits = span >> MOST_BITS ? MOST_BITS + 1 : span ? 64 - (unsigned)__builtin_clzll(span) : 0;
  range->base = lowest >= 0 && highest >> range->bits == 0 ? 0 : lowest;
}

bool shortcut_find_codes(struct shortcut *self, const struct column *keys, size_t key_count,
                         struct selection rows, struct vector *scratch, size_t memory) {
  if (self->resting_for) {
    self->resting_for--;
    return false;
  }
  memset(self->codes, 0, rows.count * sizeof *self->codes);
  bool was_used = self->places.size;
  unsigned bits = 0;
  for (size_t k = 0; k < key_count; k++) {
    const int64_t *codes = vector_load_codes(scratch, &keys[k], rows);
    if (!codes)
      return false;
    struct code_range *range = &self->ranges[k];
    bool means_the_same = was_used && range->dictionary_id == keys[k].dictionary_id &&
                          range->factor == keys[k].factor && range->exponent == keys[k].exponent;
    if (!means_the_same || !add_codes(self->codes, codes, rows.count, *range, bits)) {
      shortcut_forget(self);
      widen(range, codes, rows.count, means_the_same);
      *range = (struct code_range){keys[k].dictionary_id, keys[k].factor, keys[k].exponent,
                                   range->base, range->bits};
      for (size_t i = 0; i < rows.count; i++)
        self->codes[i] &= (1U << bits) - 1;
      add_codes(self->codes, codes, rows.count, *range, bits);
    }
    bits += range->bits;
    if (bits > MOST_BITS || sizeof(uint32_t) << bits > memory) {
      shortcut_forget(self);
      self->resting_for = REST;
      return false;
    }
  }
  return pages_reserve(&self->places, sizeof(uint32_t) << bits);
}
