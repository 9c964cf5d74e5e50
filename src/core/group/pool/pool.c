#include "core/group/pool/pool.h"

#include "core/base/pages.h"
#include "core/group/pool/cell.h"
#include "core/group/pool/laps.h"

#include <stdlib.h>

#define NOBODY UINT32_MAX

struct pool {
  ask_pool terms;
  struct user_kernels kernels;
  uint32_t threads;
  struct member_address {
    atomic_bool lock;
    ask_address address;
  } * addresses;
  struct pages cells;    /* And after them their results, members and forks. */
  struct pages partials; /* A member's lie together, for all cells. */
};

static size_t partials_size(const ask_pool *terms) {
  return (size_t)terms->cells * terms->members * partial_size(terms->chunk_size);
}

/* A result has room for the wide form. */
static size_t cell_tail_size(const ask_pool *terms) {
  return roundup(2 * (size_t)terms->chunk_size + 2 * terms->members, 64);
}

static size_t cells_size(const ask_pool *terms) {
  return terms->cells * (sizeof(struct cell) + cell_tail_size(terms));
}

size_t pool_memory(const ask_pool *terms) {
  return cells_size(terms) + partials_size(terms);
}

static struct cell *cell_at(const struct pool *pool, uint32_t index) {
  return (struct cell *)pool->cells.at + index;
}

struct pool *pool_open(const ask_pool *terms, struct user_kernels kernels, uint32_t threads) {
  struct pool *pool = malloc(sizeof *pool);
  if (!pool)
    return NULL;
  *pool = (struct pool){*terms, kernels, MAX(threads, 1),
                        .addresses = calloc(terms->members, sizeof *pool->addresses)};
  if (!pool->addresses || !pages_reserve(&pool->cells, cells_size(terms)) ||
      !pages_reserve(&pool->partials, partials_size(terms))) {
    pool_close(pool);
    return NULL;
  }
  uint8_t *tail = (uint8_t *)cell_at(pool, terms->cells);
  for (uint32_t i = 0; i < terms->cells; i++, tail += cell_tail_size(terms)) {
    struct cell *cell = cell_at(pool, i);
    cell->lap = LAP_OF_NEW_CELL;
    cell->result = tail;
    cell->members = tail + 2 * terms->chunk_size;
    cell->forks = (atomic_uchar *)cell->members + terms->members;
  }
  return pool;
}

void pool_close(struct pool *pool) {
  if (!pool)
    return;
  pages_free(&pool->cells);
  pages_free(&pool->partials);
  free(pool->addresses);
  free(pool);
}

const ask_pool *pool_terms(const struct pool *pool) {
  return &pool->terms;
}

static bool is_leaf(const struct pool *pool) {
  return pool->terms.parent.kind != ADDRESS_NONE;
}

static void begin_lap(struct pool *pool, uint32_t index, const struct chunk *chunk,
                      const struct recipe *recipe) {
  struct cell *cell = cell_at(pool, index);
  size_t size = partial_size(pool->terms.chunk_size);
  cell->lap++;
  cell->stage = CELL_GATHERING;
  cell->is_congested = false;
  cell->asker = NOBODY;
  cell->terms = chunk->terms;
  cell->label = chunk->label;
  cell->label.flags &= LABEL_SPARSE;
  cell->recipe = *recipe;
  cell->partials = (uint8_t *)pool->partials.at + index * size;
  cell->stride = pool->terms.cells * size;
  cell->merged = 0;
  memset(cell->buffer_used, 0, sizeof cell->buffer_used);
  memset(cell->members, 0, pool->terms.members);
}

static bool belongs(const struct cell *cell, const struct chunk *chunk) {
  bool belongs = chunk->terms == cell->terms && labels_go_together(&cell->label, &chunk->label);
  MARK_IF(!belongs, "pool: chunk of another call");
  return belongs;
}

/* Returns whether the chunk is new. Bytes that are only copied need no more work. */
static bool admit(struct pool *pool, const struct header *header, const struct chunk *chunk,
                  const struct recipe *recipe) {
  const struct label *label = &chunk->label;
  struct cell *cell = cell_at(pool, header->index);
  if (lap_may_begin(header->epoch, cell->lap, cell->stage == CELL_WHOLE))
    begin_lap(pool, header->index, chunk, recipe);
  MARK_IF(header->epoch != cell->lap, "pool: chunk of an earlier lap");
  if (header->epoch != cell->lap || cell->stage != CELL_GATHERING || cell->members[label->member] ||
      !belongs(cell, chunk))
    return false;
  cell->members[label->member] = HAS_GIVEN | (label->flags & LABEL_WANTED ? WANTS_RESULT : 0);
  cell->label.flags |= label->flags & LABEL_WANTED;
  cell->is_congested |= header->flags & FLAG_CONGESTED;
  if (label->operation == OPERATION_COPY && label->count)
    memcpy(cell->result, chunk->data, cell->label.count = label->count);
  return true;
}

static int on_chunk(struct pool *pool, const struct header *header, const struct chunk *chunk) {
  struct cell *cell = cell_at(pool, header->index);
  const ask_pool *terms = &pool->terms;
  bool is_copy = chunk->label.operation == OPERATION_COPY;
  struct recipe recipe;
  if (!kernel_find(&recipe.kernel, chunk->label.operation, pool->kernels) ||
      !recipe_fits(&recipe, chunk, terms->chunk_size) || (is_copy && recipe.is_sparse))
    return ACTION_NONE;
  spin_lock(&cell->lock);
  bool is_new = admit(pool, header, chunk, &recipe);
  spin_unlock(&cell->lock);
  if (!is_new || (is_copy && atomic_fetch_add(&cell->merged, 1) + 1 < terms->members))
    return ACTION_NONE;
  struct partial *whole = is_copy ? NULL : cell_combine(cell, chunk, terms->members, pool->threads);
  if (!is_copy && !whole)
    return ACTION_NONE;
  spin_lock(&cell->lock);
  if (whole)
    cell->label.count = (uint16_t)partial_finish(whole, &cell->recipe, cell->result,
                                                 is_leaf(pool) ? 0 : terms->ranks);
  cell->stage = is_leaf(pool) ? CELL_PASSED_UP : CELL_WHOLE;
  spin_unlock(&cell->lock);
  return is_leaf(pool) ? ACTION_PASS_UP : ACTION_ANNOUNCE;
}

/* All members of a leaf miss the same result, so only the first to ask speaks for them. */
static int on_query(struct cell *cell, struct pool_action query) {
  uint32_t lap = query.lap, member = query.member;
  if (lap_lacks_chunk(lap, cell->lap, cell->members[member]))
    return ACTION_SAY_MISSING;
  if (lap != cell->lap || cell->stage == CELL_GATHERING || query.is_quiet)
    return ACTION_NONE;
  if (cell->stage == CELL_WHOLE)
    return ACTION_REPEAT;
  cell->asker = cell->asker == NOBODY ? member : cell->asker;
  return cell->asker == member ? ACTION_ASK_ABOVE : ACTION_NONE;
}

static int on_parents_answer(const struct pool *pool, struct cell *cell,
                             const struct header *header, const struct chunk *chunk) {
  if (header->epoch != cell->lap || cell->stage != CELL_PASSED_UP)
    return ACTION_NONE;
  /* Either way the link to the parent has lost a frame, which the members must slow down for. */
  cell->is_congested |= header->type == FRAME_MISSING || (chunk->label.flags & LABEL_AGAIN) ||
                        (header->flags & FLAG_CONGESTED);
  if (header->type == FRAME_MISSING)
    return ACTION_PASS_UP;
  struct label label = cell->label;
  label.count = chunk->label.count;
  size_t size = label_data_size(&label, cell->recipe.kernel.size);
  if (size > MIN(chunk->size, pool->terms.chunk_size))
    return ACTION_NONE;
  memcpy(cell->result, chunk->data, size);
  cell->label = label;
  cell->stage = CELL_WHOLE;
  return ACTION_ANNOUNCE;
}

struct pool_action pool_take(struct pool *pool, const struct frame *frame,
                             const ask_address *from) {
  const struct header *header = &frame->header;
  bool is_answer = frame_goes_to_sender(header->type);
  struct chunk chunk;
  if (!frame_is_of_group(header->type) || !chunk_parse(&chunk, frame) ||
      header->index >= pool->terms.cells ||
      (!is_answer && chunk.label.member >= pool->terms.members) ||
      is_answer == (header->generation == pool->terms.generation))
    return (struct pool_action){0};
  struct pool_action action = {ACTION_NONE,        header->index, header->epoch,
                               chunk.label.member, header->terms, chunk.label.flags & LABEL_QUIET};
  if (!is_answer) {
    struct member_address *known = &pool->addresses[action.member];
    spin_lock(&known->lock);
    known->address = *from;
    spin_unlock(&known->lock);
  }
  if (header->type == FRAME_CHUNK) {
    action.kind = on_chunk(pool, header, &chunk);
    return action;
  }
  struct cell *cell = cell_at(pool, header->index);
  spin_lock(&cell->lock);
  action.kind = is_answer ? on_parents_answer(pool, cell, header, &chunk) : on_query(cell, action);
  spin_unlock(&cell->lock);
  return action;
}

/* To a member, or with NOBODY to the parent. */
static void send(const struct pool *pool, struct pool_action action, uint8_t type, uint8_t flags,
                 uint32_t member, struct frame_builder *builder) {
  const struct cell *cell = cell_at(pool, action.cell);
  const ask_pool *terms = &pool->terms;
  bool goes_up = member == NOBODY;
  bool has_data =
      type == FRAME_CHUNK || (type == FRAME_RESULT && cell->members[member] & WANTS_RESULT);
  struct label label = has_data ? cell->label : (struct label){0};
  const struct kernel *kernel = &cell->recipe.kernel;
  size_t size = label_data_size(&label, goes_up ? kernel->wide_size : kernel->size);
  label.member = (uint16_t)terms->number;
  label.flags |= flags;
  if (size > terms->chunk_size)
    return;
  struct header header = {type,
                          has_data && cell->is_congested ? FLAG_CONGESTED : 0,
                          goes_up ? terms->parent_generation : terms->member_generation + member,
                          action.cell,
                          action.lap,
                          .terms = type == FRAME_CHUNK     ? cell->terms
                                   : type == FRAME_MISSING ? action.echo
                                                           : 0};
  uint8_t *body =
      chunk_begin(builder, &header, goes_up ? &terms->parent : &pool->addresses[member].address);
  memcpy(body + LABEL_SIZE, cell->result, size);
  chunk_send(builder, &label, size);
}

void pool_run(struct pool *pool, struct pool_action action, struct frame_builder *builder) {
  if (action.kind == ACTION_SAY_MISSING) {
    send(pool, action, FRAME_MISSING, 0, action.member, builder);
    return;
  }
  /* A later frame of the same batch may have moved the cell on. */
  const struct cell *cell = cell_at(pool, action.cell);
  bool goes_up = action.kind == ACTION_PASS_UP || action.kind == ACTION_ASK_ABOVE;
  if (!action.kind || action.lap != cell->lap ||
      cell->stage != (goes_up ? CELL_PASSED_UP : CELL_WHOLE))
    return;
  if (action.kind == ACTION_REPEAT)
    send(pool, action, FRAME_RESULT, LABEL_AGAIN, action.member, builder);
  else if (goes_up)
    send(pool, action, action.kind == ACTION_PASS_UP ? FRAME_CHUNK : FRAME_QUERY, LABEL_WIDE,
         NOBODY, builder);
  else
    for (uint32_t member = 0; member < pool->terms.members; member++)
      send(pool, action, FRAME_RESULT, 0, member, builder);
}
