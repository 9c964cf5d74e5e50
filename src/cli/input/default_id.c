#include "cli/input/default_id.h"

#include "cli/input/trail.h"

#include <inttypes.h>
#include <stdio.h>
#include <sys/utsname.h>

/* A list of files is no part of it, since a pattern in the shell gives another at each start. */
const char *default_id(char id[ASK_MAX_NAME_SIZE + 1], const char *const *paths, size_t count) {
  size_t files = 0;
  uint32_t name = 0;
  for (size_t i = 0; i < count; i++) {
    struct stat status;
    if (!is_standard_input(paths[i]) && (stat(paths[i], &status) != 0 || S_ISREG(status.st_mode))) {
      name = trail_name_of(paths[i]);
      files++;
    }
  }
  struct utsname host;
  if (!files || uname(&host) != 0)
    return NULL;
  if (files == 1)
    snprintf(id, ASK_MAX_NAME_SIZE + 1, "%s:%08" PRIx32, host.nodename, name);
  else
    snprintf(id, ASK_MAX_NAME_SIZE + 1, "%s", host.nodename);
  return id;
}
