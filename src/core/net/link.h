/* Connections. A node's tasks share one link to each peer, as sessions that the dialling
 * side opens. A link that has sessions pings its peer, and ends those that it keeps waiting. */
#ifndef ASK_NET_LINK_H
#define ASK_NET_LINK_H

#include "core/net/node.h"

struct session {
  struct link *link; /* NULL while closed, which it already is when MESSAGE_END arrives. */
  uint32_t id;
  const void *listener; /* That it dialled in its own node, if it named an address. */
  uint64_t timeout;
  uint64_t opened_at, heard_at; /* The second is of a frame. */
  void (*on_message)(struct session *session, const struct message *message);
  void *shared;         /* For a peer in the same node. */
  struct actor *waiter; /* To wake once the link has room. */
  bool holds_link;
  UT_hash_handle hh;
};

struct link {
  struct actor actor;
  struct node *node;
  void *connection;
  ask_address peer;
  const void *listener; /* Where it came in, which decides what it may reach; NULL is all. */
  bool dialled;
  uint32_t number; /* From 1, or 0 for those within the node. */
  uint32_t last_session_id;
  struct session *sessions;
  uint64_t heard_at, spoke_at, pinged_at, idle_since;
  bool is_full, is_doubted;
  uint32_t holds, turn, unanswered_pings;
  struct link *prev, *next;
};

struct links {
  struct actor actor; /* Delivers the messages that the node sends to itself. */
  struct link *remote;
  uint32_t last_number;
  struct link to_self, from_self;
  struct local_message *local_messages;
  bool local_message_lost;
};

void links_init(struct links *links, struct node *node);
void links_hang_up(struct node *node);

static inline bool link_is_local(const struct link *link) {
  return link->peer.kind == ADDRESS_LOCAL;
}

/* Frames for this address take the link, where UDP does not get through. Like those within the
 * node, they need no seal and no checksum. */
static inline ask_address link_tunnel(const struct link *link) {
  return (ask_address){ADDRESS_LOCAL, .socket = link->number};
}

/* For the host. After link_on_closed(), the link is gone and the host drops the connection. */
struct link *link_accept(struct node *node, void *connection, const ask_address *peer,
                         const void *listener);
/* Any bytes that arrive are a sign of life. */
void link_on_bytes(struct link *link);
void link_on_room(struct link *link);
/* Returns false for a malformed message, upon which the host closes the link. */
bool link_on_message(struct link *link, const uint8_t *data, size_t size);
void link_on_closed(struct link *link, int status, const char *reason);

/* Before a close that the peer could take for a break: tells each session's peer why it ends. */
void link_give_notice(struct link *link, const struct failure *why);

/* What a link tells the peer that it gives up on. It does not say who speaks. */
#define SILENCE_NOTICE "heard nothing from this process"

static inline bool end_is_silence_notice(const struct message_end *end) {
  return strncmp(end->text, SILENCE_NOTICE, strlen(SILENCE_NOTICE)) == 0;
}

/* The status that a peer's failure is on this side. */
int status_from_peer(const struct message_end *end);

/* Answers a message that would have opened a session. */
void link_refuse(struct link *link, uint32_t session, const struct failure *why, bool try_again);

/* Bounds a timeout that a message names. A tiny one would have this node do nothing but ping. */
static inline uint64_t timeout_of_peer(uint64_t named) {
  return MAX(MIN(named, 24 * 3600 * SECOND), 10 * MILLISECOND);
}

/* These two need `timeout` and `on_message` set, and fail only without memory. */
bool session_dial(struct session *session, struct node *node, const ask_address *to);
bool session_accept(struct session *session, struct link *link, uint32_t id);
/* These three do nothing on a closed session. `why` may hold ASK_OK. */
void session_send(struct session *session, struct message *message);
void session_end(struct session *session, const struct failure *why);
void session_set_timeout(struct session *session, uint64_t timeout);
/* Closes it without a word. Accepts a closed session. */
void session_drop(struct session *session);
/* Whether bulk data may follow without queueing ahead of others. If not, the actor wakes then. */
bool session_has_room(struct session *session, struct actor *actor);
/* While any session holds a link, nothing more is read from it, and its peer is not silent. */
void session_hold(struct session *session, bool is_held);
/* Later sessions with its peer get a new connection. */
void session_doubt(struct session *session);
/* What the other end shares, if it is in this node; else NULL. */
void *session_shared_by_peer(const struct session *session);
/* Whether the peer has said anything on the link since the session opened. */
bool session_is_answered(const struct session *session);
/* A frame has come from its peer, whose messages may be starved by frames. */
void session_hear(struct session *session);
uint64_t session_silence(const struct session *session);

#endif
