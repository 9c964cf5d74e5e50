#include "cli/output/destination.h"

#include "cli/deadline.h"
#include "cli/output/replacement.h"
#include "cli/system.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <unistd.h>

enum { MOST_LINKS = 40 };

static bool refuse(const struct destination *destination, const char *reason,
                   struct failure *failure) {
  return FAIL(failure, "cannot write %s to %s: %s", destination->what,
              strcmp(destination->path, "-") == 0 ? "standard output" : destination->path, reason);
}

static bool is_same_file(const struct stat *one, const struct stat *other) {
  return one->st_dev == other->st_dev && one->st_ino == other->st_ino;
}

static void close_if_open(int *fd) {
  if (*fd >= 0)
    close(*fd);
  *fd = -1;
}

/* ---- Opening -------------------------------------------------------------------------------- */

static bool lists_own_descriptors(int directory) {
  struct stat found, own;
  return fstat(directory, &found) == 0 && stat("/proc/self/fd", &own) == 0 &&
         is_same_file(&found, &own);
}

/* Sets the directory and the name from a path that is relative to the present directory. */
static bool step_to(struct destination *destination, const char *path) {
  const char *slash = strrchr(path, '/'), *name = slash ? slash + 1 : path;
  char parent[PATH_MAX + 1];
  snprintf(parent, sizeof parent, "%.*s.", (int)(name - path), path);
  snprintf(destination->name, sizeof destination->name, "%.*s", NAME_MAX, name);
  int from = destination->directory;
  destination->directory = openat(from < 0 ? AT_FDCWD : from, parent, O_PATH | O_CLOEXEC);
  close_if_open(&from);
  return destination->directory >= 0;
}

/* Unlike realpath(), this follows a link to a file that is yet to be made, and stops at one that
 * stands for a descriptor. */
static bool follow_links(struct destination *destination) {
  char target[PATH_MAX];
  bool found = step_to(destination, destination->path);
  for (int i = 0; found && i < MOST_LINKS && !lists_own_descriptors(destination->directory); i++) {
    ssize_t size = readlinkat(destination->directory, destination->name, target, sizeof target - 1);
    if (size < 0)
      break;
    target[size] = '\0';
    found = step_to(destination, target);
  }
  return found;
}

/* A copy shares the offset and O_APPEND, which opening it again would not. */
static bool open_inherited(struct destination *destination, int fd, struct failure *failure) {
  close_if_open(&destination->directory);
  if (fcntl(fd, F_GETFD) != 0 || (fcntl(fd, F_GETFL) & O_ACCMODE) == O_RDONLY)
    return refuse(destination, strerror(EBADF), failure);
  destination->fd = fcntl(fd, F_DUPFD_CLOEXEC, 0);
  return (destination->fd >= 0 && fstat(fd, &destination->status) == 0) ||
         refuse(destination, strerror(errno), failure);
}

static bool open_stream(struct destination *destination, int flags) {
  destination->fd = open(destination->path, O_WRONLY | O_NOCTTY | O_CLOEXEC | flags);
  return destination->fd >= 0;
}

/* What would make the rename fail, once the work is done. NULL if nothing. */
static const char *obstacle_to_replacing(const struct destination *destination) {
  if (faccessat(destination->directory, destination->name, W_OK, AT_EACCESS) != 0)
    return strerror(errno);
  struct statx file;
  if (statx(destination->directory, destination->name, 0, 0, &file) == 0 &&
      (file.stx_attributes & STATX_ATTR_MOUNT_ROOT))
    return "it is a mount point, which cannot be replaced; mount its directory instead";
  struct stat directory;
  uid_t user = geteuid();
  if (fstat(destination->directory, &directory) == 0 && (directory.st_mode & S_ISVTX) && user &&
      user != directory.st_uid && user != destination->status.st_uid)
    return "it belongs to another user, and only they can replace it in that directory";
  return NULL;
}

static bool open_replacement(struct destination *destination, struct failure *failure) {
  const char *obstacle = destination->status.st_mode ? obstacle_to_replacing(destination) : NULL;
  if (obstacle)
    return refuse(destination, obstacle, failure);
  destination->fd = replacement_open(destination->directory, destination->name);
  return destination->fd >= 0 ||
         refuse(destination,
                errno == EACCES ? "no permission to create a file in its directory"
                                : strerror(errno),
                failure);
}

static bool open_log(struct destination *destination, struct failure *failure) {
  destination->is_log = true;
  destination->fd = openat(destination->directory, destination->name,
                           O_RDWR | O_APPEND | O_CREAT | O_CLOEXEC, 0666);
  if (destination->fd < 0 || fstat(destination->fd, &destination->status) != 0)
    return refuse(destination, strerror(errno), failure);
  if (flock(destination->fd, LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK)
    return refuse(destination, "another process is adding windows to it", failure);
  /* Its name has to survive a power cut too. */
  int directory = openat(destination->directory, ".", O_RDONLY | O_CLOEXEC);
  fsync(directory);
  close_if_open(&directory);
  close_if_open(&destination->directory);
  return true;
}

bool destination_open(struct destination *destination, const char *what, const char *path,
                      bool as_log, struct failure *failure) {
  *destination = (struct destination){.what = what, .path = path, .fd = -1, .directory = -1};
  if (strcmp(path, "-") == 0)
    return open_inherited(destination, STDOUT_FILENO, failure);
  /* This also has the kernel judge the links, as it does for open(). */
  bool exists = stat(path, &destination->status) == 0;
  if ((!exists && (errno != ENOENT || !*path)) || !follow_links(destination))
    return refuse(destination, strerror(errno), failure);
  mode_t mode = destination->status.st_mode;
  if (lists_own_descriptors(destination->directory) && !S_ISDIR(mode))
    return open_inherited(destination, exists ? (int)strtol(destination->name, NULL, 10) : -1,
                          failure);
  if (!exists || S_ISREG(mode))
    return as_log ? open_log(destination, failure) : open_replacement(destination, failure);
  close_if_open(&destination->directory);
  return open_stream(destination, O_NONBLOCK) || (S_ISFIFO(mode) && errno == ENXIO) ||
         refuse(destination, strerror(errno), failure);
}

bool destination_is(const struct destination *destination, const struct stat *file) {
  return S_ISREG(destination->status.st_mode) && is_same_file(&destination->status, file);
}

bool destinations_clash(const struct destination *one, const struct destination *other) {
  if (destination_is_stream(one) && destination_is_stream(other))
    return false;
  struct stat here, there;
  return destination_is(one, &other->status) ||
         (fstat(one->directory, &here) == 0 && fstat(other->directory, &there) == 0 &&
          is_same_file(&here, &there) && strcmp(one->name, other->name) == 0);
}

/* ---- Writing -------------------------------------------------------------------------------- */

bool destination_write(struct destination *destination, const void *bytes, size_t size,
                       struct failure *failure) {
  if (!deadline_check(failure))
    return false;
  if (destination->fd < 0 && !open_stream(destination, 0))
    return refuse(destination, strerror(errno), failure);
  struct stat status;
  if (destination->written == 0 && fstat(destination->fd, &status) == 0)
    destination->size_before = status.st_size;
  size_t written = write_fully(destination->fd, bytes, size);
  destination->written += (off_t)written;
  return written == size || refuse(destination, strerror(errno), failure);
}

bool destination_keep(struct destination *destination, bool syncs, struct failure *failure) {
  destination->written = 0;
  return !syncs || !S_ISREG(destination->status.st_mode) || fdatasync(destination->fd) == 0 ||
         errno == EINVAL || refuse(destination, strerror(errno), failure);
}

bool destination_follow_rotation(struct destination *destination, struct failure *failure) {
  struct stat named;
  if (stat(destination->path, &named) == 0 && destination_is(destination, &named)) {
    destination->status = named;
    return true;
  }
  if (!destination_keep(destination, true, failure))
    return false;
  close_if_open(&destination->fd);
  return destination_open(destination, destination->what, destination->path, true, failure);
}

/* Some file systems report a full disk only when a descriptor is closed. */
static bool confirm_writes(int fd) {
  int copy = dup(fd);
  return copy < 0 || close(copy) == 0;
}

/* Partitions end at the same moment, so the lock lasts until the file is replaced. */
static bool is_as_it_was(const struct destination *destination, int *lock) {
  *lock = openat(destination->directory, ".", O_RDONLY | O_CLOEXEC);
  flock(*lock, LOCK_EX);
  struct stat now;
  return fstatat(destination->directory, destination->name, &now, 0) != 0 ||
         destination_is(destination, &now);
}

static bool replace(const struct destination *destination, struct failure *failure) {
  int lock = -1;
  bool replaced =
      (!destination->holds_a_share || is_as_it_was(destination, &lock) ||
       refuse(destination,
              "another process has written it meanwhile; give each partition a file of its own",
              failure)) &&
      (replacement_commit(destination->fd, destination->directory, destination->name) ||
       refuse(destination, strerror(errno), failure));
  close_if_open(&lock);
  return replaced;
}

bool destination_commit(struct destination *destination, struct failure *failure) {
  /* The reader of a named pipe waits for an empty result too. */
  if (!destination_write(destination, "", 0, failure))
    return false;
  if (destination_is_stream(destination) && !confirm_writes(destination->fd))
    return refuse(destination, strerror(errno), failure);
  if (!destination_is_stream(destination) && !replace(destination, failure))
    return false;
  destination->written = 0;
  destination_close(destination);
  return true;
}

/* Cuts a file back, if all that it has gained is ours. Others may append at any moment, so this
 * takes a lease, which is granted only while nobody else has the file open, and keeps them out. */
static void take_back(const struct destination *destination) {
  int fd = destination->fd;
  bool is_appended_to = fcntl(fd, F_GETFL) & O_APPEND;
  signal(SIGIO, SIG_IGN); /* It comes when somebody waits for the lease. */
  if (is_appended_to && fcntl(fd, F_SETLEASE, F_WRLCK) != 0)
    return;
  struct stat status;
  /* The offset goes back too, since standard error may share it. */
  if (fstat(fd, &status) == 0 &&
      status.st_size == destination->size_before + destination->written &&
      ftruncate(fd, destination->size_before) == 0)
    lseek(fd, destination->size_before, SEEK_SET);
  if (is_appended_to)
    fcntl(fd, F_SETLEASE, F_UNLCK);
}

void destination_close(struct destination *destination) {
  if (!destination->what)
    return;
  mode_t mode = destination->status.st_mode;
  if (destination_is_stream(destination) && S_ISREG(mode) && destination->written)
    take_back(destination);
  /* A reader that has come since would wait for ever. */
  if (S_ISFIFO(mode) && destination->fd < 0)
    open_stream(destination, O_NONBLOCK);
  close_if_open(&destination->fd);
  close_if_open(&destination->directory);
  destination->what = NULL;
}
