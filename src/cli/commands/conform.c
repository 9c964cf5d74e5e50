#include "cli/commands/commands.h"
#include "cli/commands/library.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

struct table {
  bool has_heading, has_failure;
};

/* Later failures tend to follow from the first, so they get one line each. */
static void print_check(void *user, const ask_check *check) {
  static const char *const results[] = {
      [ASK_CHECK_PASSED] = "ok", [ASK_CHECK_FAILED] = "FAILED", [ASK_CHECK_SKIPPED] = "skipped"};
  struct table *table = user;
  if (!table->has_heading)
    printf("%-16s%8s  %s\n", "check", "frames", "result");
  table->has_heading = true;
  const char *line = check->detail;
  int size = (int)strcspn(line, "\n");
  printf("%-16s%8" PRIu64 "  %s%s%.*s\n", check->name, check->frames, results[check->result],
         size ? ": " : "", size, line);
  while (!table->has_failure && line[size] && *(line += size + 1))
    printf("    %.*s\n", size = (int)strcspn(line, "\n"), line);
  table->has_failure |= check->result == ASK_CHECK_FAILED;
  fflush(stdout);
}

bool run_conform(const struct settings *settings, struct failure *failure) {
  ask_context *context = open_context(settings, settings->backend, NULL, failure);
  if (!context)
    return false;
  ask_conform_options options = {.size = sizeof options,
                                 .context = context,
                                 .switch_address = settings->switch_address,
                                 .layout = settings->layout,
                                 .frames = settings->frames,
                                 .seed = settings->seed,
                                 .timeout_ms = settings->timeout_ms,
                                 .on_check = print_check,
                                 .user = &(struct table){0}};
  char error[sizeof failure->text];
  bool conforms =
      ask_conform(&options, error, sizeof error) == ASK_OK || FAIL(failure, "%s", error);
  ask_context_close(context);
  return conforms;
}
