/* The simulator runs the real core and softswitch on a virtual clock. A seed draws the jobs and
 * their faults. Each job must then be exact, or name a fault that may rightly fail it. */
#include "sim/fleet.h"
#include "sim/scenario.h"
#include "sim/team.h"

#include <inttypes.h>
#include <stdio.h>

static const char usage[] =
    "usage: ask_sim replay SEED                    runs one seed, and tells what happens\n"
    "       ask_sim seeds FIRST END [--every-mark]  runs a range, up to its first failure\n"
    "       ask_sim tasks FIRST END                 runs only the tasks of those seeds\n"
    "       ask_sim groups FIRST END                runs only the groups of those seeds\n"
    "       ask_sim fleets FIRST END                runs only the fleets of those seeds\n"
    "       ask_sim links FIRST END                 runs only the far links of those seeds\n"
    "       ask_sim repeats FIRST END               checks that each seed runs the same twice\n"
    "       ask_sim scale TUPLES SENDERS            prints goodput against the number of senders\n"
    "       ask_sim fat-tree KIB                    times an allreduce of 64 ranks behind 8 "
    "leaves\n"
    "       ask_sim hosts RANKS KIB                 counts the bytes of an allreduce with no "
    "switch\n"
    "       ask_sim bits RUNS                       counts the bit patterns of one sum of floats\n";

/* The linker's names for the ends of the section. */
extern struct mark first_mark[] __asm__("__start_ask_marks"), marks_end[] __asm__(
                                                                  "__stop_ask_marks");

/* A seed draws one world each of tasks, of groups and of a fleet. Some also draw a far link, whose
 * job is much longer. */
enum worlds { TASKS = 1, GROUPS = 2, LINKS = 4, FLEETS = 8, ALL = TASKS | GROUPS | LINKS | FLEETS };
enum { SEEDS_A_LINK = 50 };

static bool run_seed(uint64_t seed, bool verbose, enum worlds worlds, struct tally *tally) {
  static struct scenario scenario;
  struct failure broken = {0};
  if (worlds & TASKS) {
    scenario_draw(&scenario, seed, verbose);
    broken = scenario_judge(&scenario, tally);
    scenario_free(&scenario);
  }
  if (!broken.status && (worlds & GROUPS))
    broken = groups_run_seed(seed, verbose, tally);
  if (!broken.status && (worlds & LINKS) && seed % SEEDS_A_LINK == 0)
    broken = links_run_seed(seed, verbose);
  if (!broken.status && (worlds & FLEETS))
    broken = fleets_run_seed(seed, verbose, tally);
  tally->runs++;
  if (broken.status)
    printf("seed %" PRIu64 " FAILS: %s\nreplay it with: ask_sim replay %" PRIu64 "\n", seed,
           broken.message, seed);
  return !broken.status;
}

/* As COUNT<TAB>NAME lines, which add up over ranges. Returns whether every mark was reached. */
static bool print_counts(const struct tally *tally) {
  printf("%" PRIu64 "\tseeds\n%" PRIu64 "\tresults: exact\n%" PRIu64 "\tresults: the right error\n"
         "%" PRIu64 "\ttuples in exact results\n",
         tally->runs, tally->exact, tally->failed_loudly, tally->tuples);
  printf("%" PRIu64 "\tgroups: exact results of calls\n%" PRIu64
         "\tgroups: ranks with the right error\n",
         tally->exact_calls, tally->ranks_failed_loudly);
  printf("%" PRIu64 "\tfleets: exact rows\n", tally->fleet_rows);
  bool all_reached = true;
  for (const struct mark *mark = first_mark; mark < marks_end; mark++) {
    printf("%" PRIu64 "\t%s\n", mark->count, mark->name);
    all_reached = all_reached && mark->count;
  }
  return all_reached;
}

static bool run_seeds(uint64_t first, uint64_t end, enum worlds worlds, bool needs_every_mark) {
  struct tally tally = {0};
  for (uint64_t seed = first; seed < end; seed++)
    if (!run_seed(seed, false, worlds, &tally))
      return false;
  return print_counts(&tally) || !needs_every_mark;
}

static bool run_twice(uint64_t first, uint64_t end) {
  for (uint64_t seed = first; seed < end; seed++) {
    struct tally tally = {0};
    for (int i = 0; i < 2; i++)
      if (!run_seed(seed, false, ALL, &tally))
        return false;
    if (tally.history) {
      printf("seed %" PRIu64 " runs differently the second time\n", seed);
      return false;
    }
  }
  return true;
}

int main(int argc, char **argv) {
  const char *command = argc > 2 ? argv[1] : "";
  uint64_t first = argc > 2 ? strtoull(argv[2], NULL, 10) : 0;
  uint64_t second = argc > 3 ? strtoull(argv[3], NULL, 10) : 0;
  if (strcmp(command, "replay") == 0)
    return !run_seed(first, true, ALL, &(struct tally){0});
  if (strcmp(command, "seeds") == 0 && second > first)
    return !run_seeds(first, second, ALL, argc > 4 && strcmp(argv[4], "--every-mark") == 0);
  if (strcmp(command, "groups") == 0 && second > first)
    return !run_seeds(first, second, GROUPS, false);
  if (strcmp(command, "tasks") == 0 && second > first)
    return !run_seeds(first, second, TASKS, false);
  if (strcmp(command, "fleets") == 0 && second > first)
    return !run_seeds(first, second, FLEETS, false);
  if (strcmp(command, "links") == 0 && second > first)
    return !run_seeds(first, second, LINKS, false);
  if (strcmp(command, "fat-tree") == 0 && first)
    return !fat_tree_report(first * KIB);
  if (strcmp(command, "hosts") == 0 && first && first <= ASK_MAX_RANKS && second)
    return !hosts_report((uint32_t)first, second * KIB);
  if (strcmp(command, "bits") == 0 && first)
    return !bits_report(first);
  if (strcmp(command, "repeats") == 0 && second > first)
    return !run_twice(first, second);
  if (strcmp(command, "scale") == 0 && first && second && second < UINT16_MAX)
    return !scale_report(first, second);
  fputs(usage, stderr);
  return 2;
}
