/* Where the other ranks reach a rank: at the port that it listens on, and at the IP address that
 * its switch sees. */
#ifndef ASK_GROUP_RANK_ADDRESS_H
#define ASK_GROUP_RANK_ADDRESS_H

#include "core/net/link.h"

/* For the side that dialled the link. A rank in the coordinator's process needs no port. */
static inline ask_address address_to_tell(const struct link *link, struct failure *failure) {
  struct node *node = link->node;
  return link_is_local(link)
             ? (ask_address){0}
             : (ask_address){.port = node->host->listen(node->user, link->connection, failure)};
}

/* For the side that accepted it. A leaf may have seen the rank already. */
static inline ask_address address_as_seen(ask_address told, const struct link *link) {
  ask_address seen = link->peer;
  seen.port = told.port;
  return told.kind == ADDRESS_NONE ? seen : told;
}

/* Ranks in the coordinator's process are at the other end of the link that leads there. */
static inline ask_address address_from_afar(ask_address address, const struct link *link) {
  return address.kind == ADDRESS_LOCAL ? link->peer : address;
}

#endif
