/* A switch may have further nodes, each on a thread of its own, that do nothing but take the
 * frames of some channels through a shard of the backend. Number 0 is the controller's node. A
 * byte of a channel's token names its shard, so that a frame can be steered before it is opened. */
#ifndef ASK_SWITCH_SHARDS_H
#define ASK_SWITCH_SHARDS_H

#include "core/net/node.h"

enum { SHARD_SHIFT = 16, SHARD_AT = 15 - SHARD_SHIFT / 8 /* In a frame. */ };

/* The node's host provides these. */
struct shards {
  /* For a new channel, whose sender may be on this host. It may start one. */
  uint8_t (*choose)(struct shards *self, bool is_neighbour);
  /* As node_add_sink() and node_remove_sink(), in the shard that the token names. */
  bool (*add_token)(struct shards *self, struct sink *token);
  void (*remove_token)(struct shards *self, struct sink *token);
};

static inline uint64_t token_in_shard(uint64_t token, uint8_t shard) {
  return (token & ~(UINT64_C(0xFF) << SHARD_SHIFT)) | (uint64_t)shard << SHARD_SHIFT;
}

static inline uint8_t shard_of_token(uint64_t token) {
  return (uint8_t)(token >> SHARD_SHIFT);
}

#endif
