/* A switch's shards on real sockets. Each has a socket of its own on the switch's port, to which
 * the kernel steers its channels' frames, and its thread receives, opens, aggregates, seals and
 * sends them. A frame that comes to another thread all the same is posted to it. */
#ifndef ASK_IO_SHARDS_H
#define ASK_IO_SHARDS_H

#include "core/switch/shards.h"
#include "io/listener.h"
#include "io/system/mailbox.h"
#include "io/system/pollers.h"

struct socket_shards {
  struct shards shards;
  struct frame_router router;
  struct listener *listener;
  struct pollers *pollers;
  const ask_backend *backend;
  void *instance;

  struct mailbox mailbox; /* Of the loop. */
  _Atomic unsigned count; /* With number 0, which is the loop. */
  unsigned most;
  bool
      spares_cores; /* Senders on this host need half of them, so they get only half the threads. */
  size_t channels[MOST_THREADS];
  struct socket_shard *all[MOST_THREADS];
};

/* For an open instance of a backend that has shards. They start as channels come. */
void shards_start(struct socket_shards *self, struct listener *listener, struct pollers *pollers,
                  const ask_backend *backend, void *instance, bool spares_cores);
/* Once they have no channels, and before the listener goes. Accepts shards that never started. */
void shards_stop(struct socket_shards *self);

#endif
