/* The fields of control messages, to bytes and back. */
#ifndef ASK_WIRE_MESSAGES_CODEC_H
#define ASK_WIRE_MESSAGES_CODEC_H

#include "core/base/address.h"
#include "core/wire/sketch.h"

/* One description of each message serves both directions, through one bounds check. */
struct codec {
  const uint8_t *in;
  uint8_t *out;
  size_t at, size;
  bool failed;
};

static inline void code_bytes(struct codec *codec, void *bytes, size_t size) {
  codec->failed |= size > codec->size - codec->at;
  if (codec->failed)
    return;
  if (codec->out)
    memcpy(codec->out + codec->at, bytes, size);
  else
    memcpy(bytes, codec->in + codec->at, size);
  codec->at += size;
}

static inline void code_integer(struct codec *codec, void *integer, size_t size) {
  uint8_t *little = integer;
  for (size_t i = size; i > 0; i--)
    code_bytes(codec, &little[i - 1], 1);
}

#define CODE(field) code_integer(codec, &(field), sizeof(field))
#define CODE_TEXT(field) code_text(codec, field, sizeof(field))

static inline void code_flag(struct codec *codec, bool *flag) {
  uint8_t byte = *flag;
  CODE(byte);
  *flag = byte != 0;
}

static inline void code_text(struct codec *codec, char *text, size_t capacity) {
  uint16_t size = (uint16_t)strlen(text);
  CODE(size);
  codec->failed |= size >= capacity;
  code_bytes(codec, text, size);
}

static inline void code_address(struct codec *codec, ask_address *address) {
  CODE(address->kind);
  CODE(address->port);
  code_bytes(codec, address->ip, sizeof address->ip);
  codec->failed |= address->kind > ADDRESS_LOCAL && address->kind != ADDRESS_IPV4 &&
                   address->kind != ADDRESS_IPV6;
}

static inline void code_schema(struct codec *codec, struct schema *schema, ask_op lowest) {
  CODE(schema->words);
  codec->failed |= !schema->words || schema->words > MAX_WORDS;
  code_flag(codec, &schema->is_table);
  for (size_t i = 0; i < schema->words && !codec->failed; i++) {
    CODE(schema->ops[i]);
    codec->failed |= schema->ops[i] < lowest || schema->ops[i] > OP_DISTINCT;
  }
  codec->failed = codec->failed || (schema_has_sketches(schema) && !schema_suits_sketches(schema));
}

#endif
