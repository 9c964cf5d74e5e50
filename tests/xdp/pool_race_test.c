/* Two cores give all members' chunks to one cell, so each comes many times and often at once, while
 * the controller reads the cell and now and then gives its place to a new pool. */
#include "support/random.h"
#include "xdp/member.h"

#include <criterion/criterion.h>
#include <pthread.h>
#include <sched.h>
#include <stdatomic.h>
#include <time.h>

enum { THREADS = 2, MOST_ROUNDS = 6000, MOST_SECONDS = 2, LAPS_OF_POOL = 20, REPEATS = 4 };
enum { FEWEST_ROUNDS = 2 * LAPS_OF_POOL, PATIENCE_SECONDS = 30 };

static atomic_uint round_now;
static pthread_mutex_t controller = PTHREAD_MUTEX_INITIALIZER;

static uint64_t token_of(unsigned round) {
  return POOL_TOKEN + round / LAPS_OF_POOL;
}

static void pass_to_controller(const struct packet *packet, unsigned round) {
  pthread_mutex_lock(&controller);
  if (deliver(packet).results && round == round_now) {
    if (token_of(round + 1) != token_of(round)) {
      close_pool(token_of(round));
      CHECK(open_pool(token_of(round + 1)) == ASK_OK);
      introduce_members(token_of(round + 1));
    }
    round_now++;
  }
  pthread_mutex_unlock(&controller);
}

static void *race(void *core) {
  struct random random = {*(size_t *)core};
  cpu_set_t one;
  CPU_ZERO(&one);
  CPU_SET(*(size_t *)core, &one);
  CHECK(sched_setaffinity(0, sizeof one, &one) == 0);
  time_t end = time(NULL) + MOST_SECONDS;
  struct packet packet;
  for (unsigned round;
       (round = round_now) < MOST_ROUNDS && (round < FEWEST_ROUNDS || time(NULL) < end);) {
    /* A chunk that was counted wrongly can leave the cell waiting for ever. */
    CHECK(time(NULL) < end + PATIENCE_SECONDS);
    uint32_t member = (uint32_t)random_below(&random, MEMBERS);
    round -= round && random_percent(&random, 10);
    if (random_percent(&random, 10))
      make_query(&packet, token_of(round), round % LAPS_OF_POOL, member);
    else
      make_chunk(&packet, (struct envelope){0}, token_of(round), round % LAPS_OF_POOL, member);
    int runs = 0;
    while (runs < REPEATS && run(&packet) == XDP_DROP)
      runs++;
    if (runs < REPEATS)
      pass_to_controller(&packet, round);
  }
  return NULL;
}

Test(races, a_chunk_is_counted_once) {
  cpu_set_t allowed;
  cr_assert_eq(sched_getaffinity(0, sizeof allowed, &allowed), 0);
  if (CPU_COUNT(&allowed) < THREADS)
    cr_skip_test("this machine has one core");
  open_device(ASK_OP_SUM, CELLS);
  cr_assert_eq(open_pool(POOL_TOKEN), ASK_OK);
  introduce_members(POOL_TOKEN);
  pthread_t threads[THREADS];
  size_t cores[THREADS];
  for (size_t i = 0, core = 0; i < THREADS; core++) {
    if (!CPU_ISSET(core, &allowed))
      continue;
    cores[i] = core;
    cr_assert_eq(pthread_create(&threads[i], NULL, race, &cores[i]), 0);
    i++;
  }
  for (size_t i = 0; i < THREADS; i++)
    pthread_join(threads[i], NULL);
  cr_log_info("%u sums were right", round_now);
}
