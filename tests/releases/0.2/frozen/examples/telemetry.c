/* Top talkers: probes push the bytes of each flow, and a collector prints the largest flows of each
 * window. Probes may come and go. Here windows have 5 seconds, and the collector prints 10 flows:
 *
 *   telemetry collect 127.0.0.1:7000 5 10
 *   telemetry file    127.0.0.1:7000 uplink.pcapng
 *   telemetry live    127.0.0.1:7000 eth0
 */
#include <arpa/inet.h>
#include <ask/window.h>
#include <inttypes.h>
#include <pcap/pcap.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* ---- Flows -------------------------------------------------------------------------------- */

/* A key ends with the second address. That makes 13 bytes for IPv4, which fit a switch's cell. */
typedef struct flow {
  uint8_t protocol;
  uint8_t ports[4];
  uint8_t addresses[32];
} flow;

typedef struct talker {
  flow key;
  uint32_t address_size;
  int64_t bytes;
} talker;

typedef enum parsed { IS_FLOW, IS_NOT_IP, IS_SHORT } parsed;

enum { TYPE_IPV4 = 0x0800, TYPE_IPV6 = 0x86DD, TYPE_VLAN = 0x8100, TYPE_OUTER_VLAN = 0x88A8 };

typedef struct link_layer {
  int type;
  size_t ethertype_at, size;
} link_layer;

static const link_layer link_layers[] = {
    {DLT_EN10MB, 12, 14}, {DLT_LINUX_SLL, 14, 16}, {DLT_LINUX_SLL2, 0, 20}};

static unsigned load16(const uint8_t *at) {
  return (unsigned)at[0] << 8 | at[1];
}

static parsed parse_ports(talker *out, const uint8_t *ip, size_t size, size_t at) {
  uint8_t protocol = out->key.protocol;
  if (protocol != IPPROTO_TCP && protocol != IPPROTO_UDP && protocol != IPPROTO_SCTP)
    return IS_FLOW;
  if (size < at + sizeof out->key.ports)
    return IS_SHORT;
  memcpy(out->key.ports, ip + at, sizeof out->key.ports);
  return IS_FLOW;
}

/* Only a datagram's first fragment has ports. The others count under port 0. */
static parsed parse_ipv4(talker *out, const uint8_t *ip, size_t size) {
  if (size < 20)
    return IS_SHORT;
  size_t header_size = 4 * (size_t)(ip[0] & 15);
  if (ip[0] >> 4 != 4 || header_size < 20)
    return IS_NOT_IP;
  *out = (talker){.key.protocol = ip[9], .address_size = 4, .bytes = load16(ip + 2)};
  memcpy(out->key.addresses, ip + 12, 8);
  return load16(ip + 6) & 0x1FFF ? IS_FLOW : parse_ports(out, ip, size, header_size);
}

static parsed parse_ipv6(talker *out, const uint8_t *ip, size_t size) {
  if (size < 40)
    return IS_SHORT;
  if (ip[0] >> 4 != 6)
    return IS_NOT_IP;
  *out = (talker){.key.protocol = ip[6], .address_size = 16, .bytes = 40 + load16(ip + 4)};
  memcpy(out->key.addresses, ip + 8, 32);
  for (size_t at = 40;;) {
    uint8_t header = out->key.protocol;
    if (header != IPPROTO_HOPOPTS && header != IPPROTO_ROUTING && header != IPPROTO_DSTOPTS &&
        header != IPPROTO_FRAGMENT)
      return parse_ports(out, ip, size, at);
    if (size < at + 8)
      return IS_SHORT;
    out->key.protocol = ip[at];
    if (header == IPPROTO_FRAGMENT && load16(ip + at + 2) >> 3)
      return IS_FLOW;
    at += header == IPPROTO_FRAGMENT ? 8 : 8 + 8 * (size_t)ip[at + 1];
  }
}

static parsed parse_packet(talker *out, const link_layer *link, const struct pcap_pkthdr *header,
                           const uint8_t *packet) {
  size_t at = link->size, size = header->caplen;
  if (size < at)
    return IS_SHORT;
  unsigned type = load16(packet + link->ethertype_at);
  for (; type == TYPE_VLAN || type == TYPE_OUTER_VLAN; at += 4) {
    if (size < at + 4)
      return IS_SHORT;
    type = load16(packet + at + 2);
  }
  parsed result = type == TYPE_IPV4   ? parse_ipv4(out, packet + at, size - at)
                  : type == TYPE_IPV6 ? parse_ipv6(out, packet + at, size - at)
                                      : IS_NOT_IP;
  /* A batch that the network card has yet to cut up may have 0 for its length. */
  if (result == IS_FLOW && load16(packet + at + (type == TYPE_IPV4 ? 2 : 4)) == 0 &&
      out->key.protocol == IPPROTO_TCP)
    out->bytes = (int64_t)header->len - (int64_t)at;
  return result;
}

/* ---- Probes ------------------------------------------------------------------------------- */

enum { BATCH_PACKETS = 1024, BUFFER_BYTES = 32 << 20, DELIVERY_MS = 50 };

static pcap_t *capture;

typedef struct packets {
  const link_layer *link;
  size_t count, cut_off;
  uint8_t keys[BATCH_PACKETS * sizeof(flow)];
  uint32_t offsets[BATCH_PACKETS + 1];
  int64_t bytes[BATCH_PACKETS], times[BATCH_PACKETS];
} packets;

/* One tuple for each packet: libask adds them up, here, in the switch and at the collector. */
static void add_packet(uint8_t *user, const struct pcap_pkthdr *header, const uint8_t *packet) {
  packets *self = (packets *)user;
  talker one;
  parsed result = parse_packet(&one, self->link, header, packet);
  self->cut_off += result == IS_SHORT && header->caplen < header->len;
  if (result != IS_FLOW)
    return;
  uint32_t at = self->offsets[self->count], size = offsetof(flow, addresses) + 2 * one.address_size;
  memcpy(self->keys + at, &one.key, size);
  self->bytes[self->count] = one.bytes;
  self->times[self->count] = 1000 * (int64_t)header->ts.tv_sec + header->ts.tv_usec / 1000;
  self->offsets[++self->count] = at + size;
}

static void stop_capture(int number) {
  (void)number;
  pcap_breakloop(capture);
}

/* This and the next return NULL, or what went wrong. */
static const char *open_capture(const char *source, bool is_live) {
  static char cause[PCAP_ERRBUF_SIZE];
  if (!(capture = (is_live ? pcap_create : pcap_open_offline)(source, cause)))
    return cause;
  if (!is_live)
    return NULL;
  pcap_set_promisc(capture, strcmp(source, "any") != 0);
  pcap_set_buffer_size(capture, BUFFER_BYTES);
  pcap_set_timeout(capture, DELIVERY_MS);
  int status = pcap_activate(capture);
  if (status < 0)
    return status == PCAP_ERROR ? pcap_geterr(capture) : pcap_statustostr(status);
  struct sigaction stop = {.sa_handler = stop_capture, .sa_flags = (int)SA_RESETHAND};
  sigaction(SIGINT, &stop, NULL);
  sigaction(SIGTERM, &stop, NULL);
  return NULL;
}

static const char *push_packets(ask_task *task, bool is_live) {
  static packets seen;
  for (size_t i = 0; i < sizeof link_layers / sizeof *link_layers; i++)
    if (link_layers[i].type == pcap_datalink(capture))
      seen.link = &link_layers[i];
  if (!seen.link)
    return "the link type is neither Ethernet nor Linux cooked";
  /* A file may be in any order, so its windows stay open until its end. */
  ask_progress progress = {.size = sizeof progress,
                           .pace = is_live ? ASK_PACE_CAUGHT_UP : ASK_PACE_UNORDERED};
  for (int read = 1; ask_checkpoint(task, &progress) >= 0 && (is_live ? read >= 0 : read > 0);) {
    seen.count = 0;
    if ((read = pcap_dispatch(capture, BATCH_PACKETS, add_packet, (uint8_t *)&seen)) == PCAP_ERROR)
      return pcap_geterr(capture);
    if (seen.cut_off)
      return "a packet's headers are cut off; raise the snapshot length";
    ask_push(task, &(ask_batch){sizeof(ask_batch), seen.count, seen.keys, .offsets = seen.offsets,
                                .values = seen.bytes, .times = seen.times});
    struct pcap_stat counters;
    if (is_live && pcap_stats(capture, &counters) == 0)
      progress.gaps = counters.ps_drop; /* Their windows will not be complete. */
  }
  return NULL;
}

static void probe(ask_task *task, const char *source, bool is_live) {
  const char *problem = open_capture(source, is_live);
  if (problem || (problem = push_packets(task, is_live)))
    ask_cancel(task, problem); /* The collector hears of it too. */
  ask_wait(task);
}

/* ---- The collector ------------------------------------------------------------------------ */

static int by_bytes(const void *left, const void *right) {
  const talker *a = left, *b = right;
  if (a->bytes != b->bytes)
    return a->bytes > b->bytes ? -1 : 1;
  return memcmp(&a->key, &b->key, sizeof a->key);
}

static void print_talker(const talker *one, const ask_window *window) {
  printf("%" PRId64 "\t%" PRId64 "\t%u", window->start_ms / 1000, one->bytes, one->key.protocol);
  for (size_t side = 0; side < 2; side++) {
    char address[INET6_ADDRSTRLEN];
    inet_ntop(one->address_size == 4 ? AF_INET : AF_INET6,
              one->key.addresses + side * one->address_size, address, sizeof address);
    printf("\t%s\t%u", address, load16(one->key.ports + 2 * side));
  }
  puts(window->is_complete ? "\tcomplete" : window->is_late ? "\tlate" : "\tincomplete");
}

static void print_window(ask_task *task, const ask_window *window, size_t top) {
  talker *talkers = calloc(window->rows, sizeof *talkers), *one = talkers;
  if (!talkers) {
    ask_cancel(task, "out of memory");
    return;
  }
  for (ask_batch totals = {.size = sizeof totals}; ask_pull(task, &totals) > 0;) {
    for (size_t i = 0; i < totals.count; i++, one++) {
      size_t size = totals.offsets[i + 1] - totals.offsets[i];
      memcpy(&one->key, (const uint8_t *)totals.keys + totals.offsets[i],
             size < sizeof(flow) ? size : sizeof(flow));
      one->address_size = size < sizeof(flow) ? 4 : 16;
      one->bytes = totals.values[i];
    }
  }
  qsort(talkers, window->rows, sizeof *talkers, by_bytes);
  for (size_t i = 0; i < window->rows && i < top && !*ask_task_error(task); i++)
    print_talker(&talkers[i], window);
  if (fflush(stdout) || ferror(stdout))
    ask_cancel(task, "cannot write the output");
  free(talkers);
}

/* ---- Both --------------------------------------------------------------------------------- */

static _Noreturn void usage(void) {
  fputs("usage: telemetry collect HOST:PORT SECONDS TOP [PROBES]\n"
        "       telemetry file    HOST:PORT FILE\n"
        "       telemetry live    HOST:PORT INTERFACE\n",
        stderr);
  exit(2);
}

static uint32_t number(const char *text) {
  char *end;
  long long value = strtoll(text, &end, 10);
  if (*end || value < 1 || value > UINT32_MAX)
    usage();
  return (uint32_t)value;
}

int main(int argc, char **argv) {
  ask_task_options options = {.size = sizeof options, .name = "telemetry"};
  ask_task *task;
  if ((argc == 5 || argc == 6) && strcmp(argv[1], "collect") == 0) {
    options.listen = argv[2];
    options.window_ms = 1000 * (uint64_t)number(argv[3]);
    options.senders = argc == 6 ? number(argv[5]) : 0;
    size_t top = number(argv[4]);
    ask_task_open(&task, &options);
    for (ask_window window = {.size = sizeof window}; ask_next_window(task, &window) == 1;)
      print_window(task, &window, top);
  } else if (argc == 4 && (strcmp(argv[1], "file") == 0 || strcmp(argv[1], "live") == 0)) {
    options.to = argv[2];
    if (ask_task_open(&task, &options) == ASK_OK)
      probe(task, argv[3], strcmp(argv[1], "live") == 0);
  } else {
    usage();
  }
  /* A task keeps its first error, so one check is enough. */
  bool has_failed = *ask_task_error(task);
  if (has_failed)
    fprintf(stderr, "telemetry: %s\n", ask_task_error(task));
  ask_task_close(task);
  return has_failed;
}
