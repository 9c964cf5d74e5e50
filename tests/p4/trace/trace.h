/* A trace is text: a line for each call on a backend, and for each frame that went in or out. */
#ifndef ASK_TESTS_TRACE_H
#define ASK_TESTS_TRACE_H

#include <ask/backend.h>
#include <inttypes.h>
#include <stdio.h>

#define LEASE_LINE "lease %u token %" PRIx64 " cells %u\n"
#define RELEASE_LINE "release %u\n"
#define GRANT_LINE "grant %u token %" PRIx64 " lease %u\n"
#define REVOKE_LINE "revoke %u\n"

static inline void write_frames(FILE *trace, const char *way, const ask_frame *frames,
                                size_t count) {
  for (const ask_frame *frame = frames; frame < frames + count; frame++) {
    fprintf(trace, "%s ", way);
    for (size_t at = 0; at < frame->size; at++)
      fprintf(trace, "%02x", frame->data[at]);
    fputc('\n', trace);
  }
}

#endif
