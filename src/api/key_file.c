#include "api/key_file.h"

#include "io/system/net.h"

#include <ctype.h>
#include <errno.h>
#include <grp.h>
#include <pwd.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <sys/xattr.h>
#include <unistd.h>

enum { SHORTEST_SECRET = 16, LONGEST_KEY_FILE = 4096 };

int secret_take(struct secret *secret, const void *bytes, size_t size, const char *source,
                struct failure *failure) {
  if (size < SHORTEST_SECRET)
    return fail(failure, ASK_ERROR_USAGE,
                "%s holds %zu bytes, and a secret needs at least %d; `ask keygen` writes one",
                source, size, SHORTEST_SECRET);
  secret_set(secret, bytes, size);
  return ASK_OK;
}

static void fail_to_read(const char *path, struct failure *failure) {
  fail(failure, ASK_ERROR_SYSTEM, "cannot read the key file %s: %s", path, error_show(errno).text);
}

/* Besides root, that is whoever ran sudo, and whoever mounted the file into a container. */
static bool has_trusted_owner(int fd, uid_t owner) {
  const char *sudo_uid = geteuid() == 0 ? secure_getenv("SUDO_UID") : NULL;
  struct statvfs mount;
  return owner == geteuid() || owner == 0 || (sudo_uid && strtoul(sudo_uid, NULL, 10) == owner) ||
         (fstatvfs(fd, &mount) == 0 && (mount.f_flag & ST_RDONLY));
}

/* Many systems give each user a group of the same name, and a umask that lets it write. Root's
 * group is often shared, and under an ACL the group's bits stand for named users too. */
static bool group_is_only_the_owner(int fd, const struct stat *file) {
  char user_text[4096], group_text[4096];
  struct passwd user_entry, *user = NULL;
  struct group group_entry, *group = NULL;
  getpwuid_r(file->st_uid, &user_entry, user_text, sizeof user_text, &user);
  getgrgid_r(file->st_gid, &group_entry, group_text, sizeof group_text, &group);
  if (!user || !group || file->st_gid == 0 || user->pw_gid != file->st_gid ||
      strcmp(user->pw_name, group->gr_name) != 0)
    return false;
  for (char **member = group->gr_mem; *member; member++)
    if (strcmp(*member, user->pw_name) != 0)
      return false;
  return fgetxattr(fd, "system.posix_acl_access", NULL, 0) < 0;
}

/* Whoever can write the file can choose the secret. */
static void check_writers(int fd, const char *path, struct failure *failure) {
  struct stat file;
  if (fstat(fd, &file) != 0)
    fail_to_read(path, failure);
  else if (!has_trusted_owner(fd, file.st_uid))
    fail(failure, ASK_ERROR_USAGE,
         "the key file %s belongs to user %u, who can write it: use a copy of your own, or root's",
         path, file.st_uid);
  else if ((file.st_mode & S_IWOTH) ||
           ((file.st_mode & S_IWGRP) && !group_is_only_the_owner(fd, &file)))
    fail(failure, ASK_ERROR_USAGE,
         "other users can write the key file %s (mode %04o): run `chmod 600` on it", path,
         file.st_mode & ALLPERMS);
}

/* Editors differ in what they put around a line, and the secret must not. */
int key_file_read(struct secret *secret, const char *path, struct failure *failure) {
  uint8_t text[LONGEST_KEY_FILE + 1];
  FILE *file = fopen(path, "re");
  size_t end = file ? fread(text, 1, sizeof text, file) : 0;
  if (!file || ferror(file))
    fail_to_read(path, failure);
  else if (end > LONGEST_KEY_FILE)
    fail(failure, ASK_ERROR_USAGE, "the key file %s is longer than %d bytes", path,
         LONGEST_KEY_FILE);
  else
    check_writers(fileno(file), path, failure);
  if (file)
    fclose(file);
  size_t start = end >= 3 && memcmp(text, "\xEF\xBB\xBF", 3) == 0 ? 3 : 0;
  while (start < end && isascii(text[start]) && isspace(text[start]))
    start++;
  while (start < end && isascii(text[end - 1]) && isspace(text[end - 1]))
    end--;
  secret_take(secret, text + start, end - start, path, failure);
  sodium_memzero(text, sizeof text);
  return failure->status;
}
