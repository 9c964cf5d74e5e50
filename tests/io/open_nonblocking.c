/* Opens a non-blocking sender to the address given. While that joins, it runs an empty task in the
 * same context. */
#include <ask/ask.h>

#include <stdio.h>

int main(int count, char **arguments) {
  if (count != 2)
    return 2;
  ask_task *joining = NULL, *local = NULL;
  ask_task_options options = {
      .size = sizeof options, .to = arguments[1], .nonblocking = true, .timeout_ms = 3600000};
  int status = ask_task_open(&joining, &options);
  if (status == ASK_OK)
    status = ask_task_open(&local, NULL);
  if (status == ASK_OK)
    status = ask_finish(local);
  printf("%s%s", ask_task_error(joining), local ? ask_task_error(local) : "");
  ask_task_close(local);
  ask_task_close(joining);
  return status != ASK_OK;
}
