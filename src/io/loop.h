/* A node on real sockets and a real clock. One epoll descriptor covers all that it waits for. Its
 * caller keeps two threads from using it at once. */
#ifndef ASK_IO_LOOP_H
#define ASK_IO_LOOP_H

#include "core/net/link.h"
#include "io/sockets/cipher.h"
#include "io/sockets/udp.h"
#include "io/system/clock.h"
#include "io/system/workers.h"

struct port {
  struct watch watch;
  struct loop *loop;
  struct udp_socket socket;
  struct port *prev, *next;
};

/* Takes what the ports receive, in the place of the node. */
struct frame_router {
  void (*route)(struct frame_router *self, const ask_frame *frames, size_t count);
};

struct loop {
  struct node node;
  struct links links;
  int epoll_fd;
  struct watch timer;
  struct worker_pool pool;
  uint64_t timer_at, read_at;
  ask_log_fn *log;
  void *log_user;
  struct secret secret;
  bool insecure; /* Without a secret, it meets anyone, and not only its own user on its own host. */

  struct udp udp;
  struct watch transport_watch;
  struct frame_router *router; /* Or NULL. */
  struct port *ports;
  struct port outbound[2][2]; /* By family, and by whether they stay on loopback. */
  uint32_t last_port_id;

  struct listener *listeners;
  struct connection *connections;
  size_t accepted_count;
  bool has_failed_a_check; /* Of a newcomer's user, for a reason of its own. */
  struct lookup *lookups;
};

/* For host_open() and host_close(), which know what runs on the loop. */
int loop_init(struct loop *loop, const struct node_host *host, ask_log_level log_level,
              struct failure *failure);
void loop_free(struct loop *loop);
/* Before the first port. The instance must outlast the loop. Returns 0 or an errno. */
int loop_use_transport(struct loop *loop, const ask_transport *transport, void *instance);

/* Around any calls into the node. */
void loop_begin(struct loop *loop);
void loop_settle(struct loop *loop);
/* As loop_settle(), but first reads the sockets if nobody has lately, so that no peer seems silent.
 */
void loop_end(struct loop *loop);
/* Handles what is ready, without waiting. */
void loop_progress(struct loop *loop);
/* Makes epoll_fd readable. */
void loop_interrupt(struct loop *loop);

/* The port that frames for that address leave from, or NULL. */
struct port *loop_port_for(struct loop *loop, const ask_address *to);
/* Returns 0 or an errno. */
int port_open(struct port *port, struct loop *loop, const ask_address *address, bool only_ipv6);
/* Accepts a port that was never opened. */
void port_close(struct port *port);

#endif
