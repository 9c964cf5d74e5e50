/* Fields that messages, checkpoints and the state file have in common. Since that file is a stored
 * format, their encodings must not change. */
#ifndef ASK_WIRE_MESSAGES_FIELDS_H
#define ASK_WIRE_MESSAGES_FIELDS_H

#include "core/wire/column_type.h"
#include "core/wire/messages/codec.h"

/* Decoding leaves these bytes where they are. */
struct borrowed {
  const void *bytes;
  uint32_t size;
};

/* Seven bits a byte, lowest first. */
void code_small(struct codec *codec, uint64_t *number);
/* From DAWN to DUSK, in zigzag. */
void code_time(struct codec *codec, int64_t *time);
/* Up to LONGEST_WINDOW. */
void code_duration(struct codec *codec, int64_t *duration);
void code_borrowed(struct codec *codec, struct borrowed *field, size_t most);
void code_types(struct codec *codec, struct column_types *types);

#endif
