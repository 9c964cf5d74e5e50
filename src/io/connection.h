/* A link over TCP: a greeting each way, then messages behind a 32-bit size. */
#ifndef ASK_IO_CONNECTION_H
#define ASK_IO_CONNECTION_H

#include "io/loop.h"

struct listener; /* Only tells connections apart. */

/* For the node, as in node_host. */
void *connection_dial(void *user, struct link *link, const ask_address *to);
bool connection_send(void *user, void *handle, struct iovec head, struct iovec tail);
void connection_hold(void *user, void *handle, bool is_held);
void connection_hang_up(void *user, void *handle);

ask_address connection_local_address(const void *handle);
/* Takes over the descriptor. */
void connection_accept(struct loop *loop, int fd, const ask_address *peer,
                       const struct listener *listener);
/* Of those accepted, the ones that have no session. */
size_t connections_count_idle(const struct loop *loop);
/* Ends the oldest accepted connection that has no session, to make room for a newcomer. Returns
 * false if all are in use. */
bool connections_evict_idle(struct loop *loop);
void connections_end_from(struct loop *loop, const struct listener *listener);

#endif
