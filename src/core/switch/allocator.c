#include "core/switch/allocator.h"

#include "core/base/containers.h"
#include "core/wire/layout.h"

enum { FEWEST_SHARED_CELLS = 64, MOST_INDEXES = 1 << 20 };

static bool pool_init(struct index_pool *pool, uint32_t limit) {
  *pool = (struct index_pool){.limit = MIN(limit, MOST_INDEXES)};
  return (pool->taken = calloc(pool->limit + 1, 1)) != NULL;
}

static bool pool_take(struct index_pool *pool, uint32_t *index) {
  if (pool->in_use == pool->limit)
    return false;
  while (pool->taken[pool->next])
    pool->next++;
  pool->taken[ *index = pool->next] = true;
  pool->in_use++;
  return true;
}

static void pool_return(struct index_pool *pool, uint32_t index) {
  pool->taken[index] = false;
  pool->in_use--;
  pool->next = MIN(pool->next, index);
}

bool allocator_init(struct allocator *self, const ask_capabilities *offer) {
  *self =
      (struct allocator){.cells = offer->cells,
                         .window_rows = offer->window_rows,
                         .window_rows_free = offer->window_rows,
                         .smallest_lease = offer->smallest_lease,
                         .largest_lease = offer->largest_lease ? offer->largest_lease : MAX_CELLS};
  return pool_init(&self->leases, offer->leases) && pool_init(&self->channels, offer->channels);
}

void allocator_free(struct allocator *self) {
  free(self->leases.taken);
  free(self->channels.taken);
  *self = (struct allocator){0};
}

struct holdings {
  uint32_t cells, leases, channels;
};

static uint32_t three_quarters(uint32_t whole) {
  return whole - whole / 4;
}

/* What a process may still take. Another than the switch's leaves a quarter of everything to the
 * rest, however many tasks it has. */
static struct holdings room_for(const struct allocator *self, const void *process) {
  if (!process)
    return (struct holdings){UINT32_MAX, UINT32_MAX, UINT32_MAX};
  struct holdings room = {three_quarters(self->cells), three_quarters(self->leases.limit),
                          three_quarters(self->channels.limit)};
  for (const struct allocation *each = self->allocations; each; each = each->next) {
    if (each->process != process)
      continue;
    room.cells -= MIN(room.cells, each->cells);
    room.leases--;
    room.channels -= each->channels;
  }
  return room;
}

/* Once half of the cells are out, a lease gets an eighth of the rest, so that many more fit. */
static uint32_t fair_share(const struct allocator *self, uint32_t room) {
  uint32_t total = self->cells, unused = total - self->cells_leased;
  uint32_t share = unused > total / 2 ? total / 2 : MAX(MIN(unused, room) / 8, FEWEST_SHARED_CELLS);
  return MIN(share, room);
}

/* Regions are aligned to their size, so that a P4 target finds a cell with no addition. */
static bool find_region(const struct allocator *self, struct allocation *allocation,
                        uint32_t wanted) {
  uint32_t fewest = MAX(MIN(wanted, FEWEST_SHARED_CELLS), self->smallest_lease);
  for (uint32_t cells = (uint32_t)floor_power_of_two(wanted); cells && cells >= fewest;
       cells /= 2) {
    uint32_t first = 0;
    const struct allocation *other;
    DL_FOREACH (self->allocations, other) {
      if (first + cells <= other->first_cell)
        break;
      first = MAX(first, roundup(other->first_cell + other->cells, cells));
    }
    if (first + cells <= self->cells) {
      allocation->first_cell = first;
      allocation->cells = cells;
      return true;
    }
  }
  return false;
}

static int by_first_cell(const struct allocation *a, const struct allocation *b) {
  return a->first_cell < b->first_cell ? -1 : 1;
}

const char *allocator_take_cells(struct allocator *self, struct allocation *allocation,
                                 const void *process, uint32_t wanted) {
  struct holdings room = room_for(self, process);
  if ((wanted && room.cells < MAX(MIN(self->smallest_lease, three_quarters(self->cells)), 1)) ||
      !room.leases)
    return "this process holds its share of the switch already";
  wanted = MIN(wanted, fair_share(self, room.cells));
  *allocation = (struct allocation){.process = process};
  if (wanted &&
      !find_region(self, allocation, MIN(MAX(wanted, self->smallest_lease), self->largest_lease)))
    return "no cells are free";
  if (!pool_take(&self->leases, &allocation->index))
    return "no lease is free";
  DL_INSERT_INORDER(self->allocations, allocation, by_first_cell);
  self->cells_leased += allocation->cells;
  return NULL;
}

void allocator_return_cells(struct allocator *self, struct allocation *allocation) {
  pool_return(&self->leases, allocation->index);
  self->cells_leased -= allocation->cells;
  DL_DELETE(self->allocations, allocation);
}

bool allocator_take_channel(struct allocator *self, struct allocation *allocation,
                            uint32_t *index) {
  bool has_its_share = allocation->channels > self->channels.limit - self->channels.in_use ||
                       !room_for(self, allocation->process).channels;
  MARK_IF(has_its_share, "controller: no channel to spare");
  if (has_its_share || !pool_take(&self->channels, index))
    return false;
  allocation->channels++;
  return true;
}

/* A task gets half of all at most, and a channel a sixteenth of what is left. */
uint32_t allocator_window_for(const struct allocator *self, uint32_t senders) {
  uint64_t share = MIN(self->window_rows / 2 / MAX(senders, 1), self->window_rows_free / 16);
  return (uint32_t)floor_power_of_two(MIN(MAX(share, WINDOW_SIZE), LARGEST_WINDOW));
}

void allocator_return_channel(struct allocator *self, struct allocation *allocation,
                              uint32_t index) {
  allocation->channels--;
  pool_return(&self->channels, index);
}
