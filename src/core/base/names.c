#include "core/base/base.h"

#include <ask/ask.h>

const char *ask_version(void) {
  return ASK_VERSION;
}

const char *ask_op_name(ask_op op) {
  static const char *const names[] = {"default", "sum", "count", "min", "max"};
  return (size_t)op < COUNT_OF(names) ? names[op] : "unknown";
}

const char *ask_miss_cause_name(ask_miss_cause cause) {
  static const char *const names[] = {"none",      "no_lease", "no_channel",
                                      "too_large", "new_keys", "few_cells"};
  return (size_t)cause < COUNT_OF(names) ? names[cause] : "unknown";
}

const char *ask_status_name(int status) {
  static const char *const names[] = {[ASK_OK] = "ok",
                                      [-ASK_AGAIN] = "again",
                                      [-ASK_ERROR_USAGE] = "usage",
                                      [-ASK_ERROR_MEMORY] = "memory",
                                      [-ASK_ERROR_SYSTEM] = "system",
                                      [-ASK_ERROR_BACKEND] = "backend",
                                      [-ASK_ERROR_REFUSED] = "refused",
                                      [-ASK_ERROR_TIMEOUT] = "timeout",
                                      [-ASK_ERROR_PEER] = "peer",
                                      [-ASK_ERROR_SWITCH] = "switch",
                                      [-ASK_ERROR_OVERFLOW] = "overflow",
                                      [-ASK_ERROR_CORRUPT] = "corrupt",
                                      [-ASK_ERROR_CANCELLED] = "cancelled"};
  return status <= 0 && status > -(int)COUNT_OF(names) ? names[-status] : "unknown";
}
