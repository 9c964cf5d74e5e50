#include "address.h"

#include <arpa/inet.h>
#include <ifaddrs.h>
#include <linux/if.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

enum { MOST_ADDRESSES = 32, ANY_PORT = 9 };

/* How an address of rank 0's looks from another rank, worst first. */
enum reach { UNREACHABLE, ROUTED, ON_LINK };

union address {
  struct sockaddr any;
  struct sockaddr_in v4;
  struct sockaddr_in6 v6;
};

struct interfaces {
  union address addresses[MOST_ADDRESSES], masks[MOST_ADDRESSES];
  int count;
};

static size_t size_of(int family) {
  return family == AF_INET ? sizeof(struct sockaddr_in) : sizeof(struct sockaddr_in6);
}

static const unsigned char *ip_of(const union address *address, int family) {
  return family == AF_INET ? (const void *)&address->v4.sin_addr : &address->v6.sin6_addr;
}

static void add_interfaces(struct interfaces *own, const struct ifaddrs *each, int family) {
  for (; each && own->count < MOST_ADDRESSES; each = each->ifa_next) {
    if (!each->ifa_addr || each->ifa_addr->sa_family != family ||
        (each->ifa_flags & (IFF_LOWER_UP | IFF_LOOPBACK)) != IFF_LOWER_UP)
      continue;
    union address *address = memcpy(&own->addresses[own->count], each->ifa_addr, size_of(family));
    memcpy(&own->masks[own->count], each->ifa_netmask, size_of(family));
    own->count += family == AF_INET || !IN6_IS_ADDR_LINKLOCAL(&address->v6.sin6_addr);
  }
}

static void list_interfaces(struct interfaces *own) {
  struct ifaddrs *all;
  if (getifaddrs(&all) != 0)
    return;
  add_interfaces(own, all, AF_INET);
  add_interfaces(own, all, AF_INET6);
  freeifaddrs(all);
}

/* Connecting a datagram socket only consults the routes. */
static bool has_route(union address to) {
  to.v4.sin_port = htons(ANY_PORT); /* Both families have it in one place. */
  int fd = socket(to.any.sa_family, SOCK_DGRAM | SOCK_CLOEXEC, 0);
  if (fd < 0)
    return false;
  bool is_routed = connect(fd, &to.any, size_of(to.any.sa_family)) == 0;
  close(fd);
  return is_routed;
}

static enum reach reach_of(const union address *far, const struct interfaces *own) {
  int family = far->any.sa_family;
  size_t size = family == AF_INET ? sizeof(struct in_addr) : sizeof(struct in6_addr);
  enum reach reach = has_route(*far) ? ROUTED : UNREACHABLE;
  for (int i = 0; i < own->count; i++) {
    if (own->addresses[i].any.sa_family != family)
      continue;
    const unsigned char *theirs = ip_of(far, family), *ours = ip_of(&own->addresses[i], family);
    /* Such as a bridge for containers, which has one address on every host. */
    if (memcmp(theirs, ours, size) == 0)
      return UNREACHABLE;
    unsigned differences = 0;
    for (size_t at = 0; at < size; at++)
      differences |= (theirs[at] ^ ours[at]) & ip_of(&own->masks[i], family)[at];
    if (!differences)
      reach = ON_LINK;
  }
  return reach;
}

void address_choose(MPI_Comm comm, bool is_on_host_of_rank_0, char host[ADDRESS_SIZE]) {
  struct interfaces own = {0};
  list_interfaces(&own);
  struct interfaces offered = own;
  PMPI_Bcast(&offered, sizeof offered, MPI_BYTE, 0, comm);
  int reaches[MOST_ADDRESSES] = {0}, best = 0;
  for (int i = 0; i < offered.count; i++)
    reaches[i] = is_on_host_of_rank_0 ? ON_LINK : (int)reach_of(&offered.addresses[i], &own);
  PMPI_Allreduce(MPI_IN_PLACE, reaches, MOST_ADDRESSES, MPI_INT, MPI_MIN, comm);
  for (int i = 0; i < offered.count; i++)
    best = reaches[i] > reaches[best] ? i : best;
  int family = offered.addresses[best].any.sa_family;
  char ip[INET6_ADDRSTRLEN];
  host[0] = '\0';
  if (reaches[best] && inet_ntop(family, ip_of(&offered.addresses[best], family), ip, sizeof ip))
    snprintf(host, ADDRESS_SIZE, family == AF_INET ? "%s" : "[%s]", ip);
}
