#include "core/group/rank/paths/detour.h"

static bool take(struct feed *feed, unsigned routes, uint8_t *room, struct ticket *ticket,
                 struct chunk *chunk) {
  struct detour *self = CONTAINER_OF(feed, struct detour, feed);
  struct feed *source = self->window->feed;
  if (self->next == self->window->next)
    return source->take(source, routes, room, ticket, chunk);
  const struct flight *flight = chunk_window_flight(self->window, self->next++);
  MARK_IF(!flight->ticket.call, "detour: a chunk goes again for another rank's sake");
  *ticket = flight->ticket;
  *chunk = flight->chunk;
  return true;
}

static bool settle(struct feed *feed, struct ticket ticket, const struct chunk *result,
                   bool is_last_try) {
  struct feed *source = CONTAINER_OF(feed, struct detour, feed)->window->feed;
  return !ticket.call || source->settle(source, ticket, result, is_last_try);
}

bool detour_start(struct detour *self, const struct chunk_window *window, uint64_t first_chunk) {
  *self = (struct detour){{take, settle}, window, first_chunk};
  return first_chunk <= window->oldest && window->next - first_chunk <= chunk_window_kept(window);
}

bool detour_may_round_anew(const struct detour *self) {
  for (uint64_t number = self->next; number < self->window->next; number++) {
    const struct flight *flight = chunk_window_flight(self->window, number);
    uint32_t operation = flight->chunk.label.operation;
    if (!flight->ticket.call && flight->chunk.label.algorithm != ASK_ALGORITHM_TREE &&
        (operation & OPERATION_OF_USER || type_is_float(operation >> 8 & UINT8_MAX)))
      return true;
  }
  return false;
}
