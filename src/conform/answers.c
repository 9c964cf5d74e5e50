#include "conform/answers.h"

#include "conform/spelling.h"

static void add_item(struct answers *answers, struct header header, const uint8_t *body,
                     size_t size) {
  if (answers->count == COUNT_OF(answers->items) || size > sizeof answers->bodies - answers->used)
    return;
  header.flags &= ~(FLAG_RETURNED | FLAG_UNCHECKED);
  answers->items[answers->count++] =
      (struct frame){header, memcpy(answers->bodies + answers->used, body, size), size};
  answers->used += size;
}

static void add_spent_row(struct answers *answers, struct header header, uint32_t seq) {
  uint8_t row[FULL_ROW_SIZE] = {0};
  store_be32(row + ROW_SEQ_AT, seq);
  header.type = FRAME_ROWS;
  add_item(answers, header, row, sizeof row);
}

static void add_run(struct answers *answers, struct header header, const uint8_t *run) {
  header.flags &= ~FLAG_ABSORBED;
  for (uint32_t bits = load_be32(run + 4); bits; bits &= bits - 1)
    add_spent_row(answers, header, load_be32(run) + __builtin_ctz(bits));
}

static void add_acks(struct answers *answers, const struct frame *frame) {
  for (size_t at = 0; at < frame->body_size; at += ACK_SIZE)
    add_run(answers, frame->header, frame->body + at);
}

static void add_rows(struct answers *answers, const struct frame *frame, ask_layout layout) {
  struct geometry geometry = geometry_of(layout);
  const uint8_t *row = frame->body, *end = row + frame->body_size;
  for (size_t size; (size = row_size(&geometry, row, end)); row += size) {
    uint8_t full[FULL_ROW_SIZE];
    row_expand(full, row, &geometry);
    if (size == ROW_HEADER_SIZE)
      add_run(answers, frame->header, row);
    else
      add_item(answers, frame->header, full, sizeof full);
  }
  if (end - row >= 4)
    add_item(answers, frame->header, row, (size_t)(end - row));
}

void answers_add(struct answers *answers, const struct frame *frame, ask_layout layout) {
  const struct header *header = &frame->header;
  if (!layout.full_rows && header->type == FRAME_ROWS)
    add_rows(answers, frame, layout);
  else if (!layout.full_rows && header->type == FRAME_ROWS_ACK && (header->flags & FLAG_ABSORBED) &&
           frame->body_size % ACK_SIZE == 0)
    add_acks(answers, frame);
  else
    add_item(answers, *header, frame->body, frame->body_size);
}

static bool are_equal(const struct frame *a, const struct frame *b) {
  const struct header *x = &a->header, *y = &b->header;
  return x->type == y->type && x->flags == y->flags && x->generation == y->generation &&
         x->index == y->index && x->epoch == y->epoch && x->offered == y->offered &&
         a->body_size == b->body_size && memcmp(a->body, b->body, a->body_size) == 0;
}

/* Rows may come in any order, so they are paired by seq. */
static const struct frame *counterpart(const struct answers *others, const struct frame *item) {
  for (const struct frame *other = others->items; other < others->items + others->count; other++)
    if (item->header.type != FRAME_ROWS || other->header.type != FRAME_ROWS ||
        (item->body_size && other->body_size && load32(item->body) == load32(other->body)))
      return other;
  return NULL;
}

bool answers_agree(const struct answers *expected, const struct answers *got,
                   const struct frame *sent, ask_layout layout, char difference[DIFFERENCE_SIZE]) {
  for (const struct frame *item = got->items; item < got->items + got->count; item++) {
    bool is_surplus =
        counterpart(got, item) != item || item->header.offered != sent->header.offered;
    const struct frame *wanted = is_surplus ? NULL : counterpart(expected, item);
    if (!wanted || !are_equal(wanted, item)) {
      spell_difference(difference, DIFFERENCE_SIZE, layout, sent, wanted, item);
      return false;
    }
  }
  for (const struct frame *item = expected->items; item < expected->items + expected->count;
       item++) {
    if (!counterpart(got, item)) {
      spell_difference(difference, DIFFERENCE_SIZE, layout, sent, item, NULL);
      return false;
    }
  }
  return true;
}
