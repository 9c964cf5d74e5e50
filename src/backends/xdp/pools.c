#include "backends/xdp/pools.h"

#include "core/group/pool/kernel.h"
#include "core/group/pool/laps.h"
#include "core/wire/chunk.h"

#include <stdlib.h>

/* A cell is locked only while one chunk is added. After so many runs, a chunk counts as lost. */
enum { MOST_RUNS = 4 };

_Static_assert(XDP_FIRST_INTEGER == (int)ASK_TYPE_I8 && XDP_LAST_INTEGER == (int)ASK_TYPE_U64 &&
                   XDP_REDUCE_SUM == (int)ASK_REDUCE_SUM &&
                   XDP_REDUCE_AVERAGE == (int)ASK_REDUCE_AVERAGE &&
                   XDP_MOST_MEMBERS == ASK_MAX_RANKS,
               "the program has the library's numbers");

void xdp_pools_offer(ask_capabilities *capabilities) {
  for (int type = XDP_FIRST_INTEGER; type <= XDP_LAST_INTEGER; type++)
    capabilities->pool_reductions[type] = 1 << ASK_REDUCE_SUM | 1 << ASK_REDUCE_AVERAGE;
  capabilities->largest_chunk = XDP_LARGEST_CHUNK;
  capabilities->largest_pool = XDP_LARGEST_POOL;
}

/* With 0, a free place. XDP_POOLS if there is none. */
static size_t place_of(const struct hosted_pools *pools, uint64_t generation) {
  size_t place = 0;
  while (place < XDP_POOLS && pools->program->pools->at[place].token != htobe64(generation))
    place++;
  return place;
}

static struct xdp_pool_cell *cells_of(const struct hosted_pools *pools, size_t place) {
  return pools->program->pool_cells + pools->program->pools->at[place].first_cell;
}

int xdp_pools_add(struct hosted_pools *pools, const ask_pool *terms) {
  if (terms->cells > XDP_LARGEST_POOL || terms->chunk_size > XDP_LARGEST_CHUNK ||
      terms->members > XDP_MOST_MEMBERS || terms->parent_generation)
    return ASK_ERROR_BACKEND;
  size_t place = place_of(pools, 0);
  struct hosted_pool *pool =
      place < XDP_POOLS ? calloc(1, sizeof *pool + terms->members * sizeof *pool->addresses) : NULL;
  size_t first =
      pool ? xdp_take_run(pools->taken_parts, XDP_POOL_PARTS, howmany(terms->cells, XDP_POOL_PART))
           : XDP_POOL_PARTS;
  if (first == XDP_POOL_PARTS) {
    free(pool);
    return ASK_ERROR_MEMORY;
  }
  pools->program->pools->at[place].first_cell = (uint32_t)first * XDP_POOL_PART;
  pools->at[place] = pool;
  pool->terms = *terms;
  for (uint32_t index = 0; index < terms->cells; index++) {
    pool->announced[index] = LAP_OF_NEW_CELL;
    cells_of(pools, place)[index].progress = progress_of(LAP_OF_NEW_CELL, 0);
    cells_of(pools, place)[index].given = (struct member_set){0};
  }
  struct xdp_pool *shared = &pools->program->pools->at[place];
  shared->members = terms->members;
  shared->cells = terms->cells;
  shared->chunk_size = terms->chunk_size;
  shared->addressed = (struct member_set){0};
  xdp_install(&shared->token, terms->generation);
  return ASK_OK;
}

void xdp_pools_remove(struct hosted_pools *pools, uint64_t generation) {
  size_t place = place_of(pools, generation);
  struct xdp_pool *shared = &pools->program->pools->at[place];
  for (size_t index = 0; index < shared->cells; index++)
    xdp_withdraw(&shared->token, &cells_of(pools, place)[index].lock);
  memset(pools->taken_parts + shared->first_cell / XDP_POOL_PART, false,
         howmany(shared->cells, XDP_POOL_PART));
  free(pools->at[place]);
  pools->at[place] = NULL;
}

static uint64_t progress_now(const struct xdp_pool_cell *cell) {
  return __atomic_load_n(&cell->progress, __ATOMIC_SEQ_CST);
}

static bool lacks_chunk(const struct xdp_pool_cell *cell, uint32_t lap, uint32_t member) {
  uint32_t cell_lap = lap_of(progress_now(cell));
  return lap_lacks_chunk(lap, cell_lap, member_set_has(&cell->given, member));
}

/* Fails unless the cell is whole in this lap, both before and after the copy. */
static bool copy_whole(struct xdp_pool_cell *copy, const struct xdp_pool_cell *cell, uint32_t lap) {
  if (progress_now(cell) != progress_of(lap, 0))
    return false;
  *copy = *cell;
  /* A read-modify-write, which the copy's loads cannot pass. */
  return __atomic_fetch_or((__u64 *)&cell->progress, 0, __ATOMIC_SEQ_CST) == progress_of(lap, 0);
}

static uint8_t *begin_answer(struct hosted_pools *pools, const struct hosted_pool *pool,
                             const struct header *asked, uint8_t type, uint8_t flags,
                             uint32_t member) {
  struct header header = {type, flags, pool->terms.member_generation + member, asked->index,
                          .epoch = asked->epoch};
  return chunk_begin(&pools->out, &header, &pool->addresses[member]) + LABEL_SIZE;
}

/* A query finds a result unannounced if the chunk that made it whole was lost on its way here. */
static void send_result(struct hosted_pools *pools, struct hosted_pool *pool,
                        const struct xdp_pool_cell *shared, const struct header *asked,
                        uint32_t asker) {
  bool is_query = asked->type == FRAME_QUERY,
       is_news = pool->announced[asked->index] != asked->epoch;
  struct xdp_pool_cell cell;
  struct kernel kernel;
  if ((!is_news && !is_query) || !copy_whole(&cell, shared, asked->epoch) ||
      !member_set_has(&cell.given, asker) ||
      !kernel_find(&kernel, cell.operation, (struct user_kernels){0}))
    return;
  pool->announced[asked->index] = asked->epoch;
  if (kernel.averages)
    kernel.divide(cell.sums, cell.count, pool->terms.ranks);
  for (uint32_t member = is_news ? 0 : asker; member < (is_news ? pool->terms.members : asker + 1);
       member++) {
    struct label label = {.flags = is_query ? LABEL_AGAIN : 0};
    bool has_data = member_set_has(&cell.wanted, member);
    if (has_data) {
      label.operation = cell.operation;
      label.count = (uint16_t)cell.count;
    }
    size_t size = label_data_size(&label, kernel.size);
    uint8_t flags = has_data && cell.is_congested ? FLAG_CONGESTED : 0;
    memcpy(begin_answer(pools, pool, asked, FRAME_RESULT, flags, member), cell.sums, size);
    chunk_send(&pools->out, &label, size);
  }
}

void xdp_pools_take(struct hosted_pools *pools, const ask_frame *raw, const struct frame *frame) {
  const struct header *header = &frame->header;
  size_t place = place_of(pools, header->generation);
  struct hosted_pool *pool = place < XDP_POOLS ? pools->at[place] : NULL;
  struct chunk chunk;
  if (!pool || frame_goes_to_sender(header->type) || !chunk_parse(&chunk, frame) ||
      header->index >= pool->terms.cells || chunk.label.member >= pool->terms.members)
    return;
  uint32_t member = chunk.label.member;
  pool->addresses[member] = raw->peer;
  member_set_add(&pools->program->pools->at[place].addressed, member);
  const struct xdp_pool_cell *cell = cells_of(pools, place) + header->index;
  if (header->type == FRAME_QUERY && lacks_chunk(cell, header->epoch, member)) {
    begin_answer(pools, pool, header, FRAME_MISSING, 0, member);
    chunk_send(&pools->out, &(struct label){0}, 0);
    return;
  }
  bool is_pending = header->type == FRAME_CHUNK;
  for (int run = 0; is_pending && run < MOST_RUNS; run++)
    is_pending = progress_now(cell) != progress_of(header->epoch, 0) &&
                 xdp_run(pools->program, raw, NULL, NULL, NULL);
  send_result(pools, pool, cell, header, member);
}
