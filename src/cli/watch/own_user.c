#include "cli/watch/own_user.h"

#include "io/sockets/peer_user.h"

bool peer_is_own_user(int fd) {
  return peer_user_check(fd, &(struct failure){0}) == ASK_OK;
}
