#include "sim/memory.h"

struct region {
  size_t users;
  _Alignas(64) uint8_t bytes[];
};

struct memory {
  struct shared_memory shared;
  const struct neighbours *neighbours;
  struct region *region;
  struct memory *prev, *next;
};

static struct memory *all;
static uint64_t last_bell;

static struct memory *neighbour_of(const struct memory *self, uint32_t neighbour) {
  struct memory *found;
  DL_SEARCH_SCALAR(all, found, shared.bell, self->neighbours->bells[neighbour]);
  return found;
}

static bool ring(struct shared_memory *shared, uint32_t neighbour) {
  struct memory *other = neighbour_of(CONTAINER_OF(shared, struct memory, shared), neighbour);
  if (other)
    actor_wake(other->shared.owner);
  return true;
}

static void *map(struct shared_memory *shared, const struct neighbours *neighbours, size_t size,
                 struct failure *failure) {
  (void)failure;
  struct memory *self = CONTAINER_OF(shared, struct memory, shared);
  self->neighbours = neighbours;
  if (!neighbours->own) {
    MARK("memory: ranks of one host share it");
    struct region *region =
        memset(aligned_alloc(64, sizeof *region + size), 0, sizeof *region + size);
    for (uint32_t i = 0; i < neighbours->count; i++) {
      struct memory *other = neighbour_of(self, i);
      if (other) {
        other->region = region;
        region->users++;
        actor_wake(other->shared.owner);
      }
    }
  }
  return self->region ? self->region->bytes : NULL;
}

struct shared_memory *memory_open(const struct host *host) {
  struct memory *self = must_allocate(sizeof *self);
  last_bell = all ? last_bell + 1 : 1;
  self->shared = (struct shared_memory){1 + (uint64_t)(host - host->world->hosts), last_bell,
                                        .map = map, .ring = ring};
  DL_APPEND(all, self);
  return &self->shared;
}

void memory_close(struct shared_memory *shared) {
  if (!shared)
    return;
  struct memory *self = CONTAINER_OF(shared, struct memory, shared);
  if (self->region && !--self->region->users)
    free(self->region);
  DL_DELETE(all, self);
  free(self);
}
