/* A pool of words lies in a device that adds only big-endian 32-bit integers, in frames of one
 * size. */
#ifndef ASK_WIRE_MESSAGES_WORDS_H
#define ASK_WIRE_MESSAGES_WORDS_H

#include "core/wire/chunk.h"
#include "core/wire/messages/group_messages.h"

/* Pads `size` bytes of words to a whole chunk, and turns each round. `out` may be `words`. */
void words_turn(uint8_t *out, const uint8_t *words, size_t size);
/* Turns the header of a frame to any pool into one for the pool of words at `place`. */
void words_address(struct header *header, const struct pool_place *place, uint32_t members);

#endif
