/* One rank on libask's public API, with its default settings. */
#include "collective.h"

#include <ask/allreduce.h>

static ask_group *group;
static ask_call *call;
static ask_call_options sparse;
static bool has_switch;

static void check(int status) {
  if (status)
    errx(1, "%s", ask_group_error(group));
}

static void barrier(void) {
  check(ask_barrier(group));
}

/* By default, a group would go on without a switch that fails it. */
static void check_carrier(void) {
  ask_group_info info = {.size = sizeof info};
  check(ask_group_describe(group, &info));
  if (strcmp(info.backend, has_switch ? "softswitch" : "none") != 0)
    errx(1, "the group runs on the wrong backend, %s", info.backend);
}

static void prepare(const struct order *order, struct pairs own) {
  static uint64_t *indices;
  static float *values;
  check_carrier();
  free(indices);
  free(values);
  indices = allocate(own.count, sizeof *indices);
  values = allocate(own.count, sizeof *values);
  for (size_t i = 0; i < own.count; i++) {
    indices[i] = own.items[i].index;
    values[i] = own.items[i].value;
  }
  sparse = (ask_call_options){sizeof sparse,         ASK_SPARSE_ALLREDUCE, ASK_TYPE_F32,
                              .count = order->count, .in = values,         .indices = indices,
                              .pairs = own.count};
}

static void allreduce(float *array, size_t count) {
  check(ask_allreduce(group, array, array, count, ASK_TYPE_F32, ASK_REDUCE_SUM));
}

static void exchange_pairs(void) {
  check(ask_call_start(&call, group, &sparse));
  check(ask_call_wait(call));
}

static struct pairs take_sums(void) {
  ask_sparse_result result = {.size = sizeof result};
  check(ask_call_result(call, &result));
  struct pairs sums = {allocate(result.pairs, sizeof(struct pair)), result.pairs};
  for (size_t i = 0; i < sums.count; i++)
    sums.items[i] = (struct pair){(uint32_t)result.indices[i], ((const float *)result.values)[i]};
  ask_call_close(call);
  return sums;
}

int main(int argc, char **argv) {
  if (argc != 6)
    errx(2, "usage: %s SOCKET RANK RANKS root|switch ADDRESS", argv[0]);
  has_switch = strcmp(argv[4], "switch") == 0;
  ask_group_options options = {.size = sizeof options,
                               .rank = (uint32_t)strtoul(argv[2], NULL, 10),
                               .ranks = (uint32_t)strtoul(argv[3], NULL, 10),
                               .root_address = has_switch ? NULL : argv[5],
                               .switch_address = has_switch ? argv[5] : NULL};
  check(ask_group_open(&group, &options));
  take_orders(&(struct library){barrier, prepare, allreduce, exchange_pairs, take_sums}, argv[1],
              options.rank);
  ask_group_close(group);
  return 0;
}
