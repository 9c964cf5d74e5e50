/* Frames and messages into a running group: its pools, its leaf, its ranks and its coordinator.
 * Until the input speaks with a peer's authority, every result must be exact. */
#include "core/group/coordinator/leaf.h"
#include "core/group/rank/rank.h"
#include "core/wire/streamed_chunk.h"
#include "fuzz/messages.h"
#include "fuzz/network.h"
#include "sim/exercise.h"

#define TIMEOUT SECOND
enum { MOST_RANKS = 3, MOST_CALLS = 6, QUEUE_REACH = 8 };

/* Host 0 coordinates and host 1 is its leaf. Ranks run anywhere, and meet at either. */
struct stage {
  struct network network;
  struct leaf leaf;
  uint32_t rank_count;
  struct group_rank *ranks[MOST_RANKS];
  size_t call_count;
  struct exercise exercises[MOST_CALLS];
  struct attempt *attempts[MOST_RANKS][MOST_CALLS];
  bool may_fail, may_be_wrong, has_flipped;
};

static void ignore_change(void *user) {
  (void)user;
}

static struct endpoint endpoint_of(const struct host *host) {
  return (struct endpoint){.name = "peer:7000", .count = 1, .addresses = {host->address}};
}

static void open_stage(struct stage *stage, struct input *input) {
  static const size_t frame_limits[] = {MIN_PATH_LIMIT, 1472, MIN_PATH_LIMIT, MAX_FRAME_SIZE};
  static const unsigned switches[] = {3, 3, 1, 0, 2};
  struct network *network = &stage->network;
  size_t frame_limit = TAKE_FROM(input, frame_limits);
  network_open(network, frame_limit, TAKE_FROM(input, switches), exercise_kernels());
  if (take_below(input, 4) == 3)
    network_use_key(network);
  struct endpoint root = endpoint_of(network->hosts[0]);
  leaf_start(&stage->leaf, &network->hosts[1]->roles.controller, network->kernels, &root);
  bool is_unique = !take_rare(input); /* Any other group forms only once time has passed. */
  stage->rank_count = 1 + take_below(input, MOST_RANKS);
  for (uint32_t i = 0; i < stage->rank_count; i++) {
    struct rank_config config = {
        {"group", "", i, stage->rank_count, TIMEOUT, TIMEOUT, .process = i, .is_unique = is_unique},
        endpoint_of(network->hosts[take_below(input, 2)]),
        .kernels = network->kernels,
        .on_change = ignore_change};
    struct host *host = network->hosts[HOSTS - 1 - take_below(input, HOSTS)];
    REQUIRE((stage->ranks[i] = rank_open(&host->node, &config)));
  }
  network_run(network);
}

/* As a caller would, it frees a call as soon as it is handed back. */
static void collect_calls(struct stage *stage) {
  for (uint32_t rank = 0; rank < stage->rank_count; rank++) {
    for (size_t i = 0; i < stage->call_count; i++) {
      struct attempt **attempt = &stage->attempts[rank][i];
      if (!*attempt || !(*attempt)->call.is_handed_back)
        continue;
      REQUIRE(stage->may_be_wrong || attempt_is_right(*attempt));
      attempt_free(*attempt);
      *attempt = NULL;
    }
  }
}

static void settle(struct stage *stage, struct input *input) {
  (void)input;
  while (network_deliver_messages(&stage->network) || network_deliver_frames(&stage->network))
    collect_calls(stage);
}

static void call(struct stage *stage, struct input *input) {
  if (stage->call_count == MOST_CALLS)
    return;
  struct random random = {take_number(input, 2)};
  size_t at = stage->call_count++, size = take_byte(input);
  exercise_draw(&stage->exercises[at], &random, stage->rank_count, size * size / 4);
  stage->may_fail |= stage->exercises[at].overflows;
  for (uint32_t rank = 0; rank < stage->rank_count; rank++) {
    stage->attempts[rank][at] = attempt_new(&stage->exercises[at], rank);
    rank_start_call(stage->ranks[rank], &stage->attempts[rank][at]->call);
  }
  network_run(&stage->network);
  while (!take_rare(input) && network_deliver_messages(&stage->network))
    continue;
}

static void deliver_frames(struct stage *stage, struct input *input) {
  size_t position = take_below(input, QUEUE_REACH);
  bool congested = take_rare(input);
  struct packet *packet;
  for (size_t count = 1 + take_below(input, 32);
       count && (packet = network_take(&stage->network.frames, position)); count--) {
    host_receive(packet->host, &packet->from, packet->bytes, packet->size, congested);
    free(packet);
  }
}

static void deliver_messages(struct stage *stage, struct input *input) {
  struct packet *packet;
  for (size_t count = 1 + take_below(input, 8);
       count && (packet = network_take(&stage->network.messages, 0)); count--) {
    end_receive(packet->end, packet->bytes, packet->size);
    free(packet);
  }
}

static void lose_or_repeat(struct stage *stage, struct input *input) {
  struct packet *packet = network_take(&stage->network.frames, take_below(input, QUEUE_REACH));
  if (!packet || take_below(input, 2)) {
    free(packet);
    return;
  }
  host_receive(packet->host, &packet->from, packet->bytes, packet->size, false);
  DL_APPEND(stage->network.frames, packet);
}

/* Lets the group run on to a frame of one kind, since few wait in the queue for long. */
static struct packet *take_next_of_kind(struct network *network, uint8_t type) {
  for (struct packet *packet; (packet = network_take(&network->frames, 0)); free(packet)) {
    struct frame frame;
    REQUIRE(frame_parse(&frame, packet->bytes, packet->size));
    if (frame.header.type == type)
      return packet;
    host_receive(packet->host, &packet->from, packet->bytes, packet->size, false);
  }
  return NULL;
}

/* A real frame has a token that works. All else in it may change. */
static void change_frame(struct stage *stage, struct input *input) {
  struct network *network = &stage->network;
  struct packet *packet = take_below(input, 2)
                              ? take_next_of_kind(network, FRAME_RESULT)
                              : network_take(&network->frames, take_below(input, QUEUE_REACH));
  if (!packet)
    return;
  if (network->has_key && take_below(input, 2)) {
    packet_meddle(packet, input);
    return;
  }
  uint8_t bytes[MAX_FRAME_SIZE] = {0}, *body = bytes + HEADER_SIZE;
  struct frame frame;
  REQUIRE(frame_parse(&frame, memcpy(bytes, packet->bytes, packet->size), packet->size));
  struct header header = frame.header;
  if (take_below(input, 4) == 3)
    header.type = (uint8_t)(1 + take_below(input, FRAME_MISSING));
  header.index += take_rare(input) ? take_below(input, 1024) : 0;
  header.epoch += take_rare(input) ? take_below(input, 3) - 1 : 0;
  size_t body_size =
      take_rare(input) ? take_below(input, MAX_FRAME_SIZE - HEADER_SIZE) / 4 * 4 : frame.body_size;
  size_t part = take_below(input, 3);
  if (part)
    take_patches(input, body, part == 1 ? LABEL_SIZE : body_size);
  else
    memset(body + LABEL_SIZE, (int)take_below(input, 2) * UINT8_MAX,
           body_size - MIN(body_size, LABEL_SIZE));
  size_t size = frame_write_header(bytes, &header, body_size);
  frame_set_checksum(bytes);
  stage->may_be_wrong |= !network->has_key;
  host_receive(packet->host, &packet->from, bytes, size, false);
  free(packet);
}

static bool is_checked(const struct chunk *chunk) {
  uint32_t operation = chunk->label.operation;
  return !(operation & OPERATION_OF_USER) && !type_is_float(operation >> 8 & 0xFF);
}

/* As a faulty switch would, to elements that the ranks check. No result may be wrong for it. */
static void flip_bit(struct stage *stage, struct input *input) {
  struct network *network = &stage->network;
  uint8_t type = take_below(input, 2) ? FRAME_RESULT : FRAME_CHUNK;
  struct packet *packet = network->has_key ? NULL : take_next_of_kind(network, type);
  if (!packet)
    return;
  struct frame frame;
  struct chunk chunk;
  REQUIRE(frame_parse(&frame, packet->bytes, packet->size) && chunk_parse(&chunk, &frame));
  if (chunk.size && is_checked(&chunk)) {
    packet->bytes[CHUNK_AT + take_number(input, 2) % chunk.size] ^= 1U << take_below(input, 8);
    frame_set_checksum(packet->bytes);
    /* Of a sum that may wrap, only one wrong element in a chunk is sure to show. */
    for (size_t i = 0; stage->has_flipped && i < stage->call_count; i++)
      stage->may_be_wrong |= stage->exercises[i].options.wrap;
    stage->may_fail = stage->has_flipped = true;
  }
  host_receive(packet->host, &packet->from, packet->bytes, packet->size, false);
  free(packet);
}

/* As a faulty rank would, with a checksum that holds. */
static bool change_streamed_chunk(struct packet *packet, struct input *input) {
  struct message message;
  struct streamed_chunk given;
  if (!message_decode(&message, packet->bytes, packet->size) || message.type != MESSAGE_BLOCK ||
      !streamed_chunk_parse(&given, message.block.bytes, message.block.size))
    return false;
  given.number += take_rare(input) ? take_below(input, 1024) - 1 : 0;
  given.tree = take_rare(input) ? take_below(input, LANES * ROUTES + 1) : given.tree;
  given.step = take_rare(input) ? take_below(input, STEPS + 1) : given.step;
  take_patches(input, (uint8_t *)&given.chunk.label, sizeof given.chunk.label);
  struct block *block = streamed_chunk_write(&given);
  REQUIRE(block);
  memcpy(packet->bytes + packet->size - block->size, block->bytes, block->size);
  free(block);
  return true;
}

static void change_message(struct stage *stage, struct input *input) {
  struct packet *packet = network_take(&stage->network.messages, take_below(input, 4));
  if (!packet)
    return;
  stage->may_be_wrong = true;
  if (take_below(input, 2) || !change_streamed_chunk(packet, input))
    take_patches(input, packet->bytes, packet->size);
  for (size_t copies = take_below(input, 3); copies; copies--)
    end_receive(packet->end, packet->bytes, packet->size);
  free(packet);
}

static struct end *take_end(struct network *network, struct input *input) {
  ask_address stranger = {.kind = ADDRESS_IPV6, .port = 9, .ip = {0x20, 0x01, 0x0D, 0xB8}};
  struct host *host = network->hosts[take_below(input, 2)];
  return network->end_count && !take_rare(input)
             ? &network->ends[take_below(input, network->end_count)]
             : host_accept(host, &stranger, host);
}

static void forge_message(struct stage *stage, struct input *input) {
  struct end *end = take_end(&stage->network, input);
  uint8_t bytes[MAX_MESSAGE_SIZE];
  size_t size = take_message(input, bytes);
  require_round_trip(bytes, size);
  stage->may_be_wrong = true;
  if (end)
    end_receive(end, bytes, size);
}

static void cut(struct stage *stage, struct input *input) {
  struct end *end = take_end(&stage->network, input);
  stage->may_fail = true;
  if (end)
    end_close(end, ASK_ERROR_PEER);
}

static void wait(struct stage *stage, struct input *input) {
  network_wait(&stage->network, take_rare(input) ? TIMEOUT : 13 * MILLISECOND);
  stage->may_fail |= stage->network.now - SECOND > TIMEOUT / 4;
}

static bool is_busy(const struct stage *stage) {
  for (uint32_t i = 0; i < stage->rank_count; i++)
    if (stage->ranks[i]->dispatch.calls || stage->ranks[i]->stage < RANK_WORKING)
      return true;
  return false;
}

/* A peer that lies and answers pings can keep a rank waiting. Nothing else may. */
static void close_stage(struct stage *stage) {
  struct network *network = &stage->network;
  uint64_t give_up_at = network->now + 4 * TIMEOUT;
  for (settle(stage, NULL); is_busy(stage) && network->next_timer < give_up_at; settle(stage, NULL))
    network_wait(network, network->next_timer - MIN(network->next_timer, network->now));
  collect_calls(stage);
  REQUIRE(stage->may_be_wrong || !is_busy(stage));
  for (uint32_t rank = 0; rank < stage->rank_count; rank++) {
    const struct failure *failure = &stage->ranks[rank]->failure;
    require_printable(failure->message);
    REQUIRE(!failure->status || stage->may_fail || stage->may_be_wrong);
    rank_close(stage->ranks[rank]);
    for (size_t i = 0; i < stage->call_count; i++)
      attempt_free(stage->attempts[rank][i]);
  }
  for (size_t i = 0; i < stage->call_count; i++)
    exercise_free(&stage->exercises[i]);
  network_close(network);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
  static void (*const moves[])(struct stage *, struct input *) = {
      call,         call,         deliver_frames, deliver_frames, deliver_messages, change_frame,
      change_frame, change_frame, lose_or_repeat, change_message, forge_message,    settle,
      wait,         cut,          flip_bit,       flip_bit};
  struct input input = {data, size};
  struct stage stage = {0};
  open_stage(&stage, &input);
  if (take_below(&input, 4) < 3)
    settle(&stage, &input);
  while (input.left) {
    TAKE_FROM(&input, moves)(&stage, &input);
    collect_calls(&stage);
  }
  close_stage(&stage);
  return 0;
}
