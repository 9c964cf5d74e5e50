/* The part of the ABI that libask.so's own symbols do not lead to. */
#include <ask/backend.h>

/* Functions return it as an int. */
ASK_API ask_status status;

const ask_backend *ask_backend_v1(void) {
  return NULL;
}

const ask_kernel *ask_kernel_v1(size_t index) {
  (void)index;
  return NULL;
}
