/* A peer names its own timeout, which sets how often a switch pings it and how long it is kept. */
#include "core/group/coordinator/leaf.h"
#include "fuzz/network.h"

#include <criterion/criterion.h>

enum { ROOT, LEAF };

static uint64_t timeout_granted(size_t host_number, struct message opening) {
  struct network network;
  network_open(&network, MIN_FRAME_LIMIT, 1 << ROOT | 1 << LEAF, (struct user_kernels){0});
  struct leaf leaf;
  leaf_start(
      &leaf, &network.hosts[LEAF]->roles.controller, network.kernels,
      &(struct endpoint){"root:7000", .count = 1, .addresses = {network.hosts[ROOT]->address}});
  struct host *host = network.hosts[host_number];
  struct end *end = host_accept(host, &network.hosts[HOSTS - 1]->address, host);
  uint8_t bytes[MAX_MESSAGE_SIZE];
  opening.session = 1;
  end_receive(end, bytes, message_encode(bytes, &opening));
  cr_assert(end->link && end->link->sessions);
  uint64_t timeout = end->link->sessions->timeout;
  /* A leaf's own session with the root is paced by the same number. */
  network_deliver_messages(&network);
  cr_expect_geq(network.next_timer - network.now, MILLISECOND);
  network_close(&network);
  return timeout;
}

static struct message entry_with(uint64_t timeout) {
  return (struct message){
      .type = MESSAGE_ENTER,
      .enter = {"group", .ranks = 2, .timeout = timeout, .join_timeout = timeout}};
}

Test(peer_timeout, a_root_and_a_leaf_bound_a_ranks_alike) {
  for (size_t host = ROOT; host <= LEAF; host++) {
    cr_expect_eq(timeout_granted(host, entry_with(0)), 10 * MILLISECOND);
    cr_expect_eq(timeout_granted(host, entry_with(24)), 10 * MILLISECOND);
    cr_expect_eq(timeout_granted(host, entry_with(5 * SECOND)), 5 * SECOND);
    cr_expect_eq(timeout_granted(host, entry_with(UINT64_C(1) << 59)), 86400 * SECOND);
  }
}
