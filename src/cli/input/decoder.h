/* Undoes gzip and zstd. */
#ifndef ASK_CLI_INPUT_DECODER_H
#define ASK_CLI_INPUT_DECODER_H

#include "cli/failure.h"
#include "cli/format.h"

/* Gives some more compressed bytes, or none at the end. */
typedef bool byte_reader(void *user, void *buffer, size_t capacity, size_t *size,
                         struct failure *failure);

/* NULL without memory. */
struct decoder *decoder_open(enum compression compression, byte_reader *read, void *user);
void decoder_close(struct decoder *self);

/* As a byte_reader. Input that ends too soon is a failure. */
bool decoder_read(struct decoder *self, void *buffer, size_t capacity, size_t *size,
                  struct failure *failure);

#endif
