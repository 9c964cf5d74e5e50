#include "cli/commands/commands.h"
#include "cli/commands/library.h"
#include "cli/commands/limits.h"
#include "cli/system.h"
#include "cli/watch/view.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

enum { TRIAL_CELLS = 256 };

static void print_row(const char *name, const char *state, const char *reason) {
  printf("%-18s  %s%s%s\n", name, state, *reason ? ": " : "", reason);
}

/* A backend opens only once a switch is needed. One that was not asked for must leave those of
 * ASK_INTERFACE alone: dpdk would bridge them. */
static bool try_switch(ask_context *context, uint32_t cells, bool is_asked_for,
                       struct failure *reason) {
  static const char *const no_interfaces[] = {NULL};
  ask_switch *sw;
  ask_switch_options options = {.size = sizeof options,
                                .context = context,
                                .listen = "127.0.0.1:0",
                                .cells = cells,
                                .interfaces = is_asked_for ? NULL : no_interfaces};
  bool works = ask_switch_open(&sw, &options) == ASK_OK || FAIL(reason, "%s", ask_switch_error(sw));
  ask_switch_close(sw);
  return works;
}

static bool carries_frames(const ask_context_info *info) {
  return strcmp(info->io, info->backend) == 0;
}

/* With "" for the address, those of the context's backend. */
static bool find_limits(const struct settings *settings, ask_context *context, const char *address,
                        ask_limits *limits) {
  ask_snapshot_options options = {sizeof options, context, address, settings->timeout_ms};
  limits->size = sizeof *limits;
  return ask_limits_describe(&options, limits, NULL, 0) == ASK_OK;
}

static void print_backend(const struct settings *settings, const char *backend) {
  char name[64];
  snprintf(name, sizeof name, "backend %s", backend);
  struct failure reason;
  ask_context_info info;
  ask_context *context = open_context(settings, backend, &info, &reason);
  const char *asked = settings->backend ? settings->backend : getenv("ASK_BACKEND");
  bool is_asked_for = asked && strcmp(asked, backend) == 0;
  bool works =
      context && (carries_frames(&info) || try_switch(context, TRIAL_CELLS, is_asked_for, &reason));
  print_row(name, works ? "works" : "does not work", works ? "" : reason.text);
  ask_context_close(context);
}

/* Under auto, a switch that does not answer only leaves the work to the hosts. */
static bool print_remote_backend(const struct settings *settings, ask_context *context,
                                 const char *asked, ask_limits *limits, struct failure *failure) {
  const char *address = settings_switch(settings);
  bool is_auto = strcmp(asked, "auto") == 0;
  ask_snapshot_options options = {sizeof options, context, address, settings->timeout_ms};
  struct view view = {0};
  bool answers = view_take(&view, &options, failure) &&
                 (is_auto || strcmp(view.sw.backend, asked) == 0 ||
                  FAIL(failure, "the switch at %s runs backend %s", address, view.sw.backend));
  if (answers)
    find_limits(settings, context, address, limits);
  char where[512];
  snprintf(where, sizeof where, "at %s", address);
  if (answers)
    print_row("backend in use", text_show(view.sw.backend, strlen(view.sw.backend)).text, where);
  else if (is_auto)
    print_row("backend in use", "none", failure->text);
  view_free(&view);
  return answers || is_auto;
}

/* What a task would get. Prints nothing if that would fail. */
static bool print_backend_in_use(const struct settings *settings, ask_context *context,
                                 const ask_context_info *info, ask_limits *of_remote,
                                 struct failure *failure) {
  bool is_settled = strcmp(info->backend, "none") == 0 || carries_frames(info);
  if (!is_settled && settings_switch(settings))
    return print_remote_backend(settings, context, info->backend, of_remote, failure);
  if (strcmp(info->backend, "auto") == 0)
    print_row("backend in use", "none",
              "auto uses a switch only if ASK_SWITCH or --switch names one");
  else if (is_settled || try_switch(context, 0, true, failure))
    print_row("backend in use", info->backend, "");
  else
    return false;
  return true;
}

static void compare_backends(const struct settings *settings) {
  ask_limits known[MOST_COMPARED];
  const char *unknown[MOST_COMPARED];
  size_t known_count = 0, unknown_count = 0;
  for (size_t i = 0; i < MOST_COMPARED && ask_backend_name(i); i++) {
    struct failure reason;
    ask_context *context = open_context(settings, ask_backend_name(i), NULL, &reason);
    if (context && find_limits(settings, context, "", &known[known_count]))
      known_count++;
    else
      unknown[unknown_count++] = ask_backend_name(i);
    ask_context_close(context);
  }
  print_row("left to the hosts", "by each backend, as it is usually set up", "");
  limits_print(known, known_count);
  for (size_t i = 0; i < unknown_count; i++)
    print_row(i ? "" : "  unknown", unknown[i], "name its running switch with --switch");
}

/* Those of the switch that answered, else of the backend that was named, else of all. */
static void print_limits(const struct settings *settings, ask_context *context, const char *asked,
                         ask_limits limits) {
  char whose[512];
  if (limits.backend[0]) {
    snprintf(whose, sizeof whose, "by the %s switch at %s", limits.backend,
             settings_switch(settings));
  } else if (strcmp(asked, "auto") != 0 && find_limits(settings, context, "", &limits)) {
    snprintf(whose, sizeof whose, "by %s", limits.backend);
  } else {
    compare_backends(settings);
    return;
  }
  print_row("left to the hosts", whose, "");
  limits_print(&limits, 1);
}

static void print_packet_sockets(void) {
  int fd = socket(AF_PACKET, SOCK_RAW | SOCK_CLOEXEC, 0);
  print_row("packet sockets", fd < 0 ? "do not work" : "work",
            fd < 0 ? "dpdk's --interface needs CAP_NET_RAW and CONFIG_PACKET" : "");
  if (fd >= 0)
    close(fd);
}

static void print_path(const char *to, const ask_path_info *path) {
  static const char *const relations[] = {
      [ASK_PATH_ENDS_AT_SWITCH] = "the path ends at it",
      [ASK_PATH_SWITCH_IS_HOP] = "senders address it, so it need not be on the path",
      [ASK_PATH_CROSSES_SWITCH] = "on the path",
      [ASK_PATH_MISSES_SWITCH] = "not on the path, so it gets nothing from here",
      [ASK_PATH_SWITCH_UNKNOWN] = "cannot tell whether it is on the path, since "};
  print_row("path to", to, "");
  printf("%-20s%.3f ms\n", "round trip", (double)path->round_trip_us / 1000);
  print_row("UDP", path->largest_datagram ? "gets through" : "does not get through",
            path->largest_datagram ? "" : "tasks and groups use TCP alone");
  if (path->largest_datagram)
    printf("%-20s%u bytes\n", "largest datagram", path->largest_datagram);
  if (path->relation == ASK_PATH_NO_SWITCH || path->relation > ASK_PATH_SWITCH_UNKNOWN)
    print_row("switch", "none", "neither the receiver nor --switch names one");
  else
    printf("%-20s%s%sat %s: %s%s\n", "switch", path->backend, *path->backend ? " " : "",
           path->switch_address, relations[path->relation], path->note);
}

static bool describe_paths(const struct settings *settings, struct failure *failure) {
  ask_context_info info;
  ask_context *context = open_context(settings, settings->backend, &info, failure);
  bool works = context;
  for (size_t i = 0; works && i < settings->to.count; i++) {
    ask_path_options options = {sizeof options, context, settings->to.items[i],
                                settings->switch_address, settings->timeout_ms};
    ask_path_info path = {.size = sizeof path};
    char error[sizeof failure->text];
    works = ask_path_describe(&options, &path, error, sizeof error) == ASK_OK ||
            FAIL(failure, "%s", error);
    if (works)
      print_path(options.to, &path);
  }
  ask_context_close(context);
  return works;
}

bool run_info(const struct settings *settings, struct failure *failure) {
  if (settings->to.count)
    return describe_paths(settings, failure);
  print_row("version", ask_version(), "");
  printf("%-20s%u\n", "cores", core_count());
  for (size_t i = 0; ask_backend_name(i); i++)
    print_backend(settings, ask_backend_name(i));

  ask_context_info info;
  ask_context *context = open_context(settings, settings->backend, &info, failure);
  if (!context)
    return false;
  ask_limits of_remote = {0};
  bool works = print_backend_in_use(settings, context, &info, &of_remote, failure) ||
               FAIL(failure, "backend %s was asked for, but %s", info.backend, failure->text);
  print_row("vector level", info.simd, "");
  print_row("network I/O", info.io, "");
  print_row("UDP segmentation", info.segmentation ? "works" : "not in use",
            info.segmentation ? "" : "UDP_SEGMENT or UDP_GRO is missing");
  print_packet_sockets();
  print_row("secret", info.has_secret ? "set" : "none",
            info.has_secret || settings_are_insecure(settings)
                ? ""
                : "meeting other users or hosts needs --key-file or --insecure");
  print_limits(settings, context, info.backend, of_remote);
  ask_context_close(context);
  return works;
}
