#include "io/listener.h"

#include "io/connection.h"

#include <errno.h>
#include <stdlib.h>
#include <sys/epoll.h>
#include <sys/resource.h>
#include <unistd.h>

#define SHORT_PAUSE MILLISECOND
#define PAUSE_WHEN_FULL (50 * MILLISECOND)
enum { ACCEPT_BATCH = 32, FREE_PORT_TRIES = 32, MOST_CONNECTIONS = 16384, SPARE_DESCRIPTORS = 64 };

/* A rank lives in a program that needs its descriptors, so strangers get few of them. */
enum { MOST_IDLE_AT_A_RANK = 128 };

static void set_accepting(struct listener *listener, bool accepting) {
  for (size_t i = 0; i < listener->count; i++)
    watch_change(&listener->addresses[i].tcp, accepting ? EPOLLIN : 0);
}

static void resume_accepting(struct actor *actor) {
  set_accepting(CONTAINER_OF(actor, struct listener, actor), true);
}

/* Clients must not take the descriptors that the process needs for its own sockets and files. */
static size_t connection_limit(void) {
  struct rlimit descriptors = {RLIM_INFINITY, RLIM_INFINITY};
  getrlimit(RLIMIT_NOFILE, &descriptors);
  rlim_t spare = MIN(descriptors.rlim_cur / 2, SPARE_DESCRIPTORS);
  return MIN(descriptors.rlim_cur - spare, MOST_CONNECTIONS);
}

static void pause_accepting(struct listener *listener, uint64_t pause) {
  set_accepting(listener, false);
  actor_wake_by(&listener->actor, listener->loop->node.now + pause);
}

static void make_room(struct listener *listener) {
  struct loop *loop = listener->loop;
  bool evicted = connections_evict_idle(loop);
  if (!evicted && !listener->said_it_is_full) {
    listener->said_it_is_full = true;
    node_log(&loop->node, ASK_LOG_WARN, "newcomers to %s must wait: %zu connections are in use, %s",
             listener->name.text, loop->accepted_count,
             loop->accepted_count < MOST_CONNECTIONS ? "and descriptors ran short (see ulimit -n)"
                                                     : "which is the limit");
  }
  pause_accepting(listener, evicted ? SHORT_PAUSE : PAUSE_WHEN_FULL);
}

static void on_incoming(struct watch *watch, uint32_t events) {
  (void)events;
  struct listener *listener = CONTAINER_OF(watch, struct listening_address, tcp)->listener;
  struct loop *loop = listener->loop;
  size_t limit = connection_limit();
  for (size_t i = 0; i < ACCEPT_BATCH; i++) {
    union socket_address peer;
    bool is_full = loop->accepted_count >= limit ||
                   (listener->is_for_ranks && connections_count_idle(loop) >= MOST_IDLE_AT_A_RANK);
    int fd = is_full ? -1
                     : accept4(watch->fd, &peer.any, &(socklen_t){sizeof peer},
                               SOCK_CLOEXEC | SOCK_NONBLOCK);
    if (fd >= 0) {
      ask_address address = address_from_system(&peer);
      connection_accept(loop, fd, &address, listener);
      continue;
    }
    /* Only the first try is known to have a newcomer waiting. Other errors pass: accept() also
     * reports a newcomer's own, such as EPROTO, and the kernel's lack of memory. */
    if (i == 0 && (is_full || errno == EMFILE || errno == ENFILE))
      make_room(listener);
    else if (i == 0 && errno != EAGAIN)
      pause_accepting(listener, SHORT_PAUSE);
    return;
  }
}

static void close_address(struct listening_address *self) {
  watch_stop(&self->tcp);
  port_close(&self->udp);
}

static int open_address(struct listener *listener, ask_address address, bool only_ipv6) {
  struct listening_address *self = &listener->addresses[listener->count];
  int fd = socket(family_of(&address), SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
  if (fd < 0)
    return errno;
  socket_set_option(fd, SOL_SOCKET, SO_REUSEADDR, 1);
  socket_set_option(fd, IPPROTO_IPV6, IPV6_V6ONLY, only_ipv6);
  int error = watch_start(listener->loop->epoll_fd, &self->tcp, fd, EPOLLIN, on_incoming);
  if (error)
    return error;
  union socket_address local;
  if (bind(fd, &local.any, address_to_system(&local, &address, family_of(&address))) != 0 ||
      listen(fd, SOMAXCONN) != 0)
    error = errno;
  address.port = socket_local_address(fd).port;
  if (!error && !listener->is_for_ranks)
    error = port_open(&self->udp, listener->loop, &address, only_ipv6);
  if (error) {
    close_address(self);
    return error;
  }
  self->listener = listener;
  self->address = address;
  listener->count++;
  return 0;
}

static void close_addresses(struct listener *listener) {
  for (; listener->count; listener->count--)
    close_address(&listener->addresses[listener->count - 1]);
}

/* A name may include addresses that this host lacks, such as ::1 where IPv6 is off. */
static int open_addresses(struct listener *listener, const struct endpoint *endpoint) {
  int error = 0;
  for (size_t i = 0; i < endpoint->count; i++) {
    ask_address address = endpoint->addresses[i];
    if (listener->count)
      address.port = listener->addresses[0].address.port;
    error = open_address(listener, address, endpoint->count > 1);
    if (error && error != EADDRNOTAVAIL && error != EAFNOSUPPORT) {
      close_addresses(listener);
      return error;
    }
  }
  return listener->count ? 0 : error;
}

static struct listener *find_listener(struct loop *loop, const ask_address *address,
                                      bool through_wildcard) {
  struct listener *listener;
  DL_FOREACH (loop->listeners, listener) {
    for (size_t i = 0; i < listener->count; i++) {
      const ask_address *own = &listener->addresses[i].address;
      if (address_equal(own, address) ||
          (through_wildcard && own->port == address->port && own->kind >= address->kind &&
           address_is_wildcard(own) && route_to(address).is_this_host))
        return listener;
    }
  }
  return NULL;
}

struct endpoint listener_endpoint(const struct listener *listener) {
  return endpoint_at(&listener->addresses[0].address);
}

const void *listener_at(void *user, const ask_address *address) {
  return find_listener(user, address, true);
}

/* Debian resolves a host's own name to 127.0.1.1, which is seldom what its user means. */
static void warn_if_name_is_loopback(struct listener *listener, const char *name) {
  bool is_numeric = name[0] == '[' || !name[strspn(name, "0123456789.:")];
  if (is_numeric || strstr(name, "localhost"))
    return;
  for (size_t i = 0; i < listener->count; i++)
    if (!address_is_loopback(&listener->addresses[i].address))
      return;
  node_log(&listener->loop->node, ASK_LOG_WARN,
           "%s is %s here, which other hosts cannot reach; for them, listen on 0.0.0.0 or on an "
           "interface's address",
           name, listener->name.text);
}

static struct listener *open_listener(struct loop *loop, const struct endpoint *endpoint,
                                      bool is_for_ranks, struct failure *failure) {
  struct listener *listener = calloc(1, sizeof *listener);
  if (!listener) {
    fail_no_memory(failure);
    return NULL;
  }
  listener->loop = loop;
  listener->is_for_ranks = is_for_ranks;
  /* A port that is free for TCP may be taken for UDP. */
  int error = EADDRINUSE;
  for (int tries = endpoint->addresses[0].port ? 1 : FREE_PORT_TRIES; tries && error == EADDRINUSE;
       tries--)
    error = open_addresses(listener, endpoint);
  if (error) {
    fail(failure, error == ENOMEM ? ASK_ERROR_MEMORY : ASK_ERROR_SYSTEM, "cannot listen on %s: %s",
         endpoint->name, error_show(error).text);
    free(listener);
    return NULL;
  }
  listener->name = address_show(&listener->addresses[0].address);
  warn_if_name_is_loopback(listener, endpoint->name);
  actor_start(&listener->actor, &loop->node.schedule, resume_accepting);
  DL_APPEND(loop->listeners, listener);
  return listener;
}

struct listener *listener_acquire(struct loop *loop, const struct endpoint *endpoint,
                                  struct failure *failure) {
  struct listener *listener = NULL;
  for (size_t i = 0; i < endpoint->count; i++) {
    if (!loop->insecure && !loop->secret.is_set && !address_is_loopback(&endpoint->addresses[i])) {
      fail(failure, ASK_ERROR_USAGE,
           "listening on %s, beyond loopback, needs a secret: set ASK_KEY_FILE to a file from "
           "`ask keygen`, or pass --insecure (ASK_INSECURE=1)",
           endpoint->name);
      return NULL;
    }
    listener = listener ? listener : find_listener(loop, &endpoint->addresses[i], false);
  }
  if ((listener && !listener->is_for_ranks) ||
      (listener = open_listener(loop, endpoint, false, failure)))
    listener->users++;
  return listener;
}

/* It needs no secret: without one, each connection's user is checked, as for those that it dials.
 */
uint16_t listener_for_ranks(void *user, void *connection, struct failure *failure) {
  struct loop *loop = user;
  ask_address address = connection_local_address(connection);
  struct listener *listener;
  DL_FOREACH (loop->listeners, listener) {
    address.port = listener->addresses[0].address.port;
    if (listener->is_for_ranks && address_equal(&listener->addresses[0].address, &address))
      return address.port;
  }
  address.port = 0;
  struct endpoint endpoint = endpoint_at(&address);
  if (!(listener = open_listener(loop, &endpoint, true, failure)))
    return 0;
  listener->users = 1;
  return listener->addresses[0].address.port;
}

void listener_release(struct listener *listener) {
  if (!listener || --listener->users)
    return;
  connections_end_from(listener->loop, listener);
  close_addresses(listener);
  actor_stop(&listener->actor);
  DL_DELETE(listener->loop->listeners, listener);
  free(listener);
}
