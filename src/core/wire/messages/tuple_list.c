#include "core/wire/messages/tuple_list.h"

#include "core/wire/record.h"

bool tuple_list_add(struct tuple_list *list, const struct short_tuple *tuples, size_t count) {
  uint8_t *out = list->bytes + list->size;
  /* A faulty switch can spell a key that no record can hold. The digest will miss it. */
  for (const struct short_tuple *tuple = tuples; tuple < tuples + count; tuple++)
    if (LIKELY(short_key_mark(tuple->key) != KEY_MARK_LONG))
      out = record_write_short(out, tuple->key, &tuple->value, 1);
  list->tuples += (uint32_t)count;
  list->size = (uint32_t)(out - list->bytes);
  return list->size >= FULL_TUPLE_LIST;
}

struct message_block tuple_list_take(struct tuple_list *list) {
  struct message_block block = {.tuples = list->tuples, .size = list->size, .bytes = list->bytes};
  list->tuples = list->size = 0;
  return block;
}

void tuple_list_read(const struct message_block *block,
                     void (*take)(void *user, const struct short_tuple *tuples, size_t count),
                     void *user) {
  struct tuple_list copy; /* For its slack. */
  if (block->size > sizeof copy.bytes - BLOCK_SLACK)
    return;
  const uint8_t *in = copy.bytes, *end = copy.bytes + block->size;
  memset(mempcpy(copy.bytes, block->bytes, block->size), 0, BLOCK_SLACK);
  while (in < end) {
    struct short_tuple tuples[ROW_SLOTS];
    size_t count = 0;
    for (struct long_key key; in < end && count < ROW_SLOTS; count++)
      if (!(in = record_read(in, end, &key, &tuples[count].value, 1)) ||
          !record_short_key(&tuples[count].key, key))
        return;
    take(user, tuples, count);
  }
}
