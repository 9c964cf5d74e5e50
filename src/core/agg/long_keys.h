/* Hashing and comparing a batch of long keys, with no branch on the sizes that most of them have.
 */
#ifndef ASK_AGG_LONG_KEYS_H
#define ASK_AGG_LONG_KEYS_H

#include "core/wire/key.h"

/* For a table's index alone, since the hashes of these two differ. */
typedef void long_keys_hash_fn(const struct long_key *keys, size_t count, struct hash_seed seed,
                               uint64_t *hashes);
long_keys_hash_fn long_keys_hash_portable, long_keys_hash_avx512;

/* How many keys in a row are equal to as many bytes at their `others`. */
size_t long_keys_count_equal(const struct long_key *keys, const uint8_t *const *others,
                             size_t count);

#endif
