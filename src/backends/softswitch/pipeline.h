/* The switch's program in software: frames in, frames out. One thread runs a pipeline at a time, so
 * a frame meets the registers whole, as it would in hardware. A switch may have several. The first
 * takes the leases' frames, and each has channels of its own and its own part of their leases. */
#ifndef ASK_SOFTSWITCH_PIPELINE_H
#define ASK_SOFTSWITCH_PIPELINE_H

#include "backends/softswitch/arrays.h"
#include "core/wire/frame_builder.h"

#include <pthread.h>

enum { PIPELINE_LEASES = 1024, PIPELINE_CHANNELS = 16384 };

struct pipeline_lease {
  ask_lease terms;
  uint32_t epoch; /* Its low bit picks the copy that rows go into. */
  ask_address receiver;
  struct arrays copies[2];
  struct pipeline *pipeline;
  struct pipeline_lease *next_part;
};

struct pipeline_channel {
  uint64_t generation;
  struct pipeline_lease *lease;
  ask_address sender;
  size_t frame_limit; /* The largest that the sender has sent. */
  uint32_t first_seq, max_seq, window;
  struct recent_acks recent;
  uint64_t *seen; /* These two have a bit and a word for each row of the window. */
  uint32_t *bitmaps;
};

struct pipeline {
  pthread_mutex_t lock; /* Held while it runs, against the first pipeline and the controller. */
  struct frame_builder onward, back; /* To receivers, and to senders. */
  struct pipeline_lease *leases[PIPELINE_LEASES];
  struct pipeline_channel *channels[PIPELINE_CHANNELS];
};

void pipeline_process(struct pipeline *pipeline, const ask_frame *frames, size_t count);

#endif
