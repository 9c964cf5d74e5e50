/* A wide tuple as it travels: the key as in a narrow record, then each word. A word begins with a
 * byte that has the size of its mantissa. Unless it is an integer, that byte is marked, and the
 * form follows. A value with bytes has their size and its first limb in place of a mantissa.
 * A sketch has only its size and its bytes. */
#ifndef ASK_WIRE_WIDE_RECORD_H
#define ASK_WIRE_WIDE_RECORD_H

#include "core/wire/key.h"
#include "core/wire/schema.h"
#include "core/wire/value.h"

size_t wide_record_size_bound(size_t key_size, const struct schema *schema, const int64_t *words);
/* Returns the record's end. Both calls touch up to BLOCK_SLACK bytes past it. */
uint8_t *wide_record_write(uint8_t *out, struct long_key key, const struct schema *schema,
                           const int64_t *words);
/* `in` is before `end`. Returns NULL if the record is cut short or malformed. The key and the
 * values borrow its bytes. */
const uint8_t *wide_record_read(const uint8_t *in, const uint8_t *end, struct long_key *key,
                                const struct schema *schema, int64_t *words);

#endif
