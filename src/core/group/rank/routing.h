/* Where a call runs, and in what chunks. All ranks come to the same answer without a word. */
#ifndef ASK_GROUP_RANK_ROUTING_H
#define ASK_GROUP_RANK_ROUTING_H

#include "core/group/rank/calls/call.h"
#include "core/group/rank/paths/tree.h"

struct routing {
  uint32_t rank, ranks;
  struct rank_place places[ASK_MAX_RANKS];
  struct message_formed formed;
  char switch_name[ENDPOINT_NAME_SIZE + 80];

  struct tree of_hosts, of_ranks;
  bool is_interleaved; /* Hosts or leaves have ranks that are not consecutive. */
};

/* Needs the fields above the blank line. Fails for places that cannot be. */
bool routing_start(struct routing *self);

static inline bool routing_has_pool(const struct routing *self) {
  return self->formed.at_switch.generation != 0;
}

static inline bool routing_is_one_host(const struct routing *self) {
  return self->of_hosts.members == 1 && self->ranks > 1;
}

bool routing_ranks_can(const struct routing *self, const struct signature *signature);
enum lane_kind routing_lane(const struct routing *self, const struct signature *signature);
/* Fills in the setting's route, and what follows from it. Fails if nobody has the call's kernel. */
void routing_place(const struct routing *self, struct call_setting *setting,
                   const struct signature *signature, bool may_use_switch, struct failure *failure);

#endif
