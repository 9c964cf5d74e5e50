/* Puts a wrong answer into words, field by field. */
#ifndef ASK_CONFORM_SPELLING_H
#define ASK_CONFORM_SPELLING_H

#include "core/wire/frame.h"

/* `expected` and `got` are items of answers, and one of them may be NULL. Writes whole lines. */
void spell_difference(char *out, size_t capacity, ask_layout layout, const struct frame *sent,
                      const struct frame *expected, const struct frame *got);

#endif
