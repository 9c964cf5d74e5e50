/* Small pieces of memory that never move, and are all freed at once. */
#ifndef ASK_BASE_ARENA_H
#define ASK_BASE_ARENA_H

#include "core/base/base.h"

struct arena {
  struct arena_chunk *newest;
  size_t left; /* In that chunk. */
  size_t size;
  bool out_of_memory;
};

/* Returns NULL, and sets out_of_memory, if there is none. */
void *arena_take(struct arena *arena, size_t size);
/* Leaves it empty and usable. */
void arena_free(struct arena *arena);

#endif
