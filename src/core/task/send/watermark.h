/* Which windows a sender has passed, and when it should say so. `clock` is its host's time of day.
 *
 * While its times keep up with that clock, or it has nothing to send, it goes by the clock. So the
 * senders behind one leaf all report at the same moment. Otherwise it goes by its times alone. */
#ifndef ASK_TASK_SEND_WATERMARK_H
#define ASK_TASK_SEND_WATERMARK_H

#include "core/wire/messages/checkpoint.h"

struct watermark {
  int64_t window, lateness; /* The first is 0 for a task without windows. */
  enum { STAMPS_UNKNOWN, STAMPS_CLOCK, STAMPS_TIMES } stamps;
  int64_t latest[3]; /* Their median counts, so that one wild time moves nothing. */
  int64_t pushed_at, claimed_at;
  struct claim claimed;
  bool has_pushed; /* Since then. */
  int64_t pushed_first_at;
};

void watermark_init(struct watermark *self, int64_t window, int64_t lateness, int64_t clock);
/* After a push of at least one tuple. `times` may be NULL. */
void watermark_note(struct watermark *self, const int64_t *times, size_t count, int64_t clock);
/* Milliseconds until a checkpoint is due, if nothing is pushed. */
int64_t watermark_delay(const struct watermark *self, ask_pace pace, int64_t clock);
/* For a checkpoint of all that has been noted. */
struct claim watermark_claim(struct watermark *self, ask_pace pace, int64_t clock);

#endif
