#include "core/net/link.h"

#include <stdio.h>
#include <stdlib.h>

/* The dialler hangs up first, so that it seldom opens a session on a link that is closing. */
#define DIALLED_IDLE_LIMIT (2 * SECOND)
#define ACCEPTED_IDLE_LIMIT (10 * SECOND)
enum { PINGS_PER_TIMEOUT = 4 };

struct local_message {
  struct link *to;
  const void *listener;
  struct local_message *prev, *next;
  size_t size;
  uint8_t bytes[];
};

static void send_to_self(struct link *link, const void *listener, struct iovec head,
                         struct iovec tail) {
  size_t size = head.iov_len + tail.iov_len;
  struct links *links = link->node->links;
  struct local_message *local = malloc(sizeof *local + size);
  actor_wake(&links->actor);
  if (!local) {
    links->local_message_lost = true;
    return;
  }
  local->to = link->dialled ? &links->from_self : &links->to_self;
  local->listener = listener;
  local->size = size;
  memcpy(local->bytes, head.iov_base, head.iov_len);
  if (tail.iov_len)
    memcpy(local->bytes + head.iov_len, tail.iov_base, tail.iov_len);
  DL_APPEND(links->local_messages, local);
}

static void link_send(struct link *link, const struct message *message) {
  uint8_t bytes[MAX_MESSAGE_SIZE];
  struct iovec head = {bytes, message_encode(bytes, message)}, tail = {0};
  if (message_has_block(message))
    tail = (struct iovec){(void *)message->block.bytes, message->block.size};
  link->spoke_at = link->node->now;
  if (link_is_local(link))
    send_to_self(link, message->listener, head, tail);
  else if (link->connection)
    link->is_full = !link->node->host->send_message(link->node->user, link->connection, head, tail);
}

void link_refuse(struct link *link, uint32_t session, const struct failure *why, bool try_again) {
  struct message message = {.type = MESSAGE_END,
                            .session = session,
                            .end = {.status = why->status, .try_again = try_again}};
  memcpy(message.end.text, why->message, sizeof message.end.text);
  link_send(link, &message);
}

int status_from_peer(const struct message_end *end) {
  switch (end->status) {
  case ASK_ERROR_MEMORY:
  case ASK_ERROR_BACKEND:
  case ASK_ERROR_REFUSED:
  case ASK_ERROR_TIMEOUT:
  case ASK_ERROR_SWITCH:
  case ASK_ERROR_OVERFLOW:
  case ASK_ERROR_CORRUPT:
    return end->status;
  default:
    return ASK_ERROR_PEER;
  }
}

void session_hold(struct session *session, bool is_held) {
  struct link *link = session->link;
  if (!link || link_is_local(link) || session->holds_link == is_held)
    return;
  session->holds_link = is_held;
  link->holds += is_held ? 1 : -1;
  link->heard_at = link->node->now;
  if (link->connection && link->holds == is_held)
    link->node->host->hold(link->node->user, link->connection, is_held);
}

void session_drop(struct session *session) {
  struct link *link = session->link;
  if (!link)
    return;
  session_hold(session, false);
  session->waiter = NULL;
  HASH_DEL(link->sessions, session);
  session->link = NULL;
  if (!link->sessions) {
    link->idle_since = link->node->now;
    actor_wake(&link->actor);
  }
}

static void lose_session(struct session *session, int status, const char *reason) {
  struct message message = {.type = MESSAGE_END, .end = {.status = status, .lost = true}};
  snprintf(message.end.text, sizeof message.end.text, "%s", reason);
  session_drop(session);
  session->on_message(session, &message);
}

static void lose_sessions(struct link *link, int status, const char *reason) {
  while (link->sessions)
    lose_session(link->sessions, status, reason);
}

void link_give_notice(struct link *link, const struct failure *why) {
  for (const struct session *each = link->sessions; each; each = each->hh.next)
    link_refuse(link, each->id, why, false);
}

void link_on_closed(struct link *link, int status, const char *reason) {
  node_log(link->node, ASK_LOG_DEBUG, "connection with %s ended: %s",
           address_show(&link->peer).text, reason);
  DL_DELETE(link->node->links->remote, link);
  link->connection = NULL;
  lose_sessions(link, status, reason);
  actor_stop(&link->actor);
  free(link);
}

static void hang_up(struct link *link, const char *reason) {
  struct node *node = link->node;
  void *connection = link->connection;
  link_on_closed(link, ASK_ERROR_PEER, reason);
  node->host->disconnect(node->user, connection);
}

bool session_is_answered(const struct session *session) {
  const struct link *link = session->link;
  return link && (link_is_local(link) || link->heard_at > session->opened_at);
}

void session_hear(struct session *session) {
  if (session->link)
    session->heard_at = session->link->node->now;
}

uint64_t session_silence(const struct session *session) {
  const struct link *link = session->link;
  return link_is_local(link) || link->holds
             ? 0
             : link->node->now - MAX(link->heard_at, MAX(session->opened_at, session->heard_at));
}

/* One at a time, since an owner may close other sessions when it hears of this one. */
static void end_silent_session(struct session *session) {
  struct failure why = {0};
  fail(&why, ASK_ERROR_TIMEOUT, "silent for %g s", seconds_of(session->timeout));
  struct failure notice = {0};
  fail(&notice, ASK_ERROR_TIMEOUT, SILENCE_NOTICE " for %g s", seconds_of(session->timeout));
  link_refuse(session->link, session->id, &notice, false);
  actor_wake(&session->link->actor);
  session_doubt(session);
  lose_session(session, why.status, why.message);
}

static void run_link(struct actor *actor) {
  struct link *link = CONTAINER_OF(actor, struct link, actor);
  uint64_t now = link->node->now, shortest = NEVER;
  if (!link->sessions) {
    uint64_t limit = link->dialled ? DIALLED_IDLE_LIMIT : ACCEPTED_IDLE_LIMIT;
    if (actor_due(actor, link->idle_since + limit, now))
      hang_up(link, "idle");
    return;
  }
  for (struct session *session = link->sessions; session; session = session->hh.next) {
    /* Time alone proves nothing: a process that was itself stopped has not asked. */
    if (actor_due(actor, now - session_silence(session) + session->timeout, now) &&
        link->unanswered_pings >= PINGS_PER_TIMEOUT - 1) {
      MARK("link: peer falls silent");
      end_silent_session(session);
      return;
    }
    shortest = MIN(shortest, session->timeout);
  }
  uint64_t interval = shortest / PINGS_PER_TIMEOUT;
  /* A peer whose own pings queue behind its data must hear from this side unasked. */
  if (actor_due(actor, MAX(MIN(link->heard_at, link->spoke_at), link->pinged_at) + interval, now)) {
    link_send(link, &(struct message){.type = MESSAGE_PING});
    link->pinged_at = now;
    link->unanswered_pings++;
    actor_wake_by(actor, now + interval);
  }
}

static struct link *new_link(struct node *node, const ask_address *peer, bool dialled) {
  struct link *link = malloc(sizeof *link);
  if (link)
    *link = (struct link){.node = node,
                          .peer = *peer,
                          .dialled = dialled,
                          .heard_at = node->now,
                          .spoke_at = node->now,
                          .idle_since = node->now};
  return link;
}

static struct link *start_link(struct link *link, void *connection) {
  link->connection = connection;
  link->number = link->node->links->last_number = link->node->links->last_number % UINT32_MAX + 1;
  DL_APPEND(link->node->links->remote, link);
  actor_start(&link->actor, &link->node->schedule, run_link);
  return link;
}

struct link *link_accept(struct node *node, void *connection, const ask_address *peer,
                         const void *listener) {
  struct link *link = new_link(node, peer, false);
  if (!link)
    return NULL;
  link->listener = listener;
  return start_link(link, connection);
}

static struct link *link_to_self(struct node *node) {
  return node_prepare_local_frames(node) ? &node->links->to_self : NULL;
}

static struct link *link_to(struct node *node, const ask_address *to) {
  struct link *link;
  DL_FOREACH (node->links->remote, link) {
    if (link->dialled && !link->is_doubted && address_equal(&link->peer, to))
      return link;
  }
  link = new_link(node, to, true);
  void *connection = link ? node->host->connect(node->user, link, to) : NULL;
  if (connection)
    return start_link(link, connection);
  free(link);
  return NULL;
}

void link_on_bytes(struct link *link) {
  link->heard_at = link->node->now;
  link->unanswered_pings = 0;
  link->is_doubted = false;
}

/* Each time another session wakes first, since the first may take all the room. */
void link_on_room(struct link *link) {
  link->is_full = false;
  unsigned count = HASH_COUNT(link->sessions), first = count ? link->turn++ % count : 0;
  for (unsigned pass = 0; pass < 2; pass++) {
    unsigned place = 0;
    for (struct session *each = link->sessions; each; each = each->hh.next) {
      if (each->waiter && (pass || place >= first)) {
        actor_wake(each->waiter);
        each->waiter = NULL;
      }
      place++;
    }
  }
}

bool session_has_room(struct session *session, struct actor *actor) {
  if (session->link && session->link->is_full)
    session->waiter = actor;
  return session->link && !session->link->is_full;
}

void session_doubt(struct session *session) {
  if (session->link)
    session->link->is_doubted = true;
}

void *session_shared_by_peer(const struct session *session) {
  const struct link *link = session->link;
  struct session *peer = NULL;
  if (link && link == &link->node->links->to_self)
    HASH_FIND(hh, link->node->links->from_self.sessions, &session->id, sizeof session->id, peer);
  return peer ? peer->shared : NULL;
}

bool link_on_message(struct link *link, const uint8_t *data, size_t size) {
  struct message message;
  if (!message_decode(&message, data, size))
    return false;
  link_on_bytes(link);
  if (message.type == MESSAGE_PING)
    link_send(link, &(struct message){.type = MESSAGE_PONG});
  if (message.type == MESSAGE_FRAME)
    node_on_frames(link->node,
                   &(ask_frame){message.block.bytes, message.block.size, .peer = link_tunnel(link)},
                   1);
  if (message.type < MESSAGE_END || message.type == MESSAGE_FRAME)
    return true;

  struct session *session;
  HASH_FIND(hh, link->sessions, &message.session, sizeof message.session, session);
  if (session) {
    if (message.type == MESSAGE_END)
      session_drop(session);
    session->on_message(session, &message);
  } else if (!link->dialled) {
    struct role *role = link->node->roles;
    while (role && !role->on_session(role, link, &message))
      role = role->next;
  } else if (message.type != MESSAGE_END) {
    /* Or a peer would keep a session that was dropped here for as long as others use the link. */
    link_refuse(link, message.session, &(struct failure){ASK_ERROR_PEER, "no such session"}, true);
  }
  return true;
}

bool session_accept(struct session *session, struct link *link, uint32_t id) {
  session->id = id;
  session->opened_at = link->node->now;
  HASH_ADD(hh, link->sessions, id, sizeof session->id, session);
  if (!HASH_ADDED(session))
    return false;
  session->link = link;
  actor_wake(&link->actor);
  return true;
}

bool session_dial(struct session *session, struct node *node, const ask_address *to) {
  bool is_local = to->kind == ADDRESS_LOCAL;
  session->listener = is_local ? NULL : node->host->own_listener(node->user, to);
  struct link *link = is_local || session->listener ? link_to_self(node) : link_to(node, to);
  return link && session_accept(session, link, ++link->last_session_id);
}

void session_send(struct session *session, struct message *message) {
  message->session = session->id;
  message->listener = session->listener;
  if (session->link)
    link_send(session->link, message);
}

/* A shorter one counts from now, since the peer has not been pinged often enough for it. */
void session_set_timeout(struct session *session, uint64_t timeout) {
  if (!session->link)
    return;
  session->timeout = timeout;
  session_hear(session);
  actor_wake(&session->link->actor);
}

void session_end(struct session *session, const struct failure *why) {
  if (!session->link)
    return;
  link_refuse(session->link, session->id, why, false);
  session_drop(session);
}

static struct local_message *next_local(struct links *links) {
  struct local_message *local = links->local_messages;
  if (local)
    DL_DELETE(links->local_messages, local);
  return local;
}

static void drop_local_messages(struct links *links) {
  for (struct local_message *local; (local = next_local(links));)
    free(local);
}

static void deliver_local(struct actor *actor) {
  struct links *links = CONTAINER_OF(actor, struct links, actor);
  for (struct local_message *local; !links->local_message_lost && (local = next_local(links));) {
    local->to->listener = local->listener;
    link_on_message(local->to, local->bytes, local->size);
    free(local);
  }
  if (links->local_message_lost) {
    lose_sessions(&links->to_self, ASK_ERROR_MEMORY, "out of memory");
    lose_sessions(&links->from_self, ASK_ERROR_MEMORY, "out of memory");
    drop_local_messages(links);
    links->local_message_lost = false;
  }
}

static void tunnel(struct node *node, const ask_address *to, const uint8_t *data, size_t size) {
  struct link *link;
  DL_SEARCH_SCALAR(node->links->remote, link, number, to->socket);
  if (link)
    link_send(link, &(struct message){MESSAGE_FRAME, .block = {.size = (uint32_t)size, data}});
}

void links_init(struct links *links, struct node *node) {
  *links = (struct links){.to_self = {.node = node, .peer = LOCAL_ADDRESS, .dialled = true},
                          .from_self = {.node = node, .peer = LOCAL_ADDRESS}};
  node->links = links;
  node->tunnel = tunnel;
  actor_start(&links->actor, &node->schedule, deliver_local);
}

void links_hang_up(struct node *node) {
  struct link *link, *following;
  DL_FOREACH_SAFE (node->links->remote, link, following) {
    hang_up(link, "this process is closing");
  }
  drop_local_messages(node->links);
  actor_stop(&node->links->actor);
}
