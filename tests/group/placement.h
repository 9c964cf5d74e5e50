/* For a switch whose pools do only some calls. */
#ifndef ASK_TESTS_GROUP_PLACEMENT_H
#define ASK_TESTS_GROUP_PLACEMENT_H

#include "group/oracle.h"
#include "group/team.h"

/* Runs a dense reduction of drawn arrays, and checks it against the oracle. Returns whether the
 * switch did it. */
static inline bool is_reduced_in_switch(ask_call_options shape, struct random *random) {
  ask_call_options calls[MOST_RANKS];
  size_t size = ask_type_size(shape.type), wrong = 0;
  uint32_t ranks = team.ranks;
  uint64_t on_hosts = team_info(0).calls_on_hosts;
  for (uint32_t rank = 0; rank < ranks; rank++) {
    uint8_t *in = team_allocate(shape.count * size);
    for (size_t i = 0; i < shape.count; i++) {
      if (shape.type < ASK_TYPE_F16 && shape.reduction == ASK_REDUCE_AVERAGE && size >= 4)
        element_draw_small(in + i * size, shape.type, ranks, random); /* Or the hosts finish it. */
      else
        element_draw(in + i * size, shape.type, random);
    }
    calls[rank] = shape;
    calls[rank].wrap = true;
    calls[rank].in = in;
    calls[rank].out = team_allocate(shape.count * size);
  }
  team_run(calls);
  for (size_t i = 0; i < shape.count; i++) {
    const void *elements[MOST_RANKS];
    for (uint32_t rank = 0; rank < ranks; rank++)
      elements[rank] = (const uint8_t *)calls[rank].in + i * size;
    for (uint32_t rank = 0; rank < ranks; rank++)
      if (shape.collective == ASK_ALLREDUCE || rank == shape.root)
        wrong += !element_is_right((uint8_t *)calls[rank].out + i * size, elements, ranks, ranks,
                                   shape.type, shape.reduction);
  }
  cr_assert_eq(wrong, 0, "%s of %s", ask_reduction_name(shape.reduction),
               ask_type_name(shape.type));
  return team_info(0).calls_on_hosts == on_hosts;
}

#endif
