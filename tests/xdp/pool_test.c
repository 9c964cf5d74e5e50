/* Chunks at the hook, one packet at a time. */
#include "xdp/member.h"

#include <criterion/criterion.h>

enum { ALL = (1 << MEMBERS) - 1, LAST = MEMBERS - 1 };
static struct packet packet;

static void open_one(void) {
  open_device(ASK_OP_SUM, CELLS);
  cr_assert_eq(open_pool(POOL_TOKEN), ASK_OK);
}

TestSuite(pools, .init = open_one, .fini = close_device, .timeout = 120);

static enum xdp_action run_unchanged(void) {
  struct packet before = packet;
  enum xdp_action verdict = run(&packet);
  cr_assert(packet.size == before.size && !memcmp(packet.data, before.data, before.size));
  return verdict;
}

static enum xdp_action give(uint32_t lap, uint32_t member) {
  make_chunk(&packet, (struct envelope){0}, POOL_TOKEN, lap, member);
  return run_unchanged();
}

static struct answers query(uint32_t lap, uint32_t member) {
  make_query(&packet, POOL_TOKEN, lap, member);
  cr_assert_eq(run_unchanged(), XDP_PASS);
  return deliver(&packet);
}

static void give_all(uint32_t lap) {
  for (uint32_t member = 0; member < MEMBERS; member++)
    cr_assert_eq(give(lap, member), member == LAST ? XDP_PASS : XDP_DROP);
}

Test(pools, a_chunk_passes_until_the_controller_has_its_members_address) {
  for (uint32_t member = 0; member < MEMBERS; member++) {
    cr_assert_eq(give(0, member), XDP_PASS);
    cr_assert_eq(deliver(&packet).results, member == LAST ? ALL : 0);
  }
  give_all(1);
  cr_assert_eq(deliver(&packet).results, ALL);
}

Test(pools, repeats_and_other_laps_are_not_counted) {
  introduce_members(POOL_TOKEN);
  for (uint32_t lap = 0; lap < 3; lap++) {
    for (uint32_t member = 0; member < LAST; member++) {
      cr_assert(give(lap, member) == XDP_DROP && give(lap, member) == XDP_DROP);
      cr_assert(give(lap - 1, LAST) == XDP_DROP && give(lap + 1, LAST) == XDP_DROP);
    }
    cr_assert_eq(give(lap, LAST), XDP_PASS);
    cr_assert_eq(deliver(&packet).results, ALL);
    cr_assert_eq(deliver(&packet).results, 0);
    cr_assert_eq(give(lap, LAST), XDP_DROP);
  }
}

Test(pools, queries_recover_each_kind_of_loss) {
  introduce_members(POOL_TOKEN);
  give(0, 0);
  struct answers answers = query(0, 0);
  cr_assert(!answers.missing && !answers.results);
  cr_assert_eq(query(0, 1).missing, 1 << 1);
  give_all(0);
  cr_assert_eq(query(0, 2).results, ALL, "the last chunk never reached the controller");
  answers = query(0, 3);
  cr_assert(answers.results == 1 << 3 && answers.label_flags == LABEL_AGAIN);
  cr_assert_eq(query(1, 3).missing, 1 << 3);
}

Test(pools, a_mark_on_any_chunk_shows_in_that_result_only) {
  introduce_members(POOL_TOKEN);
  make_chunk(&packet, (struct envelope){2, true, .traffic_class = ECN_CONGESTED}, POOL_TOKEN, 0, 0);
  cr_assert_eq(run(&packet), XDP_DROP);
  for (uint32_t lap = 0; lap < 2; lap++) {
    give_all(lap);
    struct answers answers = deliver(&packet);
    cr_assert(answers.results == ALL && answers.flags == (lap ? 0 : FLAG_CONGESTED));
  }
}

Test(pools, a_chunk_that_does_not_fit_is_not_counted) {
  enum { I32 = ASK_TYPE_I32 << 8, SUM = I32 | ASK_REDUCE_SUM, ONE = 1 << 16 };
  static const uint32_t labels[][3] = {{ASK_TYPE_F32 << 8 | ASK_REDUCE_SUM, ONE},
                                       {I32 | ASK_REDUCE_MAX, ONE},
                                       {I32, ONE},
                                       {SUM | 1U << 31, ONE},
                                       {0, ONE},
                                       {SUM, ONE | MEMBERS},
                                       {SUM, ONE, LABEL_SPARSE},
                                       {SUM, 2 * ONE}};
  introduce_members(POOL_TOKEN);
  for (size_t i = 0; i < COUNT_OF(labels); i++) {
    make_frame(&packet, (struct envelope){0},
               (struct header){FRAME_CHUNK, 0, POOL_TOKEN, .index = 1},
               WORDS(labels[i][0], labels[i][1], labels[i][2], 7));
    cr_assert_eq(run_unchanged(), XDP_PASS, "label %zu", i);
    cr_assert_eq(deliver(&packet).results, 0);
  }
  make_chunk(&packet, (struct envelope){0}, POOL_TOKEN, 0, 0);
  packet.data[packet.size - 1] ^= 1;
  cr_assert_eq(run_unchanged(), XDP_PASS);
  give_all(0);
  cr_assert_eq(deliver(&packet).results, ALL);
}

Test(pools, a_closed_pool_takes_nothing_and_its_place_is_free_again) {
  introduce_members(POOL_TOKEN);
  for (uint64_t i = 1; i <= XDP_POOLS; i++)
    cr_assert_eq(open_pool(POOL_TOKEN + i), i < XDP_POOLS ? ASK_OK : ASK_ERROR_MEMORY);
  cr_assert_eq(give(0, 0), XDP_DROP);
  close_pool(POOL_TOKEN);
  cr_assert_eq(give(0, 1), XDP_PASS);
  cr_assert_eq(open_pool(POOL_TOKEN), ASK_OK);
  introduce_members(POOL_TOKEN);
  give_all(0);
  cr_assert_eq(deliver(&packet).results, ALL);
}
