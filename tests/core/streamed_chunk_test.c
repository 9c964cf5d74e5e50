#include "core/wire/streamed_chunk.h"

#include <criterion/criterion.h>

Test(streamed_chunk, is_refused_with_any_bit_changed_or_any_byte_missing) {
  static const uint8_t data[] = "twelve bytes";
  struct streamed_chunk sent = {UINT64_C(1) << 40, 1, STEP_TO_TOP, {{.count = 3}, data, 12, 77}},
                        got;
  struct block *block = streamed_chunk_write(&sent);
  cr_assert(streamed_chunk_parse(&got, block->bytes, block->size));
  cr_assert(got.number == sent.number && got.tree == 1 && got.step == STEP_TO_TOP &&
            got.chunk.terms == 77);
  cr_assert(got.chunk.label.count == 3 && got.chunk.size == 12);
  cr_assert_arr_eq(got.chunk.data, data, 12);
  for (size_t bit = 0; bit < 8 * (size_t)block->size; bit++) {
    block->bytes[bit / 8] ^= 1U << bit % 8;
    cr_assert(!streamed_chunk_parse(&got, block->bytes, block->size));
    block->bytes[bit / 8] ^= 1U << bit % 8;
    cr_assert(!streamed_chunk_parse(&got, block->bytes, bit / 8));
  }
  free(block);
}
