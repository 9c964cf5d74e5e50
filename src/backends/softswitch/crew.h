/* Threads that share a batch of work with their caller. */
#ifndef ASK_SOFTSWITCH_CREW_H
#define ASK_SOFTSWITCH_CREW_H

#include <stddef.h>

struct crew;

/* `threads` counts the caller's. NULL if the system refuses. */
struct crew *crew_start(unsigned threads);
/* Accepts NULL. */
void crew_stop(struct crew *crew);
/* Calls work(user, i) for each i below `count`, and returns when all have. */
void crew_run(struct crew *crew, size_t count, void (*work)(void *user, size_t index), void *user);

#endif
