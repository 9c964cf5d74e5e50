/* Where all key columns are dictionaries, or integers in a narrow range, their codes index an array
 * of places in the table. A row whose key has come before then needs neither key nor hash. */
#ifndef ASK_COLUMNS_SHORTCUT_H
#define ASK_COLUMNS_SHORTCUT_H

#include "core/columns/vector.h"

struct code_range {
  /* What the codes meant. */
  uint64_t dictionary_id;
  int64_t factor;
  int exponent;

  int64_t base;
  unsigned bits;
};

struct shortcut {
  struct code_range ranges[ASK_MAX_COLUMNS];
  struct pages places; /* By code, or 0 for a key that has yet to come. */
  size_t resting_for;  /* Selections, after one whose codes lay too far apart. */
  uint32_t codes[VECTOR_SIZE];
};

/* Sets `codes`, or returns false if these rows cannot take the shortcut within `memory` bytes. */
bool shortcut_find_codes(struct shortcut *self, const struct column *keys, size_t key_count,
                         struct selection rows, struct vector *scratch, size_t memory);

/* For when the places no longer hold. */
static inline void shortcut_forget(struct shortcut *self) {
  pages_free(&self->places);
}

#endif
