/* Usage: PROGRAM SCENARIO [ARGUMENT...] */
#include "scenarios.h"

int rank, ranks;
char **arguments;

void give_up(const char *file, int line, const char *condition) {
  fprintf(stderr, "%s:%d: in rank %d, this is false: %s\n", file, line, rank, condition);
  MPI_Abort(MPI_COMM_WORLD, 1);
  abort();
}

struct sum sum_on(MPI_Comm comm, int salt) {
  MPI_Group group, world;
  MPI_Comm_group(comm, &group);
  MPI_Comm_group(MPI_COMM_WORLD, &world);
  int size, member;
  MPI_Group_size(group, &size);
  struct sum sum = {.in = (int64_t)(salt + 1) << rank};
  for (int i = 0; i < size; i++) {
    MPI_Group_translate_ranks(group, 1, &i, world, &member);
    sum.expected += (int64_t)(salt + 1) << member;
  }
  MPI_Group_free(&group);
  MPI_Group_free(&world);
  return sum;
}

void sum_start(struct sum *sum, MPI_Comm comm, MPI_Request *request) {
  EXPECT(!MPI_Iallreduce(&sum->in, &sum->out, 1, MPI_INT64_T, MPI_SUM, comm, request));
}

void sum_run(MPI_Comm comm, int salt) {
  struct sum sum = sum_on(comm, salt);
  EXPECT(!MPI_Allreduce(&sum.in, &sum.out, 1, MPI_INT64_T, MPI_SUM, comm));
  EXPECT(sum.out == sum.expected);
}

static void once(void) {
  sum_run(MPI_COMM_WORLD, 0);
}

int main(int argc, char **argv) {
  static const struct {
    const char *name;
    void (*run)(void);
  } scenarios[] = {{"once", once},         {"types", types},   {"others", others},
                   {"repeat", repeat},     {"many", many},     {"constructors", constructors},
                   {"threads", threads},   {"spawn", spawn},   {"completions", completions},
                   {"progress", progress}, {"errors", errors}, {"late", late}};
  size_t at = 0;
  while (argc > 1 && at < COUNT_OF(scenarios) && strcmp(argv[1], scenarios[at].name) != 0)
    at++;
  if (argc < 2 || at == COUNT_OF(scenarios))
    return 2;
  int level = MPI_THREAD_MULTIPLE;
  if (scenarios[at].run == threads)
    MPI_Init_thread(&argc, &argv, level, &level);
  else
    MPI_Init(&argc, &argv);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  MPI_Comm_size(MPI_COMM_WORLD, &ranks);
  EXPECT(level == MPI_THREAD_MULTIPLE);
  arguments = argv;
  scenarios[at].run();
  return MPI_Finalize();
}
