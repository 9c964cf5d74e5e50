/* A rank's streams with the other ranks. Each opens when it is first needed. The rank that dials
 * sends its chunks on it, and the other sends their results back. */
#ifndef ASK_GROUP_RANK_PEERS_H
#define ASK_GROUP_RANK_PEERS_H

#include "core/net/stream.h"

enum peer_side { PEER_DIALLED, PEER_ACCEPTED, PEER_SIDES };

struct peer {
  ask_address address;
  struct peer_stream *streams[PEER_SIDES];
};

struct peers {
  struct node *node;
  struct actor *owner;
  struct failure *failure;
  uint64_t token, timeout;
  uint32_t rank, ranks;
  struct peer *all;
  void (*on_block)(struct peers *self, uint32_t from, const struct message_block *block);

  struct role role;
  struct streams accepted;
  struct failure loss; /* Of the first stream that broke for good, or could not be made. */
  uint64_t lost_at;
};

/* Needs the fields above the blank line, and the addresses. */
void peers_start(struct peers *self);
/* Accepts one that was never started. */
void peers_stop(struct peers *self);
/* Takes over the block. */
void peers_send(struct peers *self, uint32_t to, enum peer_side side, struct block *block);

#endif
