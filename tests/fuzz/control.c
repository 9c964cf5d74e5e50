/* Control messages, closes and passing time, on the accepted and the dialled links of a running
 * task, and on the links of strangers. Every party must come to an end. */
#include "fuzz/messages.h"
#include "fuzz/scene.h"

static struct end *take_end(struct scene *scene, struct input *input) {
  struct network *network = &scene->network;
  return network->end_count ? &network->ends[take_below(input, network->end_count)] : NULL;
}

static void deliver_forgery(struct scene *scene, struct end *end, const uint8_t *bytes,
                            size_t size) {
  scene->may_be_wrong = true;
  require_round_trip(bytes, size);
  end_receive(end, bytes, size);
}

static void forge(struct scene *scene, struct input *input) {
  struct end *end = take_end(scene, input);
  uint8_t bytes[MAX_MESSAGE_SIZE];
  size_t size = take_message(input, bytes);
  if (end)
    deliver_forgery(scene, end, bytes, size);
}

static void change(struct scene *scene, struct input *input) {
  struct packet *packet = network_take(&scene->network.messages, take_below(input, 4));
  if (!packet)
    return;
  take_patches(input, packet->bytes, packet->size);
  for (size_t copies = take_below(input, 3); copies; copies--)
    deliver_forgery(scene, packet->end, packet->bytes, packet->size);
  scene->may_be_wrong = true;
  free(packet);
}

static void deliver_some(struct scene *scene, struct input *input) {
  struct packet *packet;
  for (size_t count = 1 + take_below(input, 8);
       count && (packet = network_take(&scene->network.messages, 0)); count--) {
    end_receive(packet->end, packet->bytes, packet->size);
    free(packet);
  }
}

static void deliver_frames(struct scene *scene, struct input *input) {
  (void)input;
  network_deliver_frames(&scene->network);
}

static void join(struct scene *scene, struct input *input) {
  (void)input;
  scene_join(scene);
}

/* Seldom through a listener that belongs to something else in that process. */
static void accept_stranger(struct scene *scene, struct input *input) {
  struct host *host = TAKE_FROM(input, scene->network.hosts);
  ask_address stranger = {.kind = ADDRESS_IPV6, .port = 9, .ip = {0x20, 0x01, 0x0D, 0xB8}};
  host_accept(host, &stranger, take_rare(input) ? (void *)scene : host);
}

static void cut(struct scene *scene, struct input *input) {
  static const int statuses[] = {ASK_ERROR_PEER, ASK_ERROR_REFUSED, ASK_ERROR_MEMORY};
  struct end *end = take_end(scene, input);
  scene->may_fail = true;
  if (end)
    end_close(end, TAKE_FROM(input, statuses));
}

static void finish(struct scene *scene, struct input *input) {
  scene_finish(scene, take_below(input, scene->sender_count));
}

static void pause_or_resume(struct scene *scene, struct input *input) {
  struct receiver *receiver = TAKE_FROM(input, scene->receivers);
  scene->may_fail = true;
  if (receiver)
    receiver_pause(receiver, take_below(input, 2));
}

static void close_party(struct scene *scene, struct input *input) {
  size_t kind = take_below(input, 3), index = take_below(input, MOST_PARTIES);
  scene->may_fail |= kind < 2;
  if (kind == 0) {
    sender_close(scene->senders[index]);
    scene->senders[index] = NULL;
  } else if (kind == 1) {
    receiver_close(scene->receivers[index]);
    scene->receivers[index] = NULL;
  } else {
    leases_end(&TAKE_FROM(input, scene->network.hosts)->roles.controller.leases, "it restarted");
  }
}

/* A task that is refused a lease must still be exact. */
static void retire(struct scene *scene, struct input *input) {
  controller_retire(&TAKE_FROM(input, scene->network.hosts)->roles.controller);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
  static void (*const moves[])(struct scene *, struct input *) = {
      forge,       forge,           forge, forge,      change, deliver_some, deliver_frames,
      join,        accept_stranger, cut,   scene_push, finish, scene_wait,   pause_or_resume,
      close_party, scene_inspect,   retire};
  require_round_trip(data, size);
  struct input input = {data, size};
  struct scene scene;
  scene_open(&scene, &input, 3 * SCENE_TIMEOUT);
  while (input.left) {
    TAKE_FROM(&input, moves)(&scene, &input);
    network_run(&scene.network);
  }
  scene_close(&scene);
  return 0;
}
