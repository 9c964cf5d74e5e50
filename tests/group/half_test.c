#include "core/group/pool/half.h"
#include "group/oracle.h"

#include <criterion/criterion.h>
#include <math.h>

static bool is_same(double a, double b) {
  return (isnan(a) && isnan(b)) || (a == b && signbit(a) == signbit(b));
}

Test(half, every_half_widens_exactly) {
  size_t wrong = 0;
  for (uint32_t half = 0; half <= UINT16_MAX; half++)
    wrong += !is_same(widen_f16(half), half_to_double(half, ASK_TYPE_F16)) +
             !is_same(widen_bf16(half), half_to_double(half, ASK_TYPE_BF16));
  cr_assert_eq(wrong, 0);
}

Test(half, floats_at_and_beside_every_tie_round_to_the_nearest_even) {
  size_t wrong = 0;
  for (uint64_t tie = 0; tie <= UINT32_MAX; tie += 1 << 12) {
    for (int step = -1; step <= 1; step++) {
      float value = float_of_bits((uint32_t)tie + step);
      if ((fabsf(value) > 0x1p-27F && fabsf(value) < 0x1p18F) || tie % (1 << 20) == 0)
        wrong += !is_same(half_to_double(narrow_f16(value), ASK_TYPE_F16),
                          half_to_double(half_of_double(value, ASK_TYPE_F16), ASK_TYPE_F16));
      if (tie % (1 << 15) == 0)
        wrong += !is_same(half_to_double(narrow_bf16(value), ASK_TYPE_BF16),
                          half_to_double(half_of_double(value, ASK_TYPE_BF16), ASK_TYPE_BF16));
    }
  }
  cr_assert_eq(wrong, 0);
}
