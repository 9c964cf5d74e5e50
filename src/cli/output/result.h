/* The rows of a task's result, which threads share in blocks. */
#ifndef ASK_CLI_OUTPUT_RESULT_H
#define ASK_CLI_OUTPUT_RESULT_H

#include "cli/output/line.h"

#include <string.h>

struct result {
  ask_task *task;
  uint64_t count;
  unsigned threads;
};

#define RESULT_BLOCK 8192

static inline uint64_t result_block_count(const struct result *result) {
  return (result->count + RESULT_BLOCK - 1) / RESULT_BLOCK;
}

/* If a visitor ends a visit by returning false, it sets the failure. These are inline, so that the
 * visitor is inlined too. */
typedef bool row_visitor(void *user, const struct result_cell *cells);
typedef bool batch_visitor(void *user, const ask_rows *rows);

SPECIALISED bool rows_visit(const ask_rows *rows, row_visitor *visit, void *user) {
  struct result_cell cells[MAX_RESULT_COLUMNS] = {0};
  for (size_t i = 0; i < rows->column_count; i++)
    cells[i] =
        (struct result_cell){.is_literal = column_is_literal(&rows->columns[i]), .is_padded = true};
  for (size_t row = 0; row < rows->count; row++) {
    for (size_t i = 0; i < rows->column_count; i++) {
      const ask_column *column = &rows->columns[i];
      bool is_null = column->validity && !(column->validity[row / 8] >> row % 8 & 1);
      cells[i].bytes = is_null ? NULL : (const uint8_t *)column->values + column->offsets[row];
      cells[i].size = (uint32_t)(column->offsets[row + 1] - column->offsets[row]);
    }
    if (!visit(user, cells))
      return false;
  }
  return true;
}

/* Visits one block in order: whole batches, or else their rows. One visitor is NULL. */
SPECIALISED bool result_visit(const struct result *result, uint64_t block,
                              batch_visitor *visit_batch, row_visitor *visit_row, void *user,
                              struct failure *failure) {
  ask_cursor *cursor = NULL;
  ask_rows rows = {.size = sizeof rows};
  bool going = true;
  int64_t got = ask_cursor_open(&cursor, result->task, block * RESULT_BLOCK, RESULT_BLOCK);
  while (going && got >= 0 && (got = ask_cursor_next_rows(cursor, &rows)) > 0)
    going = visit_batch ? visit_batch(user, &rows) : rows_visit(&rows, visit_row, user);
  ask_cursor_close(cursor);
  return got >= 0 ? going
                  : FAIL(failure, "cannot read the result: %s", ask_task_error(result->task));
}

/* Works on one block, with scratch memory that belongs to the thread. */
typedef bool block_work(void *shared, uint64_t block, void *scratch, struct failure *failure);

/* Hands out the blocks in order, and no more after a failure. Of several, it keeps the first. */
bool result_share(const struct result *result, block_work *work, void *shared, size_t scratch_size,
                  struct failure *failure);

#endif
