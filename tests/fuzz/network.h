/* Three real nodes on a virtual clock. What they send waits in queues, where a target can take,
 * change or add to it. */
#ifndef ASK_TESTS_FUZZ_NETWORK_H
#define ASK_TESTS_FUZZ_NETWORK_H

#include "backends/builtin.h"
#include "core/roles.h"
#include "core/task/leaf/mergers.h"
#include "fuzz/input.h"
#include "support/random.h"

enum { HOSTS = 3, MOST_ENDS = 512 };

struct host {
  struct network *network;
  ask_address address;

  struct workers workers;
  struct links links;
  struct roles roles;
  struct mergers mergers;
  struct node node;
};

/* One side of a control connection. */
struct end {
  struct host *host;
  struct link *link; /* NULL once closed. */
  struct end *other; /* NULL for a stranger's connection. */
};

/* A frame for a host, or a message for an end, where no bytes stand for a close. */
struct packet {
  struct host *host;
  ask_address from;
  struct end *end;
  struct packet *prev, *next;
  size_t size;
  uint8_t bytes[];
};

struct network {
  uint64_t now, next_timer;
  size_t frame_limit;
  bool has_key;
  struct user_kernels kernels;
  struct random random;
  struct packet *frames, *messages;
  size_t end_count;
  struct end ends[MOST_ENDS];
  struct host *hosts[HOSTS];
};

/* Host i has cells if `switches` has bit i. Each host is its own listener. */
void network_open(struct network *network, size_t frame_limit, unsigned switches,
                  struct user_kernels kernels);
/* Before the first frame. Host 1 has no AES. */
void network_use_key(struct network *network);
void network_close(struct network *network);

/* Lets every node do what is due. */
void network_run(struct network *network);
void network_wait(struct network *network, uint64_t duration);
/* These return whether there were any. */
bool network_deliver_frames(struct network *network);
bool network_deliver_messages(struct network *network);

/* Takes one of a queue's first few packets, or NULL. The caller frees it. */
struct packet *network_take(struct packet **queue, size_t position);
/* These hand over a copy of the exact size, so that reading past it shows. */
void host_receive(struct host *host, const ask_address *from, const uint8_t *data, size_t size,
                  bool congested);
/* Changes a frame as someone without the key could, and hands it over. Frees it. */
void packet_meddle(struct packet *frame, struct input *input);
void end_receive(struct end *end, const uint8_t *data, size_t size);
void end_close(struct end *end, int status);
/* NULL if the network has no end left. */
struct end *host_accept(struct host *host, const ask_address *from, const void *listener);

/* Text that may reach a terminal has no control character. */
void require_printable(const char *text);

#endif
