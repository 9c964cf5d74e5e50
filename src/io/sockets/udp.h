/* Frames over UDP. Frames for one destination leave as one UDP_SEGMENT batch, and arrive as one
 * through UDP_GRO. A frame that the kernel refuses for good is a lost frame. It uses
 * sendmmsg and recvmmsg, which no way of using io_uring beats in bench/tools/datagrams.c. */
#ifndef ASK_IO_SOCKETS_UDP_H
#define ASK_IO_SOCKETS_UDP_H

#include "io/sockets/local_queue.h"
#include "io/system/net.h"

enum { IDS_A_SOCKET = 32 };

/* An answer must leave from the socket and the address that its frame came to, or a firewall or a
 * NAT takes it for a stranger's. ask_address.socket says which: `id` leaves the address to the
 * kernel, and id + n means local_ips[n], which only a socket on the wildcard address has. */
struct udp_socket {
  int fd;
  int family;
  uint32_t id;              /* A multiple of IDS_A_SOCKET. */
  struct udp_socket *first; /* On its port. All use the local_ips of that one. */
  _Atomic bool is_adding_ip;
  _Atomic uint32_t last_local_ip;
  struct in6_addr local_ips[IDS_A_SOCKET];
};

struct udp {
  bool segmentation;
  bool waits_for_room; /* Its owner flushes again soon while it is backed up. */
  bool is_backed_up;   /* The last flush kept frames that a socket had no room for. */
  bool has_long_queue; /* In the kernel, from `last_socket`. */
  const struct udp_socket *last_socket;
  struct local_queue local_queue;
  struct udp_buffers *buffers;
  const ask_transport *transport; /* If set, it has the first pick of the frames. */
  void *transport_instance;
};

bool udp_segmentation_works(void);
/* Before the first socket. */
bool udp_prepare(struct udp *udp);
void udp_free(struct udp *udp);

/* Returns 0 or an errno. */
int udp_socket_open(struct udp_socket *self, const ask_address *address, bool only_ipv6);
/* Another with the same address and id, for another thread. */
int udp_socket_open_beside(struct udp_socket *self, struct udp_socket *first);

/* Room for a frame, which leaves at the next flush that the socket allows. NULL if too many wait.
 */
uint8_t *udp_frame_room(struct udp *udp, const struct udp_socket *socket, const ask_address *to,
                        size_t size, bool alone);
void udp_flush(struct udp *udp);
/* As of the last flush: whether senders should hold their frames back. */
static inline bool udp_is_busy(const struct udp *udp) {
  return udp->is_backed_up || udp->has_long_queue;
}
/* Before the socket closes. */
void udp_drop_frames_of(struct udp *udp, const struct udp_socket *socket);

typedef void udp_deliver_fn(void *user, const ask_frame *frames, size_t count);
/* Takes a bounded batch of what waits. */
void udp_receive(struct udp *udp, struct udp_socket *socket, udp_deliver_fn *deliver, void *user);
void udp_receive_from_transport(struct udp *udp, udp_deliver_fn *deliver, void *user);

#endif
