#include "reduction.h"

#include "job.h"

static enum family family_of(MPI_Datatype datatype) {
  static const struct {
    MPI_Datatype datatype;
    enum family family;
  } known[] = {{MPI_DATATYPE_NULL, OTHER}, /* As Fortran's types are in an MPI without them. */
               {MPI_DOUBLE, FLOATING},     {MPI_FLOAT, FLOATING},
               {MPI_INT, SIGNED},          {MPI_UNSIGNED, UNSIGNED},
               {MPI_LONG, SIGNED},         {MPI_UNSIGNED_LONG, UNSIGNED},
               {MPI_LONG_LONG, SIGNED},    {MPI_UNSIGNED_LONG_LONG, UNSIGNED},
               {MPI_SHORT, SIGNED},        {MPI_UNSIGNED_SHORT, UNSIGNED},
               {MPI_SIGNED_CHAR, SIGNED},  {MPI_UNSIGNED_CHAR, UNSIGNED},
               {MPI_INT8_T, SIGNED},       {MPI_UINT8_T, UNSIGNED},
               {MPI_INT16_T, SIGNED},      {MPI_UINT16_T, UNSIGNED},
               {MPI_INT32_T, SIGNED},      {MPI_UINT32_T, UNSIGNED},
               {MPI_INT64_T, SIGNED},      {MPI_UINT64_T, UNSIGNED},
               {MPI_AINT, SIGNED},         {MPI_COUNT, SIGNED},
               {MPI_BYTE, BITS},           {MPI_INTEGER, SIGNED},
               {MPI_REAL, FLOATING},       {MPI_DOUBLE_PRECISION, FLOATING}};
  for (size_t i = 0; i < sizeof known / sizeof *known; i++)
    if (known[i].datatype == datatype)
      return known[i].family;
  return OTHER;
}

static ask_type type_of(MPI_Datatype datatype, enum family family) {
  static const ask_type by_size[][9] = {
      [SIGNED] = {[1] = ASK_TYPE_I8, [2] = ASK_TYPE_I16, [4] = ASK_TYPE_I32, [8] = ASK_TYPE_I64},
      [UNSIGNED] = {[1] = ASK_TYPE_U8, [2] = ASK_TYPE_U16, [4] = ASK_TYPE_U32, [8] = ASK_TYPE_U64},
      [BITS] = {[1] = ASK_TYPE_U8},
      [FLOATING] = {[4] = ASK_TYPE_F32, [8] = ASK_TYPE_F64}};
  int size = 0;
  if (family != OTHER)
    PMPI_Type_size(datatype, &size);
  return size <= 8 ? by_size[family][size] : 0;
}

static ask_reduction operation_of(MPI_Op op, enum family family) {
  ask_reduction arithmetic = op == MPI_SUM    ? ASK_REDUCE_SUM
                             : op == MPI_PROD ? ASK_REDUCE_PRODUCT
                             : op == MPI_MIN  ? ASK_REDUCE_MIN
                             : op == MPI_MAX  ? ASK_REDUCE_MAX
                                              : 0;
  ask_reduction bitwise = op == MPI_BAND   ? ASK_REDUCE_AND
                          : op == MPI_BOR  ? ASK_REDUCE_OR
                          : op == MPI_BXOR ? ASK_REDUCE_XOR
                                           : 0;
  return family == FLOATING || (arithmetic && family != BITS) ? arithmetic : bitwise;
}

static bool gets_result(const struct reduction *self) {
  return self->collective == ASK_ALLREDUCE || self->root == self->communicator->placement.rank;
}

bool reduction_translate(struct reduction *self) {
  enum family family = self->family = family_of(self->datatype);
  self->type = type_of(self->datatype, family);
  self->operation = operation_of(self->op, family);
  return self->type && self->operation && self->count > 0 && self->root >= 0 &&
         self->root < self->communicator->placement.ranks &&
         (gets_result(self) ? self->out : self->in) != MPI_IN_PLACE;
}

size_t reduction_bytes(const struct reduction *self) {
  return (size_t)self->count * ask_type_size(self->type);
}

int reduction_start(const struct reduction *self, ask_call **call, struct staging *staging) {
  ask_call_options options = {.size = sizeof options,
                              .collective = self->collective,
                              .type = self->type,
                              .reduction = self->operation,
                              .count = (uint64_t)self->count,
                              .in = self->in == MPI_IN_PLACE ? self->out : self->in,
                              .out = gets_result(self) ? self->out : NULL,
                              .root = (uint32_t)self->root,
                              .wrap = true};
  *staging = staging_begin(options.in, options.out, reduction_bytes(self));
  if (staging->copy) {
    options.in = staging->copy;
    options.out = options.out ? staging->copy : NULL;
  }
  *call = NULL;
  ask_group *group = self->communicator->group;
  return group ? ask_call_start(call, group, &options) : ASK_ERROR_PEER;
}

/* MPI has its turn after each, since a peer may need a message of this rank's first. */
enum { MICROSECONDS_A_TURN = 250 };

int reduction_run(const struct reduction *self) {
  ask_call *call;
  struct staging staging;
  int status = reduction_start(self, &call, &staging);
  while (call && (status = ask_call_wait_for(call, MICROSECONDS_A_TURN)) == ASK_AGAIN)
    job_drive_mpi();
  ask_call_close(call);
  staging_end(&staging, !status);
  return status;
}
