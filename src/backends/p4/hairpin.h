/* Takes frames that reached the controller without crossing the device there and back. Only a few
 * are under way at once, so that the device always has room for a heartbeat. */
#ifndef ASK_P4_HAIRPIN_H
#define ASK_P4_HAIRPIN_H

#include "backends/p4/jobs.h"
#include "core/wire/frame_queue.h"

struct hairpin {
  struct line *line;
  struct jobs *jobs;
  struct waiting_frame *waiting;
  size_t waiting_count;
  size_t under_way;
  /* A frame may never return. Once the fence does, none that was sent before it is under way. */
  struct request fence;
  size_t sent_since_fence;
  struct frame_queue returned;
};

/* When too many wait, it drops the frame, as a network may. */
void hairpin_add(struct hairpin *self, const ask_frame *raw);
void hairpin_step(struct hairpin *self);
/* For line_read(). Puts the frame into `returned`, with its destination. */
void hairpin_on_frame(void *hairpin, uint8_t *data, size_t size);
void hairpin_free(struct hairpin *self);

#endif
