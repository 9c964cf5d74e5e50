/* A rank's streams with the other ranks. One opens when it is first needed, so two ranks
 * may dial each other at once. */
#ifndef ASK_GROUP_RANK_PATHS_PEERS_H
#define ASK_GROUP_RANK_PATHS_PEERS_H

#include "core/net/stream.h"

#include <ask/allreduce.h>

enum peer_side { PEER_DIALLED, PEER_ACCEPTED, PEER_SIDES };

struct peers {
  struct node *node;
  struct actor *owner;
  struct failure *failure;
  uint64_t token, timeout, dial_timeout;
  uint32_t rank, ranks;
  const struct rank_place *places;
  void (*on_block)(struct peers *self, uint32_t from, const struct message_block *block);

  struct role role;
  struct peer_stream *streams[ASK_MAX_RANKS][PEER_SIDES];
  uint64_t bytes_sent;
  struct streams accepted;
  struct failure loss; /* Of the first stream that broke for good, or could not be made. */
  uint64_t lost_at;
};

/* Needs the fields above the blank line. */
void peers_start(struct peers *self);
/* Accepts one that was never started. */
void peers_stop(struct peers *self);
/* Takes over the block, which is NULL if there was no memory for it. */
void peers_send(struct peers *self, uint32_t to, struct block *block);

#endif
