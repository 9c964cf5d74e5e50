#include "api/task/task.h"

int ask_task_column(ask_task *task, size_t index, ask_column_info *info) {
  if (!task || !task->context || context_is_foreign(task->context) ||
      (!task->sender && !task->receiver))
    return task_status(task);
  const struct party *party = task->receiver ? &task->receiver->party : &task->sender->party;
  const struct query *query = party->config.query;
  if (index >= query->output_count)
    return 0;
  const struct query_output *output = &query->outputs[index];
  ask_column_info known = {.name = output->name,
                           .function = output->function,
                           .source = output->input == NO_INPUT ? NULL
                                                               : query->inputs[output->input].name};
  if (!query->is_table && output->kind != OUTPUT_KEY) {
    context_enter(task->context);
    known.function = ask_op_name(party->config.task.schema.ops[0]);
    task_leave(task);
  }
  return sized_write(info, &known, sizeof known) ? 1 : ASK_ERROR_USAGE;
}
