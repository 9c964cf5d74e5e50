#include "fuzz/scene.h"

#include "core/task/send/lane.h"

enum { MOST_PUSHED = 6000, SMALL_MEMORY_LIMIT = 120000 };
#define LONGEST_ENDING (20 * SCENE_TIMEOUT)

static void ignore_change(void *user) {
  (void)user;
}

static struct endpoint endpoint_of(const struct host *host) {
  return (struct endpoint){.name = "peer:7000", .count = 1, .addresses = {host->address}};
}

void scene_open(struct scene *scene, struct input *input, uint64_t deadline) {
  static const char *const layouts[] = {"wide", "paper", "32/0/0", "0/16/0", "0/0/8"};
  static const size_t frame_limits[] = {1472, MIN_PATH_LIMIT, MAX_FRAME_SIZE};
  static const uint32_t cell_counts[] = {1, 2, 32, 128};
  *scene = (struct scene){0};
  struct network *network = &scene->network;
  size_t switch_at = HOSTS - 1 - take_below(input, HOSTS);
  network_open(network, TAKE_FROM(input, frame_limits), 1U << switch_at, (struct user_kernels){0});
  if (take_below(input, 4) == 3)
    network_use_key(network);
  REQUIRE(layout_parse(&scene->layout, TAKE_FROM(input, layouts)));
  scene->op = ASK_OP_SUM + take_below(input, 4);
  scene->sender_count = 1 + take_below(input, MOST_PARTIES);
  scene->receiver_count = 1 + take_below(input, MOST_PARTIES);
  scene->may_fail = take_rare(input);
  scene->words = take_rare(input) ? 2 : 1;
  size_t log_limit = take_below(input, 2) ? MIB : KIB;

  struct receiver_config config = {
      .party = {.task = {"task", "run", 0, scene->receiver_count,
                         .schema = {.words = scene->words, .ops = {scene->op, scene->op}}},
                .timeout = SCENE_TIMEOUT,
                .join_timeout = SCENE_TIMEOUT,
                .deadline = deadline,
                .on_change = ignore_change},
      .senders = scene->sender_count,
      .memory_limit = scene->may_fail ? SMALL_MEMORY_LIMIT : UINT64_MAX,
      .lease = {endpoint_of(network->hosts[switch_at]), scene->layout,
                .cells = TAKE_FROM(input, cell_counts)},
      .round_limit = MIB,
      .queue_limit = MIB};
  config.shards = 1 + take_below(input, 3);
  config.lease.takes_records = take_below(input, 4) == 3;
  struct endpoint via = take_below(input, 4) == 3 ? endpoint_of(TAKE_FROM(input, network->hosts))
                                                  : (struct endpoint){0};
  struct endpoint endpoints[MOST_PARTIES];
  for (uint32_t i = 0; i < scene->receiver_count; i++) {
    struct host *host = network->hosts[1 - i];
    endpoints[i] = endpoint_of(host);
    config.listener = host;
    config.party.task.partition = i;
    REQUIRE((scene->receivers[i] =
                 receivers_open(&host->roles.receivers, &config, &(struct failure){0})));
  }
  for (uint32_t i = 0; i < scene->sender_count; i++)
    REQUIRE(
        (scene->senders[i] = sender_open(&network->hosts[i]->node,
                                         &(struct sender_config){config.party, ANY_RANK, endpoints,
                                                                 MIB, log_limit, .via = via})));
  network_run(network);
}

void scene_settle(struct scene *scene) {
  while (network_deliver_messages(&scene->network) || network_deliver_frames(&scene->network))
    continue;
}

static bool senders_reached(const struct scene *scene, enum sender_stage stage) {
  for (size_t i = 0; i < scene->sender_count; i++) {
    const struct sender *sender = scene->senders[i];
    if (sender && !sender->party.failure.status && !sender_reached(sender, stage))
      return false;
  }
  return true;
}

static bool have_joined(const struct scene *scene) {
  return senders_reached(scene, STAGE_SENDING);
}

static bool is_inspecting(const struct scene *scene) {
  return scene->inspection.node && !inspection_is_over(&scene->inspection);
}

static bool has_ended(const struct scene *scene) {
  if (is_inspecting(scene))
    return false;
  for (size_t i = 0; i < scene->receiver_count; i++) {
    const struct receiver *receiver = scene->receivers[i];
    if (receiver && !receiver->whole && !receiver->party.failure.status)
      return false;
  }
  return senders_reached(scene, STAGE_WHOLE);
}

/* Fails on a hang. */
static void run_until(struct scene *scene, bool (*is_done)(const struct scene *)) {
  struct network *network = &scene->network;
  uint64_t give_up_at = network->now + LONGEST_ENDING;
  for (scene_settle(scene); !is_done(scene); scene_settle(scene)) {
    REQUIRE(network->next_timer < give_up_at);
    network_wait(network, network->next_timer - MIN(network->next_timer, network->now));
  }
}

void scene_join(struct scene *scene) {
  run_until(scene, have_joined);
}

static bool is_sending(const struct sender *sender) {
  return sender && !sender->party.failure.status && !sender->orders.is_finishing &&
         sender_reached(sender, STAGE_SENDING);
}

void scene_push(struct scene *scene, struct input *input) {
  static const size_t longest_keys[] = {4, 16, 40, 3000};
  struct sender *sender = scene->senders[take_below(input, scene->sender_count)];
  struct random random = {take_byte(input)};
  struct stream_shape shape = {.key_seed = random.state % 4};
  shape.distinct_keys = 1 + 4 * (size_t)take_byte(input);
  shape.longest_key = TAKE_FROM(input, longest_keys);
  shape.values = take_below(input, VALUE_RANGES);
  size_t count = 1 + take_byte(input) * (LANE_BATCH / 256), first = scene->pushed.count;
  if (!is_sending(sender) || first + count > MOST_PUSHED)
    return;
  tuples_draw(&scene->pushed, &random, &shape, count);

  ask_batch batch = tuples_slice(&scene->pushed, first, count);
  uint32_t sizes[LANE_BATCH];
  int64_t values[2 * LANE_BATCH];
  for (size_t i = 0; i < count; i++) {
    sizes[i] = batch.offsets[i + 1] - batch.offsets[i];
    values[i * scene->words] = values[(i + 1) * scene->words - 1] = batch.values[i];
  }
  struct combiner_budget none = {0};
  struct lane *lane = lane_new(&(struct lane_config){.schema = &sender->party.config.task.schema,
                                                     .partitions = scene->receiver_count,
                                                     .terms = sender->terms,
                                                     .loader = key_loader_find("portable"),
                                                     .budget = &none});
  REQUIRE(lane);
  lane_add(lane,
           &(struct key_column){batch.keys, batch.offsets[count], batch.offsets, sizes, count},
           values);
  while (!lane_flush(lane))
    continue;
  sender_submit(sender, &lane->out);
  lane_free(lane);
  network_run(&scene->network);
}

void scene_finish(struct scene *scene, size_t sender) {
  if (is_sending(scene->senders[sender]))
    sender_finish(scene->senders[sender], 0, 0, sender % 2);
  network_run(&scene->network);
}

void scene_inspect(struct scene *scene, struct input *input) {
  struct host *onlooker = TAKE_FROM(input, scene->network.hosts);
  struct endpoint controller = endpoint_of(TAKE_FROM(input, scene->network.hosts));
  if (is_inspecting(scene))
    return;
  inspection_free(&scene->inspection);
  inspection_start(
      &scene->inspection, &onlooker->node,
      &(struct inspection_config){controller, SCENE_TIMEOUT, .on_over = ignore_change});
}

void scene_wait(struct scene *scene, struct input *input) {
  static const uint64_t durations[] = {300 * MICROSECOND, 13 * MILLISECOND, 13 * MILLISECOND,
                                       SCENE_TIMEOUT / 3, 11 * SCENE_TIMEOUT};
  network_wait(&scene->network, TAKE_FROM(input, durations));
  scene->may_fail |= scene->network.now - SECOND > SCENE_TIMEOUT / 4;
}

static void check_failure(const struct scene *scene, const struct failure *failure) {
  require_printable(failure->message);
  REQUIRE(!failure->status || scene->may_fail || scene->may_be_wrong);
}

static void check_result(const struct scene *scene) {
  struct tuples result = {0};
  bool is_whole = true;
  for (size_t i = 0; i < scene->receiver_count; i++) {
    const struct receiver *receiver = scene->receivers[i];
    is_whole &= receiver && receiver->whole;
    if (is_whole)
      tuples_add_store(&result, receiver->store, scene->words - 1);
  }
  if (is_whole && !scene->may_be_wrong)
    REQUIRE(!oracle_check(&result, &scene->pushed, scene->op));
  tuples_free(&result);
}

void scene_close(struct scene *scene) {
  scene_join(scene);
  for (size_t i = 0; i < scene->sender_count; i++)
    scene_finish(scene, i);
  run_until(scene, has_ended);
  check_result(scene);
  for (size_t i = 0; i < MOST_PARTIES; i++) {
    if (scene->senders[i])
      check_failure(scene, &scene->senders[i]->party.failure);
    if (scene->receivers[i])
      check_failure(scene, &scene->receivers[i]->party.failure);
    sender_close(scene->senders[i]);
    receiver_close(scene->receivers[i]);
  }
  check_failure(scene, &scene->inspection.failure);
  inspection_free(&scene->inspection);
  network_close(&scene->network);
  tuples_free(&scene->pushed);
}
