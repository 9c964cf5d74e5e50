#include "io/system/memory_size.h"

#include "io/system/clock.h"

#include <limits.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#define NO_LIMIT UINT64_MAX
/* Reading the mounts costs more than a small task does. */
#define REREAD_INTERVAL SECOND
enum { ROOT_FIELD = 3, MOUNT_POINT_FIELD = 4 };

struct cgroup {
  bool is_v1;
  char path[PATH_MAX];
};

/* A longer line, such as an overlay's mount, comes in pieces that match nothing. */
struct lines {
  FILE *file;
  char text[PATH_MAX];
};

static struct lines lines_open(const char *path) {
  return (struct lines){.file = fopen(path, "re")};
}

static char *lines_next(struct lines *lines) {
  if (!lines->file || !fgets(lines->text, sizeof lines->text, lines->file))
    return NULL;
  *strchrnul(lines->text, '\n') = '\0';
  return lines->text;
}

static void lines_close(struct lines *lines) {
  if (lines->file)
    fclose(lines->file);
}

static bool lists_memory(char *list) {
  for (const char *word; (word = strsep(&list, ","));)
    if (strcmp(word, "memory") == 0)
      return true;
  return false;
}

/* Lines are ID:CONTROLLERS:PATH. Where both versions are mounted, memory belongs to the first. */
static void find_cgroup(struct cgroup *cgroup) {
  struct lines lines = lines_open("/proc/self/cgroup");
  for (char *rest; !cgroup->is_v1 && (rest = lines_next(&lines));) {
    strsep(&rest, ":");
    char *controllers = strsep(&rest, ":");
    if (rest && (!*controllers || (cgroup->is_v1 = lists_memory(controllers))))
      snprintf(cgroup->path, sizeof cgroup->path, "%s", rest);
  }
  lines_close(&lines);
}

/* The number after `label`. Version 2 spells the lack of a limit "max". */
static uint64_t read_limit(const char *folder, const char *name, const char *label) {
  char path[PATH_MAX];
  if (snprintf(path, sizeof path, "%s/%s", folder, name) >= PATH_MAX)
    return NO_LIMIT;
  uint64_t limit = 0;
  struct lines lines = lines_open(path);
  for (const char *line; !limit && (line = lines_next(&lines));)
    if (strncmp(line, label, strlen(label)) == 0)
      limit = strtoull(line + strlen(label), NULL, 10);
  lines_close(&lines);
  return limit ? limit : NO_LIMIT;
}

/* The kernel writes a space or a backslash in a mount's paths as \ooo. */
static char *unescape(char *path) {
  char *out = path;
  for (const char *in = path; *in; out++) {
    bool is_escape = *in == '\\' && strspn(in + 1, "01234567") >= 3;
    *out = (char)(is_escape ? (in[1] - '0') * 64 + (in[2] - '0') * 8 + (in[3] - '0') : *in);
    in += is_escape ? 4 : 1;
  }
  *out = '\0';
  return path;
}

/* A container's mount shows only the part of the hierarchy from `root` down. */
static uint64_t limit_under(const struct cgroup *cgroup, const char *root,
                            const char *mount_point) {
  size_t hidden = strcmp(root, "/") == 0 ? 0 : strlen(root);
  const char *below = cgroup->path + hidden;
  char folder[PATH_MAX];
  if (strncmp(cgroup->path, root, hidden) != 0 || (*below && *below != '/') ||
      snprintf(folder, sizeof folder, "%s%s", mount_point, below) >= PATH_MAX)
    return NO_LIMIT;
  uint64_t lowest =
      cgroup->is_v1 ? read_limit(folder, "memory.stat", "hierarchical_memory_limit ") : NO_LIMIT;
  for (char *end = strchr(folder, '\0'); end; end = strrchr(folder + strlen(mount_point), '/')) {
    *end = '\0';
    uint64_t limit = read_limit(folder, cgroup->is_v1 ? "memory.limit_in_bytes" : "memory.max", "");
    lowest = MIN(lowest, limit);
  }
  return lowest;
}

/* A line of mountinfo ends in " - TYPE SOURCE OPTIONS". */
static uint64_t limit_in_mount(const struct cgroup *cgroup, char *line) {
  if (cgroup->is_v1 ? !strstr(line, " - cgroup ") || !lists_memory(strrchr(line, ' ') + 1)
                    : !strstr(line, " - cgroup2 "))
    return NO_LIMIT;
  char *fields[MOUNT_POINT_FIELD + 1];
  for (size_t i = 0; i < COUNT_OF(fields); i++)
    if (!(fields[i] = strsep(&line, " ")))
      return NO_LIMIT;
  return limit_under(cgroup, unescape(fields[ROOT_FIELD]), unescape(fields[MOUNT_POINT_FIELD]));
}

static uint64_t read_memory_size(void) {
  uint64_t size = (uint64_t)sysconf(_SC_PHYS_PAGES) * (uint64_t)sysconf(_SC_PAGESIZE);
  struct cgroup cgroup = {0};
  find_cgroup(&cgroup);
  struct lines mounts = lines_open("/proc/self/mountinfo");
  for (char *line; (line = lines_next(&mounts));) {
    uint64_t limit = limit_in_mount(&cgroup, line);
    size = MIN(size, limit);
  }
  lines_close(&mounts);
  return size;
}

uint64_t memory_size(void) {
  static _Atomic uint64_t size, stale_at;
  uint64_t now = clock_now();
  if (now >= stale_at) {
    size = read_memory_size();
    stale_at = now + REREAD_INTERVAL;
  }
  return size;
}
