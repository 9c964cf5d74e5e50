#include "fuzz/network.h"

#include <criterion/criterion.h>

static char last_words[FAILURE_MESSAGE_SIZE];

static void note_end(struct session *session, const struct message *message) {
  (void)session;
  if (message->type == MESSAGE_END)
    memcpy(last_words, message->end.text, sizeof last_words);
}

Test(controller, ends_an_idle_lease_when_its_device_has_restarted) {
  struct network network;
  network_open(&network, MIN_PATH_LIMIT, 1, (struct user_kernels){0});
  struct host *hub = network.hosts[0];
  struct controller *controller = &hub->roles.controller;
  struct session session = {.timeout = 60 * SECOND, .on_message = note_end};
  cr_assert(session_dial(&session, &hub->node, &LOCAL_ADDRESS));
  session_send(&session, &(struct message){MESSAGE_LEASE, .lease = {"idle", ASK_OP_SUM, LAYOUT_WIDE,
                                                                    4, .expiry = session.timeout}});
  network_run(&network);
  cr_assert_eq(controller_summary(controller).leases, 1);

  controller->capabilities.boot_id--;
  network_wait(&network, 2 * SECOND);
  cr_assert_eq(controller_summary(controller).leases, 0);
  cr_assert(strstr(last_words, "restarted"), "%s", last_words);
  network_close(&network);
}
