#include "io/system/net.h"

#include <errno.h>
#include <stdio.h>
#include <unistd.h>

enum { UDP_HEADER = 8, IPV4_HEADER = 20, IPV6_HEADER = 40 };

socklen_t address_to_system(union socket_address *out, const ask_address *address, int family) {
  memset(out, 0, sizeof *out);
  out->any.sa_family = (sa_family_t)family;
  if (family == AF_INET) {
    out->v4.sin_port = htons(address->port);
    memcpy(&out->v4.sin_addr, address->ip, 4);
    return sizeof out->v4;
  }
  out->v6.sin6_port = htons(address->port);
  out->v6.sin6_scope_id = address->scope;
  uint8_t *ip = out->v6.sin6_addr.s6_addr;
  if (address->kind == ADDRESS_IPV6) {
    memcpy(ip, address->ip, 16);
  } else {
    ip[10] = ip[11] = 0xFF;
    memcpy(ip + 12, address->ip, 4);
  }
  return sizeof out->v6;
}

ask_address address_from_system(const union socket_address *address) {
  ask_address out = {.kind = ADDRESS_IPV4, .port = ntohs(address->v4.sin_port)};
  if (address->any.sa_family == AF_INET) {
    memcpy(out.ip, &address->v4.sin_addr, 4);
  } else if (IN6_IS_ADDR_V4MAPPED(&address->v6.sin6_addr)) {
    memcpy(out.ip, address->v6.sin6_addr.s6_addr + 12, 4);
  } else {
    out.kind = ADDRESS_IPV6;
    out.scope = address->v6.sin6_scope_id;
    memcpy(out.ip, &address->v6.sin6_addr, 16);
  }
  return out;
}

ask_address loopback_of_kind(uint8_t kind) {
  return kind == ADDRESS_IPV6 ? (ask_address){.kind = kind, .ip = {[15] = 1}}
                              : (ask_address){.kind = kind, .ip = {127, 0, 0, 1}};
}

ask_address socket_local_address(int fd) {
  union socket_address address = {.v6 = {0}};
  getsockname(fd, &address.any, &(socklen_t){sizeof address});
  return address_from_system(&address);
}

/* Connecting a UDP socket sends nothing, and makes the kernel look up the route. */
struct route_facts route_to(const ask_address *address) {
  struct route_facts facts = {0};
  int family = family_of(address), mtu = 0;
  int fd = socket(family, SOCK_DGRAM | SOCK_CLOEXEC, 0);
  if (fd < 0)
    return facts;
  union socket_address to;
  bool is_ipv6 = family == AF_INET6;
  if (connect(fd, &to.any, address_to_system(&to, address, family)) == 0 &&
      getsockopt(fd, is_ipv6 ? IPPROTO_IPV6 : IPPROTO_IP, is_ipv6 ? IPV6_MTU : IP_MTU, &mtu,
                 &(socklen_t){sizeof mtu}) == 0) {
    facts.frame_limit = (size_t)mtu - UDP_HEADER - (is_ipv6 ? IPV6_HEADER : IPV4_HEADER);
    facts.is_this_host = address_is_loopback(address) ||
                         !memcmp(socket_local_address(fd).ip, address->ip, sizeof address->ip);
  }
  close(fd);
  return facts;
}

void socket_set_option(int fd, int level, int name, int value) {
  setsockopt(fd, level, name, &value, sizeof value);
}

struct error_text error_show(int error) {
  struct error_text shown;
  errno = error;
  snprintf(shown.text, sizeof shown.text, "%m");
  return shown;
}
