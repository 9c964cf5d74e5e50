#include "io/files/nameless_file.h"

#include <errno.h>
#include <fcntl.h>
#include <stdbool.h>
#include <stdio.h>
#include <sys/random.h>
#include <unistd.h>

struct temporary_name temporary_name(void) {
  struct temporary_name name;
  uint64_t random;
  if (getrandom(&random, sizeof random, 0) != sizeof random)
    random = (uint64_t)getpid();
  snprintf(name.text, sizeof name.text, ".ask-%016jx", (uintmax_t)random);
  return name;
}

int nameless_file_open(int directory, mode_t mode) {
  int fd = openat(directory, ".", O_RDWR | O_TMPFILE | O_CLOEXEC, mode);
  if (fd >= 0 || errno != EOPNOTSUPP)
    return fd;
  /* NFS, among others, cannot create a file without a name. */
  struct temporary_name name = temporary_name();
  if ((fd = openat(directory, name.text, O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, 0600)) >= 0)
    unlinkat(directory, name.text, 0);
  return fd;
}

int nameless_file_in(const char *path) {
  int directory = open(path, O_PATH | O_DIRECTORY | O_CLOEXEC);
  if (directory < 0)
    return -1;
  int fd = nameless_file_open(directory, 0600), error = errno;
  close(directory);
  errno = error;
  return fd;
}

static int transfer(int fd, char *bytes, size_t size, uint64_t offset, bool writes) {
  for (size_t done = 0; done < size;) {
    off_t at = (off_t)(offset + done);
    ssize_t more = writes ? pwrite(fd, bytes + done, size - done, at)
                          : pread(fd, bytes + done, size - done, at);
    if (more > 0)
      done += (size_t)more;
    else if (!more || errno != EINTR)
      return more ? errno : EIO;
  }
  return 0;
}

int write_at(int fd, const void *bytes, size_t size, uint64_t offset) {
  return transfer(fd, (char *)bytes, size, offset, true);
}

int read_at(int fd, void *bytes, size_t size, uint64_t offset) {
  return transfer(fd, bytes, size, offset, false);
}
