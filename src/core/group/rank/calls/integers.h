/* Integers of any type as plain numbers, and as 32-bit words whose sums cannot wrap. */
#ifndef ASK_GROUP_RANK_CALLS_INTEGERS_H
#define ASK_GROUP_RANK_CALLS_INTEGERS_H

#include "core/group/pool/kernel.h"

struct integer_type {
  size_t size;
  bool is_signed;
};

static inline struct integer_type integer_type_of(ask_type type) {
  return (struct integer_type){ask_type_size(type), type % 2};
}

static inline __int128 integer_lowest(struct integer_type type) {
  return -((__int128)type.is_signed << (8 * type.size - 1));
}

static inline bool integer_fits(struct integer_type type, __int128 value) {
  return !(((unsigned __int128)value - (unsigned __int128)integer_lowest(type)) >> 8 * type.size);
}

__int128 integer_load(struct integer_type type, const uint8_t *at);
/* Wraps one that does not fit. */
void integer_store(struct integer_type type, uint8_t *at, __int128 value);

bool integers_have_zero(struct integer_type type, const uint8_t *integers, size_t count);

/* Of the words that an integer travels as. One of 64 bits needs a group of at most 32. */
size_t integers_size_in_words(struct integer_type type);
void integers_to_words(struct integer_type type, uint8_t *words, const uint8_t *integers,
                       size_t count);
/* From the sums of the words of `ranks` ranks. Returns whether all quotients fit. */
bool integers_from_words(struct integer_type type, uint8_t *integers, const uint8_t *words,
                         size_t count, uint32_t ranks, uint32_t divisor);

#endif
