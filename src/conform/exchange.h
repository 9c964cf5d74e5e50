/* One frame through both of a trial's switches. */
#ifndef ASK_CONFORM_EXCHANGE_H
#define ASK_CONFORM_EXCHANGE_H

#include "conform/trial.h"

#define UNREACHED_EPOCH UINT32_MAX

/* From now on, frames with this token count as answers. */
void trial_listen(struct trial *trial, uint64_t token);
/* Forgets all tokens, and with them any answer that is still on its way. */
void trial_stop_listening(struct trial *trial);
/* Sends a frame to both switches, and compares what comes out. */
void trial_exchange(struct trial *trial, struct header header, const uint8_t *body, size_t size);
/* An attach or a probe of that size in all. */
void trial_probe(struct trial *trial, struct header header, size_t size);

#endif
