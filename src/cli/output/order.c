#include "cli/output/order.h"

#include "core/base/base.h"

#include <ctype.h>
#include <stdatomic.h>
#include <stdlib.h>

#define PIECE_SIZE (64 * KIB)
#define PIECE_ROOM (PIECE_SIZE + 2 * LINE_ROOM)

/* Before the line of a row that competes for the top. Most of them are never printed, so text that
 * the format cannot hold is no error yet, and stands in place of the line. */
struct __attribute__((packed)) candidate {
  uint32_t rank_size; /* The start of its key, which is about its aggregate. */
  uint8_t formulas;
  bool is_unfit;
};

struct ordering {
  const struct result *result;
  const struct line_style *style;
  struct order order;
  struct sorter *candidates, *lines;
  _Atomic uint64_t formulas;
};

/* Items on their way to a sorter. */
struct piece {
  struct ordering *ordering;
  struct sorter *sorter;
  uint8_t *start, *end;
  struct failure *failure;
  uint64_t formulas;
  size_t bound_size;
  uint8_t bound[256];
};

static void invert(uint8_t *at, const uint8_t *end) {
  for (; at < end; at++)
    *at = (uint8_t) ~*at;
}

/* Its class, the place of its first digit, and its digits. */
static uint8_t *write_number_key(uint8_t *out, struct result_cell cell) {
  enum { MINUS_INFINITY, NEGATIVE, ZERO, POSITIVE, PLUS_INFINITY, NOT_A_NUMBER };
  const uint8_t *at = cell.bytes, *end = at + cell.size;
  bool is_negative = *at == '-', is_past_point = false;
  uint8_t *digits = out + 3, *digits_end = digits;
  int place = 0;
  for (at += is_negative; at < end && (isdigit(*at) || *at == '.'); at++) {
    bool is_digit = *at != '.', counts = is_digit && (*at != '0' || digits_end > digits);
    is_past_point |= !is_digit;
    place += (counts && !is_past_point) - (is_digit && !counts && is_past_point);
    *digits_end = *at;
    digits_end += counts;
  }
  if (at < end && *at == 'e') {
    char exponent[8] = "";
    memcpy(exponent, at + 1, MIN((size_t)(end - at - 1), sizeof exponent - 1));
    place += (int)strtol(exponent, NULL, 10);
  }
  while (digits_end > digits && digits_end[-1] == '0')
    digits_end--;
  if (digits_end == digits) {
    *out = at == end || *at == 'f' ? ZERO
           : *at == 'N'            ? NOT_A_NUMBER
           : is_negative           ? MINUS_INFINITY
                                   : PLUS_INFINITY;
    return out + 1;
  }
  *out = is_negative ? NEGATIVE : POSITIVE;
  store_be16(out + 1, (uint16_t)(place + 0x8000));
  *digits_end++ = 0;
  if (is_negative)
    invert(out + 1, digits_end);
  return digits_end;
}

/* Unless it is the last, no cell's key is the start of another's. Nulls come last. */
static uint8_t *write_cell_key(uint8_t *out, struct result_cell cell, bool is_last) {
  *out++ = !cell.bytes;
  if (!cell.bytes || cell.is_literal)
    return cell.bytes ? write_number_key(out, cell) : out;
  if (is_last)
    return result_cell_copy(out, cell);
  for (size_t i = 0; i < cell.size; i++)
    if (!(*out++ = cell.bytes[i]))
      *out++ = 1;
  store16(out, 0);
  return out + 2;
}

static uint8_t *write_row_key(uint8_t *out, const struct line_style *style,
                              const struct result_cell *cells) {
  if (!style->is_table && !cells->is_literal && cells->bytes)
    return result_cell_copy(out, *cells);
  for (size_t i = 0; i < style->key_count; i++)
    out = write_cell_key(out, cells[i], i + 1 == style->key_count);
  return out;
}

static bool hand_over(struct piece *piece) {
  size_t size = (size_t)(piece->end - piece->start);
  piece->end = piece->start;
  bool is_added = sorter_add(piece->sorter, piece->start, size, piece->failure);
  piece->bound_size = sorter_bound(piece->sorter, piece->bound, sizeof piece->bound);
  return is_added;
}

static bool end_item(struct piece *piece, const uint8_t *key_end, void *end) {
  if (!end)
    return FAIL(piece->failure, "out of memory for the output");
  struct item *item = (struct item *)piece->end;
  item->key_size = (uint32_t)(key_end - item->key);
  item->line_size = (uint32_t)((uint8_t *)end - key_end);
  piece->end = end;
  return (size_t)(piece->end - piece->start) < PIECE_SIZE || hand_over(piece);
}

/* The first cell that the format cannot hold, or NULL. */
static const struct result_cell *find_unfit(struct piece *piece, const struct result_cell *cells) {
  const struct line_style *style = piece->ordering->style;
  for (size_t i = 0; i < style->column_count; i++)
    if (cells[i].bytes && !line_check_cell(style, cells[i], piece->failure))
      return &cells[i];
  return NULL;
}

static bool add_line(void *user, const struct result_cell *cells) {
  struct piece *piece = user;
  const struct line_style *style = piece->ordering->style;
  uint8_t *key_end = write_row_key(((struct item *)piece->end)->key, style, cells);
  return !find_unfit(piece, cells) &&
         end_item(piece, key_end, line_write((char *)key_end, style, cells, &piece->formulas));
}

/* The first bytes nearly always decide, so this is quicker than memcmp(). */
static bool is_past_bound(const struct piece *piece, const uint8_t *key, const uint8_t *end) {
  for (size_t i = 0; i < MIN((size_t)(end - key), piece->bound_size); i++)
    if (key[i] != piece->bound[i])
      return key[i] > piece->bound[i];
  return false;
}

static bool add_candidate(void *user, const struct result_cell *cells) {
  struct piece *piece = user;
  const struct line_style *style = piece->ordering->style;
  uint8_t *key = ((struct item *)piece->end)->key;
  uint8_t *rank_end = write_cell_key(key, cells[style->key_count], false);
  invert(key + 1, rank_end);
  if (is_past_bound(piece, key, rank_end))
    return true;
  uint8_t *key_end = write_row_key(rank_end, style, cells);
  if (is_past_bound(piece, key, key_end))
    return true;
  const struct result_cell *unfit = find_unfit(piece, cells);
  uint64_t formulas = 0;
  char *line = (char *)key_end + sizeof(struct candidate);
  char *end =
      unfit ? mempcpy(line, unfit->bytes, unfit->size) : line_write(line, style, cells, &formulas);
  *(struct candidate *)key_end =
      (struct candidate){(uint32_t)(rank_end - key), (uint8_t)formulas, unfit};
  return end_item(piece, key_end, end);
}

static bool add_block(void *shared, uint64_t block, void *scratch, struct failure *failure) {
  struct ordering *self = shared;
  struct piece piece = {self, self->candidates ? self->candidates : self->lines, scratch, scratch,
                        .failure = failure};
  piece.bound_size = sorter_bound(piece.sorter, piece.bound, sizeof piece.bound);
  bool is_added =
      (self->candidates ? result_visit(self->result, block, NULL, add_candidate, &piece, failure)
                        : result_visit(self->result, block, NULL, add_line, &piece, failure)) &&
      hand_over(&piece);
  self->formulas += piece.formulas;
  return is_added;
}

static bool add_winner(void *user, const struct item *item, struct failure *failure) {
  struct piece *piece = user;
  const struct candidate *candidate = (const struct candidate *)(item->key + item->key_size);
  struct result_cell line = {(const uint8_t *)(candidate + 1),
                             .size = item->line_size - (uint32_t)sizeof *candidate};
  if (candidate->is_unfit)
    return line_check_cell(piece->ordering->style, line, failure);
  piece->ordering->formulas += candidate->formulas;
  size_t skipped = piece->ordering->order.by_key ? candidate->rank_size : 0;
  uint8_t *key_end =
      mempcpy(((struct item *)piece->end)->key, item->key + skipped, item->key_size - skipped);
  return end_item(piece, key_end, mempcpy(key_end, line.bytes, line.size));
}

static bool add_winners(struct ordering *self, struct failure *failure) {
  uint8_t *room = malloc(PIECE_ROOM);
  struct piece piece = {self, self->lines, room, room, .failure = failure};
  bool is_added = (room || FAIL(failure, "out of memory for --top")) &&
                  sorter_finish(self->candidates, failure) &&
                  sorter_visit(self->candidates, add_winner, &piece, failure) && hand_over(&piece);
  free(room);
  return is_added;
}

struct sorter *order_result(const struct result *result, const struct line_style *style,
                            struct order order, struct sort_room *room, uint64_t *formulas,
                            struct failure *failure) {
  bool has_top = order.top != UINT64_MAX;
  struct ordering self = {result, style, order,
                          has_top ? sorter_new(room, order.top, "--top") : NULL,
                          .lines = sorter_new(room, UINT64_MAX, has_top ? "--top" : "--sort")};
  bool is_done =
      ((self.lines && (self.candidates || !has_top)) || FAIL(failure, "out of memory")) &&
      (!order.top || result_share(result, add_block, &self, PIECE_ROOM, failure)) &&
      (!has_top || add_winners(&self, failure)) && sorter_finish(self.lines, failure);
  sorter_free(self.candidates);
  *formulas += self.formulas;
  if (is_done)
    return self.lines;
  sorter_free(self.lines);
  return NULL;
}
