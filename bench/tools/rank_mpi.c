/* One rank on Open MPI. It exchanges pairs by an allgather, and sums them off the clock. */
#include "collective.h"

#include <mpi.h>

static MPI_Comm communicator = MPI_COMM_NULL;
static struct pairs own, gathered;

static void barrier(void) {
  MPI_Barrier(MPI_COMM_WORLD);
}

/* A communicator takes its algorithms from these variables when it is made. */
static void choose(const char *variable, const char *algorithm) {
  int index, count, items, value, length = 0, unused;
  MPI_Datatype type;
  MPI_T_enum choices;
  MPI_T_cvar_handle handle;
  if (MPI_T_cvar_get_index(variable, &index) ||
      MPI_T_cvar_get_info(index, NULL, &length, &unused, &type, &choices, NULL, &length, &unused,
                          &unused) ||
      MPI_T_enum_get_info(choices, &items, NULL, &length) ||
      MPI_T_cvar_handle_alloc(index, NULL, &handle, &count))
    errx(1, "this MPI has no %s", variable);
  for (int item = 0; item < items; item++) {
    char name[64];
    length = sizeof name;
    if (!MPI_T_enum_get_item(choices, item, &value, name, &length) &&
        strcmp(name, algorithm) == 0 && !MPI_T_cvar_write(handle, &value)) {
      MPI_T_cvar_handle_free(&handle);
      return;
    }
  }
  errx(1, "cannot set %s to %s", variable, algorithm);
}

static void prepare(const struct order *order, struct pairs pairs) {
  choose(pairs.count ? "coll_tuned_allgather_algorithm" : "coll_tuned_allreduce_algorithm",
         strcmp(order->algorithm, "default") == 0 ? "ignore" : order->algorithm);
  if (communicator != MPI_COMM_NULL)
    MPI_Comm_free(&communicator);
  MPI_Comm_dup(MPI_COMM_WORLD, &communicator);
  int ranks;
  MPI_Comm_size(communicator, &ranks);
  own = pairs;
  gathered.count = own.count * (size_t)ranks;
  gathered.items = own.count ? allocate(gathered.count, sizeof(struct pair)) : NULL;
}

static void allreduce(float *array, size_t count) {
  MPI_Allreduce(MPI_IN_PLACE, array, (int)count, MPI_FLOAT, MPI_SUM, communicator);
}

static void exchange_pairs(void) {
  MPI_Allgather(own.items, (int)own.count, MPI_UINT64_T, gathered.items, (int)own.count,
                MPI_UINT64_T, communicator);
}

static int by_index(const void *left, const void *right) {
  const struct pair *a = left, *b = right;
  return (a->index > b->index) - (a->index < b->index);
}

static struct pairs take_sums(void) {
  qsort(gathered.items, gathered.count, sizeof(struct pair), by_index);
  struct pairs sums = {gathered.items, 0};
  for (size_t i = 0; i < gathered.count; i++)
    if (sums.count && sums.items[sums.count - 1].index == gathered.items[i].index)
      sums.items[sums.count - 1].value += gathered.items[i].value;
    else
      sums.items[sums.count++] = gathered.items[i];
  return sums;
}

int main(int argc, char **argv) {
  if (argc != 2)
    errx(2, "usage: %s SOCKET", argv[0]);
  int rank, threading;
  MPI_Init(&argc, &argv);
  MPI_T_init_thread(MPI_THREAD_SINGLE, &threading);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  take_orders(&(struct library){barrier, prepare, allreduce, exchange_pairs, take_sums}, argv[1],
              (unsigned)rank);
  MPI_T_finalize();
  MPI_Finalize();
  return 0;
}
