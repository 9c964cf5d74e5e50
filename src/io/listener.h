/* A HOST:PORT on which a context takes TCP and UDP. Tasks that name the same one share it. */
#ifndef ASK_IO_LISTENER_H
#define ASK_IO_LISTENER_H

#include "io/loop.h"

struct listening_address {
  struct watch tcp;
  struct port udp;
  struct listener *listener;
  ask_address address;
};

struct listener {
  struct actor actor;
  struct loop *loop;
  size_t users;
  bool is_for_ranks; /* It takes only TCP, and stays until the loop closes. */
  bool said_it_is_full;
  struct address_text name;
  size_t count;
  struct listening_address addresses[MAX_ADDRESSES];
  struct listener *prev, *next;
};

/* Beyond loopback, it needs a loop that has a secret or is `insecure`. */
struct listener *listener_acquire(struct loop *loop, const struct endpoint *endpoint,
                                  struct failure *failure);
/* Accepts NULL. */
void listener_release(struct listener *listener);

struct endpoint listener_endpoint(const struct listener *listener);
/* For the node, as node_host's own_listener. */
const void *listener_at(void *user, const ask_address *address);
/* As node_host's listen. */
uint16_t listener_for_ranks(void *user, void *connection, struct failure *failure);

#endif
