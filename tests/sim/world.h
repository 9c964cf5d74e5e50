/* Real nodes on a virtual clock and a network that a seed misbehaves for. */
#ifndef ASK_SIM_WORLD_H
#define ASK_SIM_WORLD_H

#include "core/group/coordinator/leaf.h"
#include "core/roles.h"
#include "core/task/leaf/mergers.h"
#include "sim/device.h"
#include "sim/events.h"
#include "support/random.h"

/* In percent of the frames, until `until`. */
struct weather {
  uint64_t until;
  unsigned loss, duplication, corruption, reordering;
  unsigned stragglers; /* A copy that comes up to `longest_delay` later. */
  unsigned detours;    /* Go to every host but the one that they are for. */
  uint64_t longest_delay;
  unsigned meddling; /* With a key: an eavesdropper sends it again, in some form. */
};

/* One direction of a host's cable, with its queue. */
struct cable {
  uint64_t busy_until;
  uint64_t bytes, drops;
};

struct host {
  struct world *world;
  ask_address address;
  size_t link_limit, path_limit; /* Of frames: the one that it knows, and the one that holds. */
  uint64_t bits_per_second;      /* 0 has no limit. */
  struct cable in, out;
  bool lacks_aes;
  bool goes_round;     /* Its senders' path does not cross the switch on host 0. */
  struct host *behind; /* The switch that its cable ends at, whose own cable is then an uplink. */
  struct endpoint parent; /* Which makes it a leaf. */
  size_t merging_memory;  /* With 0, it merges no records. */

  bool running, answers; /* A dead process's host resets connections, and a dead host is silent. */
  uint64_t booted_at, frozen_until, cut_off_until, udp_blocked_until, timer_at;
  bool changes_block; /* The next that it sends. */
  struct workers workers;
  struct work *work;
  uint64_t longest_step; /* Of work. */
  struct device_config device_config;
  struct device *device;
  struct node node;
  struct links links;
  struct roles roles;
  struct leaf leaf;
  struct mergers mergers;
  struct connection_end *ends;
  struct program *programs;
};

/* A user of the library. It steps after every event on its host. */
struct program {
  void (*step)(struct program *program);
  void (*kill)(struct program *program);
  struct program *prev, *next;
};

struct world {
  struct random random;
  uint64_t now, latency;
  size_t queue_bytes;
  struct weather weather;
  bool verbose;
  struct eavesdropper *eavesdropper; /* There is one if the hosts have a key. */
  bool allows_clear; /* Its users name their backend, and some switch cannot read sealed frames. */
  uint64_t history;  /* A hash of all that has happened. */
  struct event_queue events;
  size_t host_count;
  struct host *hosts;
};

void world_init(struct world *world, uint64_t seed, size_t host_count, bool verbose);
/* Before any host boots. */
void world_use_key(struct world *world);
void world_free(struct world *world);
/* Returns true if nothing is left to happen by then. */
bool world_run(struct world *world, uint64_t until);
void world_at(struct world *world, uint64_t time, void (*happen)(void *subject), void *subject);
void world_say(const struct host *host, const char *format, ...) PRINTF_LIKE(2);

/* Needs device_config set. */
void host_boot(struct host *host);
void host_crash(struct host *host, bool answers);
/* Makes its programs step. */
void host_wake_at(struct host *host, uint64_t time);
struct endpoint host_endpoint(const struct host *host);
struct host *host_at(struct world *world, const ask_address *address);

/* Between the world and its networks. */
uint8_t *datagram_room(void *user, const ask_address *to, size_t size, bool alone);
void datagram_depart(struct event *frame);
void datagram_arrive(struct event *event);
struct eavesdropper *eavesdropper_new(void);
void eavesdropper_free(struct eavesdropper *self);
void eavesdropper_see_address(struct world *world, const ask_address *to);
void eavesdropper_see_departure(const struct event *frame);
/* Hands the frame to its host, and may meddle. */
void eavesdropper_deliver(struct event *frame);
/* What it has learned or brought about that it should not have, or NULL. */
const char *eavesdropper_success(const struct eavesdropper *self);
void *connection_connect(void *user, struct link *link, const ask_address *to);
bool connection_send(void *user, void *connection, struct iovec head, struct iovec tail);
void connection_hold(void *user, void *connection, bool is_held);
void connection_on_room(struct event *event);
void connection_reset(struct event *event);
/* Both ends of its connections with the hosts from `first` on see a reset, or else nothing more
 * arrives at either. */
void connections_break(struct host *host, const struct host *first, bool with_reset);
/* That it has ever had. */
size_t connections_count(const struct host *host);
/* Returns when a block has crossed the cables between two hosts. */
uint64_t cables_carry(struct host *from, struct host *to, size_t size);
void connection_disconnect(void *user, void *connection);
void connection_arrive(struct event *event);
void connections_free(struct host *host);

#endif
