#include "core/group/coordinator/pool_lease.h"
#include "core/group/pool/half.h"
#include "core/group/pool/pool.h"
#include "core/group/pool/pool_model.h"

#include <criterion/criterion.h>

/* tests/group checks half.h against an oracle. A CPU's own instructions must give the same bits. */
Test(pool, the_f16_kernel_converts_as_half_h_does) {
  enum { COUNT = 3 * 8 + 3 };
  struct kernel kernel;
  cr_assert(
      kernel_find(&kernel, operation_of(ASK_TYPE_F16, ASK_REDUCE_SUM), (struct user_kernels){0}));
  size_t wrong = 0;
  for (uint64_t first = 0; first <= UINT32_MAX; first += COUNT / 3 << 12) {
    float wide[COUNT], widened[COUNT];
    uint16_t halves[COUNT];
    for (uint32_t i = 0; i < COUNT; i++)
      wide[i] = float_of_bits((uint32_t)first + (i / 3 << 12) + i % 3 - 1);
    kernel.narrow(halves, wide, COUNT);
    kernel.widen(widened, halves, COUNT);
    for (size_t i = 0; i < COUNT; i++)
      wrong += halves[i] != narrow_f16(wide[i]) ||
               bits_of_float(widened[i]) != bits_of_float(widen_f16(halves[i]));
  }
  cr_assert_eq(wrong, 0);
}

Test(pool, members_who_share_a_pools_bandwidth_get_fewer_slots) {
  cr_assert_eq(pool_sizes_for(4, 1472, 0).slots, 256);
  cr_assert_geq(pool_sizes_for(4, 1472, 40 * MILLISECOND).slots * 1424, 5000000);
  cr_assert_eq(pool_sizes_for(64, 1472, 0).slots, 128);
  cr_assert_eq(pool_sizes_for(ASK_MAX_RANKS, 1472, 0).slots, 16);
}

Test(pool, no_algorithm_is_predicted_to_touch_more_than_is_reserved) {
  for (uint32_t members = 1; members <= ASK_MAX_RANKS; members *= 2) {
    struct pool_sizes sizes = pool_sizes_for(members, MAX_FRAME_SIZE, 0);
    ask_pool terms = {.members = members, .cells = 2 * sizes.slots, .chunk_size = sizes.chunk_size};
    cr_assert_leq(pool_memory(&terms), 512 * MIB);
    for (int algorithm = ASK_ALGORITHM_SHARED_BUFFER; algorithm <= ASK_ALGORITHM_TREE;
         algorithm++) {
      struct pool_load load = {algorithm, members, .threads = 8, .chunk_size = sizes.chunk_size};
      cr_assert_leq(terms.cells * pool_model_cell_memory(load), pool_memory(&terms));
    }
  }
}
