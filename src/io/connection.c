#include "io/connection.h"

#include "io/sockets/peer_user.h"

#include <errno.h>
#include <linux/sockios.h>
#include <netinet/tcp.h>
#include <stdlib.h>
#include <sys/epoll.h>
#include <sys/ioctl.h>
#include <unistd.h>

#define LONGEST_LINGER SECOND
#define LINGER_CHECK_INTERVAL (2 * MILLISECOND)
#define PAUSE_WITHOUT_BUFFERS (2 * MILLISECOND)

/* Bulk data waits in its session beyond this much here, and as much in the kernel, so that control
 * messages do not queue behind it. */
#define MOST_UNSENT (128 * KIB)
/* A client that asks and never reads its answers is not read from either. Bulk data stays below
 * this, or a slow peer's pings would go unread. */
#define BACKLOG_THAT_STOPS_READING (2 * MOST_UNSENT + MAX_BLOCK_SIZE)
#define SMALLEST_INPUT (8 * KIB)
#define INPUT_FOR_A_FLOOD (64 * KIB)
enum { SIZE_PREFIX = 4, LARGEST_MESSAGE = MAX_MESSAGE_SIZE + MAX_BLOCK_SIZE, READS_AN_EVENT = 4 };
/* Bytes do not bound the work: a lease takes few, and maps megabytes. */
enum { MESSAGES_AT_ONCE = 128 };

/* No message passes either way before PHASE_OPEN. PHASE_DESERTED is for a peer that closed its end
 * before its user could be checked. */
enum phase { PHASE_CONNECTING, PHASE_GREETING, PHASE_PROVING, PHASE_DESERTED, PHASE_OPEN };

/* An empty message: all that a side without a secret says to another user or host. */
static const uint8_t refusal[SIZE_PREFIX];

struct byte_queue {
  struct pages bytes;
  size_t size;
};

/* Only its own actor frees a connection, so an event or a callback never meets a freed one. */
struct connection {
  struct watch watch;
  struct actor actor;
  struct loop *loop;
  struct link *link; /* NULL once the node has hung up. */
  bool accepted;
  enum phase phase;
  struct failure failure;
  uint64_t linger_until;
  struct cipher cipher;
  bool is_held, is_full, is_flooded;
  struct byte_queue early; /* Messages from before it was open. */
  struct byte_queue out, in;
  size_t taken;        /* Of `in`. */
  uint64_t resumes_at; /* Not 0 while whole messages may wait in `in` for the loop's next turn. */
  struct connection *prev, *next;
};

static uint8_t *extend(struct connection *self, struct byte_queue *queue, size_t size) {
  if (!pages_reserve(&queue->bytes, queue->size + size)) {
    fail_no_memory(&self->failure);
    return NULL;
  }
  queue->size += size;
  return (uint8_t *)queue->bytes.at + queue->size - size;
}

static void queue_raw(struct connection *self, const uint8_t *data, size_t size) {
  uint8_t *out = extend(self, &self->out, size);
  if (out)
    memcpy(out, data, size);
}

static void join(uint8_t *out, struct iovec head, struct iovec tail) {
  memcpy(out, head.iov_base, head.iov_len);
  if (tail.iov_len)
    memcpy(out + head.iov_len, tail.iov_base, tail.iov_len);
}

/* Nothing may follow a message that there was no memory for. */
static void queue_sealed(struct connection *self, struct iovec head, struct iovec tail) {
  size_t size = head.iov_len + tail.iov_len, room = SIZE_PREFIX + size + CIPHER_OVERHEAD;
  uint8_t *out = self->failure.status == ASK_ERROR_MEMORY ? NULL : extend(self, &self->out, room);
  if (!out)
    return;
  join(out + SIZE_PREFIX, head, tail);
  size = cipher_seal(&self->cipher, out + SIZE_PREFIX, out + SIZE_PREFIX, size);
  store_be32(out, (uint32_t)size);
  self->out.size -= room - SIZE_PREFIX - size;
}

bool connection_send(void *user, void *handle, struct iovec head, struct iovec tail) {
  (void)user;
  struct connection *self = handle;
  size_t size = head.iov_len + tail.iov_len;
  uint8_t *early =
      self->phase == PHASE_OPEN ? NULL : extend(self, &self->early, SIZE_PREFIX + size);
  if (early) {
    store32(early, (uint32_t)size);
    join(early + SIZE_PREFIX, head, tail);
  } else if (self->phase == PHASE_OPEN) {
    queue_sealed(self, head, tail);
  }
  actor_wake(&self->actor);
  /* Only link_on_room() may end that, since it wakes those who wait. */
  self->is_full |= self->out.size >= MOST_UNSENT;
  return !self->is_full;
}

void connection_hold(void *user, void *handle, bool is_held) {
  (void)user;
  struct connection *self = handle;
  self->is_held = is_held;
  actor_wake(&self->actor);
}

static void fail_with_errno(struct connection *self, int error) {
  fail(&self->failure, ASK_ERROR_PEER, "%s", error_show(error).text);
}

static bool is_passing(int error) {
  return error == EAGAIN || error == EINTR || error == ENOBUFS || error == ENOMEM;
}

/* Returns whether to wait for room in the socket, which says nothing of the kernel's memory. A
 * lasting error is left for the reading side to find, after the peer's last words. */
static bool write_out(struct connection *self) {
  struct byte_queue *out = &self->out;
  if (!out->size || self->phase == PHASE_CONNECTING)
    return out->size;
  ssize_t sent = send(self->watch.fd, out->bytes.at, out->size, MSG_NOSIGNAL);
  if (sent >= 0) {
    out->size -= (size_t)sent;
    memmove(out->bytes.at, (uint8_t *)out->bytes.at + sent, out->size);
  } else if (!is_passing(errno)) {
    out->size = 0;
    shutdown(self->watch.fd, SHUT_RDWR); /* Nothing may follow the gap. */
  } else if (errno != EAGAIN) {
    actor_wake_by(&self->actor, self->loop->node.now + PAUSE_WITHOUT_BUFFERS);
    return false;
  }
  return out->size;
}

static void destroy(struct connection *self) {
  if (self->link)
    link_on_closed(self->link, self->failure.status, self->failure.message);
  watch_stop(&self->watch);
  actor_stop(&self->actor);
  DL_DELETE(self->loop->connections, self);
  self->loop->accepted_count -= self->accepted;
  pages_free(&self->early.bytes);
  pages_free(&self->in.bytes);
  pages_free(&self->out.bytes);
  sodium_memzero(&self->cipher, sizeof self->cipher);
  free(self);
}

/* A close that meets unread bytes resets the connection, and what is still unsent is lost. */
static bool has_lingered(struct connection *self) {
  int unacknowledged = 0;
  uint64_t now = self->loop->node.now;
  if (self->phase != PHASE_OPEN || now >= self->linger_until)
    return true;
  if (!self->out.size) {
    shutdown(self->watch.fd, SHUT_WR);
    if (ioctl(self->watch.fd, SIOCOUTQ, &unacknowledged) != 0 || unacknowledged <= 1)
      return true; /* The FIN counts as a byte. */
  }
  actor_wake_by(&self->actor, now + LINGER_CHECK_INTERVAL);
  return false;
}

static void become_open(struct connection *self) {
  self->phase = PHASE_OPEN;
  uint8_t *early = self->early.bytes.at;
  for (size_t at = 0; at < self->early.size; at += SIZE_PREFIX + load32(early + at))
    queue_sealed(self, (struct iovec){early + at + SIZE_PREFIX, load32(early + at)},
                 (struct iovec){0});
  pages_free(&self->early.bytes);
}

static void check_user(struct connection *self) {
  int status = self->loop->insecure ? ASK_OK : peer_user_check(self->watch.fd, &self->failure);
  if (status == ASK_OK)
    become_open(self);
  else if (status == ASK_AGAIN)
    self->phase = PHASE_DESERTED;
  else if (status == ASK_ERROR_REFUSED)
    queue_raw(self, refusal, sizeof refusal);
  /* The peer sees only a reset. */
  if (status == ASK_ERROR_PEER && self->accepted && !self->loop->has_failed_a_check) {
    self->loop->has_failed_a_check = true;
    node_log(&self->loop->node, ASK_LOG_WARN, "a connection is turned away: %s",
             self->failure.message);
  }
}

static size_t take_greeting(struct connection *self, const uint8_t *in, size_t size) {
  uint8_t proof[PROOF_SIZE];
  if (size < GREETING_VERSION_SIZE || greeting_check_version(in, &self->failure) ||
      size < GREETING_SIZE || cipher_on_greeting(&self->cipher, in, proof, &self->failure))
    return 0;
  if (self->loop->secret.is_set) {
    self->phase = PHASE_PROVING;
    queue_raw(self, proof, sizeof proof);
  } else {
    check_user(self);
  }
  return self->failure.status ? 0 : GREETING_SIZE;
}

static size_t take_proof(struct connection *self, const uint8_t *in, size_t size) {
  if (size < PROOF_SIZE || cipher_on_proof(&self->cipher, in, &self->failure))
    return 0;
  become_open(self);
  return PROOF_SIZE;
}

static size_t take_message(struct connection *self, uint8_t *in, size_t available) {
  size_t sealed_size = available < SIZE_PREFIX ? 0 : load_be32(in), size = sealed_size;
  uint8_t *message = in + SIZE_PREFIX;
  if (sealed_size > LARGEST_MESSAGE)
    fail(&self->failure, ASK_ERROR_CORRUPT, "a message had more than %d bytes", LARGEST_MESSAGE);
  else if (available < SIZE_PREFIX + sealed_size)
    return 0;
  else if (!sealed_size && !self->loop->secret.is_set)
    fail(&self->failure, ASK_ERROR_REFUSED, "the peer refuses this process; " HOW_TO_MEET_OTHERS);
  else if (self->phase == PHASE_DESERTED)
    fail(&self->failure, ASK_ERROR_PEER, "the connection closed");
  else if (!cipher_open(&self->cipher, message, message, &size))
    fail(&self->failure, ASK_ERROR_CORRUPT, "a message was changed on its way");
  else if (self->link && !link_on_message(self->link, message, size))
    fail(&self->failure, ASK_ERROR_CORRUPT, "a message was malformed");
  return self->failure.status ? 0 : SIZE_PREFIX + sealed_size;
}

static size_t take(struct connection *self, uint8_t *in, size_t size) {
  if (self->phase == PHASE_GREETING)
    return take_greeting(self, in, size);
  return self->phase == PHASE_PROVING ? take_proof(self, in, size) : take_message(self, in, size);
}

static void take_input(struct connection *self) {
  struct byte_queue *in = &self->in;
  uint8_t *bytes = in->bytes.at;
  for (unsigned count = 0; count < MESSAGES_AT_ONCE; count++) {
    size_t size = take(self, bytes + self->taken, in->size - self->taken);
    if (!size) {
      in->size -= self->taken;
      memmove(bytes, bytes + self->taken, in->size);
      self->resumes_at = self->taken = 0;
      return;
    }
    self->taken += size;
  }
  self->resumes_at = self->loop->node.now + 1;
  actor_wake_by(&self->actor, self->resumes_at);
}

/* The buffer grows only for a message that fills half of it, or for many that fill it all. Returns
 * whether more may be waiting. */
static bool read_in(struct connection *self) {
  struct byte_queue *in = &self->in;
  if (!pages_reserve(&in->bytes,
                     MAX(2 * in->size, self->is_flooded ? INPUT_FOR_A_FLOOD : SMALLEST_INPUT))) {
    if (self->link)
      link_give_notice(self->link, &(struct failure){ASK_ERROR_MEMORY, "out of memory"});
    fail_no_memory(&self->failure);
    return false;
  }
  size_t room = in->bytes.size - in->size;
  ssize_t got = recv(self->watch.fd, (uint8_t *)in->bytes.at + in->size, room, 0);
  if (got == 0)
    fail(&self->failure, ASK_ERROR_PEER, "the connection closed");
  else if (got < 0 && !is_passing(errno))
    fail_with_errno(self, errno);
  if (got <= 0)
    return false;
  in->size += (size_t)got;
  self->is_flooded = (size_t)got == room && self->phase == PHASE_OPEN;
  if (self->link && self->phase == PHASE_OPEN)
    link_on_bytes(self->link);
  take_input(self);
  return (size_t)got == room && !self->is_held && !self->failure.status;
}

static void run_connection(struct actor *actor) {
  struct connection *self = CONTAINER_OF(actor, struct connection, actor);
  if (self->resumes_at && !self->failure.status &&
      actor_due(actor, self->resumes_at, self->loop->node.now))
    take_input(self);
  bool awaits_room = write_out(self);
  if (self->failure.status || (!self->link && has_lingered(self))) {
    destroy(self);
    return;
  }
  if (self->is_full && self->link && self->out.size < MOST_UNSENT / 2) {
    self->is_full = false;
    link_on_room(self->link);
  }
  bool reads = !(self->is_held && self->link) &&
               (!self->accepted || self->out.size < BACKLOG_THAT_STOPS_READING);
  watch_change(&self->watch, (reads ? EPOLLIN : 0) | (awaits_room ? EPOLLOUT : 0));
}

static void finish_connecting(struct connection *self) {
  int error = 0;
  getsockopt(self->watch.fd, SOL_SOCKET, SO_ERROR, &error, &(socklen_t){sizeof error});
  /* With no listener on a port of the ephemeral range, TCP can connect a socket to itself. */
  ask_address local = socket_local_address(self->watch.fd);
  if (!error && self->link && address_equal(&local, &self->link->peer))
    error = ECONNREFUSED;
  if (error)
    fail_with_errno(self, error);
  else
    self->phase = PHASE_GREETING;
}

static void on_ready(struct watch *watch, uint32_t events) {
  struct connection *self = CONTAINER_OF(watch, struct connection, watch);
  if (self->phase == PHASE_CONNECTING)
    finish_connecting(self);
  if (!self->failure.status && (events & ~EPOLLOUT))
    for (size_t i = 0; i < READS_AN_EVENT && !self->resumes_at && read_in(self); i++)
      continue;
  actor_wake(&self->actor);
}

static struct connection *new_connection(struct loop *loop, bool accepted) {
  struct connection *self = calloc(1, sizeof *self);
  /* So that it can still say why it fails once memory has run out. */
  if (!self || !pages_reserve(&self->out.bytes, 2 * MAX_MESSAGE_SIZE)) {
    free(self);
    return NULL;
  }
  self->loop = loop;
  self->accepted = accepted;
  self->phase = accepted ? PHASE_GREETING : PHASE_CONNECTING;
  loop->accepted_count += accepted;
  DL_APPEND(loop->connections, self);
  actor_start(&self->actor, &loop->node.schedule, run_connection);
  uint8_t greeting[GREETING_SIZE];
  cipher_greet(&self->cipher, &loop->secret, !accepted, greeting);
  queue_raw(self, greeting, sizeof greeting);
  return self;
}

static int adopt(struct connection *self, int fd) {
  socket_set_option(fd, IPPROTO_TCP, TCP_NODELAY, 1);
  socket_set_option(fd, IPPROTO_TCP, TCP_NOTSENT_LOWAT, MOST_UNSENT);
  return watch_start(self->loop->epoll_fd, &self->watch, fd, EPOLLIN | EPOLLOUT, on_ready);
}

static int start_connecting(struct connection *self, const ask_address *to) {
  int fd = socket(family_of(to), SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
  if (fd < 0)
    return errno;
  socket_set_option(fd, SOL_SOCKET, SO_REUSEADDR, 1);
  union socket_address address;
  socklen_t size = address_to_system(&address, to, family_of(to));
  if (connect(fd, &address.any, size) == 0 || errno == EINPROGRESS)
    return adopt(self, fd);
  int error = errno;
  close(fd);
  return error;
}

void *connection_dial(void *user, struct link *link, const ask_address *to) {
  struct loop *loop = user;
  /* Frames will follow, and one that finds no buffers can only be dropped. */
  struct connection *self = udp_prepare(&loop->udp) ? new_connection(loop, false) : NULL;
  if (!self)
    return NULL;
  self->link = link;
  int error = start_connecting(self, to);
  if (error)
    fail_with_errno(self, error);
  return self;
}

void connection_accept(struct loop *loop, int fd, const ask_address *peer,
                       const struct listener *listener) {
  struct connection *self = new_connection(loop, true);
  if (!self)
    close(fd);
  else if (adopt(self, fd) || !(self->link = link_accept(&loop->node, self, peer, listener)))
    fail_no_memory(&self->failure);
}

ask_address connection_local_address(const void *handle) {
  return socket_local_address(((const struct connection *)handle)->watch.fd);
}

void connection_hang_up(void *user, void *handle) {
  struct connection *self = handle;
  self->link = NULL;
  self->linger_until = ((struct loop *)user)->node.now + LONGEST_LINGER;
  actor_wake(&self->actor);
}

size_t connections_count_idle(const struct loop *loop) {
  size_t count = 0;
  for (const struct connection *self = loop->connections; self; self = self->next)
    count += self->accepted && self->link && !self->link->sessions;
  return count;
}

bool connections_evict_idle(struct loop *loop) {
  struct connection *self;
  DL_FOREACH (loop->connections, self) {
    if (self->accepted && (!self->link || self->failure.status))
      return true; /* This one is about to go. */
    if (self->accepted && !self->link->sessions) {
      fail(&self->failure, ASK_ERROR_PEER, "idle while connections ran short");
      actor_wake(&self->actor);
      return true;
    }
  }
  return false;
}

void connections_end_from(struct loop *loop, const struct listener *listener) {
  struct connection *self;
  DL_FOREACH (loop->connections, self) {
    if (self->link && self->link->listener == listener) {
      link_on_closed(self->link, ASK_ERROR_PEER, "this process stopped listening");
      connection_hang_up(loop, self);
    }
  }
}
