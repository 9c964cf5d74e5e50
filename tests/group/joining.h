/* For teams whose ranks each have options of their own. */
#ifndef ASK_TESTS_GROUP_JOINING_H
#define ASK_TESTS_GROUP_JOINING_H

#include "group/team.h"

#define GROUP(...)                                                                                 \
  ((ask_group_options){.size = sizeof(ask_group_options), .open_in_background = true, __VA_ARGS__})

static inline const char *start_switch(const char *backend, const char *parent) {
  ask_context *context = new_context(CONTEXT(.backend = backend));
  return switch_info(new_switch(SWITCH(.context = context, .listen = ANY_PORT, .parent = parent)))
      .address;
}

/* Returns its place in the team. */
static inline uint32_t join(const char *backend, ask_group_options options) {
  options.context = new_context(CONTEXT(.backend = backend));
  cr_assert_eq(ask_group_open(&team.groups[team.ranks], &options), ASK_OK, "%s",
               ask_group_error(team.groups[team.ranks]));
  return team.ranks++;
}

static inline void assert_sums(uint32_t first, uint32_t count, int32_t *values,
                               const int32_t *sums) {
  ask_call *calls[MOST_RANKS];
  for (uint32_t i = 0; i < count; i++)
    calls[i] = team_start(
        first + i, CALL(.type = ASK_TYPE_I32, .count = 1, .in = values + i, .out = values + i));
  for (uint32_t i = 0; i < count; i++) {
    team_finish(first + i, calls[i]);
    cr_assert_eq(values[i], sums[i]);
  }
}

#endif
