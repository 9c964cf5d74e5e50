#include "core/base/arena.h"

#include <stdlib.h>

struct arena_chunk {
  struct arena_chunk *older;
  uint8_t bytes[];
};

void *arena_take(struct arena *arena, size_t size) {
  if (!arena->newest || size > arena->left) {
    size_t capacity = MAX(size, MIN(MAX(arena->size / 8, 4 * KIB), MIB));
    struct arena_chunk *chunk = malloc(sizeof *chunk + capacity);
    arena->out_of_memory |= !chunk;
    if (!chunk)
      return NULL;
    chunk->older = arena->newest;
    arena->newest = chunk;
    arena->left = capacity;
    arena->size += capacity;
  }
  arena->left -= size;
  return arena->newest->bytes + arena->left;
}

void arena_free(struct arena *arena) {
  for (struct arena_chunk *chunk = arena->newest, *older; chunk; chunk = older) {
    older = chunk->older;
    free(chunk);
  }
  *arena = (struct arena){0};
}
