/* An operator of your own: each element's largest value, with the index that came with it.
 *   cc -shared -fPIC argmax.c $(pkg-config --cflags ask) -o argmax.so
 *   ask switch --listen 127.0.0.1:7000 --kernels ./argmax.so
 * Ranks then call with .kernel = "argmax" and .element_size = 8, and need not have the module. */
#include <ask/allreduce.h>
#include <math.h>

struct candidate {
  float value;
  uint32_t index;
};

/* A NaN wins, and so does the lower index in a tie, so the order of the ranks does not matter. */
static bool beats(struct candidate challenger, struct candidate holder) {
  if (!isnan(challenger.value) != !isnan(holder.value))
    return isnan(challenger.value);
  if (challenger.value > holder.value || challenger.value < holder.value)
    return challenger.value > holder.value;
  return challenger.index < holder.index;
}

static void combine(void *left, const void *right, size_t count) {
  struct candidate *holders = left;
  const struct candidate *challengers = right;
  for (size_t i = 0; i < count; i++)
    if (beats(challengers[i], holders[i]))
      holders[i] = challengers[i];
}

const ask_kernel *ask_kernel_v1(size_t index) {
  static const ask_kernel argmax = {sizeof argmax, "argmax", sizeof(struct candidate), combine};
  return index == 0 ? &argmax : NULL;
}
