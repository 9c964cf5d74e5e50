/* A wide tuple as it travels, and as the state file stores it: a tag and a key as in record.h, but
 * with no size code, and then each word. All integers are little-endian.
 *
 * A word begins with a byte whose low 4 bits are the size of its mantissa. If that byte has the bit
 * 16, a form of value.h follows (2), and otherwise the word is an integer. The mantissa comes next,
 * in zigzag. In its place, a long number or a string has its size in bytes (2), the number of its
 * first limb (2; 0 for a string) and its bytes. A sketch is as in sketch.h, with no first byte. */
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
