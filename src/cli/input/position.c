#include "cli/input/position.h"

#include <string.h>

#define XXH_INLINE_ALL
#include <xxhash.h>

enum { VERSION = 1, KIND_BATCH = 1, KIND_MARKS = 2, HAS_SINCE = 4, LONGEST_MARK = 64 };
#define HOUR_NS UINT64_C(3600000000000)

uint32_t position_hash(const void *bytes, size_t size) {
  uint8_t text[PLACE_HEAD_SIZE];
  memcpy(text, bytes, size);
  for (size_t i = 0; i < size; i++)
    text[i] = text[i] == '\r' ? '\n' : text[i];
  return (uint32_t)XXH3_64bits(text, size);
}

static uint8_t *put_number(uint8_t *at, uint64_t number) {
  for (; number > 0x7F; number >>= 7)
    *at++ = (uint8_t)(number | 0x80);
  *at = (uint8_t)number;
  return at + 1;
}

static uint8_t *put_word(uint8_t *at, uint32_t word) {
  for (unsigned shift = 0; shift < 32; shift += 8)
    *at++ = (uint8_t)(word >> shift);
  return at;
}

void position_of_batch(struct position *position, const struct batch_position *batch) {
  const struct parsed *parsed = &batch->parsed;
  const uint64_t numbers[] = {VERSION,         KIND_BATCH,          batch->offset,
                              batch->hash,     parsed->cells.marks, parsed->cells.stray_texts,
                              parsed->has_json};
  uint8_t *at = position->bytes;
  for (size_t i = 0; i < sizeof numbers / sizeof *numbers; i++)
    at = put_number(at, numbers[i]);
  for (size_t i = 0; i < sizeof parsed->has_json_field; i++)
    if (parsed->has_json_field[i])
      at = put_number(at, i);
  position->size = (size_t)(at - position->bytes);
}

bool position_add_mark(struct position *position, const struct mark *mark) {
  uint8_t bytes[LONGEST_MARK], *at = bytes;
  if (!position->size)
    at = put_number(put_number(at, VERSION), KIND_MARKS);
  bool is_forgotten = mark->state >= MARK_FORGOTTEN;
  at = put_word(put_number(at, mark->state | (mark->since && !is_forgotten ? HAS_SINCE : 0U)),
                mark->name);
  if (mark->since || is_forgotten)
    at = put_number(at, is_forgotten ? (mark->since + HOUR_NS - 1) / HOUR_NS : mark->since);
  if (mark_has_file(mark)) {
    const struct place *place = &mark->place;
    at = put_word(at, mark->inode);
    at = put_number(put_number(put_number(at, place->offset), place->line), place->head_size);
    at = put_word(put_word(at, place->head_hash), place->tail_hash);
  }
  size_t size = (size_t)(at - bytes);
  if (position->size + size + (mark->state == MARK_HORIZON ? 0 : FORGOTTEN_MARK_SIZE) >
      sizeof position->bytes)
    return false;
  memcpy(position->bytes + position->size, bytes, size);
  position->size += size;
  return true;
}

struct cursor {
  const uint8_t *at, *end;
  bool is_damaged;
};

static uint8_t take_byte(struct cursor *cursor) {
  cursor->is_damaged |= cursor->at == cursor->end;
  return cursor->is_damaged ? 0 : *cursor->at++;
}

static uint64_t take_number(struct cursor *cursor, uint64_t most) {
  uint64_t number = 0, byte = 0x80;
  for (unsigned shift = 0; byte & 0x80 && shift < 64; shift += 7)
    number |= ((byte = take_byte(cursor)) & 0x7F) << shift;
  cursor->is_damaged |= byte & 0x80 || number > most;
  return cursor->is_damaged ? 0 : number;
}

static uint32_t take_word(struct cursor *cursor) {
  uint32_t word = 0;
  for (unsigned shift = 0; shift < 32; shift += 8)
    word |= (uint32_t)take_byte(cursor) << shift;
  return word;
}

static bool has_more(const struct cursor *cursor) {
  return cursor->at < cursor->end && !cursor->is_damaged;
}

static bool check_whole(const struct cursor *cursor, struct failure *failure) {
  return (cursor->at == cursor->end && !cursor->is_damaged) ||
         FAIL(failure, "cannot resume: the position that the receiver has for this id is from "
                       "another program or a later version; give another --id");
}

static bool begin(struct cursor *cursor, const struct position *position, uint8_t kind,
                  struct failure *failure) {
  *cursor = (struct cursor){position->bytes, position->bytes + position->size, false};
  if (!position->size)
    return true;
  uint8_t version = take_byte(cursor), found = take_byte(cursor);
  cursor->is_damaged |= version != VERSION || (found != KIND_BATCH && found != KIND_MARKS);
  return cursor->is_damaged || found == kind ||
         FAIL(failure, "cannot resume: this id last ran %s --follow; run it in the same way",
              found == KIND_BATCH ? "without" : "with");
}

bool position_read_batch(const struct position *position, struct batch_position *batch,
                         struct failure *failure) {
  struct cursor cursor;
  struct parsed *parsed = &batch->parsed;
  *batch = (struct batch_position){0};
  if (!begin(&cursor, position, KIND_BATCH, failure))
    return false;
  if (position->size) {
    batch->offset = take_number(&cursor, UINT64_MAX);
    batch->hash = take_number(&cursor, UINT64_MAX);
    parsed->cells.marks = take_number(&cursor, UINT64_MAX);
    parsed->cells.stray_texts = take_number(&cursor, UINT64_MAX);
    parsed->has_json = take_number(&cursor, 1);
  }
  while (has_more(&cursor))
    parsed->has_json_field[take_number(&cursor, sizeof parsed->has_json_field - 1)] = true;
  return check_whole(&cursor, failure);
}

bool position_read_marks(const struct position *position, struct mark marks[MOST_MARKS],
                         size_t *count, struct failure *failure) {
  struct cursor cursor;
  if (!begin(&cursor, position, KIND_MARKS, failure))
    return false;
  for (*count = 0; has_more(&cursor) && *count < MOST_MARKS; ++*count) {
    struct mark *mark = &marks[*count];
    uint64_t tag = take_number(&cursor, MARK_HORIZON);
    *mark =
        (struct mark){(enum mark_state)(tag & ~(uint64_t)HAS_SINCE), .name = take_word(&cursor)};
    mark->since = tag >= MARK_FORGOTTEN ? take_number(&cursor, UINT64_MAX / HOUR_NS) * HOUR_NS
                  : tag & HAS_SINCE     ? take_number(&cursor, UINT64_MAX)
                                        : 0;
    if (!mark_has_file(mark))
      continue;
    mark->inode = take_word(&cursor);
    mark->place.offset = take_number(&cursor, INT64_MAX);
    mark->place.line = take_number(&cursor, INT64_MAX);
    mark->place.head_size = (uint32_t)take_number(&cursor, PLACE_HEAD_SIZE);
    mark->place.head_hash = take_word(&cursor);
    mark->place.tail_hash = take_word(&cursor);
  }
  return check_whole(&cursor, failure);
}
