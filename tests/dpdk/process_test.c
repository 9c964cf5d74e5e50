/* What DPDK does to a program that links libask. Its null ports need no privilege. */
#include "api/harness.h"

#include <criterion/redirect.h>
#include <net/if.h>
#include <sched.h>
#include <sys/ioctl.h>
#include <sys/wait.h>
#include <unistd.h>

#define EAL "--no-huge --no-pci --no-shconf --no-telemetry -m 128 "
#define TWO_PORTS EAL "--vdev net_null0,no-rx=1 --vdev 'net_null1,no-rx=1'"

TestSuite(process, .fini = close_all, .timeout = 300);

static void run_a_task(ask_context *context) {
  ask_task *task = new_task(TASK(.context = context, .combine = ASK_OFF));
  struct tuples input = {0};
  push_drawn(task, &input, 1, &mixed_keys, 5000);
  assert_pulls_exact(task, &input, ASK_OP_SUM);
  cr_assert_gt(stats_of(task).cells_drained, 0);
  close_task(task);
}

static void assert_context_fails(const char *device, const char *part) {
  ask_context *context;
  cr_assert_eq(ask_context_open(&context, CONTEXT(.backend = "dpdk", .device = device)),
               ASK_ERROR_BACKEND);
  ASSERT_CONTAINS(ask_context_error(context), part);
  ask_context_close(context);
}

static void count_eal_lines(void *user, ask_log_level level, const char *message) {
  (void)level;
  *(int *)user += strncmp(message, "EAL: ", 5) == 0;
}

Test(process, the_caller_keeps_its_cores_and_its_streams, .init = cr_redirect_stderr) {
  cpu_set_t before, after;
  sched_getaffinity(0, sizeof before, &before);
  static int lines;
  new_context(CONTEXT(.backend = "dpdk", .device = TWO_PORTS, .log_level = ASK_LOG_DEBUG,
                      .log = count_eal_lines, .log_user = &lines));
  sched_getaffinity(0, sizeof after, &after);
  cr_assert(CPU_EQUAL(&before, &after));
  cr_assert_gt(lines, 0);
  cr_assert_stderr_eq_str("");
}

Test(process, contexts_share_it_together_and_in_turn) {
  for (int round = 0; round < 2; round++) {
    ask_context *first = new_context(CONTEXT(.backend = "dpdk", .device = TWO_PORTS));
    ask_context *second = new_context(CONTEXT(.backend = "dpdk", .device = TWO_PORTS));
    ask_context_info info = {.size = sizeof info};
    ask_context_describe(second, &info);
    cr_assert_str_eq(info.io, "dpdk");
    run_a_task(first);
    run_a_task(second);
    close_all();
  }
}

Test(process, other_arguments_are_refused) {
  ask_context *first = new_context(CONTEXT(.backend = "dpdk", .device = TWO_PORTS));
  assert_context_fails(EAL, "DPDK starts once in a process");
  run_a_task(first);
}

Test(process, a_failure_to_start_has_eals_reason_each_time) {
  assert_context_fails(EAL "--vdev net_abacus", "net_abacus");
  assert_context_fails(EAL "--vdev net_abacus", "net_abacus");
}

Test(process, an_open_quote_is_refused) {
  assert_context_fails("--vdev 'net_null0", "quoted as for a shell");
}

Test(process, a_command_in_the_arguments_is_refused) {
  assert_context_fails("--vdev $(echo net_null0)", "quoted as for a shell");
}

Test(process, another_backends_device_is_refused) {
  assert_context_fails("192.0.2.254:7000", "EAL's arguments");
}

Test(process, help_does_not_end_the_process) {
  assert_context_fails("--help", "would end the process");
}

static void enter_new_network(void) {
  if (unshare(CLONE_NEWNET) != 0)
    cr_skip_test("a network namespace needs root");
  int fd = socket(AF_INET, SOCK_DGRAM, 0);
  cr_assert_eq(ioctl(fd, SIOCSIFFLAGS, &(struct ifreq){.ifr_name = "lo", .ifr_flags = IFF_UP}), 0);
  close(fd);
}

Test(process, without_two_ports_dpdk_would_carry_nothing_so_opening_fails) {
  assert_open_fails(TASK(.context = new_context(CONTEXT(.backend = "dpdk"))), ASK_ERROR_BACKEND,
                    "backend dpdk: it needs two ports");
  enter_new_network();
  ask_switch *sw;
  cr_assert_eq(ask_switch_open(&sw, SWITCH(.context = new_context(CONTEXT(.backend = "dpdk")),
                                           .listen = ANY_PORT, .interfaces = (const char *[]){"lo"},
                                           .interface_count = 1)),
               ASK_ERROR_BACKEND);
  ask_switch_close(sw);
}

Test(process, interfaces_belong_to_one_switch_at_a_time) {
  enter_new_network();
  cr_assert_eq(system("ip link add name a type veth peer name b"), 0);
  ask_context_options options = *CONTEXT(.backend = "dpdk");
  ask_switch_options on_pair =
      *SWITCH(.listen = ANY_PORT, .interfaces = (const char *[]){"a", "b"}, .interface_count = 2);
  for (int round = 1; round <= 3; round++) {
    on_pair.context = new_context(&options);
    new_switch(&on_pair);
    run_a_task(on_pair.context);
    on_pair.context = new_context(&options);
    ask_switch *second;
    cr_assert_eq(ask_switch_open(&second, &on_pair), ASK_ERROR_REFUSED);
    ASSERT_CONTAINS(ask_switch_error(second), "one DPDK bridge");
    ask_switch_close(second);
    close_all();
  }
}

Test(process, a_forked_child_is_refused) {
  ask_context *parent = new_context(CONTEXT(.backend = "dpdk", .device = TWO_PORTS));
  pid_t child = fork();
  if (!child) {
    ask_context *context;
    ask_context_open(&context, CONTEXT(.backend = "dpdk", .device = TWO_PORTS));
    _exit(!strstr(ask_context_error(context), "forked"));
  }
  int status;
  cr_assert(waitpid(child, &status, 0) == child && status == 0);
  run_a_task(parent);
}
