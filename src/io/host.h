/* Joins a loop's node to its ports, connections, listeners and lookups. */
#ifndef ASK_IO_HOST_H
#define ASK_IO_HOST_H

#include "io/loop.h"

/* Needs `log`, `io`, `secret` and `insecure` set, and the rest zero. Close it even if this fails.
 */
int host_open(struct loop *loop, ask_log_level log_level, struct failure *failure);
/* Waits a little for the last control messages to leave. */
void host_close(struct loop *loop);

#endif
