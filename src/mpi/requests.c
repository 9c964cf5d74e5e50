#include "requests.h"

#include "job.h"

#include <limits.h>
#include <pthread.h>
#include <stdlib.h>
#include <utlist.h>

/* A collective's status has no source or tag, so that of a failed one has this, and its code. */
enum { SOURCE_OF_FAILURE = INT_MIN };

struct request {
  struct request *prev, *next;
  struct communicator *communicator;
  ask_call *call;
  struct staging staging;
  MPI_Request handle;
  int status, error_code;
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct request *under_way;
static atomic_size_t incomplete;

/* What MPI has just asked about, in this thread's wait or test. */
static _Thread_local struct {
  MPI_Comm comm;
  int code;
} failure;

static int on_query(void *state, MPI_Status *status) {
  const struct request *request = state;
  PMPI_Status_set_elements(status, MPI_BYTE, 0);
  PMPI_Status_set_cancelled(status, 0);
  status->MPI_SOURCE = request->error_code ? SOURCE_OF_FAILURE : MPI_ANY_SOURCE;
  status->MPI_TAG = request->error_code ? request->error_code : MPI_ANY_TAG;
  if (request->error_code) {
    failure.comm = request->communicator->comm;
    failure.code = request->error_code;
  }
  return MPI_SUCCESS;
}

static int on_free(void *state) {
  struct request *request = state;
  communicator_release(request->communicator);
  free(request);
  return MPI_SUCCESS;
}

/* MPI does not let a collective be cancelled. */
static int on_cancel(void *state, int is_complete) {
  (void)state, (void)is_complete;
  return MPI_ERR_REQUEST;
}

int request_start(const struct reduction *reduction, MPI_Request *handle) {
  struct communicator *communicator = reduction->communicator;
  ask_call *call;
  struct staging staging;
  *handle = MPI_REQUEST_NULL;
  if (reduction_start(reduction, &call, &staging)) {
    staging_end(&staging, false);
    return communicator_raise(communicator->comm, communicator_error(communicator));
  }
  struct request *request = job_allocate(sizeof *request);
  int code = PMPI_Grequest_start(on_query, on_free, on_cancel, request, handle);
  if (code) {
    ask_call_close(call);
    staging_end(&staging, false);
    free(request);
    return communicator_raise(communicator->comm, code);
  }
  *request = (struct request){
      .communicator = communicator, .call = call, .staging = staging, .handle = *handle};
  communicator_hold(communicator);
  incomplete++;
  pthread_mutex_lock(&lock);
  DL_APPEND(under_way, request);
  pthread_mutex_unlock(&lock);
  return MPI_SUCCESS;
}

/* A communicator's calls end in about their order, so a pass stops at its first that has not. */
static struct request *take_ended(void) {
  static uint64_t pass;
  struct request *ended = NULL, *request, *following;
  pthread_mutex_lock(&lock);
  pass++;
  DL_FOREACH_SAFE (under_way, request, following) {
    if (request->communicator->last_pass == pass ||
        (request->status = ask_call_test(request->call)) == ASK_AGAIN) {
      request->communicator->last_pass = pass;
    } else {
      DL_DELETE(under_way, request);
      DL_APPEND(ended, request);
    }
  }
  pthread_mutex_unlock(&lock);
  return ended;
}

bool requests_advance(void) {
  if (!incomplete)
    return false;
  struct request *ended = take_ended(), *request, *following;
  DL_FOREACH_SAFE (ended, request, following) {
    ask_call_close(request->call);
    staging_end(&request->staging, !request->status);
    if (request->status)
      request->error_code = communicator_error(request->communicator);
    PMPI_Grequest_complete(request->handle);
    incomplete--;
  }
  return incomplete;
}

int requests_check_one(int code) {
  int failed = failure.code;
  failure.code = MPI_SUCCESS;
  return failed ? communicator_raise(failure.comm, failed) : code;
}

int requests_check_many(int code, int count, MPI_Status *statuses) {
  if (!failure.code)
    return code;
  for (int i = 0; statuses != MPI_STATUSES_IGNORE && i < count; i++)
    if (statuses[i].MPI_SOURCE == SOURCE_OF_FAILURE)
      statuses[i].MPI_ERROR = statuses[i].MPI_TAG;
    else if (code == MPI_SUCCESS)
      statuses[i].MPI_ERROR = MPI_SUCCESS;
  requests_check_one(code);
  return MPI_ERR_IN_STATUS;
}
