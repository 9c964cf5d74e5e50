#include "api/group_settings.h"

#include "api/settings.h"
#include "io/sockets/resolve.h"

#include <pthread.h>
#include <sodium.h>
#include <stdio.h>
#include <strings.h>
#include <unistd.h>

/* NULL for a placeholder. torchrun, for one, says "none" when it was given no id. */
static const char *as_id(const char *text) {
  bool is_id = text && *text && strcasecmp(text, "none") != 0 && strcasecmp(text, "null") != 0;
  return is_id ? text : NULL;
}

static const char *id_in(const char *variable) {
  return as_id(setting(NULL, variable));
}

/* The innermost launcher knows which processes belong together. Slurm's step does not, beneath
 * another launcher: mpirun starts its own host's ranks outside any step, and each host's torchrun
 * may have a step of its own. Slurm's job still tells apart two that a script gave one --rdzv-id.
 */
static void read_launchers_run(char run[NAME_SIZE]) {
  const char *torchrun = id_in("TORCHELASTIC_RUN_ID"), *pmix = id_in("PMIX_NAMESPACE");
  const char *job = id_in("SLURM_JOB_ID"), *step = id_in("SLURM_STEP_ID");
  if (torchrun && job)
    snprintf(run, NAME_SIZE, "slurm:%s/torchrun:%s", job, torchrun);
  else if (torchrun)
    snprintf(run, NAME_SIZE, "torchrun:%s", torchrun);
  else if (pmix)
    snprintf(run, NAME_SIZE, "pmix:%s", pmix);
  else if (job && step)
    snprintf(run, NAME_SIZE, "slurm:%s.%s", job, step);
  else if (job)
    snprintf(run, NAME_SIZE, "slurm:%s", job);
}

static void read_run(char run[NAME_SIZE], const char *option, struct failure *failure) {
  const char *given = as_id(option) ? option : id_in("ASK_RUN");
  if (given)
    copy_name(run, given, "the size of the run's id", failure);
  else
    read_launchers_run(run);
}

static uint64_t process_seed;

static void draw_process_seed(void) {
  randombytes_buf(&process_seed, sizeof process_seed);
}

/* Pids repeat across hosts and containers, and a forked child inherits the seed. */
static uint64_t process_id(void) {
  static pthread_once_t once = PTHREAD_ONCE_INIT;
  pthread_once(&once, draw_process_seed);
  return process_seed + (uint64_t)getpid();
}

int group_settings_read(struct rank_config *config, const ask_group_options *options,
                        struct failure *failure) {
  struct message_enter *terms = &config->terms;
  copy_name(terms->group, options->name ? options->name : "default", "the size of the group's name",
            failure);
  read_run(terms->run, options->run, failure);
  terms->rank = options->rank;
  terms->ranks = MAX(options->ranks, 1);
  check_range("the number of ranks", terms->ranks, ASK_MAX_RANKS + 1, failure);
  check_range("the rank", terms->rank, terms->ranks, failure);
  terms->timeout = read_timeout(options->timeout_ms, failure);
  terms->join_timeout =
      options->join_timeout_ms ? time_of(options->join_timeout_ms) : terms->timeout;
  check_range("the option `stagger`", options->stagger, ASK_OFF + 1, failure);
  config->staggers = options->stagger != ASK_OFF;
  terms->compares_shapes = options->compares_shapes;
  terms->is_at_rank_0 = options->root_address != NULL;
  terms->process = process_id();
  const char *address = options->root_address ? options->root_address
                                              : setting(options->switch_address, "ASK_SWITCH");
  bool listens = options->root_address && !options->rank;
  bool has_address = address && (*address || options->root_address);
  if (listens && !failure->status)
    endpoint_await(&config->coordinator, address, TO_LISTEN, terms->join_timeout, failure);
  else if (has_address && !failure->status)
    endpoint_parse(&config->coordinator, address, strlen(address), failure);
  /* No other job finds its way into a context, or to a port that the system picks. */
  terms->is_unique =
      options->unique || !has_address || (listens && !config->coordinator.addresses[0].port);
  return failure->status;
}
