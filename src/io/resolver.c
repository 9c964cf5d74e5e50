#include "io/resolver.h"

#include "io/sockets/resolve.h"

#include <stdlib.h>
#include <sys/epoll.h>

enum { MOST_LOOKUPS = 32 };

/* Once answered, it lives until every actor has had its turn. */
struct lookup {
  struct watch watch;
  struct actor actor;
  struct loop *loop;
  char name[ENDPOINT_NAME_SIZE];
  bool is_answered;
  struct lookup_answer answer;
  struct lookup *prev, *next;
};

static void destroy(struct actor *actor) {
  struct lookup *self = CONTAINER_OF(actor, struct lookup, actor);
  watch_stop(&self->watch);
  actor_stop(actor);
  DL_DELETE(self->loop->lookups, self);
  free(self);
}

static void on_answer(struct watch *watch, uint32_t events) {
  (void)events;
  struct lookup *self = CONTAINER_OF(watch, struct lookup, watch);
  lookup_read(watch->fd, &self->answer);
  self->is_answered = true;
  struct schedule *schedule = &self->loop->node.schedule;
  for (struct actor *actor = schedule->actors; actor; actor = actor->next)
    actor_wake(actor);
  actor_start(&self->actor, schedule, destroy);
}

static int start(struct loop *loop, const struct endpoint *endpoint, struct failure *failure) {
  struct lookup *self = calloc(1, sizeof *self);
  if (!self)
    return fail_no_memory(failure);
  int fd = lookup_start(endpoint->name, TO_CONNECT, failure);
  if (fd < 0 || watch_start(loop->epoll_fd, &self->watch, fd, EPOLLIN, on_answer)) {
    free(self);
    return fail_no_memory(failure);
  }
  self->loop = loop;
  memcpy(self->name, endpoint->name, sizeof self->name);
  DL_APPEND(loop->lookups, self);
  return ASK_AGAIN;
}

int resolver_ask(void *user, struct endpoint *endpoint, struct failure *failure) {
  struct loop *loop = user;
  size_t under_way = 0;
  struct lookup *lookup = loop->lookups;
  for (; lookup && strcmp(lookup->name, endpoint->name) != 0; lookup = lookup->next)
    under_way += !lookup->is_answered;
  if (!lookup)
    return under_way < MOST_LOOKUPS ? start(loop, endpoint, failure) : ASK_AGAIN;
  if (!lookup->is_answered)
    return ASK_AGAIN;
  if (lookup->answer.failure.status)
    return fail_like(failure, &lookup->answer.failure);
  *endpoint = lookup->answer.endpoint;
  return ASK_OK;
}

void resolver_free(struct loop *loop) {
  struct lookup *lookup, *following;
  DL_FOREACH_SAFE (loop->lookups, lookup, following) {
    destroy(&lookup->actor);
  }
}
