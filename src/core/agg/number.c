#include "core/agg/number.h"

#define TEN_19 ((uint128)UINT64_C(10000000000000000000))
#define POWERS_FROM(first)                                                                         \
  (first), (first)*10, (first)*100, (first)*1000, (first)*10000, (first)*100000, (first)*1000000,  \
      (first)*10000000, (first)*100000000, (first)*1000000000, (first)*10000000000,                \
      (first)*100000000000, (first)*1000000000000, (first)*10000000000000,                         \
      (first)*100000000000000, (first)*1000000000000000, (first)*10000000000000000,                \
      (first)*100000000000000000, (first)*1000000000000000000

const uint128 powers_of_ten[] = {POWERS_FROM((uint128)1), POWERS_FROM(TEN_19), (TEN_19 * TEN_19)};

/* Gives the value room of its own for `size` bytes, and moves those that it has up by `gap`. */
static bool make_room(struct value *value, size_t size, size_t gap, struct arena *arena) {
  uint8_t *bytes = value->bytes;
  if (size > value->capacity || !value->capacity) {
    /* With a power of two, what is outgrown adds up to less than what is in use. */
    size_t capacity = MIN(MAX(2 * floor_power_of_two(MAX(size, 1) - 1), 16), UINT16_MAX);
    if (!(bytes = arena_take(arena, capacity)))
      return false;
    value->capacity = (uint16_t)capacity;
  }
  if (value->size)
    memmove(bytes + gap, value->bytes, value->size);
  value->bytes = bytes;
  return true;
}

bool value_insert(struct value *value, size_t at, size_t size, struct arena *arena) {
  if (value->size + size > value->capacity && !make_room(value, value->size + size, 0, arena))
    return false;
  memmove(value->bytes + at + size, value->bytes + at, value->size - at);
  value->size += (uint16_t)size;
  return true;
}

void value_copy(struct value *to, struct value from, struct arena *arena) {
  if (!value_has_bytes(from)) {
    *to = from;
    return;
  }
  struct value own = value_has_bytes(*to) ? *to : value_of_form(FORM_NULL);
  own.size = 0;
  if (!make_room(&own, from.size, 0, arena))
    return;
  from.bytes = memcpy(own.bytes, from.bytes, from.size);
  from.capacity = own.capacity;
  *to = from;
}

/* ---- Long numbers ------------------------------------------------------------------------- */

static struct value long_zero(unsigned radix, struct limbs *room) {
  return (struct value){.form = radix == 10 ? FORM_LONG_DECIMAL : FORM_LONG_BINARY,
                        .capacity = room ? sizeof *room : 0,
                        .bytes = room ? room->bytes : NULL};
}

/* Only a peer's malformed numbers can carry past the last limb. */
static bool extend_to_limb(struct value *number, int limb, struct arena *arena) {
  int had = number->size ? number->first_limb : limb;
  int first = MIN(had, limb), end = MAX(had + (int)value_limbs(*number), limb + 1);
  size_t size = (size_t)(end - first) * sizeof(int64_t),
         gap = (size_t)(had - first) * sizeof(int64_t);
  if (end > LOWEST_LIMB + MOST_LIMBS || !make_room(number, size, gap, arena))
    return false;
  memset(number->bytes, 0, gap);
  memset(number->bytes + gap + number->size, 0, size - gap - number->size);
  number->size = (uint16_t)size;
  number->first_limb = (int16_t)first;
  return true;
}

SPECIALISED void add_at_limb(struct value *number, int limb, int128 carry, int64_t base,
                             struct arena *arena) {
  for (; carry; limb++) {
    if (UNLIKELY((size_t)(limb - number->first_limb) >= value_limbs(*number)) &&
        !extend_to_limb(number, limb, arena))
      return;
    uint8_t *at = number->bytes + (size_t)(limb - number->first_limb) * sizeof(int64_t);
    int128 sum = carry + (int64_t)load64(at);
    carry = sum / base;
    store64(at, (uint64_t)(sum - carry * base));
  }
}

SPECIALISED void add_mantissa(struct value *number, int128 mantissa, int exponent, unsigned radix,
                              struct arena *arena) {
  int64_t base = radix == 10 ? DECIMAL_LIMB : BINARY_LIMB;
  unsigned digits = radix == 10 ? 18 : 60, above_lowest = (unsigned)exponent - LOWEST_LIMB * digits;
  int64_t unit = radix == 10 ? (int64_t)powers_of_ten[above_lowest % digits]
                             : INT64_C(1) << above_lowest % digits;
  for (int limb = LOWEST_LIMB + (int)(above_lowest / digits); mantissa; limb++) {
    int128 rest = mantissa / base;
    add_at_limb(number, limb, (int128)(int64_t)(mantissa - rest * base) * unit, base, arena);
    mantissa = rest;
  }
}

SPECIALISED void add_in_radix(struct value *number, struct value term, int sign, unsigned radix,
                              struct arena *arena) {
  if (value_is_short(term))
    add_mantissa(number, sign * value_mantissa(term), value_exponent(term), radix, arena);
  else
    for (size_t i = 0; i < value_limbs(term); i++)
      add_at_limb(number, term.first_limb + (int)i, sign * value_limb(term, i),
                  radix == 10 ? DECIMAL_LIMB : BINARY_LIMB, arena);
}

/* The arena is not needed for a number that lies in a `struct limbs`. */
static void add_to_long(struct value *number, struct value term, int sign, struct arena *arena) {
  if (number->form == FORM_LONG_DECIMAL)
    add_in_radix(number, term, sign, 10, arena);
  else
    add_in_radix(number, term, sign, 2, arena);
}

/* The lower limbs together are worth less than one unit of the highest. */
static int sign_of_long(struct value number) {
  for (size_t i = value_limbs(number); i--;)
    if (value_limb(number, i))
      return value_limb(number, i) > 0 ? 1 : -1;
  return 0;
}

struct value value_in_limbs(struct value number, struct limbs *room) {
  struct value own = long_zero(value_radix(number), room);
  add_to_long(&own, number, 1, NULL);
  int64_t base = own.form == FORM_LONG_DECIMAL ? DECIMAL_LIMB : BINARY_LIMB, borrowed = 0;
  int sign = sign_of_long(own);
  for (size_t i = 0; i < value_limbs(own); i++) {
    int64_t limb = sign * value_limb(own, i) - borrowed;
    borrowed = limb < 0;
    store64(own.bytes + i * sizeof limb, (uint64_t)(sign * (limb + borrowed * base)));
  }
  return own;
}

struct value value_of_decimal(int128 mantissa, int exponent, struct limbs *room) {
  if (LIKELY(mantissa_is_short(mantissa)))
    return value_of_short(mantissa, (unsigned)(FORM_DECIMAL + exponent));
  struct value number = long_zero(10, room);
  add_mantissa(&number, mantissa, exponent, 10, NULL);
  number.capacity = 0;
  return number;
}

/* ---- Short numbers ------------------------------------------------------------------------ */

/* It gets some low bits to spare, so that a total which begins with it has room for smaller terms.
 */
struct value value_of_double(double number) {
  enum { SPARE_BITS = 12 };
  uint64_t bits = load64(&number), fraction = bits & ((UINT64_C(1) << 52) - 1);
  unsigned biased = bits >> 52 & 0x7FF;
  if (biased == 0x7FF)
    return value_of_form(fraction ? FORM_NAN : bits >> 63 ? FORM_MINUS_INFINITY : FORM_INFINITY);
  int128 mantissa = (int128)(fraction | (uint64_t)(biased != 0) << 52) << SPARE_BITS;
  return value_of_short(bits >> 63 ? -mantissa : mantissa,
                        FORM_BINARY + MAX(biased, 1) - 1075 - SPARE_BITS);
}

/* The mantissa of the number in a form that loses nothing. Returns false if that is not short. */
static inline bool mantissa_in_form(struct value number, unsigned form, int128 *mantissa) {
  enum { MOST_DIGITS = 33, MOST_BITS = 110 };
  int128 given = *mantissa = value_mantissa(number);
  int places = (int)value_form(number) - (int)form;
  if (!places || !given)
    return true;
  if (places < 0) {
    *mantissa = given >> -places;
    return true;
  }
  if (value_radix(number) == 2) {
    *mantissa = (int128)((uint128)given << MIN(places, MOST_BITS));
    return places <= MOST_BITS && *mantissa >> places == given && mantissa_is_short(*mantissa);
  }
  uint128 product;
  if (places > MOST_DIGITS ||
      __builtin_mul_overflow(magnitude128(given), powers_of_ten[places], &product) ||
      product >> MOST_BITS)
    return false;
  *mantissa = given < 0 ? -(int128)product : (int128)product;
  return true;
}

/* The highest form that holds it. Looking for a decimal's zeros would cost more than it saves. */
static inline unsigned highest_form(struct value number) {
  if (value_radix(number) == 10)
    return value_form(number);
  int128 mantissa = value_mantissa(number);
  unsigned zeros = (uint64_t)mantissa ? (unsigned)__builtin_ctzll((uint64_t)mantissa)
                                      : 64 + (unsigned)__builtin_ctzll((uint64_t)(mantissa >> 64));
  return MIN(value_form(number) + zeros, FORM_BINARY + MOST_BINARY_EXPONENT);
}

static inline bool add_in_form(struct value *total, struct value term, unsigned form) {
  int128 one, other;
  if (!mantissa_in_form(*total, form, &one) || !mantissa_in_form(term, form, &other) ||
      !mantissa_is_short(one + other))
    return false;
  *total = value_of_short(one + other, form);
  return true;
}

/* The term's form comes first, since the next terms are likely to be like it. */
static inline bool add_short(struct value *total, struct value term) {
  if (!value_mantissa(term))
    return true;
  if (!value_mantissa(*total)) {
    *total = term;
    return true;
  }
  unsigned highest = highest_form(*total);
  return add_in_form(total, term, MIN(highest, value_form(term))) ||
         add_in_form(total, term, MIN(highest, highest_form(term)));
}

/* What has no sum, such as bytes, meets only where the senders' types differ, which fails the task.
 */
static unsigned form_of_odd_sum(struct value one, struct value other) {
  unsigned form = value_radix(one) ? value_form(other) : value_form(one);
  bool stands = (form == FORM_INFINITY || form == FORM_MINUS_INFINITY) &&
                (value_radix(one) || value_radix(other) || value_form(other) == form);
  return stands ? form : FORM_NAN;
}

void value_add(struct value *total, struct value term, struct arena *arena) {
  unsigned radix = value_radix(term);
  if (!value_form(term))
    return;
  if (!value_form(*total)) {
    value_copy(total, term, arena);
  } else if (!radix || radix != value_radix(*total)) {
    *total = value_of_form(form_of_odd_sum(*total, term));
  } else if (!value_is_short(*total)) {
    add_to_long(total, term, 1, arena);
  } else if (!value_is_short(term) || !add_short(total, term)) {
    struct value sum = long_zero(radix, NULL);
    add_to_long(&sum, *total, 1, arena);
    add_to_long(&sum, term, 1, arena);
    *total = sum.size ? sum : value_of_short(0, radix == 10 ? FORM_DECIMAL : FORM_BINARY);
  }
}

static unsigned rank_of(struct value value) {
  return value_radix(value) == 10  ? FORM_LONG_DECIMAL
         : value_radix(value) == 2 ? FORM_LONG_BINARY
                                   : value_form(value);
}

static int compare(struct value one, struct value other) {
  if (rank_of(one) != rank_of(other))
    return (int)rank_of(one) - (int)rank_of(other);
  if (value_form(one) == FORM_BYTES) {
    int order = memcmp(one.bytes, other.bytes, MIN(one.size, other.size));
    return order ? (order > 0) - (order < 0) : one.size - other.size;
  }
  if (!value_radix(one))
    return 0;
  unsigned form = MIN(value_form(one), value_form(other));
  int128 left, right;
  if (value_is_short(one) && value_is_short(other) && mantissa_in_form(one, form, &left) &&
      mantissa_in_form(other, form, &right))
    return (left > right) - (left < right);
  struct limbs room;
  struct value difference = long_zero(value_radix(one), &room);
  add_to_long(&difference, one, 1, NULL);
  add_to_long(&difference, other, -1, NULL);
  return sign_of_long(difference);
}

void value_keep_extreme(struct value *total, struct value rival, int sign, struct arena *arena) {
  if (value_form(rival) && (!value_form(*total) || sign * compare(rival, *total) > 0))
    value_copy(total, rival, arena);
}
