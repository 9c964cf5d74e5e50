/* One process's part in the protocol. A node is handed frames, control messages and the time, and
 * answers through its host, which may be real sockets or a simulator. It has no lock of its own.
 * What the process does is up to the roles that register with it. */
#ifndef ASK_NET_NODE_H
#define ASK_NET_NODE_H

#include "core/agg/long_keys.h"
#include "core/base/containers.h"
#include "core/base/work.h"
#include "core/net/schedule.h"
#include "core/wire/frame_builder.h"
#include "core/wire/frame_queue.h"
#include "core/wire/messages/message.h"

#include <sys/uio.h>

struct link;
struct origins;

/* None of these may call back into the node. */
struct node_host {
  /* Room for a frame to be sent, or NULL to drop it. One that is `alone` must not be padded. */
  uint8_t *(*frame_room)(void *user, const ask_address *to, size_t size, bool alone);
  /* The largest frame that the route's first link takes. */
  size_t (*frame_limit)(void *user, const ask_address *to);
  /* Returns NULL without memory. Other failures come later, through link_on_closed(). */
  void *(*connect)(void *user, struct link *link, const ask_address *to);
  /* One message, in two parts, of which the second may be empty. Returns whether there is room for
   * more. If not, link_on_room() follows. */
  bool (*send_message)(void *user, void *connection, struct iovec head, struct iovec tail);
  /* Stops reading from the connection, or goes on. */
  void (*hold)(void *user, void *connection, bool is_held);
  void (*disconnect)(void *user, void *connection);
  /* This node's listener at that address, or NULL. */
  const void *(*own_listener)(void *user, const ask_address *address);
  /* Returns a port on which it listens from now on, at the address of its own end of the
   * connection. */
  uint16_t (*listen)(void *user, void *connection, struct failure *failure);
  /* Must be unguessable. */
  uint64_t (*random)(void *user);
  ask_log_fn *log;
  /* Looks up an endpoint's host name, and leaves the endpoint alone if that fails. After
   * ASK_AGAIN, every actor wakes when it is worth asking again. */
  int (*resolve)(void *user, struct endpoint *endpoint, struct failure *failure);
};

/* Takes the frames of one generation. */
struct sink {
  uint64_t generation;
  void (*on_frame)(struct sink *sink, const struct frame *frame, const ask_address *from);
  uint32_t peers;          /* That send these frames, if more than two. */
  struct origins *origins; /* The node's: of the sealed frames that have come. */
  UT_hash_handle hh;
};

enum sink_side { SINKS_OF_SENDERS, SINKS_OF_RECEIVERS, SINKS_OF_SWITCH, SINK_SIDES };

/* Answers the sessions that peers open. */
struct role {
  /* Returns false for a message that is some other role's. */
  bool (*on_session)(struct role *role, struct link *link, const struct message *opening);
  struct role *prev, *next;
};

/* Takes the frames that bear a token in SINKS_OF_SWITCH, before any sink sees them. */
struct node_switch {
  void (*on_frames)(struct node_switch *self, const ask_frame *frames, size_t count);
  bool seals; /* It gets frames from the network still sealed, and seals what it sends there. */
};

struct node {
  const struct node_host *host;
  void *user;
  ask_log_level log_level;
  uint64_t now;
  bool is_backed_up; /* Its host sets this while enough frames wait to leave it. */

  struct schedule schedule;
  struct workers *workers;       /* Its host sets this. */
  long_keys_hash_fn *hash_longs; /* For its stores. Its host may set this. */
  struct links *links;
  /* Sends a frame to a tunnel: see link.h. */
  void (*tunnel)(struct node *node, const ask_address *to, const uint8_t *data, size_t size);
  struct role *roles;
  struct node_switch *own_switch;
  struct sink *sinks[SINK_SIDES];

  struct sealing *sealing;      /* NULL without a key. */
  struct frame_builder builder; /* Flushed before the node gives control back. */
  struct frame_queue local_frames, local_frames_in_hand;
};

/* Its host calls links_init() next. */
void node_init(struct node *node, const struct node_host *host, void *user,
               ask_log_level log_level);
/* Before its first frame. From then on it seals what it sends, and takes only sealed frames, but
 * for those with a clear token. `secret` has 32 bytes. Fails only without memory. */
bool node_use_key(struct node *node, const uint8_t *secret, bool has_aes);
/* As it was given, or NULL. */
const uint8_t *node_secret(const struct node *node);
/* How much longer a frame with this token is on the network. */
size_t node_seal_size(const struct node *node, uint64_t token);
/* Makes room for the frames that it sends to itself. Fails only without memory. */
bool node_prepare_local_frames(struct node *node);
/* Its roles are stopped, and links_hang_up() has been called. */
void node_free(struct node *node);

/* The latest role to come gets the first look at a session. */
void node_add_role(struct node *node, struct role *role);
void node_remove_role(struct node *node, struct role *role);

/* The host sets node->now before it calls into the node, and calls node_run() afterwards. */
void node_on_frames(struct node *node, const ask_frame *frames, size_t count);
/* Sends on what has come out of its own switch. */
void node_forward(struct node *node, const ask_frame *frames, size_t count);
/* Does all that is due. Returns when to call schedule_fire_timers(), and then this again. */
uint64_t node_run(struct node *node);

bool node_add_sink(struct node *node, enum sink_side side, struct sink *sink);
bool node_has_sink(struct node *node, enum sink_side side, uint64_t generation);
/* Accepts a sink that was never added. */
void node_remove_sink(struct node *node, enum sink_side side, struct sink *sink);
/* Never 0, never one in use, and not clear, even with a member's number added. */
uint64_t node_new_generation(struct node *node);

/* A frame of its own. The caller fills the body, which starts as zeros. */
uint8_t *node_frame(struct node *node, const struct header *header, const ask_address *to,
                    size_t body_size);
void node_log(struct node *node, ask_log_level level, const char *format, ...) PRINTF_LIKE(3);

#endif
