#include "cli/input/input.h"
#include "cli/system.h"

#include <inttypes.h>
#include <stdlib.h>

#define XXH_INLINE_ALL
#include <xxhash.h>

struct sequence {
  struct input input;
  struct input_options options;
  size_t opened; /* Of the paths. */
  struct reader *reader;
  uint64_t offset; /* Of all chunks so far, with their headers. */
  XXH3_state_t *hash;
  struct batch_position resumed;
};

static bool refuse_other_input(struct failure *failure) {
  return FAIL(failure, "cannot resume: the input is not the same as when this id last ran; give it "
                       "the same input, or start the receiver again");
}

/* Empties a chunk that an earlier run has sent. */
static bool pass_if_sent(struct sequence *self, const uint8_t *buffer, struct chunk *chunk,
                         struct failure *failure) {
  size_t size = (size_t)(chunk->data - buffer) + chunk->size;
  bool was_sent = self->offset < self->resumed.offset;
  XXH3_64bits_update(self->hash, buffer, size);
  self->offset += size;
  if (was_sent && self->offset >= self->resumed.offset) {
    if (self->offset > self->resumed.offset || XXH3_64bits_digest(self->hash) != self->resumed.hash)
      return refuse_other_input(failure);
    failure_set(failure, "resuming %s at line %" PRIu64, chunk->file,
                reader_place(self->reader).line);
    say_without_waiting("ask: note: ", failure->text);
  }
  chunk->size = was_sent ? 0 : chunk->size;
  return true;
}

static enum read_result next(struct input *input, const struct tools *tools, struct chunk *chunk,
                             struct failure *failure) {
  struct sequence *self = (struct sequence *)input;
  uint64_t unseen = self->offset < self->resumed.offset ? self->resumed.offset - self->offset : 0;
  while (self->reader || self->opened < self->options.path_count) {
    if (!self->reader) {
      const char *path = self->options.paths[self->opened++];
      self->reader = reader_open(self->options.reading, path, path, source_name(path), failure);
      if (!self->reader)
        return READ_FAILED;
    }
    enum read_result result =
        reader_next(self->reader, tools, unseen ? unseen : UINT64_MAX, chunk, failure);
    if (result == READ_CUT || (result == READ_CHUNK && self->options.position &&
                               !pass_if_sent(self, tools->buffer, chunk, failure)))
      return READ_FAILED;
    if (result != READ_END)
      return result;
    reader_close(self->reader);
    self->reader = NULL;
  }
  return !unseen || refuse_other_input(failure) ? READ_END : READ_FAILED;
}

static bool look(struct input *input, const struct tools *tools, struct failure *failure) {
  (void)input, (void)tools, (void)failure;
  return true;
}

static bool report(struct input *input, ask_progress *progress, struct failure *failure) {
  (void)failure;
  struct sequence *self = (struct sequence *)input;
  if (self->opened < self->options.path_count ||
      (self->reader && S_ISREG(reader_source(self->reader)->status.st_mode)))
    progress->pace = ASK_PACE_UNORDERED;
  if (self->options.position && self->offset > self->resumed.offset)
    position_of_batch(self->options.position,
                      &(struct batch_position){self->offset, XXH3_64bits_digest(self->hash),
                                               self->options.reading->parsed});
  return true;
}

static void close_sequence(struct input *input) {
  struct sequence *self = (struct sequence *)input;
  reader_close(self->reader);
  XXH3_freeState(self->hash);
  free(self);
}

struct input *sequence_open(const struct input_options *options, struct failure *failure) {
  struct batch_position resumed = {0};
  if (options->position && !position_read_batch(options->position, &resumed, failure))
    return NULL;
  options->reading->parsed = resumed.parsed;
  struct sequence *self = malloc(sizeof *self);
  XXH3_state_t *hash = self ? XXH3_createState() : NULL;
  if (!hash) {
    free(self);
    failure_set(failure, "out of memory for the input's buffers");
    return NULL;
  }
  XXH3_64bits_reset(hash);
  *self = (struct sequence){
      {look, next, report, close_sequence}, *options, .hash = hash, .resumed = resumed};
  return &self->input;
}
