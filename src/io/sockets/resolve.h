/* From HOST:PORT, or [IPV6]:PORT, to addresses. */
#ifndef ASK_IO_SOCKETS_RESOLVE_H
#define ASK_IO_SOCKETS_RESOLVE_H

#include "io/system/net.h"

enum address_use { TO_CONNECT, TO_LISTEN };

/* For a peer to dial. It never waits: a name is left for the dial to look up. */
int endpoint_parse(struct endpoint *endpoint, const char *text, size_t size,
                   struct failure *failure);
/* For a name, it waits for one answer of the system's resolver, up to the timeout. */
int endpoint_resolve(struct endpoint *endpoint, const char *text, size_t size, enum address_use use,
                     uint64_t timeout, struct failure *failure);
/* The same, but a name that does not resolve is tried again until the timeout. */
int endpoint_await(struct endpoint *endpoint, const char *text, enum address_use use,
                   uint64_t timeout, struct failure *failure);

struct lookup_answer {
  struct failure failure;
  struct endpoint endpoint;
};

/* getaddrinfo() has no deadline, so it gets a thread, which may outlive the caller's interest.
 * Returns a descriptor that becomes readable with the answer, or -1. */
int lookup_start(const char *name, enum address_use use, struct failure *failure);
void lookup_read(int fd, struct lookup_answer *answer);

#endif
