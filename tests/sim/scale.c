/* Many senders of the same hot keys, on equal links, with the switch and without it. */
#include "sim/scenario.h"

#include <stdio.h>

enum { KEYS = 9000, FIRST_SENDER = 2, TUPLE_BITS = 64 };
#define LINK_RATE UINT64_C(100000000)

struct measure {
  bool exact;
  double megabits_each, kept;
};

static void set_up(struct world *world, struct job *job, const struct tuples *data,
                   bool with_switch) {
  world->latency = 25 * MICROSECOND;
  world->queue_bytes = 2 * MIB;
  for (size_t i = 0; i < world->host_count; i++) {
    struct host *host = &world->hosts[i];
    host->link_limit = host->path_limit = 1472;
    /* The switch has a port for each host. */
    host->bits_per_second = i ? LINK_RATE : 0;
    host->device_config = (struct device_config){.cells = i ? 0 : 1 << 20, .channels = 16384};
    host_boot(host);
  }
  struct job_receiver *receiver = &job->receivers[0];
  receiver->as.host = &world->hosts[1];
  receiver->lease.layout = (ask_layout){.singles = ROW_SLOTS, .cell_bits = 64};
  receiver->shards = 1;
  receiver->round_limit = 64 * MIB;
  receiver->queue_limit = 2 * MIB;
  receiver->lease.cells = DEFAULT_LEASE_CELLS;
  if (with_switch)
    receiver->lease.controller = host_endpoint(&world->hosts[0]);
  for (uint32_t i = 0; i < job->ranks; i++)
    job->senders[i] = (struct job_sender){.as.host = &world->hosts[FIRST_SENDER + i],
                                          .rank = i,
                                          .data = data,
                                          .awaits_verdict = true,
                                          .lane_count = 1,
                                          .log_limit = 104 * MIB};
  job_start(job);
}

static struct measure measure(const struct tuples *data, uint32_t senders, bool with_switch) {
  struct world world;
  world_init(&world, 1, FIRST_SENDER + senders, false);
  struct job job = {.task = {"scale", .partitions = 1, .schema = schema_of(ASK_OP_SUM)},
                    .ranks = senders,
                    .sender_count = senders,
                    .senders = must_allocate(senders * sizeof(struct job_sender))};
  set_up(&world, &job, data, with_switch);
  world_run(&world, 3600 * SECOND);

  struct tuples all = {0};
  uint64_t began_at = NEVER;
  for (size_t i = 0; i < data->count; i++)
    tuples_add(&all, data->keys + data->offsets[i], sizeof(uint32_t), data->values[i] * senders);
  for (uint32_t i = 0; i < senders; i++)
    began_at = MIN(began_at, job.senders[i].first_push_at);
  const struct job_receiver *receiver = &job.receivers[0];
  struct measure result = {
      receiver->as.fate == FATE_SUCCEEDED && !oracle_check(receiver->results, &all, ASK_OP_SUM),
      (double)data->count * TUPLE_BITS / 1e6 / seconds_of(receiver->as.ended_at - began_at),
      receiver->stats.kept};
  if (!result.exact)
    printf("not exact with %u senders: %s\n", senders, receiver->as.failure.message);
  tuples_free(&all);
  world_free(&world);
  job_free(&job);
  return result;
}

bool scale_report(size_t tuples_each, size_t most_senders) {
  struct random random = {1};
  struct tuples data = {0};
  while (data.count < tuples_each) {
    uint32_t key = (uint32_t)random_below(&random, KEYS);
    tuples_add(&data, &key, sizeof key, 1 + (int64_t)random_below(&random, 100));
  }
  printf("| senders | Mb/s each, `softswitch` | Mb/s each, `none` | kept |\n| --- | --- | --- | "
         "--- |\n");
  bool exact = true;
  for (uint32_t senders = 1; senders <= most_senders; senders *= 4) {
    struct measure with = measure(&data, senders, true), without = measure(&data, senders, false);
    printf("| %u | %.3g | %.3g | %.1f%% |\n", senders, with.megabits_each, without.megabits_each,
           100 * with.kept);
    exact = exact && with.exact && without.exact;
  }
  tuples_free(&data);
  return exact;
}
