#include "core/wire/messages/fields.h"

#include "core/wire/window_key.h"

void code_small(struct codec *codec, uint64_t *number) {
  uint64_t left = *number, read = 0;
  uint8_t byte = 0x80;
  for (unsigned shift = 0; byte & 0x80 && !codec->failed; shift += 7, left >>= 7) {
    byte = (uint8_t)((left & 0x7F) | (left > 0x7F) << 7);
    CODE(byte);
    read |= (uint64_t)(byte & 0x7F) << shift;
    codec->failed |= (shift && !byte) || (shift == 63 && byte > 1);
  }
  *number = read;
}

void code_time(struct codec *codec, int64_t *time) {
  uint64_t encoded = (uint64_t)zigzag(MIN(MAX(*time, DAWN), DUSK));
  code_small(codec, &encoded);
  *time = (int64_t)unzigzag(encoded);
  codec->failed |= *time < DAWN || *time > DUSK;
}

void code_duration(struct codec *codec, int64_t *duration) {
  code_small(codec, (uint64_t *)duration);
  codec->failed |= (uint64_t)*duration > LONGEST_WINDOW;
}

void code_borrowed(struct codec *codec, struct borrowed *field, size_t most) {
  uint64_t size = field->size;
  code_small(codec, &size);
  codec->failed |= size > MIN(most, codec->size - codec->at);
  if (codec->failed || !size)
    return;
  if (codec->out)
    memcpy(codec->out + codec->at, field->bytes, size);
  else
    *field = (struct borrowed){codec->in + codec->at, (uint32_t)size};
  codec->at += size;
}

void code_types(struct codec *codec, struct column_types *types) {
  uint8_t count = MAX_INPUTS;
  while (count && !types->of[count - 1].kind)
    count--;
  CODE(count);
  codec->failed |= count > MAX_INPUTS;
  for (size_t i = 0; i < count && !codec->failed; i++) {
    CODE(types->of[i].kind);
    CODE(types->of[i].scale);
    codec->failed |= !column_type_is_valid(types->of[i]) || (i + 1 == count && !types->of[i].kind);
  }
}
