#include "cli/input/siblings.h"

#include <ctype.h>
#include <dirent.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

enum { DATE_SIZE = 8, MOST_LINKS = 8 };

static size_t size_without_archive(const char *name) {
  static const char *const endings[] = {".gz", ".zst", ".xz", ".bz2", ".lz4", ".zip", ".Z"};
  const char *dot = strrchr(name, '.');
  for (size_t i = 0; dot && i < sizeof endings / sizeof *endings; i++)
    if (strcmp(dot, endings[i]) == 0)
      return (size_t)(dot - name);
  return strlen(name);
}

/* A number or a date, after a separator. */
static bool is_stamp(const char *text, size_t size) {
  return size >= 2 && strchr("._-", text[0]) && isdigit((unsigned char)text[1]) &&
         strspn(text, "0123456789._-:T") >= size;
}

static const char *base_of(const char *path) {
  const char *slash = strrchr(path, '/');
  return slash ? slash + 1 : path;
}

enum kinship kinship_of(const char *other, const char *name) {
  size_t size = strlen(name), other_size = size_without_archive(other);
  if (strncmp(other, name, size) == 0)
    return !other[size]                                                     ? KIN_SELF
           : other_size > size && is_stamp(other + size, other_size - size) ? KIN_ROTATED
                                                                            : KIN_SIMILAR;
  const char *extension = strrchr(base_of(name), '.');
  if (!extension || other_size <= size)
    return KIN_NONE;
  size_t stem = (size_t)(extension - name), stamp = other_size - size;
  if (strncmp(other, name, stem) != 0 || !is_stamp(other + stem, stamp) ||
      strncmp(other + stem + stamp, extension, size - stem) != 0)
    return KIN_NONE;
  /* worker-2.log is likelier another worker's log than an old one of worker.log. */
  return other[stem] == '.' || stamp > DATE_SIZE ? KIN_ROTATED : KIN_SIMILAR;
}

/* Unlike realpath(), this also works while the target is missing. */
static void follow_links(char path[PATH_MAX]) {
  char target[PATH_MAX];
  ssize_t size;
  for (int i = 0; i < MOST_LINKS && (size = readlink(path, target, sizeof target)) > 0; i++) {
    size_t kept = target[0] == '/' ? 0 : (size_t)(base_of(path) - path);
    snprintf(path + kept, PATH_MAX - kept, "%.*s", (int)size, target);
  }
}

bool visit_siblings(const char *path, sibling_visitor *visit, void *user) {
  char own[PATH_MAX], other[PATH_MAX + NAME_MAX + 1];
  snprintf(own, sizeof own, "%s", path);
  follow_links(own);
  char *name = mempcpy(other, own, (size_t)(base_of(own) - own));
  memcpy(name, ".", sizeof ".");
  DIR *folder = opendir(other);
  bool goes_on = true;
  for (const struct dirent *entry; folder && goes_on && (entry = readdir(folder));) {
    memcpy(name, entry->d_name, strlen(entry->d_name) + 1);
    goes_on = visit(user, other, kinship_of(other, own), entry->d_ino);
  }
  if (folder)
    closedir(folder);
  return goes_on;
}

bool is_being_compressed(const char *path) {
  char plain[PATH_MAX];
  size_t size = size_without_archive(path);
  snprintf(plain, sizeof plain, "%.*s", (int)size, path);
  return path[size] && access(plain, F_OK) == 0;
}

/* Numbers rise with age, and dates fall. */
int compare_rotated_names(const char *first, const char *second) {
  size_t digits = 0;
  for (const char *at = base_of(first); *at; at++)
    digits += isdigit((unsigned char)*at) != 0;
  return digits < DATE_SIZE ? strverscmp(second, first) : strverscmp(first, second);
}
