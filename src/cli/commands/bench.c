#include "cli/commands/commands.h"
#include "cli/commands/library.h"
#include "cli/system.h"

#include <math.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { DEFAULT_TUPLES = 1 << 22, BATCH_TUPLES = 4096 };

/* Keys are the numbers below key_count, as 4 bytes each. */
struct stream {
  size_t tuple_count, key_count;
  uint32_t *keys;
  int64_t *values;
  int64_t *sums; /* For each key. Values are positive, so 0 means that it never came. */
  size_t distinct;
};

/* Zipf(1) by rejection: draw k with the weight log((k + 1) / k), and thin that down to 1 / k. */
static uint32_t draw_zipf(unsigned short *random, size_t key_count) {
  for (;;) {
    double rank = floor(pow((double)key_count + 1, erand48(random)));
    if (rank <= (double)key_count && erand48(random) * rank * log1p(1 / rank) <= M_LN2)
      return (uint32_t)rank - 1;
  }
}

static void draw_stream(struct stream *stream, bool zipf, uint64_t seed) {
  unsigned short random[] = {0x330E, (unsigned short)seed, (unsigned short)(seed >> 16)};
  for (size_t i = 0; i < stream->tuple_count; i++) {
    uint32_t key = zipf ? draw_zipf(random, stream->key_count)
                        : (uint32_t)(erand48(random) * (double)stream->key_count);
    stream->keys[i] = key;
    stream->values[i] = 1 + nrand48(random) % 100;
    stream->distinct += stream->sums[key] == 0;
    stream->sums[key] += stream->values[i];
  }
}

struct pusher {
  ask_task *task;
  const struct stream *stream;
  _Atomic size_t next;
};

/* A failed push fails the task, and ask_wait() reports it. */
static void *push_batches(void *shared) {
  struct pusher *pusher = shared;
  const struct stream *stream = pusher->stream;
  for (size_t at; (at = atomic_fetch_add(&pusher->next, BATCH_TUPLES)) < stream->tuple_count;) {
    size_t left = stream->tuple_count - at;
    ask_batch batch = {.size = sizeof batch,
                       .count = left < BATCH_TUPLES ? left : BATCH_TUPLES,
                       .keys = stream->keys + at,
                       .keys_size = left * sizeof *stream->keys,
                       .key_width = sizeof *stream->keys,
                       .values = stream->values + at};
    if (ask_push(pusher->task, &batch) < 0)
      break;
  }
  return NULL;
}

static bool check_totals(ask_task *task, const struct stream *stream, struct failure *failure) {
  ask_batch batch = {.size = sizeof batch};
  size_t pulled = 0;
  int64_t count;
  while ((count = ask_pull(task, &batch)) > 0) {
    for (int64_t i = 0; i < count; i++, pulled++) {
      uint32_t key = UINT32_MAX;
      if (batch.offsets[i + 1] - batch.offsets[i] == sizeof key)
        memcpy(&key, (const char *)batch.keys + batch.offsets[i], sizeof key);
      if (key >= stream->key_count || batch.values[i] != stream->sums[key])
        return FAIL(failure, "the total of key %u is wrong", key);
    }
  }
  return task_succeeded(task, count, failure) &&
         (pulled == stream->distinct ||
          FAIL(failure, "%zu keys came back instead of %zu", pulled, stream->distinct));
}

static bool measure(const struct settings *settings, ask_context *context, const char *name,
                    const struct stream *stream, struct failure *failure) {
  double start = monotonic_seconds();
  ask_task *task = open_task(settings, context, NULL, failure);
  if (!task)
    return false;
  run_parallel((unsigned)settings->threads, push_batches, &(struct pusher){task, stream, 0});
  bool exact = finish_and_wait(task, (unsigned)settings->threads, failure);
  double seconds = monotonic_seconds() - start, tuples = (double)stream->tuple_count;
  ask_stats stats = {.size = sizeof stats};
  exact = exact && check_totals(task, stream, failure) &&
          task_succeeded(task, ask_task_stats(task, &stats), failure);
  if (exact)
    printf("%-8s%10zu  %-12s%12.1f%8.1f%%%8.1f%%\n", name, stream->key_count, stats.backend,
           tuples / seconds / 1e6, 100 * (double)stats.tuples_sent / tuples, 100 * stats.kept);
  ask_task_close(task);
  return exact;
}

static bool compare_on_stream(const struct settings *settings, ask_context *switched,
                              ask_context *plain, bool zipf, size_t key_count,
                              struct failure *failure) {
  size_t tuple_count = settings->bench_tuples ? settings->bench_tuples : DEFAULT_TUPLES;
  struct stream stream = {.tuple_count = tuple_count,
                          .key_count = key_count,
                          .keys = calloc(tuple_count, sizeof *stream.keys),
                          .values = calloc(tuple_count, sizeof *stream.values),
                          .sums = calloc(key_count, sizeof *stream.sums)};
  bool exact = (stream.keys && stream.values && stream.sums) ||
               FAIL(failure, "out of memory for a stream of %zu tuples", tuple_count);
  if (exact) {
    draw_stream(&stream, zipf, settings->seed);
    struct settings without_switch = *settings;
    without_switch.switch_address = "";
    const char *name = zipf ? "zipf" : "uniform";
    exact = measure(settings, switched, name, &stream, failure) &&
            measure(&without_switch, plain, name, &stream, failure);
  }
  free(stream.keys);
  free(stream.values);
  free(stream.sums);
  return exact;
}

bool run_bench(const struct settings *settings, struct failure *failure) {
  static const uint64_t usual_key_counts[] = {1 << 10, 1 << 16, 1 << 20};
  const uint64_t *key_counts = settings->bench_keys ? &settings->bench_keys : usual_key_counts;
  size_t sizes = settings->bench_keys ? 1 : sizeof usual_key_counts / sizeof *usual_key_counts;

  ask_context_info info;
  ask_context *switched = open_context(settings, settings->backend, &info, failure);
  /* With no switch named, auto would compare the hosts with themselves. */
  if (switched && strcmp(info.backend, "auto") == 0 && !settings_switch(settings)) {
    ask_context_close(switched);
    switched = open_context(settings, "softswitch", NULL, failure);
  }
  ask_context *plain = switched ? open_context(settings, "none", NULL, failure) : NULL;
  bool exact = plain != NULL;
  if (exact)
    printf("%-8s%10s  %-12s%12s%9s%9s\n", "stream", "keys", "backend", "Mtuples/s", "sent", "kept");
  for (int zipf = 0; zipf < 2; zipf++)
    for (size_t i = 0; exact && i < sizes; i++)
      exact = compare_on_stream(settings, switched, plain, zipf, key_counts[i], failure);
  ask_context_close(plain);
  ask_context_close(switched);
  return exact;
}
