#include "conform/spelling.h"

#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>

#define NEXT_LINE "\n         "
enum { SLOTS_A_LINE = 4, WORDS_A_LINE = 8, MOST_WORDS = 16 };

struct page {
  char *at;
  size_t room;
  ask_layout layout;
};

PRINTF_LIKE(2) static void put(struct page *page, const char *format, ...) {
  va_list arguments;
  va_start(arguments, format);
  size_t size = (size_t)vsnprintf(page->at, page->room, format, arguments);
  va_end(arguments);
  size = MIN(size, page->room - 1);
  page->at += size;
  page->room -= size;
}

static const char *name_of_type(uint8_t type) {
  static const char *const names[LAST_FRAME_TYPE + 1] = {[FRAME_ROWS] = "rows",
                                                         [FRAME_FULL_ROW] = "full row",
                                                         [FRAME_PROBE] = "probe",
                                                         [FRAME_ROWS_ACK] = "ACK of rows",
                                                         [FRAME_PROBE_ACK] = "ACK of a probe",
                                                         [FRAME_ATTACH] = "attach",
                                                         [FRAME_SEED] = "seed",
                                                         [FRAME_SWAP] = "swap",
                                                         [FRAME_READ] = "read",
                                                         [FRAME_CLEAR] = "clear",
                                                         [FRAME_READ_VALUES] = "read of values"};
  return names[type];
}

static bool holds_full_row(const struct page *page, const struct frame *frame) {
  uint8_t type = frame->header.type;
  return frame->body_size == FULL_ROW_SIZE &&
         (type <= FRAME_FULL_ROW ||
          (page->layout.full_rows && type >= FRAME_SEED && type != FRAME_SWAP));
}

static void put_row(struct page *page, const uint8_t *row) {
  put(page, NEXT_LINE " seq %#x, row epoch %#x, bitmap 0x%08x", load_be32(row + ROW_SEQ_AT),
      load_be32(row + ROW_EPOCH_AT), load_be32(row + ROW_BITMAP_AT));
  for (unsigned slot = 0, shown = 0; slot < ROW_SLOTS; slot++)
    if (load64(row + full_row_key_at(slot)))
      put(page, "%s %2u:%08x=%08x", shown++ % SLOTS_A_LINE ? "" : NEXT_LINE, slot,
          load_be32(row + full_row_key_at(slot)), load_be32(row + full_row_value_at(slot)));
}

static void put_words(struct page *page, const struct frame *frame) {
  for (size_t word = 0; word < MIN(frame->body_size / 4, MOST_WORDS); word++)
    put(page, "%s %08x", word % WORDS_A_LINE ? "" : NEXT_LINE, load_be32(frame->body + 4 * word));
  if (frame->body_size / 4 > MOST_WORDS)
    put(page, " ...");
}

static void put_header(struct page *page, const char *label, const struct header *header) {
  put(page, "%-10s%s %u: flags %#x, token %016" PRIx64 ", index %u, epoch %u", label,
      name_of_type(header->type), header->offered, header->flags, header->generation, header->index,
      header->epoch);
}

static void put_item(struct page *page, const char *label, const struct frame *item) {
  if (!item) {
    put(page, "%-10snothing\n", label);
    return;
  }
  put_header(page, label, &item->header);
  if (holds_full_row(page, item))
    put_row(page, item->body);
  else
    put_words(page, item);
  put(page, "\n");
}

/* Of many rows, only the one that the answer is about. */
static void put_sent(struct page *page, const struct frame *sent, const struct frame *answer) {
  if (sent->header.type != FRAME_ROWS) {
    put_item(page, "sent", sent);
    return;
  }
  put_header(page, "sent", &sent->header);
  struct geometry geometry = geometry_of(page->layout);
  const uint8_t *row = sent->body, *end = row + sent->body_size;
  for (size_t size; answer->body_size && (size = row_size(&geometry, row, end)); row += size) {
    uint8_t full[FULL_ROW_SIZE];
    row_expand(full, row, &geometry);
    if (load32(row) == load32(answer->body))
      put_row(page, full);
  }
  put(page, "\n");
}

static void put_name_of_word(struct page *page, const struct frame *frame, size_t at) {
  static const char *const row_fields[] = {"seq", "row epoch", "bitmap"};
  if (frame->header.type == FRAME_READ && !page->layout.full_rows && at >= RANGE_SIZE &&
      at < RANGE_SIZE + DISCARDED_SIZE && (load_be32(frame->body + 8) & READ_HAS_DISCARDED))
    put(page, "digest of the values discarded");
  else if (!holds_full_row(page, frame))
    put(page, "word %zu of the body", at / 4);
  else if (at < ROW_HEADER_SIZE)
    put(page, "%s", row_fields[at / 4]);
  else
    put(page, "%s of slot %zu", (at - ROW_HEADER_SIZE) % 8 ? "value" : "key",
        (at - ROW_HEADER_SIZE) / 8);
}

static void put_first_field(struct page *page, const struct frame *expected,
                            const struct frame *got) {
  const struct header *a = &expected->header, *b = &got->header;
  if (a->type != b->type) {
    put(page, "type: expected %s, got %s\n", name_of_type(a->type), name_of_type(b->type));
    return;
  }
  const struct {
    const char *name;
    uint64_t expected, got;
  } fields[] = {{"flags", a->flags, b->flags},
                {"token", a->generation, b->generation},
                {"index", a->index, b->index},
                {"epoch", a->epoch, b->epoch}};
  for (size_t i = 0; i < COUNT_OF(fields); i++) {
    if (fields[i].expected != fields[i].got) {
      put(page, "%s: expected %#" PRIx64 ", got %#" PRIx64 "\n", fields[i].name, fields[i].expected,
          fields[i].got);
      return;
    }
  }
  for (size_t at = 0; at < MIN(expected->body_size, got->body_size); at += 4) {
    if (load32(expected->body + at) != load32(got->body + at)) {
      put_name_of_word(page, expected, at);
      put(page, ": expected 0x%08x, got 0x%08x\n", load_be32(expected->body + at),
          load_be32(got->body + at));
      return;
    }
  }
  put(page, "size of the body: expected %zu, got %zu\n", expected->body_size, got->body_size);
}

void spell_difference(char *out, size_t capacity, ask_layout layout, const struct frame *sent,
                      const struct frame *expected, const struct frame *got) {
  struct page page = {out, capacity, layout};
  if (!got)
    put(&page, "no answer\n");
  else if (got->header.offered != sent->header.offered)
    put(&page, "an answer that does not echo this frame's number\n");
  else if (!expected)
    put(&page, "an answer too many\n");
  else
    put_first_field(&page, expected, got);
  put_sent(&page, sent, got ? got : expected);
  put_item(&page, "expected", expected);
  put_item(&page, "got", got);
}
