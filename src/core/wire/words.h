/* A pool of words lies in a device that adds only big-endian 32-bit integers, in frames of one
 * size. Integers of any width travel as such words. */
#ifndef ASK_WIRE_WORDS_H
#define ASK_WIRE_WORDS_H

#include "core/wire/chunk.h"
#include "core/wire/group_messages.h"

/* Of the words that an integer of `size` bytes travels as. */
size_t words_size_of(size_t size);
/* Between `count` integers and words in the host's order. Sums of words decode to wrapped sums. */
void words_encode(uint8_t *words, const uint8_t *integers, size_t size, size_t count);
void words_decode(uint8_t *integers, const uint8_t *words, size_t size, size_t count);

/* Pads `size` bytes of words to a whole chunk, and turns each round. `out` may be `words`. */
void words_turn(uint8_t *out, const uint8_t *words, size_t size);
/* Turns the header of a frame to any pool into one for the pool of words at `place`. */
void words_address(struct header *header, const struct pool_place *place, uint32_t members);

#endif
