#include "api/task/state_path.h"

#include "api/settings.h"
#include "io/files/state_file.h"

#include <inttypes.h>
#include <limits.h>
#include <stdio.h>

static bool find_directory(char path[PATH_MAX], const char *option) {
  const char *given = setting(option, "ASK_STATE_DIR"), *of_unit = setting(NULL, "STATE_DIRECTORY"),
             *of_user = setting(NULL, "XDG_STATE_HOME"), *home = setting(NULL, "HOME");
  int size = given && *given ? snprintf(path, PATH_MAX, "%s", given)
             : of_unit       ? snprintf(path, PATH_MAX, "%.*s", (int)strcspn(of_unit, ":"), of_unit)
             : of_user && *of_user == '/' ? snprintf(path, PATH_MAX, "%s/ask", of_user)
             : home                       ? snprintf(path, PATH_MAX, "%s/.local/state/ask", home)
                                          : 0;
  return size > 0 && size < PATH_MAX;
}

struct vault *open_state_of(const struct task_identity *task, uint16_t port, const char *directory,
                            const char *output, struct failure *failure) {
  static const char plain[] = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-";
  char path[PATH_MAX], both[2 * NAME_SIZE + SHORT_KEY_SIZE] = "", name[NAME_MAX];
  if (!find_directory(path, directory)) {
    fail(failure, ASK_ERROR_USAGE,
         "a receiver with windows needs a directory for its state: give --state-dir, or set HOME");
    return NULL;
  }
  const char *end = stpcpy(stpcpy(both, task->name) + 1, task->run);
  snprintf(name, sizeof name, "%.*s-%u-%016" PRIx64 ".state",
           (int)MIN(strspn(task->name, plain), 64), task->name, port,
           key_fingerprint((const uint8_t *)both, (size_t)(end - both)));
  return state_file_open(path, name, output, failure);
}
