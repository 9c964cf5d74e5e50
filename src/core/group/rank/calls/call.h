/* One collective of one rank, as chunks to send and results to take. */
#ifndef ASK_GROUP_RANK_CALLS_CALL_H
#define ASK_GROUP_RANK_CALLS_CALL_H

#include "core/base/containers.h"
#include "core/base/failure.h"
#include "core/group/rank/calls/check.h"
#include "core/group/rank/calls/doubts.h"
#include "core/group/rank/calls/fixed_point.h"
#include "core/group/rank/calls/sparse_plan.h"
#include "core/wire/chunk.h"
#include "core/wire/messages/group_messages.h"

enum call_route {
  ROUTE_SWITCH,
  ROUTE_HOSTS,
  ROUTE_RANKS, /* On the hosts too, but in the order of the ranks, wherever those are. */
  ROUTES
};

struct call_setting {
  uint32_t rank, ranks, chunk_size;
  enum lane_kind lane;
  enum call_route route;
  bool has_leaves, as_words;
  bool travels_wide; /* Some sums are passed on in the wide form, so those must fit too. */
  bool is_direct;    /* On the hosts, each combines all chunks for itself. */
  uint64_t sequence; /* Its number among the group's calls, which is never 0. */
  uint64_t seed;     /* A hash of that, of its signature and of the group. */
  uint64_t all_pairs;
  const char *switch_name;
};

/* A dense call has one pass. A sparse one has a dense pass for each round of its plan, and one
 * more. */
struct pass {
  struct label label;
  uint8_t collective;
  size_t element_size, per_chunk;
  uint64_t count;
  const uint8_t *in;
  uint8_t *out;
  struct check check;
  bool is_in_words;
  bool watches_floats; /* For an average whose sum may have overflowed. */
  bool is_skipped;     /* It could not show an overflow, so every element is in doubt. */
  uint64_t chunks, sent, received;
};

struct call {
  struct message_post post;
  const void *in;
  void *out;
  bool is_begun, is_whole, is_handed_back;
  bool is_wide; /* It does another's work again, in a form that needs no check. */
  struct call_setting setting;
  struct pass pass;
  struct sparse_plan plan;
  uint64_t *result_indices, result_pairs;
  uint8_t *result_values;
  struct fixed_point format;
  struct doubts doubts;
  struct redo *redo;
  struct call *survey, *surveyed; /* A call in fixed point and its survey point to each other. */
  struct call *prev, *next;       /* Among the rank's unfinished ones. */
  struct call *in_line, *in_line_prev; /* Among those that wait for the same thing. */
};

#define CALLS_APPEND(list, call) DL_APPEND2(list, call, in_line_prev, in_line)
#define CALLS_DELETE(list, call) DL_DELETE2(list, call, in_line_prev, in_line)

/* Checks the options. Free the call either way. */
int call_init(struct call *call, const ask_call_options *options, struct call_setting setting,
              struct user_kernels kernels, struct failure *failure);
/* In place on `values`, at the indices of `narrow` if that is sparse. It may be in line already. */
void call_init_wide(struct call *call, const struct call *narrow, const struct signature *signature,
                    void *values);
void call_free(struct call *call);

/* The call by which the ranks agree on this one's scales, or NULL if it needs none. It is freed
 * with this one, which has no chunks until the survey is whole. */
struct call *call_make_survey(struct call *call, uint32_t ranks, struct failure *failure);
void call_begin(struct call *call, struct call_setting setting, struct failure *failure);
/* Its data is in the call's input if it travels as it is, and otherwise in `room`. */
struct chunk call_chunk(const struct call *call, uint64_t number, uint8_t *room);
/* Returns true once for each chunk. Until the last try, it leaves a switch's wrong result. */
bool call_take_result(struct call *call, uint64_t number, const struct chunk *result,
                      bool is_last_try, struct failure *failure);
/* Whether its results can be in doubt. The answer is the same on all ranks from its beginning on.
 */
bool call_may_be_redone(const struct call *call);
/* Moves the result of the other sparse call to this one. */
void call_take_pairs_of(struct call *call, struct call *other);

static inline bool call_is_in_switch(const struct call *call) {
  return call->setting.route == ROUTE_SWITCH;
}

static inline bool call_has_more_passes(const struct call *call) {
  return call->plan.counts != NULL;
}

#endif
