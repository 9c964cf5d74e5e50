/* Tuples out of rows or cells, on their way over TCP. Each is a record of one word, whatever the
 * task's schema, since it may be a part. */
#ifndef ASK_WIRE_MESSAGES_TUPLE_LIST_H
#define ASK_WIRE_MESSAGES_TUPLE_LIST_H

#include "core/wire/messages/message.h"
#include "core/wire/sizes.h"

enum { FULL_TUPLE_LIST = 32768, MOST_BYTES_OF_ROW = ROW_SLOTS * (1 + SHORT_KEY_SIZE + 8) };

struct tuple_list {
  uint32_t tuples, size;
  uint8_t bytes[FULL_TUPLE_LIST + MOST_BYTES_OF_ROW + BLOCK_SLACK];
};

/* Takes up to ROW_SLOTS. Returns whether it is now full. */
bool tuple_list_add(struct tuple_list *list, const struct short_tuple *tuples, size_t count);
/* Empties it. The bytes stay valid until it is added to. */
struct message_block tuple_list_take(struct tuple_list *list);

/* Calls `take` with up to ROW_SLOTS at a time. It stops at what is malformed. */
void tuple_list_read(const struct message_block *block,
                     void (*take)(void *user, const struct short_tuple *tuples, size_t count),
                     void *user);

#endif
