#include "p4/model/pools.h"

#include "core/wire/frame.h"

enum {
  FLAGS_AT = 4,
  MEMBER_AT = HEADER_SIZE + 6,
  LABEL_FLAGS_AT = HEADER_SIZE + LABEL_SIZE - 1,
  WORDS_AT = HEADER_SIZE + LABEL_SIZE,
  POOL_MASK = (1 << WORDS_CELL_SHIFT) - 1,
};

struct device_cell *device_cell_at(struct device_pools *pools, uint32_t index) {
  uint32_t pool = index & POOL_MASK, cell = index >> WORDS_CELL_SHIFT;
  return pool < DEVICE_POOLS && cell < POOL_CELLS ? &pools->at[pool].cells[cell] : NULL;
}

static struct packet *stamp(struct packet *packet, struct header header, uint8_t type,
                            uint32_t token) {
  header.type = type;
  header.generation = header.generation >> 32 << 32 | token;
  frame_write_header(packet->data, &header, WORDS_FRAME_SIZE - HEADER_SIZE);
  packet->data[FLAGS_AT] = FLAG_STAMPED | FLAG_UNCHECKED;
  return packet;
}

static bool claim(struct device_replica *replica, const struct header *header,
                  const struct packet *packet) {
  if (replica->pools_token == (uint32_t)header->generation && replica->own_token != header->offered)
    return false;
  *replica = (struct device_replica){(uint32_t)header->generation, header->offered, packet->peer};
  return true;
}

/* Returns whether the chunk made the cell whole. */
static bool add(struct device_cell *cell, const struct header *header, uint32_t member_bit,
                const uint8_t *words) {
  if (header->epoch == cell->lap + 1)
    *cell = (struct device_cell){header->epoch, .awaited = UINT32_MAX};
  if (header->epoch != cell->lap || !(cell->awaited & member_bit))
    return false;
  cell->awaited &= header->offered;
  for (size_t i = 0; i < CHUNK_WORDS; i++)
    cell->sums[i] += load_be32(words + 4 * i);
  return !cell->awaited;
}

static void fill(struct packet *packet, const struct device_cell *cell, uint8_t flags) {
  packet->data[LABEL_FLAGS_AT] = flags;
  for (size_t i = 0; i < CHUNK_WORDS; i++)
    store_be32(packet->data + WORDS_AT + 4 * i, cell->sums[i]);
}

void device_pools_take(struct device_pools *pools, const uint64_t *tokens, struct packet *packet,
                       deliver_fn *answer, void *user) {
  struct frame frame;
  if (!frame_parse(&frame, packet->data, packet->size) || packet->size != WORDS_FRAME_SIZE)
    return;
  const struct header header = frame.header;
  struct device_cell *cell = device_cell_at(pools, header.index);
  if (!cell || tokens[header.index & POOL_MASK] != header.generation)
    return;
  struct device_pool *pool = &pools->at[header.index & POOL_MASK];
  uint32_t bit = 1U << load_be16(packet->data + MEMBER_AT) % (1 << MEMBER_BITS);
  bool is_query = header.type == FRAME_QUERY, is_current = header.epoch == cell->lap;
  if (header.type == FRAME_REPLICA) {
    store_be32(packet->data + HEADER_SIZE,
               claim(&pool->replicas[header.epoch % COUNT_OF(pool->replicas)], &header, packet));
    answer(user, stamp(packet, header, FRAME_REPLICA, header.offered));
  } else if (is_query && (header.epoch == cell->lap + 1 || (is_current && cell->awaited & bit))) {
    packet->data[LABEL_FLAGS_AT] = 0;
    answer(user, stamp(packet, header, FRAME_MISSING, header.offered));
  } else if (is_query && is_current && !cell->awaited) {
    fill(packet, cell, LABEL_AGAIN);
    answer(user, stamp(packet, header, FRAME_RESULT, header.offered));
  } else if (header.type == FRAME_CHUNK && add(cell, &header, bit, packet->data + WORDS_AT)) {
    pools->results++;
    fill(packet, cell, 0);
    for (size_t i = 0; i < COUNT_OF(pool->replicas); i++) {
      packet->peer = pool->replicas[i].address;
      if (pool->replicas[i].pools_token == (uint32_t)header.generation)
        answer(user, stamp(packet, header, FRAME_RESULT, pool->replicas[i].own_token));
    }
  }
}
