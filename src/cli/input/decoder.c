#include "cli/input/decoder.h"

#include <stdlib.h>
#include <zlib.h>
#include <zstd.h>

struct decoder {
  byte_reader *read;
  void *user;
  ZSTD_DCtx *zstd; /* NULL for gzip. */
  z_stream gzip;
  bool is_whole; /* All that it has taken is. Files that were joined go on after that. */
  ZSTD_inBuffer in;
  uint8_t compressed[65536];
};

struct decoder *decoder_open(enum compression compression, byte_reader *read, void *user) {
  enum { ONLY_GZIP = 16 + MAX_WBITS };
  struct decoder *self = calloc(1, sizeof *self);
  if (!self || (compression == COMPRESSION_ZSTD ? !(self->zstd = ZSTD_createDCtx())
                                                : inflateInit2(&self->gzip, ONLY_GZIP) != Z_OK)) {
    free(self);
    return NULL;
  }
  self->read = read;
  self->user = user;
  self->in.src = self->compressed;
  return self;
}

void decoder_close(struct decoder *self) {
  if (self && self->zstd)
    ZSTD_freeDCtx(self->zstd);
  else if (self)
    inflateEnd(&self->gzip);
  free(self);
}

/* These two return the fault, or NULL. */
static const char *step_zstd(struct decoder *self, ZSTD_outBuffer *out) {
  size_t result = ZSTD_decompressStream(self->zstd, out, &self->in);
  self->is_whole = result == 0;
  return ZSTD_isError(result) ? ZSTD_getErrorName(result) : NULL;
}

static const char *step_gzip(struct decoder *self, ZSTD_outBuffer *out) {
  z_stream *stream = &self->gzip;
  if (self->is_whole)
    inflateReset(stream);
  stream->next_in = self->compressed + self->in.pos;
  stream->avail_in = (uInt)(self->in.size - self->in.pos);
  stream->next_out = out->dst;
  stream->avail_out = (uInt)out->size;
  int result = inflate(stream, Z_NO_FLUSH);
  self->in.pos = self->in.size - stream->avail_in;
  out->pos = out->size - stream->avail_out;
  self->is_whole = result == Z_STREAM_END;
  return result >= Z_OK || result == Z_BUF_ERROR ? NULL
         : stream->msg                           ? stream->msg
                                                 : zError(result);
}

bool decoder_read(struct decoder *self, void *buffer, size_t capacity, size_t *size,
                  struct failure *failure) {
  const char *name = self->zstd ? "zstd" : "gzip";
  ZSTD_outBuffer out = {buffer, capacity, 0};
  for (;;) {
    /* With no input left, it may still hold output. */
    bool has_work = self->in.pos < self->in.size || !self->is_whole;
    const char *fault = has_work ? (self->zstd ? step_zstd : step_gzip)(self, &out) : NULL;
    if (fault)
      return FAIL(failure, "the file is damaged, or is no %s: %s", name, fault);
    if ((*size = out.pos))
      return true;
    if (self->in.pos < self->in.size)
      continue;
    self->in.pos = 0;
    if (!self->read(self->user, self->compressed, sizeof self->compressed, &self->in.size, failure))
      return false;
    if (!self->in.size)
      return self->is_whole ||
             FAIL(failure, "the file is truncated: it ends within its %s data", name);
  }
}
