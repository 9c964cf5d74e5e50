#include "group/team.h"

#include <stdio.h>
#include <sys/stat.h>

TestSuite(shared_memory, .fini = team_close, .timeout = 120);

static void await_both(void) {
  team_run((ask_call_options[]){CALL(.collective = ASK_BARRIER), CALL(.collective = ASK_BARRIER)});
}

/* Only root may look at the file behind a mapping. */
static size_t count_mappings(void) {
  FILE *maps = fopen("/proc/self/maps", "r");
  size_t count = 0;
  for (char line[512], path[600]; fgets(line, sizeof line, maps);) {
    struct stat file;
    if (!strstr(line, "/memfd:ask (deleted)"))
      continue;
    count++;
    snprintf(path, sizeof path, "/proc/self/map_files/%.*s", (int)strcspn(line, " "), line);
    if (stat(path, &file) == 0)
      cr_assert(file.st_nlink == 0 && (file.st_mode & ALLPERMS) == 0600);
  }
  fclose(maps);
  return count;
}

Test(shared_memory, has_no_name_is_the_users_alone_and_ends_with_the_group) {
  team_open((struct team_options){ON_ONE_HOST, .ranks = 2});
  await_both();
  cr_assert_eq(count_mappings(), 2);
  cr_assert_eq(team_info(0).bytes_sent + team_info(1).bytes_sent, 0);
  team_close();
  cr_assert_eq(count_mappings(), 0);
}

Test(shared_memory, can_be_turned_off_by_a_variable) {
  setenv("ASK_NO_SHARED_MEMORY", "1", true);
  team_open((struct team_options){ON_ONE_HOST, .ranks = 2});
  await_both();
  cr_assert(count_mappings() == 0 && team_info(0).bytes_sent > 0);
}

Test(shared_memory, lets_one_rank_send_for_its_host) {
  enum { RANKS = 4, COUNT = 200000 };
  team_open((struct team_options){TWO_HOSTS_AT_SWITCH, .ranks = RANKS});
  ask_call_options calls[RANKS];
  for (uint32_t rank = 0; rank < RANKS; rank++) {
    float *array = team_allocate(COUNT * sizeof(float));
    array[COUNT - 1] = (float)rank;
    calls[rank] = CALL(.type = ASK_TYPE_F32, .count = COUNT, .in = array, .out = array);
  }
  team_run(calls);
  for (uint32_t rank = 0; rank < RANKS; rank++) {
    cr_assert_eq(((float *)calls[rank].out)[COUNT - 1], 6);
    cr_assert_eq(team_info(rank).bytes_sent >= COUNT * sizeof(float),
                 rank == 0 || rank == RANKS - 1);
  }
  cr_assert_eq(team_info(1).bytes_sent + team_info(2).bytes_sent, 0);
}
