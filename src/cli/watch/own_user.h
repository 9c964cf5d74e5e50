/* The library's test of a peer without a secret. Apart, since its failures are not the command's.
 */
#ifndef ASK_CLI_WATCH_OWN_USER_H
#define ASK_CLI_WATCH_OWN_USER_H

#include <stdbool.h>

/* Whether the other end of a TCP connection is a process of this user on this host. */
bool peer_is_own_user(int fd);

#endif
