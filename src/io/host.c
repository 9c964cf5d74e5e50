#include "io/host.h"

#include "io/connection.h"
#include "io/listener.h"
#include "io/resolver.h"

#include <poll.h>

static uint8_t *frame_room(void *user, const ask_address *to, size_t size, bool alone) {
  struct loop *loop = user;
  struct port *port = loop_port_for(loop, to);
  uint8_t *room = port ? udp_frame_room(&loop->udp, &port->socket, to, size, alone) : NULL;
  loop->node.is_backed_up = udp_is_busy(&loop->udp);
  return room;
}

static size_t frame_limit(void *user, const ask_address *to) {
  (void)user;
  return route_to(to).frame_limit;
}

static uint64_t random_word(void *user) {
  (void)user;
  uint64_t word;
  randombytes_buf(&word, sizeof word);
  return word;
}

static void log_line(void *user, ask_log_level level, const char *message) {
  struct loop *loop = user;
  loop->log(loop->log_user, level, message);
}

static const struct node_host host = {.frame_room = frame_room,
                                      .frame_limit = frame_limit,
                                      .connect = connection_dial,
                                      .send_message = connection_send,
                                      .hold = connection_hold,
                                      .disconnect = connection_hang_up,
                                      .own_listener = listener_at,
                                      .listen = listener_for_ranks,
                                      .random = random_word,
                                      .log = log_line,
                                      .resolve = resolver_ask};

int host_open(struct loop *loop, ask_log_level log_level, struct failure *failure) {
  return loop_init(loop, &host, log_level, failure);
}

void host_close(struct loop *loop) {
  loop_begin(loop);
  resolver_free(loop);
  links_hang_up(&loop->node);
  struct listener *listener, *following;
  DL_FOREACH_SAFE (loop->listeners, listener, following) {
    if (listener->is_for_ranks)
      listener_release(listener);
  }
  for (loop_settle(loop); loop->connections; loop_progress(loop))
    poll(&(struct pollfd){.fd = loop->epoll_fd, .events = POLLIN}, 1, -1);
  loop_free(loop);
}
