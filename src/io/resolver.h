/* The lookups that a loop has under way for its node. All who dial one name share one. */
#ifndef ASK_IO_RESOLVER_H
#define ASK_IO_RESOLVER_H

#include "io/loop.h"

/* For the node, as node_host's resolve. */
int resolver_ask(void *user, struct endpoint *endpoint, struct failure *failure);
void resolver_free(struct loop *loop);

#endif
