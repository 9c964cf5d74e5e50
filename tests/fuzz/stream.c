/* The bytes of a control connection, through a socket pair into a real loop: the greeting, the
 * proof of the secret, and the framing of messages, cut anywhere. */
#include "backends/loader.h"
#include "core/roles.h"
#include "fuzz/messages.h"
#include "io/connection.h"
#include "io/host.h"

#include <unistd.h>

enum { SIZE_PREFIX = 4, SWITCH_CELLS = 256 };

struct peer {
  struct loop loop;
  int fd;
  struct secret secret;
  struct cipher cipher;
  bool is_honest; /* It has sent nothing but what a real peer could. */
};

static void ignore_log(void *user, ask_log_level level, const char *message) {
  (void)user;
  (void)level;
  (void)message;
}

static void send_in_parts(struct peer *peer, struct input *input, uint8_t *bytes, size_t size) {
  if (take_rare(input)) {
    peer->is_honest = false;
    take_patches(input, bytes, size);
  }
  size_t first = take_below(input, size + 1);
  send(peer->fd, bytes, first, MSG_NOSIGNAL);
  if (take_below(input, 2))
    loop_progress(&peer->loop);
  send(peer->fd, bytes + first, size - first, MSG_NOSIGNAL);
}

/* Returns whether the peer has keys to seal with. */
static bool greet(struct peer *peer, struct input *input) {
  uint8_t greeting[GREETING_SIZE], proof[PROOF_SIZE];
  cipher_greet(&peer->cipher, &peer->secret, true, greeting);
  send_in_parts(peer, input, greeting, sizeof greeting);
  REQUIRE(recv(peer->fd, greeting, sizeof greeting, 0) == sizeof greeting);
  if (cipher_on_greeting(&peer->cipher, greeting, proof, &(struct failure){0}))
    return false;
  if (peer->secret.is_set)
    send_in_parts(peer, input, proof, sizeof proof);
  return true;
}

static void send_message(struct peer *peer, struct input *input) {
  uint8_t plain[MAX_MESSAGE_SIZE] = {0}, sealed[SIZE_PREFIX + MAX_MESSAGE_SIZE + CIPHER_OVERHEAD];
  size_t size = take_message(input, plain);
  size = take_rare(input) ? MAX_MESSAGE_SIZE : size;
  peer->is_honest &= message_decode(&(struct message){0}, plain, size);
  size = cipher_seal(&peer->cipher, sealed + SIZE_PREFIX, plain, size);
  store_be32(sealed, (uint32_t)size);
  send_in_parts(peer, input, sealed, SIZE_PREFIX + size);
}

static void send_noise(struct peer *peer, struct input *input) {
  uint8_t bytes[256];
  size_t size = take_byte(input);
  take_bytes(input, bytes, size);
  peer->is_honest = false;
  send_in_parts(peer, input, bytes, size);
}

/* An honest peer stays connected, one without the secret gets nothing, and a close ends all. */
static void talk(struct peer *peer, const struct controller *controller, struct input *input) {
  bool has_greeted = !take_rare(input) && greet(peer, input);
  while (input->left) {
    if (has_greeted && !take_rare(input))
      send_message(peer, input);
    else
      send_noise(peer, input);
    loop_progress(&peer->loop);
  }
  loop_progress(&peer->loop);

  if (peer->is_honest)
    REQUIRE(peer->loop.connections);
  if (memcmp(&peer->secret, &peer->loop.secret, sizeof peer->secret) != 0 &&
      peer->loop.secret.is_set)
    REQUIRE(!controller->leases.counters.granted);
  close(peer->fd);
  while (peer->loop.connections)
    loop_progress(&peer->loop);
  REQUIRE(!controller->leases.all);
}

static void take_secrets(struct peer *peer, struct input *input) {
  if (take_below(input, 4) == 3)
    secret_set(&peer->loop.secret, "one secret", 10);
  peer->secret = peer->loop.secret;
  peer->is_honest = !take_rare(input);
  if (!peer->is_honest)
    secret_set(&peer->secret, "another", 7);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
  REQUIRE(sodium_init() >= 0);
  struct input input = {data, size};
  struct peer *peer = calloc(1, sizeof *peer);
  REQUIRE(peer);
  struct loop *loop = &peer->loop;
  loop->log = ignore_log;
  loop->insecure = true; /* The kernel names no owner for a socket pair. */
  take_secrets(peer, &input);

  struct failure failure = {0};
  struct loaded_backend backend;
  struct roles roles;
  int fds[2];
  REQUIRE(!host_open(loop, ASK_LOG_DEBUG, &failure));
  REQUIRE(!backend_load(&backend, "softswitch", &failure));
  REQUIRE(!backend_open(&backend, (ask_backend_config){.cells = SWITCH_CELLS}, &failure));
  roles_init(&roles, &loop->node, &backend.table, (struct user_kernels){0});
  REQUIRE(!controller_start(&roles.controller, backend.instance, &failure));
  controller_serve(&roles.controller, NULL, 0);
  REQUIRE(!socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, fds));
  peer->fd = fds[0];
  loop_begin(loop);
  connection_accept(loop, fds[1], &(ask_address){.kind = ADDRESS_IPV4, .ip = {127, 0, 0, 1}}, NULL);
  loop_settle(loop);

  talk(peer, &roles.controller, &input);
  controller_stop(&roles.controller);
  host_close(loop);
  backend_unload(&backend);
  free(peer);
  return 0;
}
