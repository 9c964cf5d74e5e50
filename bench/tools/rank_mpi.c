/* One rank on Open MPI. It exchanges pairs by an allgather, and sums them off the clock. */
#include "collective.h"

#include <mpi.h>

static const char two_level[] = "two-level-";

/* With two levels, each host's ranks reduce to their first, and only those are in `all`. */
static struct way {
  char name[128];
  MPI_Comm all, host;
} ways[64], *way;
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

static void open_way(const char *variable, const char *algorithm) {
  int place_on_host = 0;
  way->host = MPI_COMM_NULL;
  if (strncmp(algorithm, two_level, strlen(two_level)) == 0) {
    algorithm += strlen(two_level);
    MPI_Comm_split_type(MPI_COMM_WORLD, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, &way->host);
    MPI_Comm_rank(way->host, &place_on_host);
  }
  choose(variable, strcmp(algorithm, "default") == 0 ? "ignore" : algorithm);
  MPI_Comm_split(MPI_COMM_WORLD, place_on_host ? MPI_UNDEFINED : 0, 0, &way->all);
}

/* Communicators last, as a program's would, since a preloaded shim learns from their calls. */
static void find_way(const char *variable, const char *algorithm) {
  char name[sizeof way->name];
  snprintf(name, sizeof name, "%s=%s", variable, algorithm);
  for (way = ways; *way->name; way++)
    if (strcmp(way->name, name) == 0)
      return;
  if (way + 1 == ways + sizeof ways / sizeof *ways)
    errx(1, "too many algorithms");
  memcpy(way->name, name, sizeof name);
  open_way(variable, algorithm);
}

static void prepare(const struct order *order, struct pairs pairs) {
  find_way(pairs.count ? "coll_tuned_allgather_algorithm" : "coll_tuned_allreduce_algorithm",
           order->algorithm);
  int ranks;
  MPI_Comm_size(MPI_COMM_WORLD, &ranks);
  own = pairs;
  gathered.count = own.count * (size_t)ranks;
  gathered.items = own.count ? allocate(gathered.count, sizeof(struct pair)) : NULL;
}

static void allreduce(float *array, size_t count) {
  bool leads = way->all != MPI_COMM_NULL, has_two_levels = way->host != MPI_COMM_NULL;
  if (has_two_levels)
    MPI_Reduce(leads ? MPI_IN_PLACE : array, array, (int)count, MPI_FLOAT, MPI_SUM, 0, way->host);
  if (leads)
    MPI_Allreduce(MPI_IN_PLACE, array, (int)count, MPI_FLOAT, MPI_SUM, way->all);
  if (has_two_levels)
    MPI_Bcast(array, (int)count, MPI_FLOAT, 0, way->host);
}

static void exchange_pairs(void) {
  MPI_Allgather(own.items, (int)own.count, MPI_UINT64_T, gathered.items, (int)own.count,
                MPI_UINT64_T, way->all);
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
