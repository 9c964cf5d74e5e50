/* Preloaded, it makes every file system refuse O_TMPFILE, as NFS does. */
#undef _FORTIFY_SOURCE
#include <errno.h>
#include <fcntl.h>
#include <stdarg.h>
#include <stdio.h>
#include <sys/syscall.h>
#include <unistd.h>

/* NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name) */
__attribute__((visibility("default"))) int openat(int directory, const char *path, int flags, ...) {
  if ((flags & O_TMPFILE) == O_TMPFILE) {
    fputs("O_TMPFILE refused\n", stderr);
    errno = EOPNOTSUPP;
    return -1;
  }
  va_list arguments;
  va_start(arguments, flags);
  mode_t mode = flags & O_CREAT ? va_arg(arguments, mode_t) : 0;
  va_end(arguments);
  return (int)syscall(SYS_openat, directory, path, flags, mode);
}
