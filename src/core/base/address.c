#include "core/base/address.h"

#include <arpa/inet.h>
#include <stdio.h>

bool address_is_loopback(const ask_address *address) {
  static const uint8_t loopback6[16] = {[15] = 1};
  return address->kind == ADDRESS_IPV4
             ? address->ip[0] == 127
             : address->kind == ADDRESS_IPV6 && !memcmp(address->ip, loopback6, sizeof loopback6);
}

bool address_is_wildcard(const ask_address *address) {
  return (load64(address->ip) | load64(address->ip + 8)) == 0;
}

ask_address address_told_by(ask_address address, const ask_address *peer) {
  if (!address_is_loopback(&address) || peer->kind == ADDRESS_LOCAL || address_is_loopback(peer))
    return address;
  ask_address there = *peer;
  there.port = address.port;
  return there;
}

struct address_text address_show(const ask_address *address) {
  struct address_text shown = {"this process"};
  if (address->kind < ADDRESS_IPV4)
    return shown;
  bool is_ipv6 = address->kind == ADDRESS_IPV6;
  char host[INET6_ADDRSTRLEN];
  inet_ntop(is_ipv6 ? AF_INET6 : AF_INET, address->ip, host, sizeof host);
  snprintf(shown.text, sizeof shown.text, is_ipv6 ? "[%s]:%u" : "%s:%u", host, address->port);
  return shown;
}

struct endpoint endpoint_at(const ask_address *address) {
  struct endpoint endpoint = {.count = address->kind != ADDRESS_NONE, .addresses = {*address}};
  memcpy(endpoint.name, address_show(address).text, sizeof(struct address_text));
  return endpoint;
}

void endpoint_describe(char *out, size_t capacity, const struct endpoint *endpoint,
                       const ask_address *address) {
  struct address_text shown = address_show(address);
  if (!endpoint->count || strcmp(shown.text, endpoint->name) == 0)
    snprintf(out, capacity, "%s", shown.text);
  else
    snprintf(out, capacity, "%s (%s)", endpoint->name, shown.text);
}
