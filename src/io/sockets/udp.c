#include "io/sockets/udp.h"

#include "core/wire/frame.h"

#include <errno.h>
#include <netinet/ip.h>
#include <netinet/udp.h>
#include <sched.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <unistd.h>

enum {
  SOCKET_BUFFER = 4 << 20,
  MOST_SEGMENTS = 64,       /* The kernel's limit for one UDP_SEGMENT batch. */
  MOST_BATCH_BYTES = 65000, /* A batch is one datagram until the kernel cuts it. */
  /* It flushes at half of these. The rest is for what comes before a sender hears of a full socket.
   */
  OUT_FRAMES = 1024,
  OUT_BYTES = 512 << 10,
  OUT_DATAGRAMS = 64,
  IN_DATAGRAMS = 8,
  IN_DATAGRAM_SIZE = 64 << 10,
};

struct outgoing {
  const struct udp_socket *socket;
  ask_address to;
  uint8_t *data;
  size_t size;
  bool alone;
  bool is_kept; /* For the next flush. */
};

struct envelope {
  union socket_address address;
  _Alignas(struct cmsghdr) char control[3 * CMSG_SPACE(sizeof(struct in6_pktinfo))];
};

struct batch {
  size_t count, segment_size;
  struct outgoing *frames[MOST_SEGMENTS];
};

struct udp_buffers {
  size_t out_count, out_size;
  struct outgoing out[OUT_FRAMES];
  struct batch batches[OUT_DATAGRAMS];
  struct iovec pieces[2 * OUT_FRAMES];
  uint8_t out_bytes[OUT_BYTES];
  uint8_t padding[MAX_FRAME_SIZE / 2];
  uint8_t in_bytes[IN_DATAGRAMS][IN_DATAGRAM_SIZE];
};

bool udp_segmentation_works(void) {
  int fd = socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0), value = MIN_FRAME_LIMIT;
  if (fd < 0)
    return false;
  bool works = setsockopt(fd, SOL_UDP, UDP_SEGMENT, &value, sizeof value) == 0 &&
               setsockopt(fd, SOL_UDP, UDP_GRO, &value, sizeof value) == 0;
  close(fd);
  return works;
}

bool udp_prepare(struct udp *udp) {
  if (!udp->buffers && (udp->buffers = calloc(1, sizeof *udp->buffers)))
    udp->segmentation = udp_segmentation_works();
  return udp->buffers != NULL;
}

void udp_free(struct udp *udp) {
  free(udp->buffers);
}

static int open_socket(struct udp_socket *self, const ask_address *address, bool only_ipv6) {
  self->family = family_of(address);
  int fd = socket(self->family, SOCK_DGRAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
  if (fd < 0)
    return errno;
  socket_set_option(fd, SOL_SOCKET, SO_RCVBUF, SOCKET_BUFFER);
  socket_set_option(fd, SOL_SOCKET, SO_SNDBUF, SOCKET_BUFFER);
  socket_set_option(fd, SOL_UDP, UDP_GRO, 1);
  /* A frame that is too large must vanish, not be cut up, or the probe would learn nothing. An
   * IPv6 socket carries IPv4 too, so it needs both sets. */
  socket_set_option(fd, IPPROTO_IP, IP_MTU_DISCOVER, IP_PMTUDISC_DO);
  socket_set_option(fd, IPPROTO_IP, IP_TOS, IPTOS_ECN_ECT0);
  socket_set_option(fd, IPPROTO_IP, IP_RECVTOS, 1);
  if (self->family == AF_INET6) {
    socket_set_option(fd, IPPROTO_IPV6, IPV6_V6ONLY, only_ipv6);
    socket_set_option(fd, IPPROTO_IPV6, IPV6_MTU_DISCOVER, IPV6_PMTUDISC_DO);
    socket_set_option(fd, IPPROTO_IPV6, IPV6_TCLASS, IPTOS_ECN_ECT0);
    socket_set_option(fd, IPPROTO_IPV6, IPV6_RECVTCLASS, 1);
  }
  if (address_is_wildcard(address) && self->family == AF_INET6)
    socket_set_option(fd, IPPROTO_IPV6, IPV6_RECVPKTINFO, 1);
  else if (address_is_wildcard(address))
    socket_set_option(fd, IPPROTO_IP, IP_PKTINFO, 1);
  if (self->first != self)
    socket_set_option(fd, SOL_SOCKET, SO_REUSEPORT, 1);
  self->last_local_ip = 0;
  union socket_address local;
  if (bind(fd, &local.any, address_to_system(&local, address, self->family)) != 0) {
    int error = errno;
    close(fd);
    return error;
  }
  self->fd = fd;
  return 0;
}

int udp_socket_open(struct udp_socket *self, const ask_address *address, bool only_ipv6) {
  self->first = self;
  return open_socket(self, address, only_ipv6);
}

/* The first was bound alone, so the port is this process's. */
int udp_socket_open_beside(struct udp_socket *self, struct udp_socket *first) {
  int only_ipv6 = 0;
  if (first->family == AF_INET6)
    getsockopt(first->fd, IPPROTO_IPV6, IPV6_V6ONLY, &only_ipv6, &(socklen_t){sizeof only_ipv6});
  socket_set_option(first->fd, SOL_SOCKET, SO_REUSEPORT, 1);
  self->first = first;
  self->id = first->id;
  ask_address address = socket_local_address(first->fd);
  return open_socket(self, &address, only_ipv6);
}

uint8_t *udp_frame_room(struct udp *udp, const struct udp_socket *socket, const ask_address *to,
                        size_t size, bool alone) {
  struct udp_buffers *buffers = udp->buffers;
  if (!udp->is_backed_up &&
      (buffers->out_count >= OUT_FRAMES / 2 || buffers->out_size >= OUT_BYTES / 2))
    udp_flush(udp);
  if (buffers->out_count == OUT_FRAMES || buffers->out_size + size > OUT_BYTES)
    return NULL;
  uint8_t *data = buffers->out_bytes + buffers->out_size;
  buffers->out[buffers->out_count++] = (struct outgoing){socket, *to, data, size, alone, false};
  buffers->out_size += size;
  return data;
}

/* A switch steers a batch to the thread of its first frame's channel. Rows of another channel would
 * have to be passed on, and would fall behind later ones. */
static bool must_part(const struct outgoing *first, const struct outgoing *next) {
  struct frame one, other;
  return frame_parse(&one, first->data, first->size) &&
         frame_parse(&other, next->data, next->size) &&
         one.header.generation != other.header.generation && !(one.header.flags & FLAG_STAMPED) &&
         MIN(one.header.type, other.header.type) <= FRAME_FULL_ROW;
}

static bool is_unbatched(const struct outgoing *out) {
  struct frame frame;
  return frame_parse(&frame, out->data, out->size) && frame.header.generation & TOKEN_UNBATCHED;
}

/* Segments are of one size but for the last, so a batch pads its frames, by a quarter at most. It
 * takes them in order from among the frames for other destinations. */
static void gather_batch(struct batch *batch, struct outgoing *first, const struct outgoing *end,
                         bool segmentation) {
  batch->count = 1;
  batch->frames[0] = first;
  size_t smallest = batch->segment_size = first->size;
  if (!segmentation || first->alone || is_unbatched(first))
    return;
  for (struct outgoing *next = first + 1; next < end && batch->count < MOST_SEGMENTS; next++) {
    if (next->socket != first->socket || next->is_kept || !address_equal(&next->to, &first->to) ||
        must_part(first, next))
      continue;
    size_t largest = MAX(batch->segment_size, next->size);
    if (next->alone || is_unbatched(next) || 4 * smallest < 3 * largest ||
        largest * (batch->count + 1) > MOST_BATCH_BYTES)
      return;
    batch->frames[batch->count++] = next;
    batch->segment_size = largest;
    smallest = MIN(smallest, next->size);
  }
}

static void add_control(struct msghdr *message, int level, int type, const void *data,
                        size_t size) {
  struct cmsghdr *control = (void *)((char *)message->msg_control + message->msg_controllen);
  memset(control, 0, CMSG_SPACE(size));
  *control = (struct cmsghdr){.cmsg_len = CMSG_LEN(size), .cmsg_level = level, .cmsg_type = type};
  memcpy(CMSG_DATA(control), data, size);
  message->msg_controllen += CMSG_SPACE(size);
}

static void add_source(struct msghdr *message, const struct udp_socket *socket,
                       const ask_address *to) {
  uint32_t number = to->socket % IDS_A_SOCKET;
  const struct in6_addr *ip = &socket->first->local_ips[number];
  if (number && socket->family == AF_INET6)
    add_control(message, IPPROTO_IPV6, IPV6_PKTINFO, &(struct in6_pktinfo){.ipi6_addr = *ip},
                sizeof(struct in6_pktinfo));
  else if (number)
    add_control(message, IPPROTO_IP, IP_PKTINFO, &(struct in_pktinfo){.ipi_spec_dst = {load32(ip)}},
                sizeof(struct in_pktinfo));
}

static struct msghdr message_of(const struct batch *batch, struct envelope *envelope,
                                struct iovec *pieces, uint8_t *padding) {
  const struct outgoing *first = batch->frames[0];
  struct msghdr message = {
      .msg_name = &envelope->address,
      .msg_namelen = address_to_system(&envelope->address, &first->to, first->socket->family),
      .msg_iov = pieces,
      .msg_control = envelope->control};
  add_source(&message, first->socket, &first->to);
  for (size_t i = 0; i < batch->count; i++) {
    struct outgoing *frame = batch->frames[i];
    pieces[message.msg_iovlen++] = (struct iovec){frame->data, frame->size};
    if (i + 1 < batch->count && frame->size < batch->segment_size)
      pieces[message.msg_iovlen++] = (struct iovec){padding, batch->segment_size - frame->size};
    frame->socket = NULL;
  }
  if (batch->count > 1)
    add_control(&message, SOL_UDP, UDP_SEGMENT, &(uint16_t){(uint16_t)batch->segment_size},
                sizeof(uint16_t));
  return message;
}

/* Each result is a size or a negative errno. */
static void send_all(int fd, struct mmsghdr *messages, size_t count, int *results) {
  for (size_t done = 0; done < count;) {
    int sent = sendmmsg(fd, messages + done, (unsigned)(count - done), MSG_DONTWAIT);
    if (sent <= 0)
      results[done++] = -errno;
    for (; sent > 0; sent--, done++)
      results[done] = (int)messages[done].msg_len;
  }
}

/* Sends up to OUT_DATAGRAMS batches of the frames that share the socket of the first. */
static void send_from(struct udp *udp, struct outgoing *first, const struct outgoing *end) {
  const struct udp_socket *socket = first->socket;
  struct mmsghdr messages[OUT_DATAGRAMS];
  struct envelope envelopes[OUT_DATAGRAMS];
  struct iovec *pieces = udp->buffers->pieces;
  struct batch *batches = udp->buffers->batches;
  size_t count = 0;
  for (; first < end && count < OUT_DATAGRAMS; first++) {
    if (first->socket != socket || first->is_kept)
      continue;
    /* A probe's answer precedes the rows, which a card below the switch would make batches of. */
    if (first->alone && is_unbatched(first))
      socket_set_option(socket->fd, SOL_UDP, UDP_GRO, 0);
    gather_batch(&batches[count], first, end, udp->segmentation);
    messages[count].msg_hdr =
        message_of(&batches[count], &envelopes[count], pieces, udp->buffers->padding);
    pieces += messages[count++].msg_hdr.msg_iovlen;
  }
  int results[OUT_DATAGRAMS];
  send_all(socket->fd, messages, count, results);
  udp->last_socket = socket;
  for (size_t i = 0; i < count; i++) {
    local_queue_on_sent(&udp->local_queue, (size_t)MAX(results[i], 0));
    /* A device without checksum offload, an IPsec route and some virtual cards refuse batches. */
    bool refuses_batches = batches[i].count > 1 && (results[i] == -EIO || results[i] == -EINVAL);
    udp->segmentation &= !refuses_batches;
    if (!udp->waits_for_room || (!refuses_batches && results[i] != -EAGAIN))
      continue;
    for (size_t k = 0; k < batches[i].count; k++) {
      batches[i].frames[k]->socket = socket;
      batches[i].frames[k]->is_kept = true;
    }
  }
}

static void offer_to_transport(struct udp *udp, struct outgoing *out, size_t count) {
  ask_frame frames[MOST_SEGMENTS];
  bool taken[MOST_SEGMENTS];
  for (size_t i = 0; i < count; i++) {
    frames[i] = (ask_frame){.data = out[i].data, .size = (uint32_t)out[i].size, .peer = out[i].to};
    frames[i].peer.socket = out[i].socket->id;
  }
  udp->transport->send(udp->transport_instance, frames, count, taken);
  for (size_t i = 0; i < count; i++)
    out[i].socket = taken[i] ? NULL : out[i].socket;
}

static void close_gaps(struct udp *udp) {
  struct udp_buffers *buffers = udp->buffers;
  size_t count = buffers->out_count;
  buffers->out_count = buffers->out_size = 0;
  for (const struct outgoing *each = buffers->out; each < buffers->out + count; each++) {
    if (!each->socket)
      continue;
    uint8_t *data = memmove(buffers->out_bytes + buffers->out_size, each->data, each->size);
    buffers->out_size += each->size;
    buffers->out[buffers->out_count++] =
        (struct outgoing){each->socket, each->to, data, each->size, each->alone, false};
  }
  udp->is_backed_up = buffers->out_count;
}

void udp_flush(struct udp *udp) {
  struct udp_buffers *buffers = udp->buffers;
  if (!buffers)
    return;
  for (size_t i = 0; udp->transport && i < buffers->out_count; i += MOST_SEGMENTS)
    offer_to_transport(udp, &buffers->out[i], MIN(buffers->out_count - i, MOST_SEGMENTS));
  for (size_t i = 0; i < buffers->out_count; i++)
    if (buffers->out[i].socket && !buffers->out[i].is_kept)
      send_from(udp, &buffers->out[i], buffers->out + buffers->out_count);
  close_gaps(udp);
  udp->has_long_queue = udp->waits_for_room && udp->last_socket &&
                        local_queue_is_long(&udp->local_queue, udp->last_socket->fd);
}

void udp_drop_frames_of(struct udp *udp, const struct udp_socket *socket) {
  if (udp->last_socket == socket)
    udp->last_socket = NULL;
  for (size_t i = 0; i < udp->buffers->out_count; i++)
    if (udp->buffers->out[i].socket == socket)
      udp->buffers->out[i].socket = NULL;
  close_gaps(udp);
}

static uint32_t find_local_ip(const struct udp_socket *socket, const void *ip, size_t size) {
  uint32_t number = socket->last_local_ip;
  while (number && memcmp(&socket->local_ips[number], ip, size) != 0)
    number--;
  return number;
}

/* Returns its place in local_ips, or 0 if they are full. Other threads read them meanwhile. */
static uint32_t number_local_ip(struct udp_socket *socket, const void *ip, size_t size) {
  socket = socket->first;
  uint32_t number = find_local_ip(socket, ip, size);
  if (number || socket->last_local_ip == IDS_A_SOCKET - 1)
    return number;
  while (atomic_exchange(&socket->is_adding_ip, true))
    sched_yield();
  if (!(number = find_local_ip(socket, ip, size)) && socket->last_local_ip < IDS_A_SOCKET - 1) {
    memcpy(&socket->local_ips[socket->last_local_ip + 1], ip, size);
    number = ++socket->last_local_ip;
  }
  socket->is_adding_ip = false;
  return number;
}

/* A frame that describes each of the message's segments. */
static ask_frame read_envelope(struct msghdr *message, size_t size, struct udp_socket *socket) {
  ask_frame frame = {.size = (uint32_t)size, .peer = address_from_system(message->msg_name)};
  frame.peer.socket = socket->id;
  for (struct cmsghdr *each = CMSG_FIRSTHDR(message); each; each = CMSG_NXTHDR(message, each)) {
    int level = each->cmsg_level, type = each->cmsg_type;
    if (level == SOL_UDP && type == UDP_GRO)
      frame.size = load32(CMSG_DATA(each));
    else if ((level == IPPROTO_IP && type == IP_TOS) ||
             (level == IPPROTO_IPV6 && type == IPV6_TCLASS))
      frame.congested = IPTOS_ECN(*CMSG_DATA(each)) == IPTOS_ECN_CE;
    else if (level == IPPROTO_IP && type == IP_PKTINFO)
      frame.peer.socket +=
          number_local_ip(socket, CMSG_DATA(each) + offsetof(struct in_pktinfo, ipi_spec_dst),
                          sizeof(struct in_addr));
    else if (level == IPPROTO_IPV6 && type == IPV6_PKTINFO)
      frame.peer.socket += number_local_ip(socket, CMSG_DATA(each), sizeof(struct in6_addr));
  }
  return frame;
}

void udp_receive(struct udp *udp, struct udp_socket *socket, udp_deliver_fn *deliver, void *user) {
  struct mmsghdr messages[IN_DATAGRAMS];
  struct envelope envelopes[IN_DATAGRAMS];
  struct iovec pieces[IN_DATAGRAMS];
  for (size_t i = 0; i < IN_DATAGRAMS; i++) {
    pieces[i] = (struct iovec){udp->buffers->in_bytes[i], IN_DATAGRAM_SIZE};
    messages[i].msg_hdr = (struct msghdr){.msg_name = &envelopes[i].address,
                                          .msg_namelen = sizeof envelopes[i].address,
                                          .msg_iov = &pieces[i],
                                          .msg_iovlen = 1,
                                          .msg_control = envelopes[i].control,
                                          .msg_controllen = sizeof envelopes[i].control};
  }
  int received = recvmmsg(socket->fd, messages, IN_DATAGRAMS, MSG_DONTWAIT, NULL);

  ask_frame frames[MOST_SEGMENTS];
  size_t count = 0;
  for (int i = 0; i < received; i++) {
    size_t size = messages[i].msg_len;
    ask_frame frame = read_envelope(&messages[i].msg_hdr, size, socket);
    for (size_t at = 0; at < size && frame.size; at += frame.size) {
      frame.data = udp->buffers->in_bytes[i] + at;
      frame.size = (uint32_t)MIN(frame.size, size - at);
      frames[count++] = frame;
      if (count == MOST_SEGMENTS) {
        deliver(user, frames, count);
        count = 0;
      }
    }
  }
  deliver(user, frames, count);
}

void udp_receive_from_transport(struct udp *udp, udp_deliver_fn *deliver, void *user) {
  ask_frame frames[MOST_SEGMENTS];
  for (size_t i = 0, count;
       i < IN_DATAGRAMS &&
       (count = udp->transport->receive(udp->transport_instance, frames, MOST_SEGMENTS));
       i++)
    deliver(user, frames, count);
}
