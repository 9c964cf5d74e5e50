#include "core/group/rank/calls/sparse_plan.h"

#include "core/group/rank/calls/check.h"

#include <stdlib.h>

/* Several tiles to a chunk fill it well, and cost few counts. */
enum { TILES_A_CHUNK = 8, CHILDREN = 16 };
/* A check takes the offsets after a chunk's own. */
enum { LONGEST_TILE = LONGEST_SPAN - MOST_CHECK_SIZE };

static uint64_t most_offsets(const struct tile *tile) {
  return MIN(tile->pairs, tile->span);
}

static bool is_crowded(const struct sparse_plan *plan, const struct tile *tile) {
  return most_offsets(tile) > plan->room || tile->span > LONGEST_TILE;
}

static bool cut_chunks(struct sparse_plan *plan) {
  if (!(plan->chunks = calloc(plan->tile_count + 1, sizeof *plan->chunks)))
    return false;
  struct sparse_chunk *chunk = NULL;
  uint64_t own = 0;
  for (const struct tile *tile = plan->tiles; tile < plan->tiles + plan->tile_count; tile++) {
    uint64_t end = tile->first + tile->span;
    if (!chunk || chunk->room + most_offsets(tile) > plan->room ||
        end - chunk->first > LONGEST_TILE) {
      chunk = &plan->chunks[plan->chunk_count++];
      *chunk = (struct sparse_chunk){tile->first, .own_at = own, .result_at = plan->result_room};
    }
    chunk->span = (uint32_t)(end - chunk->first);
    chunk->room += (uint32_t)most_offsets(tile);
    plan->result_room += most_offsets(tile);
    for (; own < plan->own_pairs && plan->indices[own] < end; own++)
      chunk->own_pairs++;
  }
  return true;
}

static bool count_children(struct sparse_plan *plan) {
  const struct tile *end = plan->tiles + plan->tile_count;
  plan->child_count = 0;
  for (const struct tile *tile = plan->tiles; tile < end; tile++)
    plan->child_count += is_crowded(plan, tile) ? howmany(tile->span, plan->child_span) : 0;
  if (!plan->child_count)
    return cut_chunks(plan);
  uint32_t *counts = plan->counts = calloc(plan->child_count, sizeof *counts);
  uint64_t own = 0;
  for (const struct tile *tile = plan->tiles; counts && tile < end; tile++) {
    if (!is_crowded(plan, tile))
      continue;
    for (; own < plan->own_pairs && plan->indices[own] < tile->first + tile->span; own++)
      if (plan->indices[own] >= tile->first)
        counts[(plan->indices[own] - tile->first) / plan->child_span]++;
    counts += howmany(tile->span, plan->child_span);
  }
  return plan->counts != NULL;
}

/* However full, a tile of this span is not crowded. */
static uint64_t shortest_span(const struct sparse_plan *plan) {
  return MAX(plan->room / 4, 1);
}

bool sparse_plan_start(struct sparse_plan *plan, uint64_t length, uint64_t all_pairs) {
  if (!(plan->tiles = malloc(sizeof *plan->tiles)))
    return false;
  *plan->tiles = (struct tile){0, length, all_pairs};
  plan->tile_count = all_pairs > 0;
  uint64_t span = length * plan->room / TILES_A_CHUNK / MAX(all_pairs, 1);
  plan->child_span = MAX(MIN(span, LONGEST_TILE), shortest_span(plan));
  return count_children(plan);
}

bool sparse_plan_advance(struct sparse_plan *plan) {
  struct tile *tiles = calloc(plan->tile_count + plan->child_count, sizeof *tiles), *out = tiles;
  if (!tiles)
    return false;
  const uint32_t *count = plan->counts;
  for (const struct tile *tile = plan->tiles; tile < plan->tiles + plan->tile_count; tile++) {
    if (!is_crowded(plan, tile)) {
      *out++ = *tile;
      continue;
    }
    for (uint64_t at = 0; at < tile->span; at += plan->child_span, count++)
      if (*count)
        *out++ = (struct tile){tile->first + at, MIN(plan->child_span, tile->span - at), *count};
  }
  free(plan->tiles);
  free(plan->counts);
  plan->tiles = tiles;
  plan->tile_count = (size_t)(out - tiles);
  plan->counts = NULL;
  plan->child_span = MAX(plan->child_span / CHILDREN, shortest_span(plan));
  return count_children(plan);
}

void sparse_plan_free(struct sparse_plan *plan) {
  free(plan->tiles);
  free(plan->counts);
  free(plan->chunks);
  *plan = (struct sparse_plan){0};
}
