#include "cli/output/replacement.h"

#include "io/files/nameless_file.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/limits.h>
#include <signal.h>
#include <stdint.h>
#include <stdio.h>
#include <sys/sendfile.h>
#include <sys/stat.h>
#include <sys/xattr.h>
#include <unistd.h>

/* Until it has the old file's permissions, a successor is private. */
static mode_t first_mode(int directory, const char *name) {
  return faccessat(directory, name, F_OK, 0) == 0 ? 0600 : 0666;
}

static int create(int directory, const char *name, mode_t mode) {
  return openat(directory, name, O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, mode);
}

int replacement_open(int directory, const char *name) {
  return nameless_file_open(directory, first_mode(directory, name));
}

/* With an access list, the group's bits are only its mask, so they must not come without it. */
static bool inherit_access_list(int fd, int directory, const char *name) {
  static const char attribute[] = "system.posix_acl_access";
  char path[PATH_MAX], list[XATTR_SIZE_MAX];
  snprintf(path, sizeof path, "/proc/self/fd/%d/%s", directory, name);
  ssize_t size = getxattr(path, attribute, list, sizeof list);
  if (size >= 0)
    return fsetxattr(fd, attribute, list, (size_t)size, 0) == 0;
  fremovexattr(fd, attribute);
  return true;
}

static bool inherit_permissions(int fd, int directory, const char *name) {
  struct stat old;
  if (fstatat(directory, name, &old, 0) != 0)
    return errno == ENOENT;
  bool has_group =
      fchown(fd, old.st_uid, old.st_gid) == 0 || fchown(fd, (uid_t)-1, old.st_gid) == 0;
  mode_t mode = old.st_mode & ACCESSPERMS;
  /* Another group gets no more than everybody does. */
  if (!has_group || !inherit_access_list(fd, directory, name))
    mode &= ~(mode_t)S_IRWXG | (mode & S_IRWXO) << 3;
  /* FAT, and other file systems without modes, refuse this. */
  return fchmod(fd, mode) == 0 || errno == EPERM || errno == EOPNOTSUPP;
}

static bool make_durable(int fd, int directory, const char *name) {
  return inherit_permissions(fd, directory, name) && fsync(fd) == 0;
}

static bool link_as(int fd, int directory, const char *name) {
  char path[32];
  snprintf(path, sizeof path, "/proc/self/fd/%d", fd);
  return linkat(AT_FDCWD, path, directory, name, AT_SYMLINK_FOLLOW) == 0;
}

/* For a file that cannot be linked, since it once had a name. */
static bool copy_as(int fd, int directory, const char *temporary, const char *name) {
  int copy = create(directory, temporary, first_mode(directory, name));
  if (copy < 0)
    return false;
  ssize_t sent;
  for (off_t at = 0; (sent = sendfile(copy, fd, &at, 1 << 30)) > 0;)
    ;
  bool is_whole = sent == 0 && make_durable(copy, directory, name);
  return close(copy) == 0 && is_whole;
}

bool replacement_commit(int fd, int directory, const char *name) {
  if (!make_durable(fd, directory, name))
    return false;
  if (link_as(fd, directory, name))
    return true;
  /* Only rename() replaces a file, and that takes a second name, which no signal may strand. */
  sigset_t all, before;
  sigfillset(&all);
  pthread_sigmask(SIG_BLOCK, &all, &before);
  struct temporary_name temporary = temporary_name();
  bool replaced =
      (link_as(fd, directory, temporary.text) || copy_as(fd, directory, temporary.text, name)) &&
      renameat(directory, temporary.text, directory, name) == 0;
  int error = errno;
  if (!replaced)
    unlinkat(directory, temporary.text, 0);
  pthread_sigmask(SIG_SETMASK, &before, NULL);
  errno = error;
  return replaced;
}
