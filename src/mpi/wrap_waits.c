/* MPI's waits and tests. While none of libask's requests is under way, they only pass on. */
#include "requests.h"

#include <sched.h>

/* Whether a wait must go on testing, since MPI's own would not see libask's calls end. */
static bool must_test(unsigned turn) {
  if (turn)
    sched_yield();
  return requests_advance();
}

ASK_API int MPI_Wait(MPI_Request *request, MPI_Status *status) {
  int code = MPI_SUCCESS, is_done = 0;
  for (unsigned turn = 0; !code && !is_done && must_test(turn); turn++)
    code = PMPI_Test(request, &is_done, status);
  return requests_check_one(code || is_done ? code : PMPI_Wait(request, status));
}

ASK_API int MPI_Waitany(int count, MPI_Request requests[], int *index, MPI_Status *status) {
  int code = MPI_SUCCESS, is_done = 0;
  for (unsigned turn = 0; !code && !is_done && must_test(turn); turn++)
    code = PMPI_Testany(count, requests, index, &is_done, status);
  return requests_check_one(code || is_done ? code : PMPI_Waitany(count, requests, index, status));
}

ASK_API int MPI_Waitall(int count, MPI_Request requests[], MPI_Status *statuses) {
  int code = MPI_SUCCESS, is_done = 0;
  for (unsigned turn = 0; !code && !is_done && must_test(turn); turn++)
    code = PMPI_Testall(count, requests, &is_done, statuses);
  if (!code && !is_done)
    code = PMPI_Waitall(count, requests, statuses);
  return requests_check_many(code, count, statuses);
}

ASK_API int MPI_Waitsome(int count, MPI_Request requests[], int *done, int indices[],
                         MPI_Status *statuses) {
  int code = MPI_SUCCESS;
  *done = 0;
  for (unsigned turn = 0; !code && !*done && must_test(turn); turn++)
    code = PMPI_Testsome(count, requests, done, indices, statuses);
  if (!code && !*done)
    code = PMPI_Waitsome(count, requests, done, indices, statuses);
  return requests_check_many(code, *done, statuses);
}

ASK_API int MPI_Test(MPI_Request *request, int *is_done, MPI_Status *status) {
  requests_advance();
  return requests_check_one(PMPI_Test(request, is_done, status));
}

ASK_API int MPI_Testany(int count, MPI_Request requests[], int *index, int *is_done,
                        MPI_Status *status) {
  requests_advance();
  return requests_check_one(PMPI_Testany(count, requests, index, is_done, status));
}

ASK_API int MPI_Testall(int count, MPI_Request requests[], int *is_done, MPI_Status *statuses) {
  requests_advance();
  return requests_check_many(PMPI_Testall(count, requests, is_done, statuses), count, statuses);
}

ASK_API int MPI_Testsome(int count, MPI_Request requests[], int *done, int indices[],
                         MPI_Status *statuses) {
  requests_advance();
  int code = PMPI_Testsome(count, requests, done, indices, statuses);
  return requests_check_many(code, *done, statuses);
}

ASK_API int MPI_Request_get_status(MPI_Request request, int *is_done, MPI_Status *status) {
  requests_advance();
  return requests_check_one(PMPI_Request_get_status(request, is_done, status));
}

#if MPI_VERSION * 10 + MPI_SUBVERSION >= 41
/* The standard makes it const, but MPICH 4.2 does not. */
typedef int lacks_const(int, MPI_Request *, int *, MPI_Status *);
typedef __typeof__(__builtin_choose_expr(
    __builtin_types_compatible_p(__typeof__(PMPI_Request_get_status_all), lacks_const),
    (MPI_Request *)0, (const MPI_Request *)0)) request_array;

ASK_API int MPI_Request_get_status_any(int count, request_array requests, int *index, int *is_done,
                                       MPI_Status *status) {
  requests_advance();
  return requests_check_one(PMPI_Request_get_status_any(count, requests, index, is_done, status));
}

ASK_API int MPI_Request_get_status_all(int count, request_array requests, int *is_done,
                                       MPI_Status *statuses) {
  requests_advance();
  int code = PMPI_Request_get_status_all(count, requests, is_done, statuses);
  return requests_check_many(code, count, statuses);
}

ASK_API int MPI_Request_get_status_some(int count, request_array requests, int *done, int indices[],
                                        MPI_Status *statuses) {
  requests_advance();
  int code = PMPI_Request_get_status_some(count, requests, done, indices, statuses);
  return requests_check_many(code, *done, statuses);
}
#endif
