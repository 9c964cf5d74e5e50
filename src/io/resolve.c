#include "io/resolve.h"

#include "io/thread.h"

#include <errno.h>
#include <netdb.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>

/* getaddrinfo() has no deadline, so a name gets a thread, which may outlive the caller's wait. */
struct lookup {
  atomic_int holders;
  char parts[ENDPOINT_NAME_SIZE];
  const char *host, *port;
  bool to_listen;
  int error, system_error;
  struct endpoint found;
};

static void add_address(struct endpoint *endpoint, const struct addrinfo *found, bool to_listen) {
  union socket_address system = {.v6 = {0}};
  memcpy(&system, found->ai_addr, MIN(found->ai_addrlen, sizeof system));
  ask_address address = address_from_system(&system);
  if (!to_listen && address_is_wildcard(&address))
    memcpy(address.ip, loopback_of_kind(address.kind).ip, sizeof address.ip);
  for (size_t i = 0; i < endpoint->count; i++)
    if (address_equal(&endpoint->addresses[i], &address))
      return;
  if (endpoint->count < MAX_ADDRESSES)
    endpoint->addresses[endpoint->count++] = address;
}

/* Cuts `text` in two. Returns the port, or NULL. */
static const char *split_host_and_port(char *text, const char **host, bool allow_zero) {
  char *colon = strrchr(text, ':');
  if (!colon)
    return NULL;
  *colon = '\0';
  bool bracketed = text[0] == '[' && colon[-1] == ']';
  if (bracketed)
    colon[-1] = '\0';
  *host = text + bracketed;
  const char *port = colon + 1;
  unsigned long number = strtoul(port, NULL, 10);
  bool is_port = *port && !port[strspn(port, "0123456789")] && number <= UINT16_MAX;
  return is_port && (number || allow_zero) && (bracketed || !strchr(text, ':')) ? port : NULL;
}

static void look_up(struct lookup *lookup, int flags) {
  struct addrinfo *found,
      hints = {.ai_socktype = SOCK_STREAM,
               .ai_flags = flags | AI_NUMERICSERV | (lookup->to_listen ? AI_PASSIVE : 0)};
  lookup->error = getaddrinfo(*lookup->host ? lookup->host : NULL, lookup->port, &hints, &found);
  lookup->system_error = errno;
  if (lookup->error)
    return;
  for (const struct addrinfo *each = found; each; each = each->ai_next)
    add_address(&lookup->found, each, lookup->to_listen);
  freeaddrinfo(found);
}

static void let_go(struct lookup *lookup) {
  if (--lookup->holders == 0)
    free(lookup);
}

static void *look_up_name(void *lookup) {
  look_up(lookup, 0);
  let_go(lookup);
  return NULL;
}

static int await_name(struct lookup *lookup, uint64_t timeout, struct failure *failure) {
  pthread_t thread;
  lookup->holders++;
  int error = thread_start(&thread, look_up_name, lookup);
  if (error) {
    lookup->holders--;
    return fail(failure, ASK_ERROR_SYSTEM, "cannot start a thread: %s", error_show(error).text);
  }
  struct timespec time;
  clock_gettime(CLOCK_REALTIME, &time);
  uint64_t wait = (uint64_t)time.tv_nsec + timeout;
  time = (struct timespec){time.tv_sec + (time_t)(wait / SECOND), (long)(wait % SECOND)};
  if (pthread_timedjoin_np(thread, NULL, &time) == 0)
    return ASK_OK;
  pthread_detach(thread);
  return fail(failure, ASK_ERROR_TIMEOUT, "cannot resolve %s: no answer within %g s",
              lookup->found.name, seconds_of(timeout));
}

static int resolve(struct lookup *lookup, uint64_t timeout, struct failure *failure) {
  look_up(lookup, AI_NUMERICHOST);
  if (lookup->error == EAI_NONAME && await_name(lookup, timeout, failure))
    return failure->status;
  int error = lookup->error;
  if (!error)
    return ASK_OK;
  return fail(failure, error == EAI_MEMORY ? ASK_ERROR_MEMORY : ASK_ERROR_SYSTEM,
              "cannot resolve %s: %s", lookup->found.name,
              error == EAI_SYSTEM ? error_show(lookup->system_error).text : gai_strerror(error));
}

int endpoint_resolve(struct endpoint *endpoint, const char *text, size_t size, enum address_use use,
                     uint64_t timeout, struct failure *failure) {
  struct lookup *lookup = calloc(1, sizeof *lookup);
  if (!lookup)
    return fail_no_memory(failure);
  lookup->holders = 1;
  lookup->to_listen = use == TO_LISTEN;
  memcpy(lookup->parts, text, MIN(size, ENDPOINT_NAME_SIZE - 1));
  memcpy(lookup->found.name, lookup->parts, ENDPOINT_NAME_SIZE);
  lookup->port = split_host_and_port(lookup->parts, &lookup->host, lookup->to_listen);
  if (!lookup->port || size >= ENDPOINT_NAME_SIZE)
    fail(failure, ASK_ERROR_USAGE,
         "bad address \"%s\": expected HOST:PORT or [IPV6]:PORT, with a port from %d to 65535",
         lookup->found.name, !lookup->to_listen);
  else if (resolve(lookup, timeout, failure) == ASK_OK)
    *endpoint = lookup->found;
  let_go(lookup);
  return failure->status;
}
