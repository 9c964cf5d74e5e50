#include "cli/commands/commands.h"
#include "cli/commands/library.h"
#include "cli/system.h"

#include <stdio.h>
#include <sys/socket.h>
#include <unistd.h>

static void print_row(const char *name, const char *state, const char *reason) {
  printf("%-20s%s%s%s\n", name, state, *reason ? ": " : "", reason);
}

/* A backend opens only once a switch is needed. */
static bool try_switch(ask_context *context, struct failure *reason) {
  ask_switch *sw;
  ask_switch_options options = {
      .size = sizeof options, .context = context, .listen = "127.0.0.1:0", .cells = 256};
  bool works = ask_switch_open(&sw, &options) == ASK_OK || FAIL(reason, "%s", ask_switch_error(sw));
  ask_switch_close(sw);
  return works;
}

static void print_backend(const struct settings *settings, const char *backend) {
  char name[64];
  snprintf(name, sizeof name, "backend %s", backend);
  struct failure reason;
  ask_context *context = open_context(settings, backend, NULL, &reason);
  bool works = context && try_switch(context, &reason);
  print_row(name, works ? "works" : "does not work", works ? "" : reason.text);
  ask_context_close(context);
}

static void print_packet_sockets(void) {
  int fd = socket(AF_PACKET, SOCK_RAW | SOCK_CLOEXEC, 0);
  print_row("packet sockets", fd < 0 ? "do not work" : "work",
            fd < 0 ? "dpdk's --interface needs CAP_NET_RAW and CONFIG_PACKET" : "");
  if (fd >= 0)
    close(fd);
}

bool run_info(const struct settings *settings, struct failure *failure) {
  print_row("version", ask_version(), "");
  printf("%-20s%u\n", "cores", core_count());
  for (size_t i = 0; ask_backend_name(i); i++)
    print_backend(settings, ask_backend_name(i));

  ask_context_info info;
  ask_context *context = open_context(settings, settings->backend, &info, failure);
  if (!context)
    return false;
  print_row("backend in use", info.backend, "");
  print_row("vector level", info.simd, "");
  print_row("network I/O", info.io, "");
  print_row("io_uring", *info.io_note ? "not in use" : "works", info.io_note);
  print_row("UDP segmentation", info.segmentation ? "works" : "not in use",
            info.segmentation ? "" : "UDP_SEGMENT or UDP_GRO is missing");
  print_packet_sockets();
  print_row("secret", info.has_secret ? "set" : "none",
            info.has_secret || settings->insecure
                ? ""
                : "meeting other users or hosts needs --key-file or --insecure");
  ask_context_close(context);
  return true;
}
