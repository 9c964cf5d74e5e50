/* The switch in the kernel. It changes a frame in place, and either turns it round or lets the
 * kernel take it on. What is not a frame with a live token passes untouched. */
#include "backends/xdp/kernel/chunks.h"
#include "backends/xdp/kernel/packet.h"
#include "backends/xdp/kernel/requests.h"

static __always_inline bool is_for_a_switch(const struct frame_header *header) {
  return header->magic == bpf_htons(WIRE_MAGIC) && header->version == WIRE_VERSION &&
         header->shape == WIRE_SHAPE && !(header->flags & FLAG_STAMPED) && header->token &&
         ((frame_is_of_task(header->type) && header->type != FRAME_FULL_ROW) ||
          header->type == FRAME_CHUNK);
}

static __always_inline bool is_of_lease(const struct frame_header *header) {
  return header->type >> TYPE_LEASE_BIT & 1;
}

/* The header of what comes out. `size` is 0 if nothing does. */
static __always_inline union frame *stamp(struct desk *desk, union frame *frame, __u32 size) {
  frame->header = desk->in.header;
  frame->header.flags = (frame->header.flags & ~FLAG_UNCHECKED) | FLAG_STAMPED;
  frame->header.epoch = bpf_htonl(desk->epoch);
  frame->header.size = bpf_htons(size);
  return frame;
}

/* These three return the frame that comes out, or NULL. */
static __always_inline union frame *on_rows(struct work *work) {
  struct desk *desk = work->desk;
  process_rows(work);
  if (desk->out_at > HEADER_SIZE)
    return stamp(desk, &desk->out, desk->out_at);
  if (desk->acks_at == desk->new_acks_at)
    return NULL;
  stamp(desk, &desk->acks, desk->acks_at);
  desk->acks.header.type = FRAME_ROWS_ACK;
  desk->acks.header.flags |= FLAG_ABSORBED;
  return &desk->acks;
}

static __always_inline union frame *on_channel_frame(struct work *work, bool is_congested) {
  struct desk *desk = work->desk;
  if (is_congested && desk->in.header.type <= FRAME_PROBE)
    desk->in.header.flags |= FLAG_CONGESTED;
  if (desk->in.header.type == FRAME_ROWS)
    return on_rows(work);
  desk->epoch = READ_ONCE(work->lease->epoch);
  return stamp(desk, &desk->in, desk->in_size);
}

static __always_inline union frame *on_request(struct work *work) {
  struct desk *desk = work->desk;
  enum reply reply = process_request(work);
  if (reply == NO_REPLY)
    return NULL;
  return reply == ECHO ? stamp(desk, &desk->in, desk->in_size)
                       : stamp(desk, &desk->out, desk->out_at);
}

static __always_inline struct xdp_channel *channel_of(const struct frame_header *header) {
  struct xdp_channel *channel = element(&ask_channels, bpf_ntohl(header->index));
  return channel && READ_ONCE(channel->token) == header->token ? channel : NULL;
}

static __always_inline struct xdp_lease *lease_of(const struct frame_header *header) {
  struct xdp_lease *lease = element(&ask_leases, bpf_ntohl(header->index));
  return lease && READ_ONCE(lease->token) == header->token ? lease : NULL;
}

/* A chunk must fill its datagram, since dropping a batch would lose the chunks behind the first. */
static __always_inline bool is_live(const struct frame_header *header,
                                    const struct packet *packet) {
  if (header->type == FRAME_CHUNK)
    return bpf_ntohs(header->size) + sizeof packet->udp == packet->ip_payload_size &&
           find_pool(header->token) < XDP_POOLS;
  return is_of_lease(header) ? lease_of(header) != NULL : channel_of(header) != NULL;
}

/* A function of its own, so that the verifier does not go through it for each kind of packet.
 * Returns where on the desk the frame that comes out lies, or -1. */
__noinline int run_pipeline(int is_congested) {
  struct work work = {.desk = element(&ask_desks, 0)};
  if (!work.desk)
    return -1;
  const struct frame_header *header = &work.desk->in.header;
  union frame *out = NULL;
  if (is_of_lease(header)) {
    if ((work.lease = lease_of(header)))
      out = on_request(&work);
  } else if ((work.channel = channel_of(header)) &&
             (work.lease = element(&ask_leases, READ_ONCE(work.channel->lease)))) {
    out = on_channel_frame(&work, is_congested);
  }
  return !out ? -1 : out == &work.desk->in ? 0 : out == &work.desk->out ? 1 : 2;
}

/* A lease's frames do not matter: they go back, with whole checksums. */
static __always_inline bool note_if_unfinished(const struct frame_header *header,
                                               const struct packet *packet, __u64 frame_sum) {
  struct xdp_channel *channel = is_of_lease(header) ? NULL : channel_of(header);
  if (!channel)
    return false;
  __u32 *last = &channel->was_unfinished[header->type > FRAME_PROBE];
  bool unfinished = is_unfinished(packet, frame_sum, READ_ONCE(*last));
  *last = unfinished;
  return unfinished;
}

static __always_inline int on_frame(struct xdp_md *context, const struct packet *packet,
                                    struct desk *desk, __u64 size) {
  const struct frame_header *header = &desk->in.header;
  desk->in_size = size;
  if (bpf_xdp_load_bytes(context, packet->frame_at, &desk->in, size))
    return XDP_PASS;

  struct sums sums = {0};
  sum_frame(&desk->in, &sums);
  __u32 expected =
      header->flags & FLAG_UNCHECKED ? 0 : checksum_of_sums(sums.sum, sums.sum_of_sums);
  if (bpf_ntohl(header->checksum) != expected)
    return XDP_PASS;
  if (header->type == FRAME_CHUNK)
    return take_chunk(packet->is_congested);
  /* Where a packet cannot grow, the switch's process answers. If the hook read the cells first,
   * each would find the lease's lock taken by the other. */
  if (header->type == FRAME_READ &&
      !resize_frame(context, packet, room_for_reply(words_at(&desk->in, HEADER_SIZE))))
    return XDP_PASS;
  bool leaves_unfinished = note_if_unfinished(header, packet, sums.sum + header->checksum);

  int place = run_pipeline(packet->is_congested);
  if (place < 0)
    return XDP_DROP;
  union frame *out = place == 0 ? &desk->in : place == 1 ? &desk->out : &desk->acks;
  return emit(context, packet, out, place == 2 || is_of_lease(header), leaves_unfinished);
}

SEC("xdp.frags")
int ask_switch(struct xdp_md *context) {
  struct packet packet = {0};
  struct frame_header header;
  if (!parse_packet(context, &packet, &header) || !is_for_a_switch(&header) ||
      !is_live(&header, &packet))
    return XDP_PASS;
  __u64 size = bpf_ntohs(header.size);
  if (size % 4 || size + sizeof packet.udp > packet.ip_payload_size)
    return XDP_PASS;
  barrier_var(size);
  if (size < HEADER_SIZE)
    return XDP_PASS;
  /* Its probe vanishes too, so the sender settles on less. */
  if (size > XDP_LARGEST_FRAME)
    return XDP_DROP;

  struct desk *desk = element(&ask_desks, 0);
  if (!desk || !try_lock(&desk->lock))
    return XDP_DROP;
  int verdict = on_frame(context, &packet, desk, size);
  unlock(&desk->lock);
  return verdict;
}
