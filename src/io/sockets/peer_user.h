/* Without a secret, the kernel's word on who owns the other end of a TCP connection. */
#ifndef ASK_IO_SOCKETS_PEER_USER_H
#define ASK_IO_SOCKETS_PEER_USER_H

#include "core/base/failure.h"

#define HOW_TO_MEET_OTHERS                                                                         \
  "without a key, only processes of one user on one host meet: set ASK_KEY_FILE on both sides to " \
  "a file from `ask keygen`, or pass --insecure (ASK_INSECURE=1) on both"

/* ASK_OK if both ends belong to one user. ASK_ERROR_REFUSED if they do not, or if the system does
 * not say; ASK_ERROR_PEER if another connection may fare better; ASK_AGAIN, with no failure, if the
 * peer has closed its end. Call it after bytes have come from the peer: a socket has no owner until
 * it is accepted. */
int peer_user_check(int fd, struct failure *failure);

#endif
