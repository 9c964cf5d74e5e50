/* A row's key columns as one key, and back. Equal values give equal bytes, in whatever width, scale
 * or unit they come. The key is its fields, one after another:
 *
 *   null      FIELD_NULL
 *   a number  a byte with its size, plus FIELD_HAS_PLACES if a byte of decimal places follows; then
 *             its digits, without zeros at the end of a fraction, as a little-endian integer in
 *             zigzag. Times count seconds, and a float is an integer with the same order
 *   a string  its size in a byte, or FIELD_LONG_BYTES and a little-endian size (2); then its bytes.
 *             A table's only key column has no size, and doubles a first byte of FIELD_NULL
 *
 * The state file stores such keys, and Spark's KeyBytes.java knows the format too. */
#ifndef ASK_COLUMNS_KEY_CODEC_H
#define ASK_COLUMNS_KEY_CODEC_H

#include "core/agg/key_load.h"
#include "core/columns/vector.h"
#include "core/wire/record.h"

enum { FIELD_HAS_PLACES = 0x20, FIELD_LONG_BYTES = 0xFE, FIELD_NULL = 0xFF };

enum field_coding {
  FIELD_NUMBER,
  FIELD_SIZED_BYTES,
  FIELD_ONLY_BYTES, /* A table's only key column, which needs no size. */
  /* A plain task's keys have no nulls, and are what ask_push() would be given. */
  FIELD_PLAIN_BYTES,
  FIELD_PLAIN_INTEGER,
};

enum field_coding field_coding_of(const struct query *query, enum type_kind kind);

struct key_writer {
  struct pages bytes;
  uint32_t starts[VECTOR_SIZE], sizes[VECTOR_SIZE];
};

/* The keys may point into the inputs. It needs a vector for each key column. */
int keys_write(struct key_writer *self, const struct query *query, const struct inputs *inputs,
               struct selection rows, struct vector *vectors, struct key_column *keys,
               struct failure *failure);

/* Takes the next field off the key, and returns false if that is malformed. A float comes as in
 * vector_order_doubles(). The value may lie in the key or in `room`. */
SPECIALISED bool key_read_field(struct long_key *key, enum field_coding coding, bool is_unsigned,
                                struct value *field, struct limbs *room) {
  const uint8_t *at = key->bytes;
  size_t head = 1, size = key->size;
  bool is_escaped = size && *at == FIELD_NULL;
  if (coding == FIELD_PLAIN_BYTES || (coding == FIELD_ONLY_BYTES && (!is_escaped || size > 1))) {
    head = coding == FIELD_ONLY_BYTES && is_escaped;
    *field = value_of_bytes(at + head, size -= head);
  } else if (coding == FIELD_PLAIN_INTEGER) {
    if (size != sizeof(int64_t))
      return false;
    head = 0;
    *field = value_of_short(is_unsigned ? (int128)load64(at) : (int64_t)load64(at), FORM_DECIMAL);
  } else if (!size || is_escaped) {
    size = 0;
    *field = value_of_form(FORM_NULL);
  } else if (coding == FIELD_SIZED_BYTES) {
    head = *at == FIELD_LONG_BYTES ? 3 : 1;
    size = head == 1 ? *at : load16(at + 1);
    *field = value_of_bytes(at + head, size);
  } else {
    head = *at & FIELD_HAS_PLACES ? 2 : 1;
    size = *at & ~FIELD_HAS_PLACES;
    if (size > sizeof(int128) || head + size > key->size)
      return false;
    int exponent = head == 2 ? -at[1] : 0;
    *field = value_of_decimal(unzigzag(load_low_bytes(at + head, (unsigned)size)), exponent, room);
  }
  if (head + size > key->size)
    return false;
  *key = (struct long_key){at + head + size, (uint32_t)(key->size - head - size)};
  return true;
}

#endif
