/* A sparse call cuts its chunks by counts that others have summed, and must not trust them. */
#include "core/group/rank/calls/call.h"

#include <criterion/criterion.h>

enum { PAIRS = 1000 };

static int status_after_counts(uint64_t all_pairs, uint32_t each_count) {
  static uint64_t indices[PAIRS], values[PAIRS];
  for (size_t i = 0; i < PAIRS; i++)
    indices[i] = i;
  ask_call_options options = {.collective = ASK_SPARSE_ALLREDUCE,
                              .type = ASK_TYPE_U64,
                              .count = PAIRS,
                              .in = values,
                              .indices = indices,
                              .pairs = PAIRS};
  struct call_setting setting = {
      .ranks = 1, .chunk_size = SMALLEST_CHUNK, .route = ROUTE_HOSTS, .all_pairs = all_pairs};
  struct failure failure = {0};
  struct call call;
  cr_assert_eq(call_init(&call, &options, setting, (struct user_kernels){0}, &failure), ASK_OK);
  call_begin(&call, setting, &failure);
  if (call_has_more_passes(&call)) {
    uint32_t counts[SMALLEST_CHUNK / sizeof(uint32_t)];
    for (size_t i = 0; i < COUNT_OF(counts); i++)
      counts[i] = each_count;
    cr_assert_eq(call.pass.chunks, 1);
    struct chunk result = {
        {.count = (uint16_t)call.pass.count}, (uint8_t *)counts, .size = sizeof counts};
    call_take_result(&call, 0, &result, true, &failure);
  }
  cr_assert(!call.is_whole);
  call_free(&call);
  return failure.status;
}

Test(sparse_call, refuses_counts_that_leave_no_room_for_its_own_pairs) {
  cr_expect_eq(status_after_counts(PAIRS, PAIRS), ASK_OK);
  cr_expect_eq(status_after_counts(PAIRS, 1), ASK_ERROR_CORRUPT);
  cr_expect_eq(status_after_counts(PAIRS, 0), ASK_ERROR_CORRUPT);
  cr_expect_eq(status_after_counts(1, 0), ASK_ERROR_CORRUPT);
}
