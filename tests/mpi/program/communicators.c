/* Communicators of every origin, many of them, and threads. */
#include "scenarios.h"

#include <dirent.h>
#include <pthread.h>

enum { ORIGINS = 12, MANY = 60, THREADS = 3, ROUNDS = 5 };

/* Its first call does not block, and it is freed while that is under way. */
static void use_and_free(MPI_Comm *comm, int salt) {
  struct sum sum = sum_on(*comm, salt);
  MPI_Request request;
  sum_start(&sum, *comm, &request);
  MPI_Comm_free(comm);
  MPI_Wait(&request, MPI_STATUS_IGNORE);
  EXPECT(sum.out == sum.expected);
}

static int sum_at_the_end(MPI_Comm comm, int key, void *value, void *unused) {
  (void)comm, (void)key, (void)value, (void)unused;
  sum_run(MPI_COMM_WORLD, 99);
  return MPI_SUCCESS;
}

/* For four ranks. */
void constructors(void) {
  MPI_Comm world = MPI_COMM_WORLD, made[ORIGINS], between, late;
  MPI_Group all, reversed;
  MPI_Comm_group(world, &all);
  MPI_Group_incl(all, 4, (int[]){3, 2, 1, 0}, &reversed);
  int next = (rank + 1) % 4, previous = (rank + 3) % 4, one = 1, keyval;
  MPI_Comm_dup(world, &made[0]);
  MPI_Comm_dup_with_info(world, MPI_INFO_NULL, &made[1]);
  MPI_Comm_split(world, rank % 2, -rank, &made[2]);
  MPI_Comm_split_type(world, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, &made[3]);
  MPI_Comm_create(world, reversed, &made[4]);
  MPI_Comm_create_group(world, reversed, 7, &made[5]);
  MPI_Intercomm_create(made[2], 0, world, 3 - rank % 2, 0, &between);
  MPI_Intercomm_merge(between, rank % 2, &made[6]);
  MPI_Cart_create(world, 2, (int[]){2, 2}, (int[]){0, 0}, false, &made[7]);
  MPI_Cart_sub(made[7], (int[]){0, 1}, &made[8]);
  MPI_Graph_create(world, 4, (int[]){1, 2, 3, 4}, (int[]){1, 0, 3, 2}, false, &made[9]);
  MPI_Dist_graph_create(world, 1, &rank, &one, &next, &one, MPI_INFO_NULL, false, &made[10]);
  MPI_Dist_graph_create_adjacent(world, 1, &previous, &one, 1, &next, &one, MPI_INFO_NULL, false,
                                 &made[11]);
  for (int i = 0; i < ORIGINS; i++)
    use_and_free(&made[i], i);

  MPI_Request request;
  MPI_Comm_idup(world, &late, &request);
  MPI_Wait(&request, MPI_STATUS_IGNORE);
  sum_run(late, 20);
  use_and_free(&late, 21);

  MPI_Comm_split(world, rank ? 0 : MPI_UNDEFINED, 0, &late);
  EXPECT((late == MPI_COMM_NULL) == (rank == 0));
  MPI_Comm_create_keyval(MPI_COMM_NULL_COPY_FN, sum_at_the_end, &keyval, NULL);
  MPI_Comm_set_attr(MPI_COMM_SELF, keyval, NULL);
}

static int descriptors(void) {
  DIR *folder = opendir("/proc/self/fd");
  EXPECT(folder);
  int count = 0;
  while (readdir(folder))
    count++;
  closedir(folder);
  return count;
}

/* First all at once, and then one after the other, so that handles and ranks change meaning. */
void many(void) {
  MPI_Comm comms[MANY];
  int before = descriptors();
  for (int i = 0; i < MANY; i++)
    MPI_Comm_dup(MPI_COMM_WORLD, &comms[i]);
  for (int i = 0; i < MANY; i++) {
    sum_run(comms[i], i);
    MPI_Comm_free(&comms[i]);
  }
  for (int i = 0; i < MANY; i++) {
    MPI_Comm_split(MPI_COMM_WORLD, rank >> i % 3 & 1, (rank + i) % ranks, &comms[0]);
    sum_run(comms[0], i);
    MPI_Comm_free(&comms[0]);
  }
  EXPECT(descriptors() < before + MANY);
}

static void *work(void *argument) {
  MPI_Comm *own = argument, made;
  for (int round = 0; round < ROUNDS; round++) {
    MPI_Comm_dup(*own, &made);
    sum_run(made, round);
    sum_run(*own, round);
    use_and_free(&made, round);
  }
  return NULL;
}

void threads(void) {
  MPI_Comm comms[THREADS];
  pthread_t workers[THREADS];
  for (int i = 0; i < THREADS; i++)
    MPI_Comm_split(MPI_COMM_WORLD, 0, (rank + i) % ranks, &comms[i]);
  for (int i = 0; i < THREADS; i++)
    EXPECT(!pthread_create(&workers[i], NULL, work, &comms[i]));
  for (int i = 0; i < THREADS; i++)
    pthread_join(workers[i], NULL);
}

/* A sum among the ranks and a child of theirs. */
void spawn(void) {
  MPI_Comm between, all;
  MPI_Comm_get_parent(&between);
  int is_child = between != MPI_COMM_NULL, total = 1, size;
  if (!is_child)
    MPI_Comm_spawn(arguments[0], arguments + 1, 1, MPI_INFO_NULL, 0, MPI_COMM_WORLD, &between,
                   MPI_ERRCODES_IGNORE);
  MPI_Intercomm_merge(between, is_child, &all);
  MPI_Comm_size(all, &size);
  MPI_Allreduce(MPI_IN_PLACE, &total, 1, MPI_INT, MPI_SUM, all);
  EXPECT(total == size && size > ranks);
  MPI_Comm_free(&all);
  MPI_Comm_disconnect(&between);
}
