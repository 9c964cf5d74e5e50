#include "core/group/rank/paths/butterfly.h"

enum { CHUNKS_A_TURN = 256, FEWEST_IN_FLIGHT = 16 };
enum level { IN_CLUSTER, AT_TOP, LEVELS };

struct chunk_flight {
  struct ticket ticket;
  uint64_t sent_at;
  bool is_awaited;
};

/* The chunks of one number, which wait for each other. Those that have come have a copy of their
 * data, and keep their labels until the result has been passed on. */
struct meeting {
  uint64_t number;
  uint32_t places, given;
  struct chunk chunks[];
};

/* A member that has a result may be a whole window ahead of one that still combines that chunk. */
static size_t meetings_a_level(const struct butterfly *self) {
  return 2 * (size_t)self->slots;
}

static bool prepare(struct butterfly *self) {
  if (!self->flights && (self->flights = calloc(self->slots, sizeof *self->flights)))
    self->meetings = calloc(LEVELS * meetings_a_level(self), sizeof(struct meeting *));
  if (!self->meetings)
    fail_no_memory(self->peers->failure);
  return !self->peers->failure->status;
}

static uint32_t own_member(const struct butterfly *self) {
  return self->tree->member_of[self->peers->rank];
}

static struct meeting **meeting_of(const struct butterfly *self, enum level level,
                                   uint64_t number) {
  return &self->meetings[level * meetings_a_level(self) + number % meetings_a_level(self)];
}

static void drop_data(struct meeting *meeting) {
  for (struct chunk *each = meeting->chunks; each < meeting->chunks + meeting->places; each++) {
    free((void *)each->data);
    each->data = NULL;
  }
}

static void send(struct butterfly *self, uint32_t member, uint64_t number, enum chunk_step step,
                 const struct chunk *chunk) {
  struct streamed_chunk out = {number, self->number, step, *chunk};
  if (member == own_member(self))
    butterfly_take(self, self->peers->rank, &out);
  else
    peers_send(self->peers, self->tree->rank_of[member], streamed_chunk_write(&out));
}

static void take_result(struct butterfly *self, uint64_t number, const struct chunk *result) {
  struct chunk_flight *flight = &self->flights[number % self->slots];
  if (number < self->oldest || number >= self->next || !flight->is_awaited)
    return;
  flight->is_awaited = false;
  delay_window_on_result(&self->window, flight->sent_at, self->peers->node->now,
                         self->next - self->oldest);
  self->feed->settle(self->feed, flight->ticket, result, true);
  while (self->oldest < self->next && !self->flights[self->oldest % self->slots].is_awaited)
    self->oldest++;
  actor_wake(self->peers->owner);
}

static struct meeting *end_meeting(struct butterfly *self, enum level level, uint64_t number) {
  struct meeting **at = meeting_of(self, level, number), *meeting = *at;
  if (!meeting || meeting->number != number || meeting->given < meeting->places)
    return NULL;
  *at = NULL;
  drop_data(meeting);
  return meeting;
}

static void announce(struct butterfly *self, enum level level, uint64_t number,
                     const struct chunk *result) {
  const struct tree *tree = self->tree;
  struct meeting *meeting = end_meeting(self, level, number);
  uint32_t first = tree->first_of[tree->cluster_of[own_member(self)]];
  for (uint32_t place = 0; meeting && place < meeting->places; place++)
    send(self, level == AT_TOP ? tree_head(tree, place, number) : first + place, number,
         level == AT_TOP ? STEP_FROM_TOP : STEP_FROM_CLUSTER,
         meeting->chunks[place].label.flags & LABEL_WANTED ? result
                                                           : &(struct chunk){.data = result->data});
  free(meeting);
}

/* Returns the meeting if this chunk is its last, which is then not copied. */
static struct meeting *join(struct butterfly *self, enum level level, uint32_t place,
                            uint32_t places, const struct streamed_chunk *given) {
  struct meeting **at = meeting_of(self, level, given->number);
  if (!*at && (*at = calloc(1, sizeof **at + places * sizeof(struct chunk))))
    **at = (struct meeting){given->number, .places = places};
  struct meeting *meeting = *at;
  if (meeting &&
      (meeting->number != given->number || meeting->given == places || meeting->chunks[place].data))
    return NULL;
  bool is_last = meeting && meeting->given + 1 == places;
  void *copy = meeting && !is_last ? malloc(given->chunk.size + 1) : NULL;
  if (!is_last && !copy) {
    fail_no_memory(self->peers->failure);
    return NULL;
  }
  meeting->given++;
  meeting->chunks[place] = given->chunk;
  if (copy)
    meeting->chunks[place].data = memcpy(copy, given->chunk.data, given->chunk.size);
  return is_last ? meeting : NULL;
}

/* Chunks that do not go together stay where they are, until the coordinator has said why. */
static void combine(struct butterfly *self, enum level level, uint32_t place, uint32_t places,
                    const struct streamed_chunk *given) {
  struct meeting *meeting = join(self, level, place, places, given);
  if (!meeting)
    return;
  _Alignas(max_align_t) uint8_t room[LARGEST_CHUNK];
  struct chunk result;
  bool are_all = level == AT_TOP || self->tree->clusters == 1;
  bool agree = fold_chunks(self->fold, meeting->chunks, places, are_all, room, &result);
  meeting->chunks[place].data = NULL;
  drop_data(meeting);
  if (agree && given->step == STEP_TO_ALL) {
    free(end_meeting(self, level, given->number));
    take_result(self, given->number, &result);
  } else if (agree && are_all) {
    announce(self, level, given->number, &result);
  } else if (agree) {
    send(self, tree_top(self->tree, given->number), given->number, STEP_TO_TOP, &result);
  }
}

void butterfly_take(struct butterfly *self, uint32_t from, const struct streamed_chunk *given) {
  const struct tree *tree = self->tree;
  uint32_t own = own_member(self), member = tree->member_of[from];
  if (own == NO_MEMBER || member == NO_MEMBER || !prepare(self))
    return;
  uint32_t cluster = tree->cluster_of[member];
  MARK_IF(given->step == STEP_TO_TOP, "butterfly: a chunk climbs two levels");
  MARK_IF(given->step == STEP_TO_ALL, "butterfly: a chunk goes to all");
  if (given->step == STEP_FROM_CLUSTER)
    take_result(self, given->number, &given->chunk);
  else if (given->step == STEP_FROM_TOP)
    announce(self, IN_CLUSTER, given->number, &given->chunk);
  else if (given->step == STEP_TO_TOP)
    combine(self, AT_TOP, cluster, tree->clusters, given);
  else if (cluster == tree->cluster_of[own])
    combine(self, IN_CLUSTER, member - tree->first_of[cluster], tree_cluster_size(tree, cluster),
            given);
}

/* Every member needs chunks to combine, or its link idles. */
static uint64_t window_of(struct butterfly *self) {
  self->window.fewest = MAX(2 * self->tree->members, FEWEST_IN_FLIGHT);
  return MIN(delay_window_size(&self->window), self->slots);
}

void butterfly_step(struct butterfly *self) {
  _Alignas(max_align_t) uint8_t room[LARGEST_CHUNK];
  const struct tree *tree = self->tree;
  struct ticket ticket;
  struct chunk chunk;
  /* Chunks that leave together share system calls and packets, and so do their results. */
  uint64_t window = window_of(self);
  if (self->next - self->oldest > window - window / 4)
    return;
  while (self->feed && self->next - self->oldest < window &&
         !turn_is_over(&self->turn, self->next, CHUNKS_A_TURN, self->peers->node,
                       self->peers->owner) &&
         self->feed->take(self->feed, 1U << self->route, room, &ticket, &chunk) && prepare(self)) {
    uint64_t number = self->next++;
    uint32_t own = own_member(self);
    self->flights[number % self->slots] =
        (struct chunk_flight){ticket, self->peers->node->now, true};
    if (!ticket.call || !ticket.call->setting.is_direct)
      send(self, tree_head(tree, tree->cluster_of[own], number), number, STEP_TO_CLUSTER, &chunk);
    else /* Each begins with another, so that none hears last from all. */
      for (uint32_t i = 1; i <= tree->members; i++)
        send(self, (own + i) % tree->members, number, STEP_TO_ALL, &chunk);
  }
}

void butterfly_free(struct butterfly *self) {
  for (size_t i = 0; self->meetings && i < LEVELS * meetings_a_level(self); i++) {
    if (self->meetings[i])
      drop_data(self->meetings[i]);
    free(self->meetings[i]);
  }
  free(self->meetings);
  free(self->flights);
  *self = (struct butterfly){0};
}
