/* Composes the maps x -> a * x + b, which is associative and does not commute. */
#include <ask/allreduce.h>

static void compose(void *left, const void *right, size_t count) {
  uint64_t(*first)[2] = left;
  const uint64_t(*second)[2] = right;
  for (size_t i = 0; i < count; i++) {
    first[i][1] = second[i][0] * first[i][1] + second[i][1];
    first[i][0] *= second[i][0];
  }
}

const ask_kernel *ask_kernel_v1(size_t index) {
  static const ask_kernel kernel = {sizeof kernel, "compose", 16, compose};
  return index == 0 ? &kernel : NULL;
}
