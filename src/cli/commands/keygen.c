#include "cli/commands/commands.h"
#include "cli/system.h"

#include <errno.h>
#include <fcntl.h>
#include <sodium.h>
#include <string.h>
#include <unistd.h>

enum { SECRET_SIZE = 32 };

static bool write_new_file(const char *path, const char *text, size_t size,
                           struct failure *failure) {
  int fd = open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
  if (fd < 0)
    return FAIL(failure, "cannot create %s: %s", path, strerror(errno));
  bool written = write_fully(fd, text, size) == size;
  if (close(fd) == 0 && written)
    return true;
  failure_set(failure, "cannot write %s: %s", path, strerror(errno));
  unlink(path);
  return false;
}

bool run_keygen(const struct settings *settings, struct failure *failure) {
  if (sodium_init() < 0)
    return FAIL(failure, "cannot get random bytes");
  uint8_t secret[SECRET_SIZE];
  char text[2 * SECRET_SIZE + 1];
  randombytes_buf(secret, sizeof secret);
  sodium_bin2hex(text, sizeof text, secret, sizeof secret);
  text[sizeof text - 1] = '\n';
  if (settings->files.count && strcmp(settings->files.items[0], "-") != 0)
    return write_new_file(settings->files.items[0], text, sizeof text, failure);
  return write_fully(STDOUT_FILENO, text, sizeof text) == sizeof text ||
         FAIL(failure, "cannot write the secret: %s", strerror(errno));
}
