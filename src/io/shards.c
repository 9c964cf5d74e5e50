#include "io/shards.h"

#include <errno.h>
#include <linux/filter.h>
#include <stdlib.h>
#include <sys/epoll.h>

enum { TYPE_AT = 3, FLAGS_AT = 4, FRAME_BATCH = 64 };

struct socket_shard {
  struct socket_shards *shards;
  uint8_t number;
  void *instance;
  pthread_mutex_t lock; /* For the node, which the loop wants only to add or remove a token. */
  struct node node;
  struct node_switch entry;
  struct udp udp;
  struct mailbox mailbox;
  struct shard_port {
    struct watch watch;
    struct socket_shard *shard;
    struct udp_socket socket;
  } ports[MAX_ADDRESSES];
};

/* The kernel numbers a port's sockets in the order of their binding, as the shards are. */
static void steer_frames(int fd) {
  static struct sock_filter owner[] = {
      BPF_STMT(BPF_LD | BPF_B | BPF_ABS, TYPE_AT),
      BPF_JUMP(BPF_JMP | BPF_JGE | BPF_K, 1 << TYPE_LEASE_BIT, 4, 0),
      BPF_STMT(BPF_LD | BPF_B | BPF_ABS, FLAGS_AT),
      BPF_JUMP(BPF_JMP | BPF_JSET | BPF_K, FLAG_STAMPED, 2, 0),
      BPF_STMT(BPF_LD | BPF_B | BPF_ABS, SHARD_AT),
      BPF_STMT(BPF_RET | BPF_A, 0),
      BPF_STMT(BPF_RET | BPF_K, 0),
  };
  struct sock_fprog program = {COUNT_OF(owner), owner};
  setsockopt(fd, SOL_SOCKET, SO_ATTACH_REUSEPORT_CBPF, &program, sizeof program);
}

/* The same choice. The kernel sees only the first frame of a batch, and may refuse the filter. */
static unsigned owner_of(const struct socket_shards *self, const ask_frame *frame) {
  bool is_of_channel = frame->size >= HEADER_SIZE && frame->data[TYPE_AT] < 1 << TYPE_LEASE_BIT &&
                       !(frame->data[FLAGS_AT] & FLAG_STAMPED);
  return is_of_channel && frame->data[SHARD_AT] < self->count ? frame->data[SHARD_AT] : 0;
}

/* Other tokens than the switch's may have any byte there, and are the loop's. */
static bool has_token(struct node *node, const ask_frame *raw) {
  struct frame frame;
  return frame_parse(&frame, raw->data, raw->size) &&
         node_has_sink(node, SINKS_OF_SWITCH, frame.header.generation);
}

static void take_or_post(struct socket_shards *self, unsigned number, struct node *node,
                         const ask_frame *frames, size_t count) {
  const ask_frame *run = frames, *end = frames + count;
  for (const ask_frame *frame = frames; frame < end; frame++) {
    unsigned owner = owner_of(self, frame);
    if (owner && owner == number && !has_token(node, frame))
      owner = 0;
    if (owner == number)
      continue;
    node_on_frames(node, run, (size_t)(frame - run));
    mailbox_post(owner ? &self->all[owner]->mailbox : &self->mailbox, frame);
    run = frame + 1;
  }
  node_on_frames(node, run, (size_t)(end - run));
}

static void route_for_loop(struct frame_router *router, const ask_frame *frames, size_t count) {
  struct socket_shards *self = CONTAINER_OF(router, struct socket_shards, router);
  take_or_post(self, 0, &self->listener->loop->node, frames, count);
}

static void on_loops_mail(struct mailbox *mailbox, const ask_frame *frames, size_t count) {
  node_on_frames(&CONTAINER_OF(mailbox, struct socket_shards, mailbox)->listener->loop->node,
                 frames, count);
}

static void take(void *user, const ask_frame *frames, size_t count) {
  struct socket_shard *shard = user;
  pthread_mutex_lock(&shard->lock);
  take_or_post(shard->shards, shard->number, &shard->node, frames, count);
  pthread_mutex_unlock(&shard->lock);
}

static void on_port_ready(struct watch *watch, uint32_t events) {
  (void)events;
  struct shard_port *port = CONTAINER_OF(watch, struct shard_port, watch);
  udp_receive(&port->shard->udp, &port->socket, take, port->shard);
  udp_flush(&port->shard->udp);
}

static void on_mail(struct mailbox *mailbox, const ask_frame *frames, size_t count) {
  struct socket_shard *shard = CONTAINER_OF(mailbox, struct socket_shard, mailbox);
  take(shard, frames, count);
  udp_flush(&shard->udp);
}

static void run_backend(struct node_switch *entry, const ask_frame *frames, size_t count) {
  struct socket_shard *shard = CONTAINER_OF(entry, struct socket_shard, entry);
  const ask_backend *backend = shard->shards->backend;
  backend->send(shard->instance, frames, count);
  ask_frame out[FRAME_BATCH];
  while ((count = backend->receive(shard->instance, out, FRAME_BATCH)))
    node_forward(&shard->node, out, count);
}

static uint8_t *frame_room(void *user, const ask_address *to, size_t size, bool alone) {
  struct socket_shard *shard = user;
  for (size_t i = 0; i < shard->shards->listener->count; i++)
    if (shard->ports[i].socket.id == to->socket - to->socket % IDS_A_SOCKET)
      return udp_frame_room(&shard->udp, &shard->ports[i].socket, to, size, alone);
  return NULL;
}

static uint64_t random_word(void *user) {
  (void)user;
  uint64_t word;
  randombytes_buf(&word, sizeof word);
  return word;
}

static void destroy(struct socket_shard *shard) {
  for (size_t i = 0; i < MAX_ADDRESSES; i++)
    watch_stop(&shard->ports[i].watch);
  mailbox_close(&shard->mailbox);
  udp_free(&shard->udp);
  node_free(&shard->node);
  pthread_mutex_destroy(&shard->lock);
  free(shard);
}

/* Its thread hears nothing until all is open, so that a failure can still undo it. */
static int open_sockets(struct socket_shard *shard, struct listener *listener, int epoll_fd) {
  int error = 0;
  for (size_t i = 0; i < listener->count && !error; i++) {
    struct shard_port *port = &shard->ports[i];
    port->shard = shard;
    if (!(error = udp_socket_open_beside(&port->socket, &listener->addresses[i].udp.socket))) {
      steer_frames(port->socket.fd);
      error = watch_start(epoll_fd, &port->watch, port->socket.fd, 0, on_port_ready);
    }
  }
  return error;
}

static int start_another(struct socket_shards *self) {
  static const struct node_host host = {.frame_room = frame_room, .random = random_word};
  struct loop *loop = self->listener->loop;
  unsigned number = self->count;
  int epoll_fd = pollers_epoll(self->pollers, number);
  if (epoll_fd < 0)
    return EAGAIN;
  struct socket_shard *shard = calloc(1, sizeof *shard);
  if (!shard)
    return ENOMEM;
  shard->shards = self;
  shard->number = (uint8_t)number;
  shard->instance = self->backend->shard(self->instance, number);
  shard->mailbox.deliver = on_mail;
  pthread_mutex_init(&shard->lock, NULL);
  node_init(&shard->node, &host, shard, loop->node.log_level);
  shard->entry.on_frames = run_backend;
  shard->node.own_switch = &shard->entry;

  const uint8_t *secret = node_secret(&loop->node);
  bool has_memory =
      shard->instance && udp_prepare(&shard->udp) &&
      (!secret || node_use_key(&shard->node, secret, crypto_aead_aes256gcm_is_available()));
  int error = has_memory ? 0 : ENOMEM;
  if (error || (number == 1 && (error = mailbox_open(&self->mailbox, loop->epoll_fd))) ||
      (error = mailbox_open(&shard->mailbox, epoll_fd)) ||
      (error = open_sockets(shard, self->listener, epoll_fd))) {
    destroy(shard);
    return error;
  }
  self->all[number] = shard;
  self->count++;
  for (size_t i = 0; i < self->listener->count; i++)
    watch_change(&shard->ports[i].watch, EPOLLIN);
  return 0;
}

/* The one with the fewest channels, or a new one if all have some. */
static uint8_t choose(struct shards *shards, bool is_neighbour) {
  struct socket_shards *self = CONTAINER_OF(shards, struct socket_shards, shards);
  unsigned most = is_neighbour && self->spares_cores ? MAX(self->most / 2, 1) : self->most,
           best = 0;
  for (unsigned number = 1; number < MIN(self->count, most); number++)
    best = self->channels[number] < self->channels[best] ? number : best;
  if (!self->channels[best] || self->count >= most)
    return (uint8_t)best;
  int error = start_another(self);
  if (error) {
    self->most = self->count;
    node_log(&self->listener->loop->node, ASK_LOG_WARN,
             "the switch goes on with %u threads, and cannot start another: %s", self->most,
             error_show(error).text);
  }
  return (uint8_t)(error ? best : self->count - 1);
}

static struct node *enter(struct socket_shards *self, unsigned number) {
  if (!number)
    return &self->listener->loop->node;
  pthread_mutex_lock(&self->all[number]->lock);
  return &self->all[number]->node;
}

static void leave(struct socket_shards *self, unsigned number) {
  if (number)
    pthread_mutex_unlock(&self->all[number]->lock);
}

static bool add_token(struct shards *shards, struct sink *token) {
  struct socket_shards *self = CONTAINER_OF(shards, struct socket_shards, shards);
  unsigned number = shard_of_token(token->generation);
  bool is_added = node_add_sink(enter(self, number), SINKS_OF_SWITCH, token);
  leave(self, number);
  self->channels[number] += is_added;
  return is_added;
}

static void remove_token(struct shards *shards, struct sink *token) {
  struct socket_shards *self = CONTAINER_OF(shards, struct socket_shards, shards);
  unsigned number = shard_of_token(token->generation);
  self->channels[number] -= HASH_ADDED(token);
  node_remove_sink(enter(self, number), SINKS_OF_SWITCH, token);
  leave(self, number);
}

void shards_start(struct socket_shards *self, struct listener *listener, struct pollers *pollers,
                  const ask_backend *backend, void *instance, bool spares_cores) {
  *self = (struct socket_shards){{choose, add_token, remove_token},
                                 {route_for_loop},
                                 listener,
                                 pollers,
                                 backend,
                                 instance,
                                 .mailbox.deliver = on_loops_mail,
                                 .spares_cores = spares_cores,
                                 .count = 1,
                                 .most = MIN(pollers->threads, UINT8_MAX)};
  listener->loop->router = &self->router;
}

static void destroy_all(void *user) {
  struct socket_shards *self = user;
  for (; self->count > 1; self->count--)
    destroy(self->all[self->count - 1]);
}

void shards_stop(struct socket_shards *self) {
  if (!self->listener)
    return;
  pollers_stop(self->pollers, destroy_all, self);
  mailbox_close(&self->mailbox);
  self->listener->loop->router = NULL;
  self->listener = NULL;
}
