/* A plain MPI program that knows nothing of libask, and checks each result by arithmetic. */
#ifndef ASK_TESTS_MPI_SCENARIOS_H
#define ASK_TESTS_MPI_SCENARIOS_H

#include <mpi.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define COUNT_OF(array) (sizeof(array) / sizeof *(array))
#define EXPECT(condition) ((condition) ? (void)0 : give_up(__FILE__, __LINE__, #condition))

extern int rank, ranks;
extern char **arguments;

_Noreturn void give_up(const char *file, int line, const char *condition);

/* A sum that tells its communicator's members, and its salt, from any other's. */
struct sum {
  int64_t in, out, expected;
};
struct sum sum_on(MPI_Comm comm, int salt);
void sum_start(struct sum *sum, MPI_Comm comm, MPI_Request *request);
void sum_run(MPI_Comm comm, int salt);

/* Each way of completing requests. It returns the first error, and their statuses in order. */
enum { WAYS_TO_COMPLETE = 9, MOST_REQUESTS = 4 };
int complete(int way, int count, MPI_Request *requests, MPI_Status *statuses);

void types(void), others(void), repeat(void);
void constructors(void), many(void), threads(void), spawn(void);
void progress(void), completions(void), late(void), errors(void);

#endif
