/* What a node with a key does with its own frames. */
#include "fuzz/network.h"

#include <criterion/criterion.h>

/* Whether host 0, which has a switch, answers a stamped frame that this host has sealed. */
static bool switch_answers(size_t sealed_by) {
  struct network network;
  network_open(&network, MIN_PATH_LIMIT, 1, (struct user_kernels){0});
  network_use_key(&network);
  struct host *hub = network.hosts[0], *other = network.hosts[1];
  struct sink token = {.generation = node_new_generation(&hub->node)};
  cr_assert(node_add_sink(&hub->node, SINKS_OF_SWITCH, &token));
  struct header header = {FRAME_ROWS, FLAG_STAMPED, .generation = token.generation};
  node_frame(&network.hosts[sealed_by]->node, &header, &other->address, ROW_HEADER_SIZE);
  network_run(&network);
  struct packet *frame = network_take(&network.frames, 0);
  host_receive(hub, &other->address, frame->bytes, frame->size, false);
  bool answers = network.frames != NULL;
  free(frame);
  node_remove_sink(&hub->node, SINKS_OF_SWITCH, &token);
  network_close(&network);
  return answers;
}

Test(sealed_node, returns_the_frames_of_a_switch_on_the_way_but_not_its_own) {
  cr_assert(switch_answers(2));
  cr_assert_not(switch_answers(0));
}
