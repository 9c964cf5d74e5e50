/* What came out of a switch for one frame, in a form that does not depend on framing. */
#ifndef ASK_CONFORM_ANSWERS_H
#define ASK_CONFORM_ANSWERS_H

#include "core/wire/frame.h"

enum { MOST_ROWS_A_FRAME = 128, DIFFERENCE_SIZE = 8192 };

/* An item is a frame, or one packed row: a FRAME_ROWS with a full row for its body. A packed row
 * with nothing left looks the same whether it was forwarded or acknowledged. */
struct answers {
  size_t count, used;
  struct frame items[MOST_ROWS_A_FRAME + 1];
  uint8_t bodies[MOST_ROWS_A_FRAME * FULL_ROW_SIZE + MAX_FRAME_SIZE];
};

static inline void answers_clear(struct answers *answers) {
  answers->count = answers->used = 0;
}

/* Leaves out what goes beyond any correct answer. */
void answers_add(struct answers *answers, const struct frame *frame, ask_layout layout);
/* If they differ, it spells out the first difference. */
bool answers_agree(const struct answers *expected, const struct answers *got,
                   const struct frame *sent, ask_layout layout, char difference[DIFFERENCE_SIZE]);

#endif
