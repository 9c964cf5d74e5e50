/* Addresses as values: the core compares and prints them, and its host gives them meaning. */
#ifndef ASK_BASE_ADDRESS_H
#define ASK_BASE_ADDRESS_H

#include "core/base/base.h"

#include <ask/backend.h>

enum address_kind { ADDRESS_NONE = 0, ADDRESS_LOCAL = 1, ADDRESS_IPV4 = 4, ADDRESS_IPV6 = 6 };

#define LOCAL_ADDRESS ((ask_address){.kind = ADDRESS_LOCAL})

enum { MAX_ADDRESSES = 4, ENDPOINT_NAME_SIZE = 272 };

/* What a HOST:PORT resolved to. With no address, it is this node. A host name that has not
 * resolved yet has one address, of no kind. */
struct endpoint {
  char name[ENDPOINT_NAME_SIZE];
  bool has_host_name; /* So its addresses may change. */
  size_t count;
  ask_address addresses[MAX_ADDRESSES];
};

struct address_text {
  char text[64];
};

static inline bool address_equal(const ask_address *a, const ask_address *b) {
  return memcmp(a, b, sizeof *a) == 0;
}

static inline bool endpoint_is_unresolved(const struct endpoint *endpoint) {
  return endpoint->count && endpoint->addresses[0].kind == ADDRESS_NONE;
}

/* It has no address if that is of no kind. */
struct endpoint endpoint_at(const ask_address *address);

bool address_is_loopback(const ask_address *address);
bool address_is_wildcard(const ask_address *address);
/* An address that a peer has named, for use here: its loopback is its own host, and not this one.
 */
ask_address address_told_by(ask_address address, const ask_address *peer);
struct address_text address_show(const ask_address *address);
/* The name as given, and the address too where that says more. */
void endpoint_describe(char *out, size_t capacity, const struct endpoint *endpoint,
                       const ask_address *address);

#endif
