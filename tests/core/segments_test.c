#include "core/task/send/segments.h"

#include <criterion/criterion.h>

static void close_segment(struct segments *segments, bool has_records) {
  if (has_records)
    segments_add(segments, block_new(BLOCK_RECORDS, 0));
  segments_note(segments, &(struct checkpoint){.claim.pace = ASK_PACE_CAUGHT_UP});
  cr_assert(segments_close(segments));
}

/* Else a receiver takes a sender that is half way through its replay for one that has caught up. */
Test(segments, say_caught_up_only_in_the_latest_checkpoint) {
  struct actor owner = {0};
  struct segments *segments = segments_new(NULL, &owner, &(struct message_member){0});
  for (int i = 0; i < 6; i++)
    close_segment(segments, i % 2 == 0);
  size_t count = 0;
  for (const struct segment *each = segments->log; each; each = each->next, count++) {
    struct checkpoint checkpoint;
    cr_assert(checkpoint_decode(&checkpoint, each->checkpoint));
    cr_assert_eq(checkpoint.claim.pace, each->next ? ASK_PACE_BEHIND : ASK_PACE_CAUGHT_UP);
  }
  cr_assert_eq(count, 4, "an empty segment leaves the log once another follows it");
  segments_free(segments);
}
