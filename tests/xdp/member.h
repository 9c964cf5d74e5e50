/* The members of a pool with one cell in use, and the controller behind the hook. */
#ifndef ASK_TESTS_XDP_MEMBER_H
#define ASK_TESTS_XDP_MEMBER_H

#include "xdp/device.h"

enum { MEMBERS = 5, POOL_TOKEN = 0x3300 };

struct answers {
  unsigned results, missing; /* A bit for each member. */
  uint8_t flags, label_flags;
};

int open_pool(uint64_t token);
void close_pool(uint64_t token);
/* Lets the controller learn all addresses, with queries about lap 0. */
void introduce_members(uint64_t token);

/* The elements follow from the token, the lap and the member. */
void make_chunk(struct packet *packet, struct envelope envelope, uint64_t token, uint32_t lap,
                uint32_t member);
void make_query(struct packet *packet, uint64_t token, uint32_t lap, uint32_t member);
/* Hands the controller a packet's frame. Checks each answer's address, and each result's sums. */
struct answers deliver(const struct packet *packet);

#endif
