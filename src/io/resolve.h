/* From HOST:PORT, or [IPV6]:PORT, to addresses. */
#ifndef ASK_IO_RESOLVE_H
#define ASK_IO_RESOLVE_H

#include "io/net.h"

enum address_use { TO_CONNECT, TO_LISTEN };

/* For a name, it waits for the system's resolver, up to the timeout. */
int endpoint_resolve(struct endpoint *endpoint, const char *text, size_t size, enum address_use use,
                     uint64_t timeout, struct failure *failure);

#endif
