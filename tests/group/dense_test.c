#include "group/oracle.h"
#include "group/team.h"

#include <poll.h>
#include <stdio.h>

TestSuite(dense, .fini = team_close, .timeout = 300);

static uint8_t *draw_array(ask_type type, size_t count, struct random *random) {
  uint8_t *array = team_allocate(count * ask_type_size(type));
  for (size_t i = 0; i < count; i++)
    element_draw(array + i * ask_type_size(type), type, random);
  return array;
}

static void assert_reduced(const ask_call_options *calls, const uint8_t *result) {
  size_t size = ask_type_size(calls->type), wrong = 0;
  for (size_t i = 0; i < calls->count; i++) {
    const void *elements[MOST_RANKS];
    for (uint32_t rank = 0; rank < team.ranks; rank++)
      elements[rank] = (const uint8_t *)calls[rank].in + i * size;
    wrong += !element_is_right(result + i * size, elements, team.ranks, team.ranks, calls->type,
                               calls->reduction);
  }
  cr_assert_eq(wrong, 0, "%s of %s", ask_reduction_name(calls->reduction),
               ask_type_name(calls->type));
}

static void draw_calls(ask_call_options *calls, ask_call_options shape, struct random *random) {
  for (uint32_t rank = 0; rank < team.ranks; rank++) {
    calls[rank] = shape;
    calls[rank].wrap = true;
    calls[rank].in = draw_array(shape.type, shape.count, random);
    calls[rank].out = team_allocate(shape.count * ask_type_size(shape.type));
  }
}

static void assert_all_reduced(const ask_call_options *calls) {
  assert_reduced(calls, calls->out);
  for (uint32_t rank = 1; rank < team.ranks; rank++)
    cr_assert_arr_eq(calls[rank].out, calls->out, calls->count * ask_type_size(calls->type));
}

static void check_allreduce(ask_call_options shape, struct random *random) {
  ask_call_options calls[MOST_RANKS];
  draw_calls(calls, shape, random);
  team_run(calls);
  assert_all_reduced(calls);
}

Test(dense, a_tasks_operator_means_the_same_to_a_group) {
  static const ask_op shared[] = {ASK_OP_DEFAULT, ASK_OP_SUM, ASK_OP_MIN, ASK_OP_MAX};
  for (size_t i = 0; i < sizeof shared / sizeof *shared; i++)
    cr_assert_str_eq(ask_reduction_name((ask_reduction)shared[i]), ask_op_name(shared[i]));
}

Test(dense, every_type_and_reduction_is_right_at_every_venue) {
  struct random random = {1};
  for (enum venue venue = 0; venue < VENUES; venue++) {
    team_open((struct team_options){venue, .ranks = 3 + venue % 3});
    for (ask_type type = ASK_TYPE_I8; type <= ASK_TYPE_F64; type++)
      for (ask_reduction each = 0;
           each <= (type < ASK_TYPE_F16 ? ASK_REDUCE_XOR : ASK_REDUCE_AVERAGE); each++)
        check_allreduce(CALL(.type = type, .reduction = each, .count = random_word(&random) % 9000,
                             .algorithm = random_word(&random) % 4),
                        &random);
    /* In a switch: the products of integers, and the averages of 32 and 64 bits, whose sums wrap.
     */
    cr_assert_eq(team_info(0).calls_on_hosts, has_no_switch(venue) ? team_info(0).calls : 8 + 4);
    team_close();
  }
}

Test(dense, arrays_of_any_length_and_groups_of_any_size_work) {
  struct random random = {2};
  for (uint32_t ranks = 1; ranks <= MOST_RANKS; ranks++) {
    team_open((struct team_options){ranks % VENUES, .ranks = ranks});
    check_allreduce(CALL(.type = ASK_TYPE_F32, .count = 1), &random);
    uint64_t chunk = team_info(0).chunk_size / 8, lap = 2 * chunk * team_info(0).slots;
    const uint64_t counts[] = {0, chunk - 1, chunk, chunk + 1, 2 * lap + 1};
    for (size_t i = 0; i < sizeof counts / sizeof *counts; i++)
      check_allreduce(CALL(.type = ASK_TYPE_I64, .count = counts[i], .algorithm = i % 4), &random);
    team_close();
  }
}

Test(dense, in_place_a_rank_sends_its_array_once) {
  enum { COUNT = 1 << 20 };
  team_open((struct team_options){AT_SWITCH, .ranks = 3});
  ask_call_options calls[3];
  for (uint32_t rank = 0; rank < 3; rank++) {
    int32_t *array = team_allocate(4 * COUNT);
    for (int32_t i = 0; i < COUNT; i++)
      array[i] = i * (int32_t)(rank + 1);
    calls[rank] = CALL(.type = ASK_TYPE_I32, .count = COUNT, .in = array, .out = array);
  }
  team_run(calls);
  size_t wrong = 0;
  for (int32_t i = 0; i < COUNT; i++)
    wrong += ((int32_t *)calls[i % 3].out)[i] != 6 * i;
  cr_assert_eq(wrong, 0);
  ask_group_info info = team_info(1);
  cr_assert_lt(info.bytes_sent - info.resends * info.chunk_size, 1.02 * 4 * COUNT);
}

Test(dense, halves_are_rounded_once) {
  for (enum venue venue = 0; venue < VENUES; venue++) {
    team_open((struct team_options){venue, .ranks = 5});
    uint16_t arrays[5][2];
    ask_call_options calls[5];
    for (uint32_t rank = 0; rank < 5; rank++) {
      arrays[rank][0] = half_of_double(60000, ASK_TYPE_F16);
      arrays[rank][1] = half_of_double(rank ? 0.5 : 2048, ASK_TYPE_F16);
      calls[rank] = CALL(.type = ASK_TYPE_F16, .reduction = ASK_REDUCE_AVERAGE, .count = 2,
                         .in = arrays[rank], .out = arrays[rank]);
    }
    team_run(calls);
    cr_assert_eq(half_to_double(arrays[4][0], ASK_TYPE_F16), 60000);
    cr_assert_eq(half_to_double(arrays[4][1], ASK_TYPE_F16), 410);
    team_close();
  }
}

Test(dense, the_tree_gives_the_same_bits_with_any_threads_or_no_switch) {
  enum { COUNT = 200000, RANKS = 7 };
  static float arrays[RANKS][COUNT], result[RANKS][COUNT], expected[COUNT];
  struct random random = {3};
  for (size_t i = 0; i < COUNT; i++) {
    float v[RANKS];
    for (uint32_t rank = 0; rank < RANKS; rank++)
      v[rank] = arrays[rank][i] = (float)(int32_t)random_word(&random) / (float)(1 << i % 20);
    expected[i] = ((v[0] + v[1]) + (v[2] + v[3])) + ((v[4] + v[5]) + v[6]);
  }
  for (enum venue venue = 0; venue < AT_LEAVES; venue++) {
    team_open((struct team_options){venue, .ranks = RANKS});
    ask_call_options calls[RANKS];
    for (uint32_t rank = 0; rank < RANKS; rank++)
      calls[rank] = CALL(.type = ASK_TYPE_F32, .count = COUNT, .in = arrays[rank],
                         .out = memset(result[rank], 0, sizeof expected));
    team_run(calls);
    for (uint32_t rank = 0; rank < RANKS; rank++)
      cr_assert_arr_eq(result[rank], expected, sizeof expected);
    team_close();
  }
}

Test(dense, reduce_broadcast_and_allgather_work_at_every_venue) {
  enum { COUNT = 30011, RANKS = 4, SIZE = 2 * COUNT };
  struct random random = {4};
  for (enum venue venue = 0; venue < VENUES; venue++) {
    team_open((struct team_options){venue, .ranks = RANKS});
    ask_call_options calls[RANKS];
    draw_calls(
        calls,
        CALL(.collective = ASK_REDUCE_TO_ROOT, .type = ASK_TYPE_I16, .count = COUNT, .root = 2),
        &random);
    calls[0].out = NULL;
    team_run(calls);
    assert_reduced(calls, calls[2].out);
    cr_assert_arr_eq(calls[1].out, team_allocate(SIZE), SIZE);

    for (uint32_t rank = 0; rank < RANKS; rank++) {
      calls[rank].collective = ASK_BROADCAST;
      calls[rank].out = team_allocate(RANKS * SIZE);
    }
    team_run(calls);
    for (uint32_t rank = 0; rank < RANKS; rank++) {
      cr_assert_arr_eq(calls[rank].out, calls[2].in, SIZE);
      calls[rank].collective = ASK_ALLGATHER;
    }
    team_run(calls);
    for (uint32_t i = 0; i < RANKS * RANKS; i++)
      cr_assert_arr_eq((uint8_t *)calls[i / RANKS].out + i % RANKS * SIZE, calls[i % RANKS].in,
                       SIZE);
    team_close();
  }
}

Test(dense, a_barrier_waits_for_the_last_rank_and_the_descriptor_says_when) {
  team_open((struct team_options){AT_SWITCH, .ranks = 2});
  team_run((ask_call_options[]){CALL(.collective = ASK_BARRIER), CALL(.collective = ASK_BARRIER)});
  struct pollfd event = {.fd = ask_group_fd(team.groups[0]), .events = POLLIN};
  ask_call *call = team_start(0, CALL(.collective = ASK_BARRIER));
  cr_assert_eq(ask_call_test(call), ASK_AGAIN);
  cr_assert_eq(poll(&event, 1, 100), 0);
  cr_assert_eq(ask_barrier(team.groups[1]), ASK_OK);
  cr_assert_eq(poll(&event, 1, 60000), 1);
  /* A loop over several calls may test an unfinished one last. */
  ask_call *next = team_start(0, CALL(.collective = ASK_BARRIER));
  cr_assert_eq(ask_call_test(next), ASK_AGAIN);
  cr_assert_eq(poll(&event, 1, 0), 1);
  cr_assert_eq(ask_call_test(call), ASK_OK);
  cr_assert_eq(poll(&event, 1, 0), 0);
  ask_call_close(call);
  ask_call_close(next);
}

Test(dense, tagged_calls_in_opposite_orders_outnumber_the_slots) {
  enum { CALLS = 600 };
  static ask_call_options shapes[CALLS][2];
  static char tags[CALLS][8];
  struct random random = {5};
  for (enum venue venue = 0; venue <= ON_HOSTS; venue++) {
    team_open((struct team_options){venue, .ranks = 2});
    ask_call *calls[CALLS][2];
    for (int i = 0; i < CALLS; i++) {
      snprintf(tags[i], sizeof tags[i], "%d", i);
      draw_calls(shapes[i], CALL(.type = ASK_TYPE_U32, .count = 8 * (uint64_t)i, .tag = tags[i]),
                 &random);
    }
    for (int i = 0; i < CALLS; i++) {
      calls[i][0] = team_start(0, shapes[i][0]);
      calls[CALLS - 1 - i][1] = team_start(1, shapes[CALLS - 1 - i][1]);
    }
    for (int i = 0; i < CALLS; i++) {
      team_finish(0, calls[i][0]);
      team_finish(1, calls[i][1]);
      assert_all_reduced(shapes[i]);
    }
    cr_assert_lt(team_info(0).slots, CALLS);
    team_close();
  }
}
