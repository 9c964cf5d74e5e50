#include "communicator.h"

#include "job.h"
#include "log.h"

#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <utlist.h>

static int keyval = MPI_KEYVAL_INVALID;
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct communicator *with_groups;
static atomic_uint generation = 1; /* Changes when a handle may come to mean another one. */

static bool is_new_host(const int *members, int rank) {
  for (int earlier = rank - 1; earlier >= 0; earlier--)
    if (job.hosts[members[earlier]] == job.hosts[members[rank]])
      return false;
  return true;
}

/* Processes of another job, as after MPI_Comm_spawn, may not have the shim. */
static bool find_placement(MPI_Comm comm, struct placement *placement) {
  int is_inter, ranks[ASK_MAX_RANKS], members[ASK_MAX_RANKS];
  PMPI_Comm_test_inter(comm, &is_inter);
  PMPI_Comm_rank(comm, &placement->rank);
  PMPI_Comm_size(comm, &placement->ranks);
  if (is_inter || placement->ranks < 2 || placement->ranks > ASK_MAX_RANKS)
    return false;
  for (int rank = 0; rank < placement->ranks; rank++)
    ranks[rank] = rank;
  MPI_Group group, world;
  PMPI_Comm_group(comm, &group);
  PMPI_Comm_group(MPI_COMM_WORLD, &world);
  PMPI_Group_translate_ranks(group, placement->ranks, ranks, world, members);
  PMPI_Group_free(&group);
  PMPI_Group_free(&world);
  for (int rank = 0; rank < placement->ranks; rank++) {
    if (members[rank] == MPI_UNDEFINED)
      return false;
    placement->hosts += is_new_host(members, rank);
  }
  placement->is_on_host_of_rank_0 = job.hosts[members[0]] == job.hosts[job.rank];
  return true;
}

static struct communicator *look_up(MPI_Comm comm) {
  struct communicator *self = NULL;
  int is_known;
  if (PMPI_Comm_get_attr(comm, keyval, &self, &is_known) != MPI_SUCCESS || is_known)
    return self;
  struct placement placement = {0};
  if (find_placement(comm, &placement)) {
    self = job_allocate(sizeof *self);
    self->comm = comm;
    self->holders = 1;
    self->placement = placement;
  }
  PMPI_Comm_set_attr(comm, keyval, self);
  return self;
}

/* Asking MPI for the attribute would add a tenth to its fastest reductions. */
struct communicator *communicator_of(MPI_Comm comm) {
  static _Thread_local struct {
    MPI_Comm comm;
    unsigned generation;
    struct communicator *found;
  } last;
  if (job.mode <= MODE_NEVER || comm == MPI_COMM_NULL)
    return NULL;
  unsigned now = generation;
  if (last.comm != comm || last.generation != now) {
    last.found = look_up(comm);
    last.comm = comm;
    last.generation = now;
  }
  return last.found;
}

static void close_group(struct communicator *self) {
  pthread_mutex_lock(&lock);
  DL_DELETE(with_groups, self);
  pthread_mutex_unlock(&lock);
  ask_group_close(self->group);
  self->group = NULL;
}

void communicator_hold(struct communicator *self) {
  self->holders++;
}

void communicator_release(struct communicator *self) {
  if (--self->holders)
    return;
  if (self->group)
    close_group(self);
  free(self);
}

static int on_free(MPI_Comm comm, int key, void *value, void *unused) {
  (void)comm, (void)key, (void)unused;
  struct communicator *self = value;
  generation++;
  if (self) {
    self->comm = MPI_COMM_NULL;
    communicator_release(self);
  }
  return MPI_SUCCESS;
}

void communicators_open(void) {
  PMPI_Comm_create_keyval(MPI_COMM_NULL_COPY_FN, on_free, &keyval, NULL);
}

void communicators_close(void) {
  while (with_groups)
    close_group(with_groups);
  PMPI_Comm_free_keyval(&keyval);
}

bool communicator_open_group(struct communicator *self) {
  if (!self->group && !*self->cause &&
      (self->group = meeting_open(self->comm, &self->placement, self->cause))) {
    pthread_mutex_lock(&lock);
    DL_APPEND(with_groups, self);
    pthread_mutex_unlock(&lock);
  }
  return self->group;
}

/* MPICH would give a code in one of its own classes the wrong string. */
static int new_error_code(const char *text) {
  static int class;
  int code;
  pthread_mutex_lock(&lock);
  if ((!class && PMPI_Add_error_class(&class)) || PMPI_Add_error_code(class, &code) ||
      PMPI_Add_error_string(code, text))
    code = MPI_ERR_OTHER;
  pthread_mutex_unlock(&lock);
  return code;
}

int communicator_error(struct communicator *self) {
  if (self->error_code)
    return self->error_code;
  char text[CAUSE_SIZE + MPI_MAX_ERROR_STRING];
  snprintf(text, sizeof text, self->group ? "libask failed: %s" : "libask failed %s",
           self->group ? ask_group_error(self->group) : self->cause);
  log_line(ASK_LOG_ERROR, "%s", text); /* A fatal handler may not print the string. */
  text[MPI_MAX_ERROR_STRING - 1] = '\0';
  self->error_code = new_error_code(text);
  return self->error_code;
}

int communicator_raise(MPI_Comm comm, int code) {
  PMPI_Comm_call_errhandler(comm == MPI_COMM_NULL ? MPI_COMM_WORLD : comm, code);
  return code;
}
