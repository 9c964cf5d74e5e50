#include "io/loop.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/epoll.h>
#include <sys/timerfd.h>
#include <unistd.h>

#define LONGEST_UNREAD (2 * MILLISECOND)
#define PAUSE_WHEN_BACKED_UP (500 * MICROSECOND)
enum { EVENT_BATCH = 64 };

static void deliver_frames(void *user, const ask_frame *frames, size_t count) {
  struct loop *loop = user;
  if (loop->router)
    loop->router->route(loop->router, frames, count);
  else
    node_on_frames(&loop->node, frames, count);
}

static void on_port_ready(struct watch *watch, uint32_t events) {
  (void)events;
  struct port *port = CONTAINER_OF(watch, struct port, watch);
  udp_receive(&port->loop->udp, &port->socket, deliver_frames, port->loop);
}

static void on_transport_ready(struct watch *watch, uint32_t events) {
  (void)events;
  struct loop *loop = CONTAINER_OF(watch, struct loop, transport_watch);
  udp_receive_from_transport(&loop->udp, deliver_frames, loop);
}

int loop_use_transport(struct loop *loop, const ask_transport *transport, void *instance) {
  loop->udp.transport = transport;
  loop->udp.transport_instance = instance;
  int fd = fcntl(transport->descriptor(instance), F_DUPFD_CLOEXEC, 0);
  return fd < 0
             ? errno
             : watch_start(loop->epoll_fd, &loop->transport_watch, fd, EPOLLIN, on_transport_ready);
}

static void bind_transport(const struct udp *udp, const struct udp_socket *socket, bool only_ipv6) {
  ask_address local = socket_local_address(socket->fd);
  if (local.kind == ADDRESS_IPV6 && address_is_wildcard(&local) && !only_ipv6)
    local.kind = ADDRESS_NONE;
  local.socket = socket->id;
  udp->transport->bind(udp->transport_instance, &local);
}

static struct port *port_with_id(const struct loop *loop, uint32_t id) {
  struct port *port;
  DL_SEARCH_SCALAR(loop->ports, port, socket.id, id - id % IDS_A_SOCKET);
  return port;
}

int port_open(struct port *port, struct loop *loop, const ask_address *address, bool only_ipv6) {
  int error = udp_prepare(&loop->udp) ? udp_socket_open(&port->socket, address, only_ipv6) : ENOMEM;
  if (error ||
      (error = watch_start(loop->epoll_fd, &port->watch, port->socket.fd, EPOLLIN, on_port_ready)))
    return error;
  port->loop = loop;
  do
    port->socket.id = loop->last_port_id += IDS_A_SOCKET;
  while (!port->socket.id || port_with_id(loop, port->socket.id));
  DL_APPEND(loop->ports, port);
  if (loop->udp.transport)
    bind_transport(&loop->udp, &port->socket, only_ipv6);
  return 0;
}

void port_close(struct port *port) {
  if (!port->loop)
    return;
  struct udp *udp = &port->loop->udp;
  udp_flush(udp);
  udp_drop_frames_of(udp, &port->socket);
  if (udp->transport)
    udp->transport->unbind(udp->transport_instance, port->socket.id);
  watch_stop(&port->watch);
  DL_DELETE(port->loop->ports, port);
  port->loop = NULL;
}

struct port *loop_port_for(struct loop *loop, const ask_address *to) {
  if (to->socket)
    return port_with_id(loop, to->socket);
  bool on_loopback = address_is_loopback(to);
  struct port *port = &loop->outbound[to->kind == ADDRESS_IPV6][on_loopback];
  if (port->loop)
    return port;
  ask_address local = on_loopback ? loopback_of_kind(to->kind) : (ask_address){.kind = to->kind};
  int error = port_open(port, loop, &local, true);
  if (error)
    node_log(&loop->node, ASK_LOG_WARN, "cannot open a UDP socket: %s", error_show(error).text);
  return error ? NULL : port;
}

static void on_timer(struct watch *watch, uint32_t events) {
  (void)events;
  uint64_t expirations;
  if (read(watch->fd, &expirations, sizeof expirations) > 0)
    CONTAINER_OF(watch, struct loop, timer)->timer_at = NEVER;
}

/* A timer that is too early only costs a wake-up, so it is never moved back. */
static void wake_by(struct loop *loop, uint64_t time) {
  if (time >= loop->timer_at)
    return;
  loop->timer_at = time;
  struct itimerspec timer = {.it_value = {(time_t)(time / SECOND), (long)(time % SECOND)}};
  timerfd_settime(loop->timer.fd, TFD_TIMER_ABSTIME, &timer, NULL);
}

int loop_init(struct loop *loop, const struct node_host *host, ask_log_level log_level,
              struct failure *failure) {
  node_init(&loop->node, host, loop, log_level);
  links_init(&loop->links, &loop->node);
  loop->timer_at = NEVER;
  loop->udp.waits_for_room = true;
  loop->epoll_fd = epoll_create1(EPOLL_CLOEXEC);
  int fd = loop->epoll_fd < 0 ? -1 : timerfd_create(CLOCK_MONOTONIC, TFD_CLOEXEC | TFD_NONBLOCK);
  int error = fd < 0 ? errno : watch_start(loop->epoll_fd, &loop->timer, fd, EPOLLIN, on_timer);
  loop->node.workers = &loop->pool.workers;
  if (error || (error = worker_pool_start(&loop->pool, loop->epoll_fd, &loop->node.schedule)))
    return fail(failure, ASK_ERROR_SYSTEM, "cannot set up the event loop: %s",
                error_show(error).text);
  if (loop->secret.is_set &&
      !node_use_key(&loop->node, loop->secret.for_frames, crypto_aead_aes256gcm_is_available()))
    return fail_no_memory(failure);
  return ASK_OK;
}

void loop_free(struct loop *loop) {
  while (loop->ports)
    port_close(loop->ports);
  worker_pool_stop(&loop->pool);
  node_free(&loop->node);
  udp_free(&loop->udp);
  watch_stop(&loop->transport_watch);
  watch_stop(&loop->timer);
  if (loop->epoll_fd >= 0)
    close(loop->epoll_fd);
  sodium_memzero(&loop->secret, sizeof loop->secret);
}

void loop_begin(struct loop *loop) {
  loop->node.now = clock_now();
}

static void flush(struct loop *loop) {
  udp_flush(&loop->udp);
  loop->node.is_backed_up = udp_is_busy(&loop->udp);
}

void loop_settle(struct loop *loop) {
  if (loop->node.is_backed_up)
    flush(loop);
  uint64_t next = node_run(&loop->node);
  flush(loop);
  wake_by(loop, loop->node.is_backed_up ? MIN(next, loop->node.now + PAUSE_WHEN_BACKED_UP) : next);
}

/* Timers fire only here, after the sockets have been read: what has arrived is not overdue. */
void loop_progress(struct loop *loop) {
  loop_begin(loop);
  loop->read_at = loop->node.now;
  struct epoll_event events[EVENT_BATCH];
  int count = epoll_wait(loop->epoll_fd, events, EVENT_BATCH, 0);
  for (int i = 0; i < count; i++) {
    struct watch *watch = events[i].data.ptr;
    watch->on_ready(watch, events[i].events);
  }
  schedule_fire_timers(&loop->node.schedule, loop->node.now);
  loop_settle(loop);
}

void loop_end(struct loop *loop) {
  if (loop->node.now - loop->read_at > LONGEST_UNREAD)
    loop_progress(loop);
  else
    loop_settle(loop);
}

void loop_interrupt(struct loop *loop) {
  wake_by(loop, 1);
}
