#include <ask/ask.h>
#include <inttypes.h>
#include <stdio.h>

int main(void) {
  static const uint32_t offsets[] = {0, 5, 9, 14};
  static const int64_t values[] = {3, 4, 5};
  static ask_batch sales, totals; /* Static, so that the other fields are zero in C and in C++. */
  sales.size = totals.size = sizeof(ask_batch);
  sales.count = 3;
  sales.keys = "applepearapple";
  sales.offsets = offsets;
  sales.values = values;

  /* An error sticks to the task, so checking the last call is enough. */
  ask_task *task;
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
