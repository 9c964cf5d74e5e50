#include "io/sockets/resolve.h"

#include "core/net/dial.h"
#include "io/system/clock.h"
#include "io/system/thread.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <netdb.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

_Static_assert(sizeof(struct lookup_answer) <= PIPE_BUF, "an answer crosses its pipe in one piece");

struct question {
  char name[ENDPOINT_NAME_SIZE];
  enum address_use use;
  int answer_fd;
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

static int fail_bad_address(const char *name, enum address_use use, struct failure *failure) {
  return fail(failure, ASK_ERROR_USAGE,
              "bad address \"%s\": expected HOST:PORT or [IPV6]:PORT, with a port from %d to 65535",
              name, use != TO_LISTEN);
}

static int fail_lookup(const char *name, const char *cause, struct failure *failure) {
  return fail(failure, ASK_ERROR_SYSTEM, "cannot resolve %s: %s", name, cause);
}

/* Fills in an endpoint that has only its name. With AI_NUMERICHOST, a host's name is no error. */
static int look_up(struct endpoint *endpoint, enum address_use use, int flags,
                   struct failure *failure) {
  char parts[ENDPOINT_NAME_SIZE];
  const char *host, *port = split_host_and_port(memcpy(parts, endpoint->name, sizeof parts), &host,
                                                use == TO_LISTEN);
  if (!port)
    return fail_bad_address(endpoint->name, use, failure);
  struct addrinfo *found,
      hints = {.ai_socktype = SOCK_STREAM,
               .ai_flags = flags | AI_NUMERICSERV | (use == TO_LISTEN ? AI_PASSIVE : 0)};
  int error = getaddrinfo(*host ? host : NULL, port, &hints, &found);
  endpoint->has_host_name = !(flags & AI_NUMERICHOST) || error == EAI_NONAME;
  if (error == EAI_NONAME && (flags & AI_NUMERICHOST)) {
    endpoint->count = 1;
    return ASK_OK;
  }
  if (error == EAI_MEMORY)
    return fail_no_memory(failure);
  if (error)
    return fail_lookup(endpoint->name,
                       error == EAI_SYSTEM ? error_show(errno).text : gai_strerror(error), failure);
  for (const struct addrinfo *each = found; each; each = each->ai_next)
    add_address(endpoint, each, use == TO_LISTEN);
  freeaddrinfo(found);
  return ASK_OK;
}

/* If nobody waits any more, the write fails; SIGPIPE is blocked in this thread. */
static void *answer_question(void *argument) {
  pthread_detach(pthread_self());
  struct question question = *(struct question *)argument;
  free(argument);
  struct lookup_answer answer = {0};
  memcpy(answer.endpoint.name, question.name, sizeof question.name);
  look_up(&answer.endpoint, question.use, 0, &answer.failure);
  (void)!write(question.answer_fd, &answer, sizeof answer);
  close(question.answer_fd);
  return NULL;
}

int lookup_start(const char *name, enum address_use use, struct failure *failure) {
  int ends[2];
  if (pipe2(ends, O_CLOEXEC) != 0) {
    fail_lookup(name, error_show(errno).text, failure);
    return -1;
  }
  struct question *question = malloc(sizeof *question);
  if (question) {
    *question = (struct question){.use = use, .answer_fd = ends[1]};
    snprintf(question->name, sizeof question->name, "%s", name);
    int error = thread_start(&(pthread_t){0}, answer_question, question);
    if (!error)
      return ends[0];
    fail(failure, ASK_ERROR_SYSTEM, "cannot start a thread: %s", error_show(error).text);
  }
  fail_no_memory(failure);
  free(question);
  close(ends[0]);
  close(ends[1]);
  return -1;
}

void lookup_read(int fd, struct lookup_answer *answer) {
  if (read(fd, answer, sizeof *answer) != sizeof *answer)
    *answer = (struct lookup_answer){.failure = {ASK_ERROR_SYSTEM, "the resolver gave no answer"}};
}

static int parse(struct endpoint *endpoint, const char *text, size_t size, enum address_use use,
                 struct failure *failure) {
  *endpoint = (struct endpoint){0};
  memcpy(endpoint->name, text, MIN(size, ENDPOINT_NAME_SIZE - 1));
  return size < ENDPOINT_NAME_SIZE ? look_up(endpoint, use, AI_NUMERICHOST, failure)
                                   : fail_bad_address(endpoint->name, use, failure);
}

int endpoint_parse(struct endpoint *endpoint, const char *text, size_t size,
                   struct failure *failure) {
  return parse(endpoint, text, size, TO_CONNECT, failure);
}

/* With a descriptor of -1, it only sleeps. */
static bool await_readable(int fd, uint64_t deadline) {
  for (uint64_t now; (now = clock_now()) < deadline;) {
    int milliseconds = (int)MIN((deadline - now) / MILLISECOND + 1, INT_MAX);
    if (poll(&(struct pollfd){.fd = fd, .events = POLLIN}, 1, milliseconds) > 0)
      return true;
  }
  return false;
}

int endpoint_resolve(struct endpoint *endpoint, const char *text, size_t size, enum address_use use,
                     uint64_t timeout, struct failure *failure) {
  if (parse(endpoint, text, size, use, failure) || !endpoint->has_host_name)
    return failure->status;
  int fd = lookup_start(endpoint->name, use, failure);
  if (fd < 0)
    return failure->status;
  struct lookup_answer answer = {0};
  if (await_readable(fd, clock_now() + timeout))
    lookup_read(fd, &answer);
  else
    fail(&answer.failure, ASK_ERROR_TIMEOUT, "cannot resolve %s: no answer within %g s",
         endpoint->name, seconds_of(timeout));
  close(fd);
  if (answer.failure.status)
    return fail_like(failure, &answer.failure);
  *endpoint = answer.endpoint;
  return ASK_OK;
}

int endpoint_await(struct endpoint *endpoint, const char *text, enum address_use use,
                   uint64_t timeout, struct failure *failure) {
  uint64_t deadline = clock_now() + timeout;
  for (size_t lookups = 1;; lookups++) {
    struct failure why = {0};
    if (!endpoint_resolve(endpoint, text, strlen(text), use, timeout, &why))
      return ASK_OK;
    uint64_t next = clock_now() + pause_after_lookups(lookups);
    if (why.status != ASK_ERROR_SYSTEM || next >= deadline)
      return fail_like(failure, &why);
    await_readable(-1, next);
    timeout = deadline - next;
  }
}
