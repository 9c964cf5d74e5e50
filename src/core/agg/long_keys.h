/* Hashing and comparing a batch of long keys, with no branch on the sizes that most of them have.
 */
#ifndef ASK_AGG_LONG_KEYS_H
#define ASK_AGG_LONG_KEYS_H

#include "core/wire/key.h"

struct long_key_kernels {
  /* For a table's index alone, since the kernels' hashes differ. */
  void (*hash)(const struct long_key *keys, size_t count, struct hash_seed seed, uint64_t *hashes);
  /* How many keys in a row are equal to as many bytes at their `others`. */
  size_t (*count_equal)(const struct long_key *keys, const uint8_t *const *others, size_t count);
};

extern const struct long_key_kernels long_keys_portable, long_keys_avx512;

#endif
