#include "cli/commands/commands.h"
#include "cli/commands/library.h"
#include "cli/commands/stats.h"
#include "cli/system.h"

#include <ask/allreduce.h>
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

struct array {
  char *bytes;
  size_t size;
};

static bool read_array(struct array *array, const char *path, size_t element_size,
                       struct failure *failure) {
  FILE *in = strcmp(path, "-") == 0 ? stdin : fopen(path, "re");
  FILE *out = in ? open_memstream(&array->bytes, &array->size) : NULL;
  char block[1 << 16];
  bool is_whole = out != NULL;
  for (size_t size; is_whole && (size = fread(block, 1, sizeof block, in));)
    is_whole = fwrite(block, 1, size, out) == size;
  if (!is_whole || ferror(in))
    is_whole = FAIL(failure, "cannot read %s: %s", path, strerror(errno));
  if (in)
    fclose(in);
  if (out && fclose(out) != 0)
    is_whole = FAIL(failure, "out of memory");
  if (is_whole && array->size >= 6 && memcmp(array->bytes, "\x93NUMPY", 6) == 0)
    return FAIL(failure, "%s is a NumPy file, with a header: write the raw array with tofile()",
                path);
  return is_whole &&
         (array->size % element_size == 0 ||
          FAIL(failure, "%s has %zu bytes, which is no whole number of %zu-byte elements", path,
               array->size, element_size));
}

static bool write_array(const struct array *array, const char *path, struct failure *failure) {
  int fd = strcmp(path, "-") == 0 ? dup(STDOUT_FILENO)
                                  : open(path, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0666);
  bool written = fd >= 0 && write_all(fd, array->bytes, array->size);
  int error = errno;
  /* Part of an array would pass for a shorter one. */
  if (fd >= 0 && !written && strcmp(path, "-") != 0 && ftruncate(fd, 0) != 0)
    errno = error;
  written &= fd >= 0 && close(fd) == 0;
  return written || FAIL(failure, "cannot write %s: %s", path, strerror(errno));
}

static bool reduce_array(const struct settings *settings, ask_group *group, struct array *array,
                         size_t element_size, int *stats_fd, struct failure *failure) {
  ask_call_options call = {.size = sizeof call,
                           .type = (ask_type)settings->type,
                           .reduction = (ask_reduction)settings->reduction,
                           .algorithm = (ask_algorithm)settings->algorithm,
                           .count = array->size / element_size,
                           .in = array->bytes,
                           .out = array->bytes,
                           .kernel = settings->kernel,
                           .element_size = (uint32_t)element_size,
                           .fixed_point = settings->fixed_point};
  ask_group_info info = {.size = sizeof info};
  bool has_begun = ask_barrier(group) == ASK_OK;
  double start = monotonic_seconds();
  if (!has_begun || ask_call_run(group, &call) || ask_group_describe(group, &info))
    return FAIL(failure, "%s", ask_group_error(group));
  return stats_write_of_group(settings, stats_fd, &info, monotonic_seconds() - start, failure) &&
         write_array(array, settings->files.items[1], failure);
}

bool run_allreduce(const struct settings *settings, struct failure *failure) {
  ask_context *context = open_context(settings, settings->backend, NULL, failure);
  if (!context)
    return false;
  struct array array = {0};
  int stats_fd = -1;
  size_t element_size = settings->kernel ? settings->element_size : ask_type_size(settings->type);
  bool succeeded = read_array(&array, settings->files.items[0], element_size, failure) &&
                   stats_open(settings, &stats_fd, failure);
  ask_group_options options = {.size = sizeof options,
                               .context = context,
                               .name = settings->task,
                               .rank = (uint32_t)settings->rank,
                               .ranks = (uint32_t)settings->ranks,
                               .root_address = settings->root,
                               .switch_address = settings->switch_address,
                               .timeout_ms = settings->timeout_ms,
                               .join_timeout_ms = settings->join_timeout_ms,
                               .open_in_background = true};
  ask_group *group = NULL;
  ask_group_info info = {.size = sizeof info};
  if (succeeded && (ask_group_open(&group, &options) || ask_group_describe(group, &info)))
    succeeded = FAIL(failure, "%s", ask_group_error(group));
  if (succeeded && *info.address)
    announce_address("listening", settings->root, info.address);
  succeeded = succeeded && reduce_array(settings, group, &array, element_size, &stats_fd, failure);
  if (stats_fd >= 0)
    close(stats_fd);
  ask_group_close(group);
  ask_context_close(context);
  free(array.bytes);
  return succeeded;
}
