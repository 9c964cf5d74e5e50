#include "core/wire/messages/checkpoint.h"

void code_claim(struct codec *codec, struct claim *claim) {
  CODE(claim->pace);
  code_time(codec, &claim->passed);
  code_time(codec, &claim->passed_for_sure);
  code_small(codec, &claim->next_within);
  codec->failed |= claim->pace > ASK_PACE_UNORDERED || claim->next_within > LONGEST_WINDOW;
}

void code_counts(struct codec *codec, struct sender_counts *counts) {
  CODE(counts->digest);
  code_small(codec, &counts->tuples_in);
  code_small(codec, &counts->tuples_sent);
  code_small(codec, &counts->late);
  code_small(codec, &counts->bad);
  code_small(codec, &counts->gaps);
}

void checkpoint_outdate(struct block *block) {
  block->bytes[0] = MAX(block->bytes[0], ASK_PACE_BEHIND);
}

static void code_checkpoint(struct codec *codec, struct checkpoint *checkpoint) {
  code_claim(codec, &checkpoint->claim);
  code_counts(codec, &checkpoint->counts);
  code_flag(codec, &checkpoint->is_last);
  code_flag(codec, &checkpoint->is_stopping);
  code_borrowed(codec, &checkpoint->position, ASK_MAX_POSITION_SIZE);
  code_types(codec, &checkpoint->types);
  CODE_TEXT(checkpoint->declared);
  /* No digest covers a position. The pace is left out, since it may yet change. */
  const uint8_t *bytes = codec->out ? codec->out : codec->in;
  uint32_t expected = codec->failed ? 0 : (uint32_t)key_fingerprint(bytes + 1, codec->at - 1);
  uint32_t check = expected;
  CODE(check);
  codec->failed |= check != expected;
}

struct block *checkpoint_encode(const struct checkpoint *checkpoint) {
  uint8_t bytes[MOST_CHECKPOINT_SIZE];
  struct checkpoint copy = *checkpoint;
  struct codec codec = {.out = bytes, .size = sizeof bytes};
  code_checkpoint(&codec, &copy);
  struct block *block = block_new(BLOCK_MESSAGE, codec.at);
  if (block)
    memcpy(block->bytes, bytes, block->size = (uint32_t)codec.at);
  return block;
}

bool checkpoint_decode(struct checkpoint *checkpoint, const struct block *block) {
  memset(checkpoint, 0, sizeof *checkpoint);
  struct codec codec = {.in = block->bytes, .size = block->size};
  code_checkpoint(&codec, checkpoint);
  return !codec.failed && codec.at == codec.size;
}
