#include "backends/dpdk/bridge.h"

#include "backends/dpdk/eal.h"
#include "backends/dpdk/fragments.h"
#include "backends/dpdk/ports.h"
#include "core/base/containers.h"
#include "io/system/thread.h"

#include <rte_hash.h>
#include <semaphore.h>
#include <stdatomic.h>
#include <sys/prctl.h>
#include <unistd.h>

#define SHORTEST_NAP (10 * MICROSECOND)
#define LONGEST_NAP MILLISECOND
#define FRAGMENT_INTERVAL (4 * MILLISECOND) /* Each look is a system call. */
#define STATION_LIFETIME (300 * SECOND)
enum { MOST_STATIONS = 8192, VLAN_ID_MASK = 0xFFF };

struct station {
  uint8_t mac[MAC_SIZE];
  uint16_t vlan;
};

static struct {
  pthread_mutex_t lock;
  atomic_uint callers; /* That wait for the lock. */
  pthread_cond_t has_ports;
  _Atomic pid_t pid; /* In which DPDK was started. */
  char *arguments;
  sem_t started;
  struct failure failure; /* Of starting, which cannot be tried again. */

  struct ports ports;
  const struct stage *interface_owner;
  struct stage *stages[STAGE_KINDS];
  struct rte_hash *stations; /* To the port that each was last heard on. */
  uint64_t now, stations_since, fragments_polled_at;
  size_t held_count; /* Packets that a stage has taken. */
  struct rte_mbuf *held[BURST];
} bridge = {.lock = PTHREAD_MUTEX_INITIALIZER, .has_ports = PTHREAD_COND_INITIALIZER};

static struct station station_at(const struct envelope *envelope, size_t offset) {
  struct station station = {0};
  memcpy(station.mac, envelope->link + offset, MAC_SIZE);
  if (envelope->link_size > RTE_ETHER_HDR_LEN)
    station.vlan = load_be16(envelope->link + RTE_ETHER_HDR_LEN) & VLAN_ID_MASK;
  return station;
}

static void learn(const struct envelope *envelope, struct port *port) {
  struct station source = station_at(envelope, MAC_SIZE);
  if (!(source.mac[0] & RTE_ETHER_GROUP_ADDR))
    rte_hash_add_key_data(bridge.stations, &source, port);
}

static void forward(struct rte_mbuf *buffer, const struct envelope *envelope,
                    const struct port *origin) {
  struct station destination = station_at(envelope, 0);
  void *known = NULL;
  rte_hash_lookup_data(bridge.stations, &destination, &known);
  if (known && known != origin) {
    port_send(known, buffer);
    return;
  }
  for (size_t i = 0; !known && i < bridge.ports.count; i++) {
    struct port *port = &bridge.ports.at[i];
    struct rte_mbuf *copy =
        port == origin ? NULL : rte_pktmbuf_copy(buffer, buffer->pool, 0, UINT32_MAX);
    if (copy)
      port_send(port, copy);
  }
  rte_pktmbuf_free(buffer);
}

static bool offer(enum stage_kind kind, const struct packet *packet, bool is_from_port) {
  for (struct stage *stage = bridge.stages[kind]; stage; stage = stage->next)
    if (stage->take(stage, packet, is_from_port))
      return true;
  return false;
}

static void flush_stages(enum stage_kind kind) {
  for (struct stage *stage = bridge.stages[kind]; stage; stage = stage->next)
    stage->flush(stage);
}

static void flush_switches(void) {
  flush_stages(STAGE_SWITCH);
  rte_pktmbuf_free_bulk(bridge.held, (unsigned)bridge.held_count);
  bridge.held_count = 0;
}

static void flush_all(void) {
  flush_switches();
  flush_stages(STAGE_HOST);
  for (size_t i = 0; i < bridge.ports.count; i++)
    port_flush(&bridge.ports.at[i]);
}

static void pass_hosts(struct rte_mbuf *buffer, const struct packet *packet,
                       const struct port *origin) {
  if (offer(STAGE_HOST, packet, origin != NULL))
    rte_pktmbuf_free(buffer);
  else
    forward(buffer, &packet->envelope, origin);
}

static void pass_all(struct rte_mbuf *buffer, const struct packet *packet,
                     const struct port *origin) {
  if (packet->frame.body && offer(STAGE_SWITCH, packet, origin != NULL)) {
    bridge.held[bridge.held_count++] = buffer;
    if (bridge.held_count == BURST)
      flush_switches();
    return;
  }
  flush_switches(); /* So that it overtakes nothing. */
  if (origin)
    packet_finish_checksum(packet);
  pass_hosts(buffer, packet, origin);
}

/* NULL if the frame is too large or no buffer is free, which loses it. */
static struct rte_mbuf *wrap(struct packet *packet, const struct envelope *envelope,
                             const ask_frame *frame) {
  size_t headers = envelope_size(envelope);
  struct rte_mbuf *buffer =
      bridge.ports.count ? rte_pktmbuf_alloc(ports_pool(&bridge.ports)) : NULL;
  uint8_t *data =
      buffer ? (uint8_t *)rte_pktmbuf_append(buffer, (uint16_t)(headers + frame->size)) : NULL;
  if (!data) {
    rte_pktmbuf_free(buffer);
    return NULL;
  }
  memcpy(data + headers, frame->data, frame->size);
  envelope_write(envelope, data, frame->size);
  packet_parse(packet, data, headers + frame->size);
  return buffer;
}

void bridge_send_from_switch(const struct envelope *envelope, const ask_frame *frame) {
  struct packet packet;
  struct rte_mbuf *buffer = wrap(&packet, envelope, frame);
  if (buffer)
    pass_hosts(buffer, &packet, NULL);
}

void bridge_send_from_host(const struct envelope *envelope, const ask_frame *frame) {
  struct packet packet;
  struct rte_mbuf *buffer = wrap(&packet, envelope, frame);
  if (buffer)
    pass_all(buffer, &packet, NULL);
}

/* The kernel hands a packet socket whole batches, which no wire takes. */
static bool take_in(struct port *port, struct rte_mbuf *buffer) {
  if (buffer->nb_segs > 1 || buffer->pkt_len > port->mtu + MOST_LINK_BYTES) {
    rte_pktmbuf_free(buffer);
    return false;
  }
  struct packet packet;
  packet_parse(&packet, rte_pktmbuf_mtod(buffer, uint8_t *), buffer->data_len);
  learn(&packet.envelope, port);
  pass_all(buffer, &packet, port);
  return true;
}

static bool poll_fragments(struct port *port) {
  size_t count = 0;
  for (struct rte_mbuf *buffer; port->catches_fragments && count < BURST &&
                                (buffer = fragments_take(port->socket, ports_pool(&bridge.ports)));
       count++)
    take_in(port, buffer);
  port->has_had_fragments |= count > 0;
  return count;
}

static void explain_drop(struct port *port) {
  poll_fragments(port); /* It may be what the kernel made of them. */
  if (port->has_had_fragments || port->has_warned)
    return;
  port->has_warned = true;
  rte_log(RTE_LOG_WARNING, RTE_LOGTYPE_USER1,
          "%s drops packets beyond its MTU: turn off gro and lro on it, or a veth's tx on the "
          "other end, with ethtool -K\n",
          port->name);
}

static bool poll_port(struct port *port) {
  struct rte_mbuf *buffers[BURST];
  uint16_t count = rte_eth_rx_burst(port->id, 0, buffers, BURST);
  for (uint16_t i = 0; i < count; i++)
    if (!take_in(port, buffers[i]))
      explain_drop(port);
  return count;
}

static void forget_stations(void) {
  rte_hash_reset(bridge.stations);
  bridge.stations_since = bridge.now;
}

static bool poll_ports(void) {
  struct timespec now;
  clock_gettime(CLOCK_MONOTONIC, &now);
  bridge.now = (uint64_t)now.tv_sec * SECOND + (uint64_t)now.tv_nsec;
  if (bridge.now - bridge.stations_since > STATION_LIFETIME)
    forget_stations();
  bool was_busy = false;
  for (size_t i = 0; i < bridge.ports.count; i++)
    was_busy |= poll_port(&bridge.ports.at[i]);
  if (bridge.now - bridge.fragments_polled_at > FRAGMENT_INTERVAL) {
    bridge.fragments_polled_at = bridge.now;
    for (size_t i = 0; i < bridge.ports.count; i++)
      was_busy |= poll_fragments(&bridge.ports.at[i]);
  }
  flush_all();
  return was_busy;
}

/* Virtual devices have no interrupts. A nap of an eighth of the silence so far adds little to any
 * wait, and leaves the core to others. */
static void poll_for_ever(void) {
  prctl(PR_SET_TIMERSLACK, SHORTEST_NAP);
  for (uint64_t busy_at = 0;;) {
    pthread_mutex_lock(&bridge.lock);
    while (!bridge.ports.count)
      pthread_cond_wait(&bridge.has_ports, &bridge.lock);
    bool was_busy = poll_ports();
    busy_at = was_busy ? bridge.now : busy_at;
    uint64_t nap = MIN(MAX((bridge.now - busy_at) / 8, SHORTEST_NAP), LONGEST_NAP);
    pthread_mutex_unlock(&bridge.lock);
    /* A mutex is not fair: this thread would have it again before a caller woke. */
    if (!was_busy || bridge.callers)
      nanosleep(&(struct timespec){.tv_nsec = (long)nap}, NULL);
  }
}

static int make_stations(struct failure *failure) {
  bridge.stations = rte_hash_create(&(struct rte_hash_parameters){.name = "ask_stations",
                                                                  .entries = MOST_STATIONS,
                                                                  .key_len = sizeof(struct station),
                                                                  .socket_id = SOCKET_ID_ANY});
  return bridge.stations ? ASK_OK : eal_fail(failure, rte_errno, "cannot make", "a table");
}

static void *run(void *unused) {
  (void)unused;
  pthread_setname_np(pthread_self(), "ask-dpdk");
  bool works = !eal_start(bridge.arguments, &bridge.failure) && !make_stations(&bridge.failure) &&
               !ports_open_devices(&bridge.ports, &bridge.failure);
  sem_post(&bridge.started);
  if (works)
    poll_for_ever();
  return NULL;
}

static int start(const char *arguments, struct failure *failure) {
  if (arguments && !(bridge.arguments = strdup(arguments)))
    return fail_no_memory(failure);
  sem_init(&bridge.started, 0, 0);
  pthread_t thread;
  if ((errno = thread_start(&thread, run, NULL)))
    return fail(failure, ASK_ERROR_SYSTEM, "cannot start a thread: %m");
  pthread_detach(thread);
  bridge.pid = getpid();
  while (sem_wait(&bridge.started) != 0)
    continue;
  return ASK_OK;
}

static int join(struct stage *stage, const ask_backend_config *config, struct failure *failure) {
  if (!bridge.pid && start(config->device, failure))
    return failure->status;
  if (config->device && (!bridge.arguments || strcmp(config->device, bridge.arguments) != 0))
    return fail(failure, ASK_ERROR_BACKEND,
                "DPDK starts once in a process, and this one gave it other arguments");
  if (bridge.failure.status)
    return fail_like(failure, &bridge.failure);
  if (config->interface_count) {
    if (bridge.interface_owner)
      return fail(failure, ASK_ERROR_REFUSED,
                  "a process has one DPDK bridge, and another switch has given it interfaces");
    if (ports_open_interfaces(&bridge.ports, config->interfaces, config->interface_count, failure))
      return failure->status;
    bridge.interface_owner = stage;
    pthread_cond_signal(&bridge.has_ports);
  }
  LL_APPEND(bridge.stages[stage->kind], stage);
  return ASK_OK;
}

int bridge_join(struct stage *stage, const ask_backend_config *config) {
  struct failure failure = {0};
  if (bridge.pid && bridge.pid != getpid()) {
    fail(&failure, ASK_ERROR_BACKEND, "DPDK belongs to the parent of this forked process");
  } else {
    bridge_lock();
    join(stage, config, &failure);
    bridge_unlock();
    eal_pass_on_log(config->log, config->log_user);
  }
  if (failure.status)
    snprintf(config->error, config->error_size, "%s", failure.message);
  return failure.status;
}

/* The device's ports stay, since the host's own traffic may cross them. */
void bridge_leave(struct stage *stage) {
  bridge_lock();
  LL_DELETE(bridge.stages[stage->kind], stage);
  if (bridge.interface_owner == stage) {
    poll_ports(); /* For the controller's last words. */
    ports_close_interfaces(&bridge.ports);
    forget_stations();
    bridge.interface_owner = NULL;
  }
  bridge_unlock();
}

/* A card must stop writing to this process's memory, and AF_XDP's program must go. */
__attribute__((destructor)) static void close_at_exit(void) {
  struct timespec deadline = {.tv_sec = time(NULL) + 5}; /* DPDK itself may have called exit(). */
  bridge.callers++;
  if (bridge.pid != getpid() || pthread_mutex_timedlock(&bridge.lock, &deadline) != 0)
    return;
  if (bridge.ports.count)
    poll_ports();
  ports_close(&bridge.ports);
  pthread_mutex_unlock(&bridge.lock);
}

bool bridge_has_path(void) {
  bridge_lock();
  bool has_path = bridge.ports.count > 1;
  bridge_unlock();
  return has_path;
}

void bridge_lock(void) {
  bridge.callers++;
  pthread_mutex_lock(&bridge.lock);
  bridge.callers--;
}

void bridge_unlock(void) {
  flush_all();
  pthread_mutex_unlock(&bridge.lock);
}

uint64_t bridge_time(void) {
  return bridge.now;
}
