/* Control messages drawn from the input: mostly well formed, and often what the task expects. */
#ifndef ASK_TESTS_FUZZ_MESSAGES_H
#define ASK_TESTS_FUZZ_MESSAGES_H

#include "core/wire/messages/message.h"
#include "fuzz/input.h"

/* Returns the size. */
size_t take_message(struct input *input, uint8_t out[MAX_MESSAGE_SIZE]);
/* What decodes must encode to bytes that decode to the same. */
void require_round_trip(const uint8_t *data, size_t size);

#endif
