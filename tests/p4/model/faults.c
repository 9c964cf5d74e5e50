#include "p4/model/faults.h"

#include "core/base/containers.h"
#include "io/loop.h"

#include <stdlib.h>

/* Longer than a heartbeat, and than the set-up of a small lease. */
#define LONGEST_DELAY (500 * MILLISECOND)

struct held_packet {
  struct held_packet *next;
  uint64_t until;
  deliver_fn *deliver;
  void *user;
  struct packet packet;
};

static int by_time(const struct held_packet *a, const struct held_packet *b) {
  return a->until < b->until ? -1 : 1;
}

static bool happens(struct faults *faults, uint32_t percent, uint64_t *count) {
  bool it_does = random_percent(&faults->random, percent);
  *count += it_does;
  return it_does;
}

static void pass_copy(struct faults *faults, const struct packet *packet, deliver_fn *deliver,
                      void *user) {
  struct held_packet *held;
  if (happens(faults, faults->delay, &faults->delayed) && (held = malloc(sizeof *held))) {
    uint64_t until = clock_now() + random_below(&faults->random, LONGEST_DELAY);
    *held = (struct held_packet){NULL, until, deliver, user, *packet};
    LL_INSERT_INORDER(faults->held, held, by_time);
    return;
  }
  struct packet copy;
  deliver(user, memcpy(&copy, packet, offsetof(struct packet, data) + packet->size));
}

void faults_pass(struct faults *faults, const struct packet *packet, deliver_fn *deliver,
                 void *user) {
  if (happens(faults, faults->loss, &faults->lost))
    return;
  pass_copy(faults, packet, deliver, user);
  if (happens(faults, faults->duplicate, &faults->duplicated))
    pass_copy(faults, packet, deliver, user);
}

int faults_release(struct faults *faults) {
  for (struct held_packet *first; (first = faults->held); free(first)) {
    uint64_t now = clock_now();
    if (first->until > now)
      return (int)((first->until - now) / MILLISECOND) + 1;
    faults->held = first->next;
    first->deliver(first->user, &first->packet);
  }
  return -1;
}

void faults_free(struct faults *faults) {
  for (struct held_packet *first; (first = faults->held); free(first))
    faults->held = first->next;
}
