#include "cli/commands/commands.h"
#include "cli/commands/library.h"
#include "cli/commands/outputs.h"
#include "cli/commands/stats.h"
#include "cli/input/source.h"
#include "cli/system.h"

#include <ask/allreduce.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

struct array {
  char *bytes;
  size_t size;
};

static bool read_to_end(struct source *source, struct array *array, struct failure *failure) {
  FILE *out = open_memstream(&array->bytes, &array->size);
  uint8_t block[1 << 16];
  bool is_read = true, is_kept = out != NULL;
  for (size_t size = 1; is_read && is_kept && size;) {
    is_read = source_read(source, block, sizeof block, &size, failure);
    is_kept = !is_read || fwrite(block, 1, size, out) == size;
  }
  is_kept &= out && fclose(out) == 0;
  return is_kept ? is_read : FAIL(failure, "out of memory");
}

static bool read_array(struct array *array, const char *path, size_t element_size,
                       struct failure *failure) {
  struct source source;
  if (!source_open(&source, path, NULL, failure))
    return false;
  source.is_binary = true;
  bool is_whole = read_to_end(&source, array, failure) ||
                  FAIL(failure, "%s: %s", source_name(path), failure->text);
  source_close(&source);
  if (is_whole && array->size >= 6 && memcmp(array->bytes, "\x93NUMPY", 6) == 0)
    return FAIL(failure, "%s is a NumPy file, with a header: write the raw array with tofile()",
                path);
  return is_whole &&
         (array->size % element_size == 0 ||
          FAIL(failure, "%s has %zu bytes, which is no whole number of %zu-byte elements", path,
               array->size, element_size));
}

static bool reduce_array(const struct settings *settings, ask_group *group,
                         const char *backend_asked, struct array *array, size_t element_size,
                         struct outputs *outputs, struct failure *failure) {
  ask_call_options call = {.size = sizeof call,
                           .type = (ask_type)settings->type,
                           .reduction = (ask_reduction)settings->reduction,
                           .algorithm = (ask_algorithm)settings->algorithm,
                           .count = array->size / element_size,
                           .in = array->bytes,
                           .out = array->bytes,
                           .kernel = settings->kernel,
                           .element_size = (uint32_t)element_size,
                           .fixed_point = settings->fixed_point,
                           .wrap = settings->wrap};
  ask_group_info info = {.size = sizeof info};
  bool has_begun = ask_barrier(group) == ASK_OK;
  double start = monotonic_seconds();
  bool has_result = has_begun && ask_call_run(group, &call) == ASK_OK;
  double seconds = monotonic_seconds() - start;
  /* After the barrier, every rank is known to have a result that stands. */
  if (!has_result || ask_group_describe(group, &info) || ask_barrier(group))
    return FAIL(failure, "%s", ask_group_error(group));
  return stats_write_of_group(&outputs->stats, backend_asked, &info, seconds, failure) &&
         destination_write(&outputs->result, array->bytes, array->size, failure) &&
         destination_commit(&outputs->result, failure);
}

bool run_allreduce(const struct settings *settings, struct failure *failure) {
  struct outputs outputs;
  struct array array = {0};
  ask_context *context = NULL;
  ask_context_info asked = {0};
  size_t element_size = settings->kernel ? settings->element_size : ask_type_size(settings->type);
  bool succeeded = outputs_open(&outputs, settings, failure) &&
                   (context = open_context(settings, settings->backend, &asked, failure)) &&
                   read_array(&array, settings->files.items[0], element_size, failure);
  ask_group_options options = {.size = sizeof options,
                               .context = context,
                               .name = settings->task,
                               .run = settings->run,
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
    announce_address("listening on ", settings->root, info.address);
  succeeded = succeeded &&
              reduce_array(settings, group, asked.backend, &array, element_size, &outputs, failure);
  outputs_close(&outputs);
  ask_group_close(group);
  ask_context_close(context);
  free(array.bytes);
  return succeeded;
}
