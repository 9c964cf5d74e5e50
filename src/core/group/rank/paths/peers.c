#include "core/group/rank/paths/peers.h"

#include "core/net/dial.h"

struct peer_stream {
  struct stream stream;
  struct peers *peers;
  uint32_t rank;
  struct actor dialler; /* Runs until the stream is established. */
  struct dial dial;
  uint64_t opened_at;
};

static void lose(struct peer_stream *self, int status, const char *what, const char *problem) {
  struct peers *peers = self->peers;
  if (!peers->loss.status)
    peers->lost_at = peers->node->now;
  fail(&peers->loss, status, "%s %u at %s: %s", what, self->rank,
       address_show(&peers->places[self->rank].address).text, problem);
  actor_stop(&self->dialler);
  actor_wake(peers->owner);
}

/* A rank that closes its streams has told the coordinator why, and that tells everyone. */
static void on_end(struct peer_stream *self, const struct message_end *end) {
  if (!self->stream.is_established && dial_retries(&self->dial, end, self->peers->node->now))
    actor_wake(&self->dialler);
  else if (end->lost)
    lose(self, status_from_peer(end), "lost rank", end->text);
  else if (end_is_silence_notice(end))
    lose(self, ASK_ERROR_TIMEOUT, "was given up by rank", end->text);
  else
    actor_stop(&self->dialler);
}

static void on_message(struct stream *stream, const struct message *message) {
  struct peer_stream *self = CONTAINER_OF(stream, struct peer_stream, stream);
  if (message->type == MESSAGE_END) {
    on_end(self, &message->end);
  } else if (message->type == MESSAGE_MET) {
    actor_stop(&self->dialler);
    stream_pause(stream, false);
  } else if (message->type == MESSAGE_BLOCK) {
    self->peers->on_block(self->peers, self->rank, &message->block);
  }
}

static void run_dialler(struct actor *actor) {
  struct peer_stream *self = CONTAINER_OF(actor, struct peer_stream, dialler);
  struct peers *peers = self->peers;
  struct session *session = stream_session(&self->stream);
  if (actor_due(actor, self->opened_at + peers->dial_timeout, peers->node->now)) {
    lose(self, ASK_ERROR_TIMEOUT, "cannot reach rank", self->dial.problem);
    return;
  }
  if (session->link)
    return;
  struct message opening = {
      .type = MESSAGE_MEET,
      .meet = {stream_next_attempt(&self->stream), peers->token, peers->rank, self->rank}};
  if (!dial_step(&self->dial, session, actor, peers->node, peers->dial_timeout, &opening))
    lose(self, ASK_ERROR_MEMORY, "cannot reach rank", "out of memory");
}

static struct peer_stream *open_stream(struct peers *peers, uint32_t rank, enum peer_side side) {
  struct peer_stream *self = peers->streams[rank][side] = calloc(1, sizeof *self);
  if (!self)
    return NULL;
  self->peers = peers;
  self->rank = rank;
  stream_init(&self->stream, peers->node, &self->dialler, peers->timeout, on_message);
  if (side == PEER_DIALLED) {
    stream_pause(&self->stream, true);
    self->opened_at = peers->node->now;
    dial_init(&self->dial,
              &(struct endpoint){.count = 1, .addresses = {peers->places[rank].address}});
    actor_start(&self->dialler, &peers->node->schedule, run_dialler);
  }
  return self;
}

/* Both settle on the stream that the lower rank dialled, so that TCP's ACKs ride on the data. */
void peers_send(struct peers *self, uint32_t to, struct block *block) {
  struct peer_stream **streams = self->streams[to];
  bool is_accepted = streams[PEER_ACCEPTED] && (to < self->rank || !streams[PEER_DIALLED]);
  struct peer_stream *peer = streams[is_accepted ? PEER_ACCEPTED : PEER_DIALLED];
  if (!block || (!peer && !(peer = open_stream(self, to, PEER_DIALLED))))
    fail_no_memory(self->failure);
  if (block && peer) {
    self->bytes_sent += block->size;
    stream_send_block(&peer->stream, block);
  } else {
    free(block);
  }
}

static void accept_stream(struct peers *self, struct link *link, const struct message *opening) {
  struct peer_stream *peer = open_stream(self, opening->meet.from, PEER_ACCEPTED);
  if (peer &&
      stream_accept(&peer->stream, &self->accepted, link, opening->session, &opening->meet.stream))
    stream_send(&peer->stream, &(struct message){.type = MESSAGE_MET});
  else
    fail_no_memory(self->failure);
  actor_wake(self->owner);
}

static bool on_session(struct role *role, struct link *link, const struct message *opening) {
  static const struct failure over = {ASK_ERROR_PEER, "the connection closed"};
  struct peers *self = CONTAINER_OF(role, struct peers, role);
  const struct message_meet *meet = &opening->meet;
  if (opening->type == MESSAGE_RESUME)
    return streams_resume(&self->accepted, link, opening->session, &opening->resume);
  if (opening->type != MESSAGE_MEET || meet->token != self->token || meet->to != self->rank ||
      meet->from >= self->ranks)
    return false;
  if (!self->streams[meet->from][PEER_ACCEPTED])
    accept_stream(self, link, opening);
  else if (!streams_resume(&self->accepted, link, opening->session, &meet->stream))
    link_refuse(link, opening->session, &over, true);
  return true;
}

void peers_start(struct peers *self) {
  self->role.on_session = on_session;
  node_add_role(self->node, &self->role);
}

void peers_stop(struct peers *self) {
  if (!self->role.on_session)
    return;
  node_remove_role(self->node, &self->role);
  self->role.on_session = NULL;
  for (uint32_t rank = 0; rank < self->ranks; rank++) {
    for (struct peer_stream **each = self->streams[rank]; each < self->streams[rank] + PEER_SIDES;
         each++) {
      if (!*each)
        continue;
      actor_stop(&(*each)->dialler);
      stream_close(&(*each)->stream, self->failure);
      free(*each);
    }
  }
}
