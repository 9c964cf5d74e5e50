#include <ask/ask.h>
#include <inttypes.h>
#include <stdio.h>

int main(void) {
  ask_batch sales = {.size = sizeof sales,
                     .count = 3,
                     .keys = "applepearapple",
                     .offsets = (uint32_t[]){0, 5, 9, 14},
                     .values = (int64_t[]){3, 4, 5}};
  ask_batch totals = {.size = sizeof totals};
  ask_task *task;

  /* An error sticks to the task, so checking the last call is enough. */
  ask_task_open(&task, NULL);
  ask_push(task, &sales);
  int64_t count;
  while ((count = ask_pull(task, &totals)) > 0) {
    for (int64_t i = 0; i < count; i++) {
      const char *key = (const char *)totals.keys + totals.offsets[i];
      int length = (int)(totals.offsets[i + 1] - totals.offsets[i]);
      printf("%.*s\t%" PRId64 "\n", length, key, totals.values[i]);
    }
  }
  if (count < 0)
    fprintf(stderr, "%s\n", ask_task_error(task));
  ask_task_close(task);
  return count < 0;
}
