/* Revenue, count, mean and maximum by customer, from plain arrays. */
#include <ask/table.h>
#include <stdio.h>

int main(void) {
  const char *customers[] = {"ada", "bob", "ada", "ada"};
  double prices[] = {0.1, 12.5, 0.2, 0.3};
  ask_column columns[] = {{"customer", ASK_FORMAT_C_STRING, .values = customers},
                          {"price", ASK_FORMAT_DOUBLE, .values = prices}};

  ask_task *task;
  ask_task_open(&task,
                &(ask_task_options){.size = sizeof(ask_task_options),
                                    .keys = "customer",
                                    .aggregates = "revenue=sum:price,count,mean:price,max:price"});
  ask_push_rows(task, &(ask_rows){sizeof(ask_rows), columns, .column_count = 2, .count = 4});

  /* The first error sticks, so it is enough to check the last call. */
  ask_rows rows = {.size = sizeof rows};
  int64_t count;
  while ((count = ask_pull_rows(task, &rows)) > 0) {
    const char *names = rows.columns[0].values;
    const int32_t *offsets = rows.columns[0].offsets;
    const int64_t *orders = rows.columns[2].values;
    const double *revenues = rows.columns[1].values, *means = rows.columns[3].values,
                 *maxima = rows.columns[4].values;
    for (int64_t i = 0; i < count; i++)
      printf("%.*s %g %lld %g %g\n", offsets[i + 1] - offsets[i], names + offsets[i], revenues[i],
             (long long)orders[i], means[i], maxima[i]);
  }
  if (count < 0)
    fprintf(stderr, "%s\n", ask_task_error(task));
  ask_task_close(task);
  return count < 0;
}
