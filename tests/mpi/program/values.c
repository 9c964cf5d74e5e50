/* Types, operators and sizes. */
#include "scenarios.h"

#include <complex.h>
#include <inttypes.h>
#include <unistd.h>

enum kind { SIGNED, UNSIGNED, BYTES, FLOATING };
enum { LONGEST = 20011 };

struct type {
  MPI_Datatype datatype;
  enum kind kind;
  size_t size;
};

static uint64_t draw(int giver, int index) {
  uint64_t bits = (uint64_t)(index * 64 + giver + 1) * UINT64_C(0x9e3779b97f4a7c15);
  return (bits ^ bits >> 29) * UINT64_C(0xbf58476d1ce4e5b9);
}

/* Integers fill their range, so that sums wrap. Floats are small and whole, so any order is exact.
 */
static int64_t value_of(struct type type, int giver, int index) {
  uint64_t bits = draw(giver, index);
  size_t spare = 64 - 8 * type.size;
  return type.kind == FLOATING ? (int64_t)(bits >> 60) * 2 - 15
         : type.kind == SIGNED ? (int64_t)bits >> spare
                               : (int64_t)(bits >> spare);
}

static int64_t combine(struct type type, MPI_Op op, int64_t left, int64_t right) {
  uint64_t a = (uint64_t)left, b = (uint64_t)right;
  if (op == MPI_MIN || op == MPI_MAX)
    return (type.kind == UNSIGNED ? a < b : left < right) == (op == MPI_MIN) ? left : right;
  return (int64_t)(op == MPI_SUM    ? a + b
                   : op == MPI_PROD ? a * b
                   : op == MPI_BAND ? a & b
                   : op == MPI_BOR  ? a | b
                                    : a ^ b);
}

static void store(struct type type, char *array, int index, int64_t value) {
  const void *bytes = type.kind != FLOATING ? (void *)&value
                      : type.size == 4      ? (void *)&(float){(float)value}
                                            : (void *)&(double){(double)value};
  memcpy(array + (size_t)index * type.size, bytes, type.size);
}

static void try_one(struct type type, MPI_Op op, int turn) {
  static _Alignas(8) char in[8 * LONGEST], out[8 * LONGEST + 1], expected[8 * LONGEST];
  int count = (int[]){1, 7, 300, LONGEST, 2}[turn % 5], root = turn / 3 % ranks, call = turn % 3;
  bool gets = call != 0 || rank == root, is_in_place = gets && turn % 2;
  size_t bytes = (size_t)count * type.size;
  memset(out, '?', bytes + 1);
  for (int i = 0; i < count; i++) {
    int64_t result = value_of(type, 0, i + turn);
    for (int giver = 1; giver < ranks; giver++)
      result = combine(type, op, result, value_of(type, giver, i + turn));
    store(type, expected, i, result);
    store(type, is_in_place ? out : in, i, value_of(type, rank, i + turn));
  }
  const void *given = is_in_place ? MPI_IN_PLACE : in;
  MPI_Request request = MPI_REQUEST_NULL;
  if (call == 0)
    MPI_Reduce(given, gets ? out : NULL, count, type.datatype, op, root, MPI_COMM_WORLD);
  else if (call == 1)
    MPI_Allreduce(given, out, count, type.datatype, op, MPI_COMM_WORLD);
  else
    MPI_Iallreduce(given, out, count, type.datatype, op, MPI_COMM_WORLD, &request);
  MPI_Wait(&request, MPI_STATUS_IGNORE);
  EXPECT(!gets || (memcmp(out, expected, bytes) == 0 && out[bytes] == '?'));
}

/* Makes each of the three calls for each pair of a type and an operator. */
void types(void) {
  const struct type all[] = {{MPI_SIGNED_CHAR, SIGNED, 1}, {MPI_UNSIGNED_CHAR, UNSIGNED, 1},
                             {MPI_SHORT, SIGNED, 2},       {MPI_UNSIGNED_SHORT, UNSIGNED, 2},
                             {MPI_INT, SIGNED, 4},         {MPI_UNSIGNED, UNSIGNED, 4},
                             {MPI_LONG, SIGNED, 8},        {MPI_UNSIGNED_LONG, UNSIGNED, 8},
                             {MPI_LONG_LONG, SIGNED, 8},   {MPI_UNSIGNED_LONG_LONG, UNSIGNED, 8},
                             {MPI_INT8_T, SIGNED, 1},      {MPI_UINT8_T, UNSIGNED, 1},
                             {MPI_INT16_T, SIGNED, 2},     {MPI_UINT16_T, UNSIGNED, 2},
                             {MPI_INT32_T, SIGNED, 4},     {MPI_UINT32_T, UNSIGNED, 4},
                             {MPI_INT64_T, SIGNED, 8},     {MPI_UINT64_T, UNSIGNED, 8},
                             {MPI_AINT, SIGNED, 8},        {MPI_COUNT, SIGNED, 8},
                             {MPI_INTEGER, SIGNED, 4},     {MPI_BYTE, BYTES, 1},
                             {MPI_FLOAT, FLOATING, 4},     {MPI_DOUBLE, FLOATING, 8},
                             {MPI_REAL, FLOATING, 4},      {MPI_DOUBLE_PRECISION, FLOATING, 8}};
  const MPI_Op ops[] = {MPI_SUM, MPI_PROD, MPI_MIN, MPI_MAX, MPI_BAND, MPI_BOR, MPI_BXOR};
  int turn = 0;
  for (size_t i = 0; i < COUNT_OF(all); i++)
    for (int op = all[i].kind == BYTES ? 4 : 0; op < (all[i].kind == FLOATING ? 4 : 7); op++)
      for (int call = 0; call < 3; call++)
        try_one(all[i], ops[op], turn++);
}

static void keep_left(void *left, void *right, int *count, MPI_Datatype *datatype) {
  int size;
  MPI_Type_size(*datatype, &size);
  memcpy(right, left, (size_t)*count * (size_t)size);
}

static void refusals(void) {
  float in = 1, out;
  MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN);
  int class;
  MPI_Error_class(MPI_Allreduce(&in, &out, 1, MPI_FLOAT, MPI_BXOR, MPI_COMM_WORLD), &class);
  EXPECT(class == MPI_ERR_OP);
  MPI_Error_class(MPI_Reduce(&in, &out, 1, MPI_FLOAT, MPI_SUM, ranks, MPI_COMM_WORLD), &class);
  EXPECT(class == MPI_ERR_ROOT);
}

/* None of these is for libask. */
void others(void) {
  MPI_Comm world = MPI_COMM_WORLD, half, between;
  int pair[2] = {rank == 1 ? 9 : 0, rank}, truth = rank + 1, own[2] = {rank + 5, rank + 6};
  MPI_Allreduce(MPI_IN_PLACE, pair, 1, MPI_2INT, MPI_MAXLOC, world);
  MPI_Allreduce(MPI_IN_PLACE, &truth, 1, MPI_INT, MPI_LAND, world);
  long double wide = 1;
  double complex turn = I;
  MPI_Allreduce(MPI_IN_PLACE, &wide, 1, MPI_LONG_DOUBLE, MPI_SUM, world);
  MPI_Allreduce(MPI_IN_PLACE, &turn, 1, MPI_C_DOUBLE_COMPLEX, MPI_SUM, world);
  EXPECT(pair[0] == 9 && pair[1] == 1 && truth == 1 && wide == ranks && cimag(turn) == ranks);

  MPI_Op first;
  MPI_Request request;
  MPI_Op_create(keep_left, false, &first);
  MPI_Iallreduce(MPI_IN_PLACE, own, 2, MPI_INT, first, world, &request);
  MPI_Wait(&request, MPI_STATUS_IGNORE);
  EXPECT(own[0] == 5 && own[1] == 6);
  EXPECT(!MPI_Allreduce(own, pair, 0, MPI_INT, MPI_SUM, world));
  sum_run(MPI_COMM_SELF, 0);

  int one = 1, far_ranks;
  MPI_Comm_split(world, rank == 0, 0, &half);
  MPI_Intercomm_create(half, 0, world, rank == 0, 0, &between);
  MPI_Allreduce(&one, &far_ranks, 1, MPI_INT, MPI_SUM, between);
  EXPECT(far_ranks == (rank == 0 ? ranks - 1 : 1));
  refusals();
}

/* repeat int|float COUNT CALLS [PAUSE_MS]: the pause comes after the first call. The last one is an
 * MPI_Iallreduce. The floats' sums depend on their order, and rank 0 prints a hash of them. */
void repeat(void) {
  bool is_float = strcmp(arguments[2], "float") == 0;
  int count = atoi(arguments[3]), calls = atoi(arguments[4]);
  MPI_Datatype datatype = is_float ? MPI_FLOAT : MPI_INT;
  union {
    float real;
    int whole;
  } *in = calloc(2 * (size_t)count, sizeof *in), *out = in + count;
  double *exact = calloc((size_t)count, sizeof *exact);
  EXPECT(in && exact);
  for (int i = 0; i < count; i++) {
    for (int giver = 0; giver < ranks; giver++)
      exact[i] += (double)(draw(giver, i) >> 40);
    in[i].whole = (int)(draw(rank, i) >> 40);
    if (is_float)
      in[i].real = (float)in[i].whole;
  }
  uint64_t hash = 0;
  for (int call = 1; call <= calls; call++) {
    MPI_Request request = MPI_REQUEST_NULL;
    memset(out, 0, (size_t)count * sizeof *out);
    if (call < calls)
      MPI_Allreduce(in, out, count, datatype, MPI_SUM, MPI_COMM_WORLD);
    else
      MPI_Iallreduce(in, out, count, datatype, MPI_SUM, MPI_COMM_WORLD, &request);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    for (int i = 0; i < count; i++) {
      double error = is_float ? out[i].real - exact[i] : out[i].whole - exact[i];
      EXPECT(abs((int)error) <= (is_float ? 4 * ranks : 0));
      hash = hash * 31 + (uint32_t)out[i].whole;
    }
    if (call == 1 && arguments[5])
      usleep((useconds_t)atoi(arguments[5]) * 1000);
  }
  if (rank == 0)
    printf("%016" PRIx64 "\n", hash);
  free(in);
  free(exact);
}
