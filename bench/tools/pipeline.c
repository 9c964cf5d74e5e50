/* Times one core on the same tuples, again and again, in a backend's pipeline or in a hash table.
 * Prints the seconds of each pass, and writes the totals of all passes. */
#include "core/agg/shard.h"
#include "core/task/send/lane.h"
#include "core/wire/frame_builder.h"
#include "core/wire/slot_key.h"
#include "id_table.h"
#include "pipeline_paths.h"

#include <pthread.h>

static const char usage[] =
    "usage: bench_pipeline PROGRAM KEY_SIZE INPUT PASSES RESULT\n"
    "PROGRAM is hash, none, softswitch, dpdk, xdp, one-thread or two-threads.\n"
    "Ends with status 3 if that cannot run here.\n";

enum { CANNOT_RUN = 3, CELLS = 65536, LEASE_TOKEN = 0x100, CHANNEL_TOKEN = 0x200 };

struct capture {
  struct pages packets;
  size_t count;
};

static uint16_t ip_checksum(const uint8_t *header) {
  uint32_t sum = 0;
  for (size_t at = 0; at < sizeof(struct iphdr); at += 2)
    sum += load16(header + at);
  return (uint16_t)(UINT16_MAX - sum % UINT16_MAX);
}

static void capture_frame(void *user, const ask_address *to, const uint8_t *data, size_t size) {
  (void)to;
  struct capture *capture = user;
  if (!pages_reserve(&capture->packets, ++capture->count * sizeof(struct wire_packet)))
    errx(1, "out of memory");
  struct wire_packet *packet = (struct wire_packet *)capture->packets.at + capture->count - 1;
  packet->ethernet.ether_type = htons(ETHERTYPE_IP);
  packet->udp.len = htons(sizeof packet->udp + size);
  packet->ip = (struct iphdr){.version = IPVERSION,
                              .ihl = sizeof packet->ip / 4,
                              .tot_len = htons(sizeof packet->ip + sizeof packet->udp + size),
                              .protocol = IPPROTO_UDP};
  packet->ip.check = ip_checksum((uint8_t *)packet + sizeof packet->ethernet);
  frame_set_checksum(memcpy(packet->frame, data, size));
}

static const struct schema sum = {1, .ops = {ASK_OP_SUM}};

static struct block_queue pack(tuples input, struct row_format format) {
  struct lane *lane = lane_new(&(struct lane_config){.schema = &sum,
                                                     .partitions = 1,
                                                     .terms = &(struct packing_terms){1, format},
                                                     .loader = key_loader_find(NULL),
                                                     .budget = &(struct combiner_budget){0}});
  if (!lane)
    errx(1, "out of memory");
  uint32_t starts[LANE_BATCH], sizes[LANE_BATCH];
  for (uint32_t i = 0; i < LANE_BATCH; i++) {
    sizes[i] = (uint32_t)input.key_size;
    starts[i] = i * sizes[i];
  }
  for (size_t first = 0; first < input.count; first += LANE_BATCH) {
    size_t count = MIN(LANE_BATCH, input.count - first);
    struct key_column keys = {input.keys + first * input.key_size, count * input.key_size, starts,
                              sizes, count};
    lane_add(lane, &keys, input.values + first);
  }
  while (!lane_flush(lane)) {
  }
  struct block_queue blocks = lane->out;
  lane->out = (struct block_queue){0};
  lane_free(lane);
  return blocks;
}

/* What a sender without a combiner puts on an Ethernet. */
static struct capture capture_rows(tuples input) {
  struct capture capture = {0};
  struct frame_builder builder = {.emit = capture_frame, .user = &capture};
  frame_builder_begin(&builder, &(struct header){.type = FRAME_ROWS, .generation = CHANNEL_TOKEN},
                      &peer_address, FRAME_LIMIT);
  struct geometry geometry = geometry_of(LAYOUT_WIDE);
  struct block_queue blocks =
      pack(input, (struct row_format){LAYOUT_WIDE.singles, LAYOUT_WIDE.pairs, LAYOUT_WIDE.quads,
                                      .is_uniform = true, .largest_value = INT32_MAX});
  uint32_t seq = FIRST_SEQ;
  for (struct block *block; (block = block_queue_pop(&blocks)); free(block)) {
    if (block->kind != BLOCK_ROWS)
      errx(1, "a tuple fits no row");
    uint8_t *row = block->bytes, *end = row + block->size;
    for (size_t size; (size = row_size(&geometry, row, end)); row += size) {
      store_be32(row + ROW_SEQ_AT, seq++);
      memcpy(frame_builder_append(&builder, size), row, size);
    }
  }
  frame_builder_flush(&builder);
  return capture;
}

static void add_total(id_table *table, uint64_t key, int64_t value) {
  id_table_add(table, (tuples){1, sizeof key, &value, (uint8_t *)&key});
}

static void add_tuples(id_table *table, const struct short_tuple *decoded, size_t count) {
  for (size_t i = 0; i < count; i++)
    add_total(table, decoded[i].key.low, decoded[i].value);
}

static void add_forwarded(id_table *table, struct device *device) {
  struct geometry geometry = geometry_of(LAYOUT_WIDE);
  struct short_tuple decoded[ROW_SLOTS];
  for (ask_frame frame; frame_queue_take(&device->forwarded, &frame, 1);) {
    const uint8_t *row = frame.data + HEADER_SIZE;
    for (size_t size; (size = row_size(&geometry, row, frame.data + frame.size)); row += size)
      add_tuples(table, decoded, row_decode(decoded, &geometry, row));
  }
}

/* Those of a read's reply. */
static void add_lines(id_table *table, const uint8_t *in, const uint8_t *end, unsigned value_size) {
  struct geometry geometry = geometry_of(LAYOUT_WIDE);
  struct short_tuple decoded[ROW_SLOTS];
  for (; in < end; in += 4 + geometry_packed_size(&geometry, load_be32(in), value_size))
    add_tuples(table, decoded,
               slot_groups_decode(decoded, &geometry, load_be32(in), in + 4, value_size));
}

static ask_frame request(struct device *device, uint8_t type, uint32_t first) {
  uint8_t bytes[HEADER_SIZE + RANGE_SIZE];
  struct header header = {.type = type, .generation = LEASE_TOKEN, .epoch = 1};
  store_be32(bytes + HEADER_SIZE, first);
  store_be32(bytes + HEADER_SIZE + 4, CELLS);
  store_be32(bytes + HEADER_SIZE + 8, FRAME_LIMIT);
  frame_write_header(bytes, &header, RANGE_SIZE);
  ask_frame frame = {.data = bytes, .size = sizeof bytes, .peer = peer_address};
  device->backend->send(device->instance, &frame, 1);
  if (!device->backend->receive(device->instance, &frame, 1))
    errx(1, "the switch does not answer");
  return frame;
}

static void add_cells(id_table *table, struct device *device) {
  request(device, FRAME_SWAP, 0);
  for (uint32_t next = 0; next < CELLS;) {
    ask_frame reply = request(device, FRAME_READ, next);
    const uint8_t *range = reply.data + HEADER_SIZE;
    add_lines(table, range + RANGE_SIZE, reply.data + reply.size, load_be32(range + 8));
    next = load_be32(range + 4);
  }
}

static void ignore_log(void *user, ask_log_level level, const char *message) {
  (void)user, (void)level, (void)message;
}

static struct device open_device(const ask_backend *backend, uint32_t threads) {
  struct device device = {.backend = backend};
  char error[256] = "";
  ask_backend_config config = {.size = sizeof config,
                               .log = ignore_log,
                               .error = error,
                               .error_size = sizeof error,
                               .threads = threads};
  ask_lease lease = {.size = sizeof lease,
                     .generation = LEASE_TOKEN,
                     .cells = CELLS,
                     .op = ASK_OP_SUM,
                     .layout = LAYOUT_WIDE};
  if (backend->open(&device.instance, &config))
    errx(CANNOT_RUN, "%s", error);
  if (backend->lease(device.instance, &lease))
    errx(1, "cannot lease cells");
  request(&device, FRAME_ATTACH, 0);
  return device;
}

/* Each pass has a new channel, so that no row is a repeat. */
static void time_path(const struct path *path, tuples input, size_t passes, id_table *table) {
  struct device device = open_device(path->backend, 1);
  struct capture capture = capture_rows(input);
  ask_channel channel = {
      .size = sizeof channel, .generation = CHANNEL_TOKEN, .first_seq = FIRST_SEQ};
  for (size_t pass = 0; pass < passes; pass++) {
    if (device.backend->grant(device.instance, &channel))
      errx(1, "cannot grant a channel");
    printf("%f\n", path->run(&device, capture.packets.at, capture.count));
    device.backend->revoke(device.instance, channel.index);
    add_forwarded(table, &device);
  }
  add_cells(table, &device);
}

struct half {
  struct device device;
  struct capture capture;
  ask_channel channel;
};

static void *run_half(void *argument) {
  struct half *half = argument;
  path_find("softswitch")->run(&half->device, half->capture.packets.at, half->capture.count);
  return NULL;
}

static struct half half_of(tuples input, struct device device, uint32_t index, uint32_t shard) {
  size_t first = index * (input.count / 2);
  input.count = index ? input.count - first : input.count / 2;
  input.keys += first * input.key_size;
  input.values += first;
  if (shard && !(device.instance = device.backend->shard(device.instance, shard)))
    errx(1, "the switch has no second shard");
  struct half half = {
      device,
      capture_rows(input),
      {sizeof half.channel, CHANNEL_TOKEN, index, .first_seq = FIRST_SEQ, .shard = shard}};
  for (size_t i = 0; i < half.capture.count; i++) {
    uint8_t *bytes = ((struct wire_packet *)half.capture.packets.at)[i].frame;
    struct frame frame;
    frame_parse(&frame, bytes, FRAME_LIMIT);
    frame.header.index = index;
    frame_write_header(bytes, &frame.header, frame.body_size);
    frame_set_checksum(bytes);
  }
  return half;
}

/* Two senders with half of the tuples each fill one lease of the softswitch. By the wall's clock.
 */
static void time_threads(uint32_t threads, tuples input, size_t passes, id_table *table) {
  struct device device = open_device(path_find("softswitch")->backend, threads);
  struct half halves[] = {half_of(input, device, 0, 0), half_of(input, device, 1, threads - 1)};
  for (size_t pass = 0; pass < passes; pass++) {
    for (size_t i = 0; i < COUNT_OF(halves); i++)
      if (device.backend->grant(device.instance, &halves[i].channel))
        errx(1, "cannot grant a channel");
    double began = read_clock(CLOCK_MONOTONIC);
    pthread_t second;
    if (threads == 1)
      run_half(&halves[1]);
    else if (pthread_create(&second, NULL, run_half, &halves[1]))
      errx(1, "cannot start a thread");
    run_half(&halves[0]);
    if (threads > 1)
      pthread_join(second, NULL);
    printf("%f\n", read_clock(CLOCK_MONOTONIC) - began);
    for (size_t i = 0; i < COUNT_OF(halves); i++) {
      device.backend->revoke(device.instance, halves[i].channel.index);
      add_forwarded(table, &halves[i].device);
    }
  }
  add_cells(table, &device);
}

/* What one thread of a receiver does with the same tuples, which then come as records. */
static void time_merge(tuples input, size_t passes, id_table *table) {
  struct block_queue blocks = pack(input, (struct row_format){0});
  struct shard shard;
  shard_init(&shard, &sum, FINGERPRINT_SEED, &(struct memory_budget){.limit = UINT64_MAX});
  for (size_t pass = 0; pass < passes; pass++) {
    double began = read_clock(CLOCK_THREAD_CPUTIME_ID);
    for (const struct block *block = blocks.first; block;)
      block = shard_merge(&shard, block) == MERGE_DONE ? block->next : block;
    printf("%f\n", read_clock(CLOCK_THREAD_CPUTIME_ID) - began);
  }
  for (const struct table *each = shard.tables; each < shard.tables + TABLE_KINDS; each++)
    for (size_t i = 0; i < each->count; i++)
      add_total(table, table_short_key(each, i).low, *table_words(each, i));
  block_queue_free(&blocks);
}

static void time_hash(tuples input, size_t passes, id_table *table) {
  for (size_t pass = 0; pass < passes; pass++) {
    double began = read_clock(CLOCK_THREAD_CPUTIME_ID);
    id_table_add(table, input);
    printf("%f\n", read_clock(CLOCK_THREAD_CPUTIME_ID) - began);
  }
}

int main(int argc, char **argv) {
  if (argc != 6) {
    fputs(usage, stderr);
    return 2;
  }
  tuples input = map_tuples(argv[3], parse_key_size(argv[2]));
  size_t passes = parse_number(argv[4]);
  id_table table = id_table_new(ID_TABLE_FIRST_BITS);
  if (strcmp(argv[1], "hash") == 0)
    time_hash(input, passes, &table);
  else if (strcmp(argv[1], "none") == 0)
    time_merge(input, passes, &table);
  else if (strcmp(argv[1], "one-thread") == 0)
    time_threads(1, input, passes, &table);
  else if (strcmp(argv[1], "two-threads") == 0)
    time_threads(2, input, passes, &table);
  else if (path_find(argv[1]))
    time_path(path_find(argv[1]), input, passes, &table);
  else
    errx(CANNOT_RUN, "this build has no %s", argv[1]);
  id_table_compact(&table);
  write_totals(argv[5], table.entries, table.count);
  return 0;
}
