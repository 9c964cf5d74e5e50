#include "fuzz/network.h"

#include "core/net/aead.h"
#include "support/stores.h"

enum { SWITCH_CELLS = 256, MOST_DELIVERIES_AT_ONCE = 1000000 };

void require_printable(const char *text) {
  for (; *text; text++)
    REQUIRE((uint8_t)*text >= ' ' && *text != 0x7F);
}

static struct packet *enqueue(struct packet **queue, size_t size) {
  struct packet *packet = calloc(1, sizeof *packet + size);
  REQUIRE(packet);
  packet->size = size;
  DL_APPEND(*queue, packet);
  return packet;
}

static struct host *host_at(const struct network *network, const ask_address *address) {
  for (size_t i = 0; i < HOSTS; i++)
    if (address_equal(&network->hosts[i]->address, address))
      return network->hosts[i];
  return NULL;
}

static uint8_t *frame_room(void *user, const ask_address *to, size_t size, bool alone) {
  (void)alone;
  struct host *from = user, *host = host_at(from->network, to);
  REQUIRE(size >= HEADER_SIZE && size <= MAX_FRAME_SIZE);
  if (!host)
    return NULL;
  struct packet *packet = enqueue(&from->network->frames, size);
  packet->host = host;
  packet->from = from->address;
  return packet->bytes;
}

static size_t frame_limit(void *user, const ask_address *to) {
  (void)to;
  return ((struct host *)user)->network->frame_limit;
}

static struct end *new_end(struct host *host) {
  struct network *network = host->network;
  if (network->end_count == MOST_ENDS)
    return NULL;
  network->ends[network->end_count] = (struct end){.host = host};
  return &network->ends[network->end_count++];
}

struct end *host_accept(struct host *host, const ask_address *from, const void *listener) {
  struct end *end = new_end(host);
  if (end)
    end->link = link_accept(&host->node, end, from, listener);
  return end;
}

static void *dial(void *user, struct link *link, const ask_address *to) {
  struct host *from = user, *host = host_at(from->network, to);
  struct end *end = host ? new_end(from) : NULL;
  if (!end || !(end->other = host_accept(host, &from->address, host)))
    return NULL;
  end->link = link;
  end->other->other = end;
  return end;
}

static bool send_message(void *user, void *connection, struct iovec head, struct iovec tail) {
  struct end *end = connection;
  struct message message;
  REQUIRE(end->link && message_decode(&message, head.iov_base, head.iov_len));
  if (!end->other)
    return true;
  struct packet *packet =
      enqueue(&((struct host *)user)->network->messages, head.iov_len + tail.iov_len);
  packet->end = end->other;
  memcpy(packet->bytes, head.iov_base, head.iov_len);
  if (tail.iov_len)
    memcpy(packet->bytes + head.iov_len, tail.iov_base, tail.iov_len);
  return true;
}

/* Its stores merge at once, and so are never full. */
static void hold(void *user, void *connection, bool is_held) {
  (void)user, (void)connection;
  REQUIRE(!is_held);
}

static void disconnect(void *user, void *connection) {
  struct end *end = connection;
  end->link = NULL;
  if (end->other)
    enqueue(&((struct host *)user)->network->messages, 0)->end = end->other;
}

static const void *own_listener(void *user, const ask_address *address) {
  return address_equal(&((struct host *)user)->address, address) ? user : NULL;
}

static uint16_t own_port(void *user, void *connection, struct failure *failure) {
  (void)connection, (void)failure;
  return ((struct host *)user)->address.port;
}

static uint64_t draw(void *user) {
  return random_word(&((struct host *)user)->network->random);
}

static void check_log(void *user, ask_log_level level, const char *message) {
  (void)user;
  (void)level;
  require_printable(message);
}

static struct host *open_host(struct network *network, uint8_t number, const ask_backend *backend) {
  static const struct node_host calls = {frame_room, frame_limit, dial,         send_message,
                                         hold,       disconnect,  own_listener, own_port,
                                         draw,       check_log,   NULL};
  struct host *host = calloc(1, sizeof *host);
  REQUIRE(host);
  host->network = network;
  host->address = (ask_address){.kind = ADDRESS_IPV4, .port = 7000, .ip = {192, 0, 2, number}};
  node_init(&host->node, &calls, host, ASK_LOG_DEBUG);
  host->node.now = network->now;
  host->workers = WORKERS_AT_ONCE;
  host->node.workers = &host->workers;
  links_init(&host->links, &host->node);
  ask_backend_config config = {.cells = SWITCH_CELLS,
                               .kernels = network->kernels.items,
                               .kernel_count = network->kernels.count};
  void *instance;
  REQUIRE(!backend->open(&instance, &config));
  roles_init(&host->roles, &host->node, backend, network->kernels);
  REQUIRE(!controller_start(&host->roles.controller, instance, &(struct failure){0}));
  controller_serve(&host->roles.controller, host, 0);
  mergers_start(&host->mergers, &host->roles.controller, &(struct endpoint){0}, 4 * MIB);
  return host;
}

void network_open(struct network *network, size_t limit, unsigned switches,
                  struct user_kernels kernels) {
  *network = (struct network){.now = SECOND, .frame_limit = limit, .kernels = kernels};
  for (size_t i = 0; i < HOSTS; i++)
    network->hosts[i] = open_host(network, (uint8_t)(i + 1),
                                  switches >> i & 1 ? &softswitch_backend : &none_backend);
}

void network_use_key(struct network *network) {
  static const uint8_t secret[AEAD_SECRET_SIZE] = "the fuzzers' secret";
  REQUIRE(sodium_init() >= 0);
  network->has_key = true;
  for (size_t i = 0; i < HOSTS; i++)
    REQUIRE(node_use_key(&network->hosts[i]->node, secret,
                         i != 1 && crypto_aead_aes256gcm_is_available()));
}

void network_close(struct network *network) {
  for (size_t i = 0; i < HOSTS; i++) {
    struct host *host = network->hosts[i];
    void *instance = host->roles.controller.instance;
    controller_stop(&host->roles.controller);
    links_hang_up(&host->node);
    REQUIRE(!host->node.schedule.actors);
    node_free(&host->node);
    host->roles.controller.backend->close(instance);
    free(host);
  }
  while (network->frames)
    free(network_take(&network->frames, 0));
  while (network->messages)
    free(network_take(&network->messages, 0));
}

void network_run(struct network *network) {
  network->next_timer = NEVER;
  for (size_t i = 0; i < HOSTS; i++) {
    uint64_t timer = node_run(&network->hosts[i]->node);
    network->next_timer = MIN(network->next_timer, timer);
  }
}

void network_wait(struct network *network, uint64_t duration) {
  network->now += duration;
  for (size_t i = 0; i < HOSTS; i++) {
    network->hosts[i]->node.now = network->now;
    schedule_fire_timers(&network->hosts[i]->node.schedule, network->now);
  }
  network_run(network);
}

struct packet *network_take(struct packet **queue, size_t position) {
  struct packet *packet = *queue;
  if (!packet)
    return NULL;
  for (; position && packet->next; position--)
    packet = packet->next;
  DL_DELETE(*queue, packet);
  return packet;
}

static uint8_t *exact_copy(const uint8_t *data, size_t size) {
  uint8_t *copy = malloc(MAX(size, 1));
  REQUIRE(copy);
  return memcpy(copy, data, size);
}

void host_receive(struct host *host, const ask_address *from, const uint8_t *data, size_t size,
                  bool congested) {
  uint8_t *copy = exact_copy(data, size);
  node_on_frames(&host->node, &(ask_frame){copy, (uint32_t)size, congested, .peer = *from}, 1);
  free(copy);
  network_run(host->network);
}

void packet_meddle(struct packet *frame, struct input *input) {
  struct network *network = frame->host->network;
  struct host *to = take_rare(input) ? TAKE_FROM(input, network->hosts) : frame->host;
  size_t part = take_below(input, 3), at = part == 1 ? frame->size - SEAL_SIZE : 0;
  take_patches(input, frame->bytes + at, part ? frame->size - at : HEADER_SIZE);
  size_t size = take_rare(input) ? take_below(input, frame->size) : frame->size;
  for (size_t copies = 1 + take_below(input, 2); copies; copies--)
    host_receive(to, &frame->from, frame->bytes, size, false);
  free(frame);
}

void end_close(struct end *end, int status) {
  if (!end->link)
    return;
  link_on_closed(end->link, status, "the connection closed");
  disconnect(end->host, end);
  network_run(end->host->network);
}

void end_receive(struct end *end, const uint8_t *data, size_t size) {
  uint8_t *copy = exact_copy(data, size);
  if (end->link && !link_on_message(end->link, copy, size))
    end_close(end, size ? ASK_ERROR_CORRUPT : ASK_ERROR_PEER);
  free(copy);
  network_run(end->host->network);
}

static bool deliver_all(struct packet **queue) {
  size_t count = 0;
  for (struct packet *packet; (packet = network_take(queue, 0)); free(packet)) {
    REQUIRE(++count < MOST_DELIVERIES_AT_ONCE);
    if (packet->end)
      end_receive(packet->end, packet->bytes, packet->size);
    else
      host_receive(packet->host, &packet->from, packet->bytes, packet->size, false);
  }
  return count > 0;
}

bool network_deliver_frames(struct network *network) {
  return deliver_all(&network->frames);
}

bool network_deliver_messages(struct network *network) {
  return deliver_all(&network->messages);
}
