/* The shape in which chunks meet on the hosts: in clusters, and then the clusters' sums at the top.
 * Clusters are a group's leaves, or else runs whose length is a power of two. Either way, chunks
 * meet in the same pairs as in the group's switches, and floats get the same bits. */
#ifndef ASK_GROUP_RANK_PATHS_TREE_H
#define ASK_GROUP_RANK_PATHS_TREE_H

#include "core/wire/messages/group_messages.h"

#include <ask/allreduce.h>

enum { NO_MEMBER = UINT16_MAX };

struct tree {
  uint32_t members, clusters;
  uint16_t rank_of[ASK_MAX_RANKS], cluster_of[ASK_MAX_RANKS]; /* By member. */
  uint16_t member_of[ASK_MAX_RANKS];                          /* By rank. */
  uint16_t first_of[ASK_MAX_RANKS + 1];                       /* By cluster. */
};

/* Its members are the hosts' leaders. */
void tree_of_hosts(struct tree *tree, const struct rank_place *places, uint32_t ranks,
                   const struct message_formed *formed);
/* Its members are all ranks, in their order. */
void tree_of_ranks(struct tree *tree, uint32_t ranks, uint32_t radix);

static inline uint32_t tree_cluster_size(const struct tree *tree, uint32_t cluster) {
  return tree->first_of[cluster + 1] - tree->first_of[cluster];
}

/* The members take turns to combine a chunk, so none sends much more than twice its array. */
static inline uint32_t tree_top(const struct tree *tree, uint64_t chunk) {
  // NOLINTNEXTLINE(clang-analyzer-core.DivideZero): rank 0 is always a member.
  return (uint32_t)(chunk % tree->members);
}

/* The member that combines a cluster's part of a chunk. Those with the top's place in clusters of
 * its size do so, since they then need few connections. */
static inline uint32_t tree_head(const struct tree *tree, uint32_t cluster, uint64_t chunk) {
  uint32_t top = tree_top(tree, chunk), size = tree_cluster_size(tree, cluster);
  bool is_alike = size == tree_cluster_size(tree, tree->cluster_of[top]);
  return tree->first_of[cluster] +
         (is_alike ? top - tree->first_of[tree->cluster_of[top]] : (uint32_t)(chunk % size));
}

#endif
