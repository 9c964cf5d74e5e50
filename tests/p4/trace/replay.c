/* Copies a trace from standard input, with the softswitch's frames in the place of those that came
 * out. */
#include "backends/builtin.h"
#include "core/base/address.h"
#include "core/wire/frame.h"
#include "trace.h"

#include <stdlib.h>

static void pass_frame(void *instance, const char *hex) {
  uint8_t bytes[MAX_FRAME_SIZE];
  ask_frame frame = {.data = bytes, .peer = LOCAL_ADDRESS};
  for (; frame.size < sizeof bytes && sscanf(hex, "%2hhx", &bytes[frame.size]) == 1; hex += 2)
    frame.size++;
  softswitch_backend.send(instance, &frame, 1);
  while (softswitch_backend.receive(instance, &frame, 1))
    write_frames(stdout, "out", &frame, 1);
}

static bool replay(void *instance, const char *line) {
  ask_lease lease = {sizeof lease, .op = ASK_OP_SUM, .layout = LAYOUT_PAPER};
  ask_channel channel = {sizeof channel, .first_seq = FIRST_SEQ};
  if (strncmp(line, "out ", 4) == 0)
    return true;
  fputs(line, stdout);
  if (sscanf(line, LEASE_LINE, &lease.index, &lease.generation, &lease.cells) == 3)
    return softswitch_backend.lease(instance, &lease) == ASK_OK;
  if (sscanf(line, GRANT_LINE, &channel.index, &channel.generation, &channel.lease) == 3)
    return softswitch_backend.grant(instance, &channel) == ASK_OK;
  if (sscanf(line, RELEASE_LINE, &lease.index) == 1)
    softswitch_backend.release(instance, lease.index);
  else if (sscanf(line, REVOKE_LINE, &channel.index) == 1)
    softswitch_backend.revoke(instance, channel.index);
  else if (strncmp(line, "in ", 3) == 0)
    pass_frame(instance, line + 3);
  else
    return false;
  return true;
}

int main(void) {
  static char line[2 * MAX_FRAME_SIZE + 16];
  void *instance;
  if (softswitch_backend.open(&instance, &(ask_backend_config){0}))
    return EXIT_FAILURE;
  bool is_sound = true;
  while (is_sound && fgets(line, sizeof line, stdin))
    is_sound = replay(instance, line);
  softswitch_backend.close(instance);
  return is_sound ? EXIT_SUCCESS : EXIT_FAILURE;
}
