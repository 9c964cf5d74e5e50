#include "policy.h"

#include "job.h"
#include "log.h"
#include "race.h"

#include <limits.h>

enum {
  FEWEST_ELEMENTS_ON_ONE_HOST = 8192, /* MPI does fewer in microseconds, in shared memory. */
  FEWEST_HOSTS_FOR_A_SWITCH = 3,      /* Two hosts send an array once each, with or without one. */
  FEWEST_BYTES_FOR_A_SWITCH = 256 * 1024,
  /* A race costs about seven calls for each repeat, and the first also opens the group. */
  CALLS_FOR_A_REPEAT = 256,
  MOST_REPEATS = 32,
  SECONDS_BEFORE_A_RACE = 1
};

MPI_Count policy_fewest_elements;

static bool has_useful_switch(const struct communicator *communicator) {
  return job.has_switch && communicator->placement.hosts >= FEWEST_HOSTS_FOR_A_SWITCH;
}

void policy_welcome(MPI_Comm comm) {
  bool is_always = job.mode == MODE_ALWAYS;
  struct communicator *communicator =
      is_always || comm == MPI_COMM_WORLD ? communicator_of(comm) : NULL;
  if (communicator && !is_always && communicator->placement.hosts == 1 && !log_counts_calls())
    policy_fewest_elements = FEWEST_ELEMENTS_ON_ONE_HOST;
  if (communicator && (is_always || has_useful_switch(communicator)))
    communicator_open_group(communicator);
}

static bool is_taken_by_rule(const struct reduction *call) {
  return call->collective == ASK_ALLREDUCE && has_useful_switch(call->communicator) &&
         reduction_bytes(call) >= FEWEST_BYTES_FOR_A_SWITCH;
}

/* Only then may timing choose, or a program's results would differ from run to run. */
static bool gives_same_bits_either_way(const struct reduction *call) {
  bool is_sum = call->operation == ASK_REDUCE_SUM;
  if (call->family == FLOATING)
    return is_sum && call->communicator->placement.ranks == 2;
  /* Open MPI 4.1 saturates narrow sums. It and MPICH 4.0 compare some unsigned types as signed. */
  bool compares = call->operation == ASK_REDUCE_MIN || call->operation == ASK_REDUCE_MAX;
  return is_sum ? ask_type_size(call->type) >= sizeof(int32_t)
                : !compares || call->family == SIGNED;
}

static void review(struct history *history, const struct reduction *call) {
  uint64_t calls = ++history->calls, repeats = calls / CALLS_FOR_A_REPEAT;
  if (calls == 1)
    history->began = PMPI_Wtime();
  if (!repeats || (calls & (calls - 1)) || call->count > INT_MAX)
    return;
  struct communicator *communicator = call->communicator;
  int is_due = PMPI_Wtime() - history->began >= SECONDS_BEFORE_A_RACE;
  PMPI_Allreduce(MPI_IN_PLACE, &is_due, 1, MPI_INT, MPI_MIN, communicator->comm);
  if (!is_due || !communicator_open_group(communicator))
    return;
  bool wins = race_is_won_by_libask(call, repeats < MOST_REPEATS ? repeats : MOST_REPEATS);
  history->winner = wins ? WINNER_LIBASK : WINNER_MPI;
  if (communicator->placement.rank == 0)
    log_line(ASK_LOG_DEBUG, "%s won the race for %zu bytes among %d ranks", wins ? "libask" : "MPI",
             reduction_bytes(call), communicator->placement.ranks);
}

static bool is_faster_in_libask(const struct reduction *call, bool may_block) {
  if (call->operation == ASK_REDUCE_PRODUCT) /* Of integers, it never runs in a switch. */
    return false;
  if (!gives_same_bits_either_way(call))
    return is_taken_by_rule(call);
  int size_class = SIZE_CLASSES - 1 - __builtin_clzll(reduction_bytes(call));
  struct history *history = &call->communicator->histories[call->collective][size_class];
  if (may_block)
    review(history, call);
  return history->winner ? history->winner == WINNER_LIBASK : is_taken_by_rule(call);
}

bool policy_takes(struct reduction *call, MPI_Comm comm, bool may_block) {
  struct communicator *communicator = call->communicator = communicator_of(comm);
  bool is_always = job.mode == MODE_ALWAYS;
  if (!communicator ||
      (!is_always && communicator->placement.hosts == 1 &&
       call->count < FEWEST_ELEMENTS_ON_ONE_HOST) ||
      (!may_block && job.has_fortran) || /* Its MPI_WAIT may go round ours. */
      !reduction_translate(call) || (!is_always && !is_faster_in_libask(call, may_block)))
    return false;
  if (may_block)
    communicator_open_group(communicator);
  return communicator->group || (is_always && *communicator->cause);
}
