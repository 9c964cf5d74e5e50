/* Plays the ranks' chunks through the softswitch's pools, with no network, and checks each result.
 * Prints the bytes a second and the memory, each as measured and as the model predicts it. */
#include "backends/softswitch/pools.h"
#include "core/group/coordinator/pool_lease.h"
#include "core/group/pool/half.h"
#include "core/group/pool/pool_model.h"
#include "core/wire/frame_queue.h"
#include "io/system/pollers.h"

#include <err.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

enum { TOKEN = 1, BURST = 32, BATCH = 64, PATTERNS = 7, PASSES = 5, BYTES_A_PASS = 64 << 20 };

struct trial {
  struct pool_load load;
  ask_type type;
  ask_pool terms;
  struct pools pools;
  struct frame_queue arrivals, results;
  struct frame_builder to_pool, from_pool;
  uint64_t chunks_sent, results_seen;
  /* By the chunk's number. Each rank gives the same, so a result is a multiple of it. */
  uint8_t given[PATTERNS][LARGEST_CHUNK], expected[PATTERNS][LARGEST_CHUNK];
};

static double seconds_now(void) {
  struct timespec now;
  clock_gettime(CLOCK_MONOTONIC, &now);
  return (double)now.tv_sec + (double)now.tv_nsec / 1e9;
}

/* Not from statm, whose counters lag. */
static size_t resident_bytes(void) {
  char line[128];
  size_t kibibytes = 0;
  FILE *file = fopen("/proc/self/smaps_rollup", "r");
  if (!file)
    err(1, "smaps_rollup");
  while (!kibibytes && fgets(line, sizeof line, file))
    if (strncmp(line, "Anonymous:", strlen("Anonymous:")) == 0)
      kibibytes = strtoull(line + strlen("Anonymous:"), NULL, 10);
  fclose(file);
  return kibibytes * KIB;
}

static void enqueue(void *queue, const ask_address *to, const uint8_t *data, size_t size) {
  frame_queue_push(queue, to, data, size);
}

static void fill(uint8_t *out, ask_type type, size_t pattern, size_t factor) {
  for (size_t i = 0; i < LARGEST_CHUNK / ask_type_size(type); i++) {
    float value = (float)((i + pattern) % PATTERNS * factor);
    if (type == ASK_TYPE_F16)
      store16(out + 2 * i, narrow_f16(value));
    else
      memcpy(out + 4 * i, &value, sizeof value);
  }
}

static void send_chunk(struct trial *trial, uint64_t chunk, uint32_t member) {
  uint32_t cells = trial->terms.cells, size = trial->load.chunk_size;
  struct header header = {FRAME_CHUNK, 0, TOKEN, (uint32_t)(chunk % cells),
                          .epoch = (uint32_t)(chunk / cells)};
  struct label label = {.operation = operation_of(trial->type, ASK_REDUCE_SUM),
                        .count = (uint16_t)(size / ask_type_size(trial->type)),
                        .member = (uint16_t)member,
                        .algorithm = (uint8_t)trial->load.algorithm,
                        .flags = LABEL_WANTED};
  uint8_t *body = chunk_begin(&trial->to_pool, &header, &LOCAL_ADDRESS);
  memcpy(body + LABEL_SIZE, trial->given[chunk % PATTERNS], size);
  chunk_send(&trial->to_pool, &label, size);
}

static void check_results(struct trial *trial) {
  struct frame frame;
  struct chunk result;
  for (ask_frame raw; frame_queue_take(&trial->results, &raw, 1); trial->results_seen++) {
    if (!frame_parse(&frame, raw.data, raw.size) || !chunk_parse(&result, &frame))
      errx(1, "a result is malformed");
    uint64_t chunk = (uint64_t)frame.header.epoch * trial->terms.cells + frame.header.index;
    if (result.size != trial->load.chunk_size ||
        memcmp(result.data, trial->expected[chunk % PATTERNS], result.size) != 0)
      errx(1, "a result is wrong");
  }
}

/* The ranks' frames arrive in turn, as from links of one speed. Returns the pool's seconds. */
static double play_burst(struct trial *trial) {
  uint32_t members = trial->load.members;
  uint32_t burst = MIN(BURST, trial->terms.cells / 2);
  for (uint32_t i = 0; i < burst; i++)
    for (uint32_t member = 0; member < members; member++)
      send_chunk(trial,
                 trial->chunks_sent +
                     (i + trial->load.is_staggered * member * burst / members) % burst,
                 member);
  trial->chunks_sent += burst;
  double seconds = 0;
  ask_frame frames[BATCH];
  for (size_t count; (count = frame_queue_take(&trial->arrivals, frames, BATCH));) {
    double began = seconds_now();
    pools_process(&trial->pools, frames, count, &trial->from_pool);
    seconds += seconds_now() - began;
    check_results(trial);
  }
  return seconds;
}

static double play_pass(struct trial *trial) {
  double seconds = 0;
  uint64_t before = trial->results_seen, bytes = 0;
  for (; bytes < BYTES_A_PASS; bytes = (trial->results_seen - before) * trial->load.chunk_size) {
    seconds += play_burst(trial);
    if (trial->results_seen != trial->chunks_sent * trial->load.members)
      errx(1, "results are missing");
  }
  return (double)bytes / seconds;
}

static int by_value(const void *left, const void *right) {
  const double *a = left, *b = right;
  return (*a > *b) - (*a < *b);
}

static uint32_t parse(const char *text, uint32_t least, uint32_t most) {
  unsigned long number = strtoul(text, NULL, 10);
  if (number < least || number > most)
    errx(2, "%s is not from %u to %u", text, least, most);
  return (uint32_t)number;
}

int main(int argc, char **argv) {
  if (argc != 7)
    errx(2, "usage: %s ALGORITHM RANKS THREADS FRAME_SIZE f32|f16 STAGGERS", argv[0]);
  static struct trial trial;
  uint32_t members = parse(argv[2], 1, 256);
  struct pool_sizes sizes =
      pool_sizes_for(members, parse(argv[4], MIN_FRAME_LIMIT, MAX_FRAME_SIZE), 0);
  trial.load = (struct pool_load){parse(argv[1], 1, ASK_ALGORITHM_TREE), members,
                                  parse(argv[3], 1, 64), sizes.chunk_size, parse(argv[6], 0, 1)};
  trial.type = strcmp(argv[5], "f16") == 0 ? ASK_TYPE_F16 : ASK_TYPE_F32;
  trial.terms = (ask_pool){.generation = TOKEN,
                           .members = members,
                           .ranks = members,
                           .cells = 2 * sizes.slots,
                           .chunk_size = sizes.chunk_size};
  static struct pollers pollers;
  pollers_init(&pollers);
  pollers.threads = trial.pools.threads = trial.load.threads;
  trial.pools.share = pollers.threads > 1 ? pollers_share : NULL;
  trial.pools.share_user = &pollers;
  trial.to_pool = (struct frame_builder){.emit = enqueue, .user = &trial.arrivals};
  trial.from_pool = (struct frame_builder){.emit = enqueue, .user = &trial.results};
  for (size_t pattern = 0; pattern < PATTERNS; pattern++) {
    fill(trial.given[pattern], trial.type, pattern, 1);
    fill(trial.expected[pattern], trial.type, pattern, members);
  }

  if (pools_add(&trial.pools, &trial.terms))
    errx(1, "out of memory");
  double rates[PASSES];
  for (size_t pass = 0; pass < PASSES; pass++)
    rates[pass] = play_pass(&trial);
  qsort(rates, PASSES, sizeof *rates, by_value);
  size_t with_pool = resident_bytes();
  pools_remove(&trial.pools, TOKEN);
  printf("%.0f %.0f %zu %zu\n", rates[PASSES / 2], pool_model_bandwidth(trial.load),
         with_pool - resident_bytes(), trial.terms.cells * pool_model_cell_memory(trial.load));
  return 0;
}
