/* Between the core's addresses and the system's. */
#ifndef ASK_IO_SYSTEM_NET_H
#define ASK_IO_SYSTEM_NET_H

#include "core/base/address.h"
#include "core/base/failure.h"

#include <netinet/in.h>
#include <sys/socket.h>

union socket_address {
  struct sockaddr any;
  struct sockaddr_in v4;
  struct sockaddr_in6 v6;
};

static inline int family_of(const ask_address *address) {
  return address->kind == ADDRESS_IPV6 ? AF_INET6 : AF_INET;
}

/* For a socket of that family; an IPv6 socket gets an IPv4 address in its mapped form. */
socklen_t address_to_system(union socket_address *out, const ask_address *address, int family);
ask_address address_from_system(const union socket_address *address);
ask_address loopback_of_kind(uint8_t kind);
ask_address socket_local_address(int fd);

struct route_facts {
  size_t frame_limit; /* 0 where there is no route. */
  bool is_this_host;
};

struct route_facts route_to(const ask_address *address);
void socket_set_option(int fd, int level, int name, int value);

struct error_text {
  char text[96];
};

struct error_text error_show(int error);

#endif
