#include "io/files/state_file.h"

#include "core/base/text.h"
#include "core/wire/key.h"
#include "io/files/nameless_file.h"
#include "io/system/clock.h"
#include "io/system/net.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

struct state_file {
  struct vault vault;
  int directory, lock, fd;
  size_t size;
  char name[NAME_MAX], next[NAME_MAX + 8], lock_name[NAME_MAX + 8], shown[400];
  char output[PATH_MAX];
};

static struct state_file *file_of(struct vault *vault) {
  return CONTAINER_OF(vault, struct state_file, vault);
}

static int check(const struct state_file *self, int error, struct failure *failure) {
  return error ? fail(failure, ASK_ERROR_SYSTEM,
                      "cannot use the state file %s: %s; --state-dir names another directory",
                      self->shown, error_show(error).text)
               : ASK_OK;
}

static int read_all(struct vault *vault, struct pages *bytes, size_t *size,
                    struct failure *failure) {
  struct state_file *self = file_of(vault);
  struct stat status;
  *size = 0;
  int fd = openat(self->directory, self->name, O_RDONLY | O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK);
  if (fd < 0)
    return check(self, errno == ENOENT ? 0 : errno, failure);
  /* In a directory such as /tmp, another user could have put totals there. An empty file gets a
   * byte, so that it is not taken for none. */
  int error = fstat(fd, &status) != 0                       ? errno
              : status.st_uid != geteuid() && status.st_uid ? EPERM
              : !pages_reserve(bytes, *size = (size_t)MAX(status.st_size, 1))
                  ? ENOMEM
                  : read_at(fd, bytes->at, (size_t)status.st_size, 0);
  close(fd);
  return check(self, error, failure);
}

static int write_next(struct state_file *self, const void *bytes, size_t size) {
  unlinkat(self->directory, self->next, 0);
  self->fd = openat(self->directory, self->next, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
  int error = self->fd < 0 ? errno : write_at(self->fd, bytes, self->size = size, 0);
  if (!error && (fsync(self->fd) != 0 ||
                 renameat(self->directory, self->next, self->directory, self->name) != 0))
    error = errno;
  return error;
}

static int replace(struct vault *vault, const void *bytes, size_t size, struct failure *failure) {
  struct state_file *self = file_of(vault);
  if (self->fd >= 0)
    close(self->fd);
  self->fd = -1;
  int error = size ? write_next(self, bytes, size)
              : unlinkat(self->directory, self->name, 0) == 0 || errno == ENOENT ? 0
                                                                                 : errno;
  return check(self, error || fsync(self->directory) == 0 ? error : errno, failure);
}

static int append(struct vault *vault, const void *bytes, size_t size, struct failure *failure) {
  struct state_file *self = file_of(vault);
  self->size += size;
  return check(self, write_at(self->fd, bytes, size, self->size - size), failure);
}

/* Inodes are used again, and devices get other numbers at a boot. */
static struct output_end end_of(int directory, const char *path, int flags) {
  struct statx file;
  if (statx(directory, path, flags, STATX_BASIC_STATS | STATX_BTIME, &file) != 0 ||
      !S_ISREG(file.stx_mode))
    return (struct output_end){0};
  uint64_t birth =
      file.stx_mask & STATX_BTIME ? (uint64_t)file.stx_btime.tv_sec ^ file.stx_btime.tv_nsec : 0;
  return (struct output_end){file.stx_ino ^ birth << 32, file.stx_size};
}

static struct output_end measure_output(struct vault *vault) {
  return end_of(AT_FDCWD, file_of(vault)->output, 0);
}

static bool rewind_output(struct vault *vault, struct output_end end) {
  int fd = end.file ? open(file_of(vault)->output, O_WRONLY | O_CLOEXEC | O_NONBLOCK) : -1;
  if (fd < 0)
    return false;
  struct output_end now = end_of(fd, "", AT_EMPTY_PATH);
  bool is_rewound = now.file == end.file && now.size >= end.size &&
                    ftruncate(fd, (off_t)end.size) == 0 && fsync(fd) == 0;
  close(fd);
  return is_rewound;
}

static void close_file(struct vault *vault) {
  struct state_file *self = file_of(vault);
  if (self->lock >= 0)
    unlinkat(self->directory, self->lock_name, 0);
  int fds[] = {self->directory, self->lock, self->fd};
  for (size_t i = 0; i < COUNT_OF(fds); i++)
    if (fds[i] >= 0)
      close(fds[i]);
  free(self);
}

/* A new one's name must survive a power cut too. */
static int open_directory(const char *path) {
  int at = open(*path == '/' ? "/" : ".", O_PATH | O_CLOEXEC);
  for (size_t size; at >= 0 && (size = strcspn(path += strspn(path, "/"), "/")); path += size) {
    char name[PATH_MAX];
    snprintf(name, sizeof name, "%.*s", (int)size, path);
    bool is_made = mkdirat(at, name, 0700) == 0;
    int error = errno, parent = is_made ? openat(at, ".", O_RDONLY | O_CLOEXEC) : -1;
    if (parent >= 0) {
      fsync(parent);
      close(parent);
    }
    int next = openat(at, name, O_PATH | O_DIRECTORY | O_CLOEXEC);
    error = errno == ENOENT && !is_made ? error : errno;
    close(at);
    at = next;
    errno = error;
  }
  int fd = at < 0 ? -1 : openat(at, ".", O_RDONLY | O_CLOEXEC), error = errno;
  if (at >= 0)
    close(at);
  errno = error;
  return fd;
}

/* A process that has just been killed may hold it a moment longer. Its last holder removes it. */
static int take_lock(struct state_file *self) {
  enum { PAUSE_US = 10000 };
  for (uint64_t deadline = clock_now() + 2 * SECOND; clock_now() < deadline; usleep(PAUSE_US)) {
    int fd =
        openat(self->directory, self->lock_name, O_RDWR | O_CREAT | O_CLOEXEC | O_NOFOLLOW, 0600);
    struct stat status;
    int error = fd < 0 || flock(fd, LOCK_EX | LOCK_NB) != 0 || fstat(fd, &status) != 0 ? errno
                : status.st_nlink                                                      ? 0
                                  : EWOULDBLOCK;
    if (!error)
      self->lock = fd;
    else if (fd >= 0)
      close(fd);
    if (error != EWOULDBLOCK)
      return error;
  }
  return EWOULDBLOCK;
}

/* Without it, each start counts as a new boot, which is the safe mistake. */
static uint64_t boot_id(void) {
  uint8_t id[64] = {0};
  int fd = open("/proc/sys/kernel/random/boot_id", O_RDONLY | O_CLOEXEC);
  ssize_t size = fd < 0 ? -1 : read(fd, id, 36);
  if (fd >= 0)
    close(fd);
  return size > 0 ? key_fingerprint(id, (size_t)size) : clock_now();
}

struct vault *state_file_open(const char *directory, const char *name, const char *output,
                              struct failure *failure) {
  struct state_file *self = malloc(sizeof *self);
  if (!self) {
    fail_no_memory(failure);
    return NULL;
  }
  *self = (struct state_file){{read_all, replace, append, measure_output, rewind_output, close_file,
                               boot_id(), self->shown},
                              .lock = -1,
                              .fd = -1};
  snprintf(self->name, sizeof self->name, "%s", name);
  snprintf(self->output, sizeof self->output, "%s", output ? output : "");
  snprintf(self->next, sizeof self->next, "%s.next", self->name);
  snprintf(self->lock_name, sizeof self->lock_name, "%s.lock", self->name);
  text_escape(self->shown, sizeof self->shown / 2, directory, strlen(directory));
  snprintf(self->shown + strlen(self->shown), sizeof self->shown / 2, "/%.190s", name);
  int error = (self->directory = open_directory(directory)) < 0 ? errno : take_lock(self);
  if (error == EWOULDBLOCK)
    fail(failure, ASK_ERROR_SYSTEM,
         "another receiver uses the state file %s; give this one a --state-dir of its own",
         self->shown);
  if (!check(self, error, failure))
    return &self->vault;
  close_file(&self->vault);
  return NULL;
}
