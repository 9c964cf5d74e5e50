/* Progress, completion, late ranks and errors. A stall here is a deadlock, and not just slow. */
#include "scenarios.h"

#include <unistd.h>

enum { LARGE = 1 << 20 };

static int complete_one(int way, MPI_Request *request, MPI_Status *status) {
  if (way == 0)
    return MPI_Wait(request, status);
  int code = MPI_SUCCESS, is_done = false;
  while (!code && !is_done)
    code = way == 1 ? MPI_Test(request, &is_done, status)
                    : MPI_Request_get_status(*request, &is_done, status);
  MPI_Wait(request, MPI_STATUS_IGNORE);
  return code;
}

static int complete_some(int way, int count, MPI_Request *requests, MPI_Status *statuses,
                         int *done) {
  int indices[MOST_REQUESTS];
  MPI_Status some[MOST_REQUESTS];
  *done = 1;
  int code = way == 5   ? MPI_Waitany(count, requests, indices, some)
             : way == 6 ? MPI_Testany(count, requests, indices, done, some)
             : way == 7 ? MPI_Waitsome(count, requests, done, indices, some)
                        : MPI_Testsome(count, requests, done, indices, some);
  for (int i = 0; i < *done; i++)
    statuses[indices[i]] = some[i];
  return code;
}

int complete(int way, int count, MPI_Request *requests, MPI_Status *statuses) {
  int first_error = MPI_SUCCESS;
  for (int left = count, done = 1; left > 0; left -= done) {
    int code;
    if (way < 3) {
      code = complete_one(way, &requests[left - 1], &statuses[left - 1]);
    } else if (way < 5) {
      code = way == 3 ? MPI_Waitall(count, requests, statuses)
                      : MPI_Testall(count, requests, &done, statuses);
      done *= count;
    } else {
      code = complete_some(way, count, requests, statuses, &done);
    }
    first_error = first_error ? first_error : code;
  }
  for (int i = 0; i < count; i++)
    EXPECT(requests[i] == MPI_REQUEST_NULL);
  return first_error;
}

void completions(void) {
  for (int way = 0; way < WAYS_TO_COMPLETE; way++) {
    struct sum sums[] = {sum_on(MPI_COMM_WORLD, way), sum_on(MPI_COMM_WORLD, way + 10)};
    MPI_Request requests[MOST_REQUESTS];
    MPI_Status statuses[MOST_REQUESTS];
    int previous = (rank + ranks - 1) % ranks, received = -1;
    sum_start(&sums[0], MPI_COMM_WORLD, &requests[0]);
    MPI_Irecv(&received, 1, MPI_INT, MPI_ANY_SOURCE, MPI_ANY_TAG, MPI_COMM_WORLD, &requests[1]);
    sum_start(&sums[1], MPI_COMM_WORLD, &requests[2]);
    MPI_Isend(&rank, 1, MPI_INT, (rank + 1) % ranks, way, MPI_COMM_WORLD, &requests[3]);
    EXPECT(!complete(way, MOST_REQUESTS, requests, statuses));
    EXPECT(sums[0].out == sums[0].expected && sums[1].out == sums[1].expected);
    EXPECT(received == previous && statuses[1].MPI_SOURCE == previous);
    EXPECT(statuses[1].MPI_TAG == way);
  }
}

/* Rank 1 comes only once rank 0's receive has answered its synchronous send. */
static void answer_within(int call) {
  static char message[LARGE];
  MPI_Comm comm;
  MPI_Comm_dup(MPI_COMM_WORLD, &comm);
  MPI_Request receive = MPI_REQUEST_NULL, request = MPI_REQUEST_NULL;
  if (rank == 0)
    MPI_Irecv(message, LARGE, MPI_CHAR, 1, 0, comm, &receive);
  if (rank == 1) {
    usleep(50000);
    MPI_Ssend(message, LARGE, MPI_CHAR, 0, 0, comm);
  }
  struct sum sum = sum_on(comm, call);
  if (call == 0)
    MPI_Allreduce(&sum.in, &sum.out, 1, MPI_INT64_T, MPI_SUM, comm);
  else if (call == 1)
    sum_start(&sum, comm, &request);
  else
    MPI_Reduce(&sum.in, &sum.out, 1, MPI_INT64_T, MPI_SUM, call - 2, comm);
  MPI_Wait(&request, MPI_STATUS_IGNORE);
  MPI_Comm_free(&comm);
  MPI_Wait(&receive, MPI_STATUS_IGNORE);
  EXPECT(sum.out == sum.expected || (call >= 2 && rank != call - 2));
}

/* Rank 1 starts its call only after rank 0's has returned, and ends it while rank 0 is in a call
 * that the shim does not see. */
static void finish_while_receiving(void) {
  static int ones[LARGE];
  for (int i = 0; i < LARGE; i++)
    ones[i] = 1;
  MPI_Comm comm;
  MPI_Request request;
  MPI_Comm_dup(MPI_COMM_WORLD, &comm);
  if (rank == 1)
    MPI_Recv(NULL, 0, MPI_INT, 0, 0, comm, MPI_STATUS_IGNORE);
  MPI_Iallreduce(MPI_IN_PLACE, ones, LARGE, MPI_INT, MPI_SUM, comm, &request);
  if (rank == 0)
    MPI_Sendrecv(NULL, 0, MPI_INT, 1, 0, NULL, 0, MPI_INT, 1, 0, comm, MPI_STATUS_IGNORE);
  MPI_Wait(&request, MPI_STATUS_IGNORE);
  if (rank == 1)
    MPI_Send(NULL, 0, MPI_INT, 0, 0, comm);
  for (int i = 0; i < LARGE; i++)
    EXPECT(ones[i] == ranks);
}

static void start_in_opposite_orders(void) {
  MPI_Comm comms[2];
  MPI_Request requests[2];
  struct sum sums[2];
  for (int i = 0; i < 2; i++) {
    MPI_Comm_dup(MPI_COMM_WORLD, &comms[i]);
    sums[i] = sum_on(comms[i], i);
  }
  for (int i = rank; i < rank + 2; i++)
    sum_start(&sums[i % 2], comms[i % 2], &requests[i % 2]);
  sum_run(comms[0], 2);
  EXPECT(!complete(3, 2, requests, (MPI_Status[2]){0}));
  EXPECT(sums[0].out == sums[0].expected && sums[1].out == sums[1].expected);
}

void progress(void) {
  for (int call = 0; call < 2 + ranks; call++)
    answer_within(call);
  finish_while_receiving();
  start_in_opposite_orders();
}

/* late SECONDS */
void late(void) {
  sum_run(MPI_COMM_WORLD, 0);
  if (rank == 1)
    sleep((unsigned)atoi(arguments[2]));
  sum_run(MPI_COMM_WORLD, 1);
}

static MPI_Comm blamed;
static int handled;

static void handle(MPI_Comm *comm, int *code, ...) {
  blamed = *comm;
  handled = *code;
}

static void expect_mismatch(MPI_Comm comm, int code) {
  char text[MPI_MAX_ERROR_STRING];
  int length;
  MPI_Error_string(code, text, &length);
  EXPECT(blamed == comm && handled == code);
  EXPECT(strstr(text, "libask") && strstr(text, "max") && strstr(text, "sum"));
  handled = MPI_SUCCESS;
}

/* The ranks disagree, which MPI would not notice. The world's handler stays fatal. */
void errors(void) {
  MPI_Errhandler handler;
  MPI_Comm_create_errhandler(handle, &handler);
  MPI_Op op = rank == 1 ? MPI_MAX : MPI_SUM;
  for (int way = 0; way <= WAYS_TO_COMPLETE; way++) {
    MPI_Comm comm;
    MPI_Comm_dup(MPI_COMM_WORLD, &comm);
    MPI_Comm_set_errhandler(comm, handler);
    MPI_Request request;
    MPI_Status status;
    int value = 1;
    int code = way < WAYS_TO_COMPLETE
                   ? MPI_Iallreduce(MPI_IN_PLACE, &value, 1, MPI_INT, op, comm, &request)
                   : MPI_Allreduce(MPI_IN_PLACE, &value, 1, MPI_INT, op, comm);
    if (!code && way < WAYS_TO_COMPLETE) {
      code = complete(way, 1, &request, &status);
      EXPECT((code == MPI_ERR_IN_STATUS) == (way == 3 || way == 4 || way >= 7));
      code = code == MPI_ERR_IN_STATUS ? status.MPI_ERROR : code;
    }
    expect_mismatch(comm, code);
    expect_mismatch(comm, MPI_Reduce(&rank, &value, 1, MPI_INT, MPI_SUM, 0, comm));
    MPI_Comm_free(&comm);
    sum_run(MPI_COMM_WORLD, way);
  }
}
