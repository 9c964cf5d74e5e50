/* Top talkers: probes push the bytes of each flow, and a collector prints the largest flows of each
 * interval, which is one task. All get the same schedule: a start in Unix time, the seconds of an
 * interval, and the number of intervals. Here the collector has 2 probes, and prints 10 flows:
 *
 *   telemetry collect 127.0.0.1:7000 1700000000 5 12 2 10
 *   telemetry file    127.0.0.1:7000 1700000000 5 12 uplink.pcapng
 *   telemetry live    127.0.0.1:7000 1700000000 5 12 eth0
 */
#include <arpa/inet.h>
#include <ask/ask.h>
#include <inttypes.h>
#include <pcap/pcap.h>
#include <poll.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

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

enum { BATCH_PACKETS = 1024, BUFFER_BYTES = 32 << 20, DELIVERY_MS = 50, GRACE_MS = 250 };

typedef struct schedule {
  int64_t start, seconds, end;
} schedule;

typedef struct probe {
  const char *source;
  bool is_live;
  pcap_t *capture;
  const link_layer *link;
  struct pcap_pkthdr *header; /* Of a packet that has been read and not yet counted, or NULL. */
  const uint8_t *packet;
  uint64_t outside; /* Packets that lie in no interval. */
  char error[2 * PCAP_ERRBUF_SIZE];

  size_t count;
  uint8_t keys[BATCH_PACKETS * sizeof(flow)];
  uint32_t offsets[BATCH_PACKETS + 1];
  int64_t values[BATCH_PACKETS];
} probe;

__attribute__((format(printf, 2, 3))) static bool fail(probe *self, const char *format, ...) {
  char cause[PCAP_ERRBUF_SIZE];
  va_list arguments;
  va_start(arguments, format);
  vsnprintf(cause, sizeof cause, format, arguments);
  va_end(arguments);
  snprintf(self->error, sizeof self->error, "%.200s: %s", self->source, cause);
  return false;
}

static int64_t now_ms(void) {
  struct timespec now;
  timespec_get(&now, TIME_UTC);
  return (int64_t)now.tv_sec * 1000 + now.tv_nsec / 1000000;
}

static bool open_capture(probe *self, const schedule *plan) {
  char cause[PCAP_ERRBUF_SIZE];
  self->capture = (self->is_live ? pcap_create : pcap_open_offline)(self->source, cause);
  if (!self->capture)
    return fail(self, "%s", cause);
  if (self->is_live) {
    pcap_set_promisc(self->capture, strcmp(self->source, "any") != 0);
    pcap_set_buffer_size(self->capture, BUFFER_BYTES);
    pcap_set_timeout(self->capture, DELIVERY_MS);
    int status = pcap_activate(self->capture);
    if (status < 0)
      return fail(self, "%s (%s)", pcap_statustostr(status), pcap_geterr(self->capture));
    if (pcap_setnonblock(self->capture, true, cause) < 0)
      return fail(self, "%s", cause);
    if (now_ms() > 1000 * plan->start)
      return fail(self, "the first interval has begun already; give a later start");
  }
  int type = pcap_datalink(self->capture);
  for (size_t i = 0; i < sizeof link_layers / sizeof *link_layers; i++)
    if (link_layers[i].type == type)
      self->link = &link_layers[i];
  return self->link || fail(self, "its link type is %s, not Ethernet or Linux cooked",
                            pcap_datalink_val_to_description_or_dlt(type));
}

/* Returns false on an error, at the end of a file, or if an interface has no more before `end`. */
static bool read_packet(probe *self, int64_t end) {
  while (!self->header) {
    bool is_over = self->is_live && now_ms() > 1000 * end + GRACE_MS;
    int status = pcap_next_ex(self->capture, &self->header, &self->packet);
    if (status == 1)
      break;
    self->header = NULL;
    if (status == PCAP_ERROR)
      return fail(self, "%s", pcap_geterr(self->capture));
    if (status == PCAP_ERROR_BREAK || is_over)
      return false;
    struct pollfd readable = {.fd = pcap_get_selectable_fd(self->capture), .events = POLLIN};
    poll(&readable, 1, DELIVERY_MS);
  }
  return true;
}

static bool push_batch(probe *self, ask_task *task) {
  ask_batch batch = {.size = sizeof batch,
                     .count = self->count,
                     .keys = self->keys,
                     .offsets = self->offsets,
                     .values = self->values};
  self->count = 0;
  return ask_push(task, &batch) >= 0;
}

/* One tuple for each packet: libask adds them up, here, in the switch and at the collector. */
static bool count_packet(probe *self, ask_task *task) {
  talker one;
  parsed result = parse_packet(&one, self->link, self->header, self->packet);
  if (result == IS_SHORT && self->header->caplen < self->header->len)
    return fail(self, "a packet's headers are cut off at %u bytes; raise the snapshot length",
                self->header->caplen);
  if (result != IS_FLOW)
    return true;
  uint32_t at = self->offsets[self->count];
  uint32_t size = offsetof(flow, addresses) + 2 * one.address_size;
  memcpy(self->keys + at, &one.key, size);
  self->values[self->count++] = one.bytes;
  self->offsets[self->count] = at + size;
  return self->count < BATCH_PACKETS || push_batch(self, task);
}

static void count_interval(probe *self, ask_task *task, const schedule *plan, int64_t start) {
  int64_t end = start + plan->seconds;
  /* A file is read to its end, so that no fault in it goes unseen. */
  bool reads_on = !self->is_live && end == plan->end;
  for (; read_packet(self, end); self->header = NULL) {
    int64_t second = self->header->ts.tv_sec;
    if (second >= end && !reads_on)
      break;
    if (second < plan->start || second >= plan->end) {
      self->outside++;
    } else if (second < start && !self->is_live) {
      fail(self, "its packets are out of order; sort them with reordercap");
      break;
    } else if (!count_packet(self, task)) {
      break;
    }
  }
  struct pcap_stat counters;
  if (self->is_live && pcap_stats(self->capture, &counters) == 0 && counters.ps_drop > 0)
    fail(self, "the kernel dropped %u packets that the probe was too slow for", counters.ps_drop);
  push_batch(self, task);
}

static int64_t report_interval(probe *self, ask_task *task, const schedule *plan, int64_t start) {
  if (!*self->error)
    count_interval(self, task, plan, start);
  /* The collector and the other probes then fail with this reason, instead of counting too low. */
  if (*self->error)
    ask_cancel(task, self->error);
  return ask_wait(task);
}

/* ---- The collector ------------------------------------------------------------------------ */

static int by_bytes(const void *left, const void *right) {
  const talker *a = left, *b = right;
  if (a->bytes != b->bytes)
    return a->bytes > b->bytes ? -1 : 1;
  return memcmp(&a->key, &b->key, sizeof a->key);
}

static void print_talker(const talker *one, int64_t start) {
  printf("%" PRId64 "\t%" PRId64 "\t%u", start, one->bytes, one->key.protocol);
  for (size_t side = 0; side < 2; side++) {
    char address[INET6_ADDRSTRLEN];
    inet_ntop(one->address_size == 4 ? AF_INET : AF_INET6,
              one->key.addresses + side * one->address_size, address, sizeof address);
    printf("\t%s\t%u", address, load16(one->key.ports + 2 * side));
  }
  putchar('\n');
}

static int64_t print_interval(ask_task *task, int64_t start, size_t top) {
  ask_stats stats = {.size = sizeof stats};
  int64_t count = ask_wait(task);
  if (count < 0 || (count = ask_task_stats(task, &stats)) < 0)
    return count;
  talker *talkers = calloc(stats.keys + 1, sizeof *talkers);
  if (!talkers)
    return ASK_ERROR_MEMORY;
  size_t flows = 0;
  ask_batch totals = {.size = sizeof totals};
  while ((count = ask_pull(task, &totals)) > 0) {
    for (int64_t i = 0; i < count; i++) {
      talker *one = &talkers[flows++];
      size_t size = totals.offsets[i + 1] - totals.offsets[i];
      memcpy(&one->key, (const uint8_t *)totals.keys + totals.offsets[i],
             size < sizeof(flow) ? size : sizeof(flow));
      one->address_size = size < sizeof(flow) ? 4 : 16;
      one->bytes = totals.values[i];
    }
  }
  qsort(talkers, flows, sizeof *talkers, by_bytes);
  for (size_t i = 0; count == 0 && i < flows && i < top; i++)
    print_talker(&talkers[i], start);
  fflush(stdout);
  free(talkers);
  return count;
}

/* ---- Both --------------------------------------------------------------------------------- */

static _Noreturn void usage(void) {
  fputs("usage: telemetry collect HOST:PORT START SECONDS INTERVALS PROBES TOP\n"
        "       telemetry file    HOST:PORT START SECONDS INTERVALS FILE\n"
        "       telemetry live    HOST:PORT START SECONDS INTERVALS INTERFACE\n",
        stderr);
  exit(2);
}

static int64_t number(const char *text, int64_t least, int64_t most) {
  char *end;
  int64_t value = strtoll(text, &end, 10);
  if (end == text || *end || value < least || value > most) {
    fprintf(stderr, "telemetry: '%s' is not a number from %" PRId64 " to %" PRId64 "\n", text,
            least, most);
    usage();
  }
  return value;
}

int main(int argc, char **argv) {
  static probe self;
  bool collects = argc == 8 && strcmp(argv[1], "collect") == 0;
  self.is_live = argc == 7 && strcmp(argv[1], "live") == 0;
  if (!collects && !self.is_live && (argc != 7 || strcmp(argv[1], "file") != 0))
    usage();
  schedule plan = {.start = number(argv[3], 0, UINT32_MAX), .seconds = number(argv[4], 1, 1000000)};
  plan.end = plan.start + plan.seconds * number(argv[5], 1, INT32_MAX);

  char name[64];
  ask_task_options options = {.size = sizeof options, .name = name};
  size_t top = 0;
  if (collects) {
    options.listen = argv[2];
    options.senders = (uint32_t)number(argv[6], 1, ASK_MAX_SENDERS);
    top = (size_t)number(argv[7], 1, INT32_MAX);
  } else {
    options.to = argv[2];
    self.source = argv[6];
    if (!open_capture(&self, &plan))
      fprintf(stderr, "telemetry: %s; telling the collector\n", self.error);
  }

  /* One context for all the tasks keeps its thread between intervals. */
  int64_t status = ask_context_open(&options.context, NULL);
  if (status < 0)
    fprintf(stderr, "telemetry: %s\n", ask_context_error(options.context));
  for (int64_t start = plan.start; status >= 0 && start < plan.end; start += plan.seconds) {
    snprintf(name, sizeof name, "telemetry-%" PRId64 "+%" PRId64, start, plan.seconds);
    ask_task *task;
    status = ask_task_open(&task, &options);
    if (status == ASK_OK)
      status =
          collects ? print_interval(task, start, top) : report_interval(&self, task, &plan, start);
    if (status < 0)
      fprintf(stderr, "telemetry: %s\n",
              *ask_task_error(task) ? ask_task_error(task) : ask_status_name((int)status));
    ask_task_close(task);
  }
  ask_context_close(options.context);
  if (self.capture)
    pcap_close(self.capture);
  if (status >= 0 && self.outside > 0 && !self.is_live)
    fprintf(stderr, "telemetry: %s: %" PRIu64 " packets lie in no interval\n", self.source,
            self.outside);
  return status < 0 || ferror(stdout);
}
