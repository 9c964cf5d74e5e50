#include "meeting.h"

#include "address.h"
#include "job.h"
#include "log.h"

#include <inttypes.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <utlist.h>

/* MPI lets a rank come as late as it likes, and this is the longest that libask waits. */
#define LONGEST_WAIT_MS (UINT64_C(24) * 3600 * 1000)
enum { DEFAULT_SECONDS_TO_MEET = 10 };

/* A group of one that keeps a port open, so that all the groups whose rank 0 is here share that
 * port and their connections to it. */
struct door {
  struct door *next;
  char host[ADDRESS_SIZE];
  ask_group *group;
};

struct invitation {
  char name[32], address[ADDRESS_SIZE];
};

struct outcome {
  int status;
  char cause[CAUSE_SIZE];
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static ask_context *context;
static struct door *doors;
static unsigned groups_named;
static atomic_bool has_given_up; /* Or each new communicator would wait for the same failure. */

static bool check(struct outcome *outcome, int status, const char *cause) {
  if (status && !outcome->status) {
    outcome->status = status;
    snprintf(outcome->cause, CAUSE_SIZE, "in rank %d of the job: %s", job.rank, cause);
  }
  return !outcome->status;
}

/* A switch has its own key, or none, so the job's secret is of no use there. */
static bool open_context(struct outcome *outcome) {
  ask_context_options options = {.size = sizeof options};
  if (!job.has_switch && !job.has_key_files) {
    options.secret = job.drawn.secret;
    options.secret_size = sizeof job.drawn.secret;
  }
  static int status;
  if (!context)
    status = ask_context_open(&context, &options);
  return check(outcome, status, ask_context_error(context));
}

/* MPI has just brought the ranks together, so none of this is spent on a late one. */
static double seconds_to_meet(void) {
  const char *setting = secure_getenv("ASK_TIMEOUT");
  double seconds = setting ? strtod(setting, NULL) : 0;
  return seconds >= 0.001 && seconds < LONGEST_WAIT_MS / 1e3 ? seconds : DEFAULT_SECONDS_TO_MEET;
}

static bool open_group(ask_group **group, const struct invitation *invitation, int rank, int ranks,
                       struct outcome *outcome) {
  char run[32];
  snprintf(run, sizeof run, "mpi:%016" PRIx64, job.drawn.run);
  ask_group_options options = {.size = sizeof options,
                               .context = context,
                               .name = invitation->name,
                               .run = run,
                               .unique = true,
                               .rank = (uint32_t)rank,
                               .ranks = (uint32_t)ranks,
                               .root_address = job.has_switch ? NULL : invitation->address,
                               .timeout_ms = LONGEST_WAIT_MS,
                               .join_timeout_ms = (uint64_t)(seconds_to_meet() * 1000),
                               .open_in_background = true};
  int status = ask_group_open(group, &options);
  return check(outcome, status, ask_group_error(*group));
}

static void name_group(struct invitation *invitation) {
  snprintf(invitation->name, sizeof invitation->name, "mpi-%d-%u", job.rank, groups_named++);
}

static struct door *open_door(const char *host, struct outcome *outcome) {
  struct invitation own;
  name_group(&own);
  snprintf(own.address, sizeof own.address, "%.60s:0", host);
  ask_group *group;
  if (!open_group(&group, &own, 0, 1, outcome)) {
    ask_group_close(group);
    return NULL;
  }
  struct door *door = job_allocate(sizeof *door);
  door->group = group;
  snprintf(door->host, sizeof door->host, "%s", host);
  LL_PREPEND(doors, door);
  return door;
}

static void invite(struct invitation *invitation, const char *host, struct outcome *outcome) {
  name_group(invitation);
  if (job.has_switch || !check(outcome, *host ? ASK_OK : ASK_ERROR_SYSTEM,
                               "it has no address to which all other ranks have a route"))
    return;
  struct door *door = doors;
  while (door && strcmp(door->host, host) != 0)
    door = door->next;
  ask_group_info info = {.size = sizeof info};
  if ((door || (door = open_door(host, outcome))) &&
      check(outcome, ask_group_describe(door->group, &info), "its port has closed"))
    snprintf(invitation->address, sizeof invitation->address, "%s", info.address);
}

/* A first call shows that the group has formed, and that its ranks reach each other. */
static void try_group(ask_group *group, struct outcome *outcome) {
  int32_t element = 0;
  ask_call *call;
  int status = ask_call_start(&call, group,
                              &(ask_call_options){sizeof(ask_call_options), .type = ASK_TYPE_I32,
                                                  .count = 1, .in = &element, .out = &element});
  double deadline = PMPI_Wtime() + 2 * seconds_to_meet();
  while (call && (status = ask_call_test(call)) == ASK_AGAIN) {
    if (PMPI_Wtime() > deadline)
      ask_group_cancel(group, "the ranks met, and their first call got no result");
    job_drive_mpi();
  }
  check(outcome, status, ask_group_error(group));
  ask_call_close(call);
}

/* Ranks that waited in vain know less of the cause than the one for which they waited. */
static bool all_succeeded(MPI_Comm comm, int rank, struct outcome *outcome) {
  bool has_waited = outcome->status == ASK_ERROR_TIMEOUT || outcome->status == ASK_ERROR_PEER;
  struct {
    int knowledge, rank;
  } best = {outcome->status ? 2 - has_waited : 0, rank};
  PMPI_Allreduce(MPI_IN_PLACE, &best, 1, MPI_2INT, MPI_MAXLOC, comm);
  if (best.knowledge)
    PMPI_Bcast(outcome, sizeof *outcome, MPI_BYTE, best.rank, comm);
  return !best.knowledge;
}

static bool prepare(MPI_Comm comm, const struct placement *placement, struct invitation *invitation,
                    struct outcome *outcome) {
  char host[ADDRESS_SIZE] = "127.0.0.1";
  if (!job.has_switch && placement->hosts > 1)
    address_choose(comm, placement->is_on_host_of_rank_0, host);
  pthread_mutex_lock(&lock);
  if (check(outcome, has_given_up ? ASK_ERROR_PEER : ASK_OK, "an earlier group did not open") &&
      open_context(outcome) && placement->rank == 0)
    invite(invitation, host, outcome);
  pthread_mutex_unlock(&lock);
  return all_succeeded(comm, placement->rank, outcome);
}

ask_group *meeting_open(MPI_Comm comm, const struct placement *placement, char cause[CAUSE_SIZE]) {
  struct invitation invitation = {0};
  struct outcome outcome = {0};
  if (prepare(comm, placement, &invitation, &outcome)) {
    PMPI_Bcast(&invitation, sizeof invitation, MPI_BYTE, 0, comm);
    ask_group *group;
    if (open_group(&group, &invitation, placement->rank, placement->ranks, &outcome))
      try_group(group, &outcome);
    if (all_succeeded(comm, placement->rank, &outcome))
      return group;
    ask_group_cancel(group, outcome.cause);
    ask_group_close(group);
  }
  memcpy(cause, outcome.cause, CAUSE_SIZE);
  if (job.mode == MODE_AUTO && !atomic_exchange(&has_given_up, true) && placement->rank == 0)
    log_line(ASK_LOG_WARN, "MPI keeps the calls, since libask failed %s", cause);
  return NULL;
}

void meeting_close_all(void) {
  for (struct door *door; (door = doors); free(door)) {
    doors = door->next;
    ask_group_close(door->group);
  }
  ask_context_close(context);
  context = NULL;
}
