#include "group/team.h"

enum { MOST_BLOCKS = 4096 };

struct team team;
static void *blocks[MOST_BLOCKS];
static size_t block_count;

void *team_allocate(size_t size) {
  cr_assert_lt(block_count, MOST_BLOCKS);
  return blocks[block_count++] = calloc(1, size + 1);
}

static const char *usual_backend(struct team_options options) {
  return has_no_switch(options.venue) ? "none" : "softswitch";
}

static ask_switch *open_switch(struct team_options options, const char *parent) {
  const char *backend = parent ? options.leaf_backend : options.root_backend;
  ask_context *context = new_context(CONTEXT(.backend = backend ? backend : usual_backend(options),
                                             .kernels = options.switch_kernels));
  return new_switch(SWITCH(.context = context, .listen = ANY_PORT, .parent = parent,
                           .threads = options.venue == ON_THREADS ? 3 : 0));
}

/* With leaves, every third rank is at the root itself. */
static void open_switches(struct team_options options) {
  team.root = open_switch(options, NULL);
  const char *places[3] = {switch_info(team.root).address};
  for (size_t i = 1; i < 3; i++)
    places[i] = options.venue == AT_LEAVES ? switch_info(open_switch(options, places[0])).address
                                           : places[0];
  for (uint32_t rank = 0; rank < options.ranks; rank++)
    team.addresses[rank] = places[(rank + 1) % 3];
}

void team_open(struct team_options options) {
  team = (struct team){.ranks = options.ranks - options.absent};
  bool is_mixed = options.root_backend || options.leaf_backend;
  if (options.venue != AT_RANK_0 && options.venue != IN_ONE_CONTEXT)
    open_switches(options);
  ask_context *context = NULL;
  for (uint32_t rank = 0; rank < team.ranks; rank++) {
    if (!context || options.venue != IN_ONE_CONTEXT)
      context = new_context(CONTEXT(.backend = is_mixed ? "auto" : usual_backend(options),
                                    .kernels = options.rank_kernels));
    ask_group_options terms = {sizeof terms,
                               context,
                               .rank = rank,
                               .ranks = options.ranks,
                               .switch_address = team.addresses[rank] ? team.addresses[rank] : "",
                               .timeout_ms = options.timeout_ms,
                               .open_in_background = true,
                               .unique = true,
                               .compares_shapes = !(options.ignoring_shapes >> rank & 1),
                               .no_shared_memory =
                                   options.venue == ON_HOSTS ||
                                   (options.venue > ON_ONE_HOST && rank + 1 == options.ranks)};
    if (options.venue == AT_RANK_0)
      terms.root_address = rank ? team_info(0).address : ANY_PORT;
    cr_assert_eq(ask_group_open(&team.groups[rank], &terms), ASK_OK, "%s",
                 ask_group_error(team.groups[rank]));
  }
}

void team_close(void) {
  for (uint32_t rank = 0; rank < team.ranks; rank++)
    ask_group_close(team.groups[rank]);
  team.ranks = 0;
  close_all();
  while (block_count)
    free(blocks[--block_count]);
}

ask_call *team_start(uint32_t rank, ask_call_options options) {
  ask_call *call;
  cr_assert_eq(ask_call_start(&call, team.groups[rank], &options), ASK_OK, "%s",
               ask_group_error(team.groups[rank]));
  return call;
}

void team_finish(uint32_t rank, ask_call *call) {
  cr_assert_eq(ask_call_wait(call), ASK_OK, "rank %u: %s", rank,
               ask_group_error(team.groups[rank]));
  ask_call_close(call);
}

void team_run(const ask_call_options *options) {
  ask_call *calls[MOST_RANKS];
  uint32_t ranks = team.ranks;
  for (uint32_t rank = 0; rank < ranks; rank++)
    calls[rank] = team_start(rank, options[rank]);
  for (uint32_t rank = 0; rank < ranks; rank++)
    team_finish(rank, calls[rank]);
}

ask_group_info team_info(uint32_t rank) {
  ask_group_info info = {.size = sizeof info};
  cr_assert_eq(ask_group_describe(team.groups[rank], &info), ASK_OK);
  return info;
}

void assert_rank_fails(uint32_t rank, int status, const char *part) {
  int got = ask_barrier(team.groups[rank]);
  const char *message = ask_group_error(team.groups[rank]);
  cr_assert(got == status && strstr(message, part), "rank %u gave %d: %s", rank, got, message);
}
