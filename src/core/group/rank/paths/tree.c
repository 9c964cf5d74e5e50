#include "core/group/rank/paths/tree.h"

static void add_member(struct tree *tree, uint32_t rank, bool begins_cluster) {
  tree->clusters += begins_cluster;
  tree->rank_of[tree->members] = (uint16_t)rank;
  tree->cluster_of[tree->members] = (uint16_t)(tree->clusters - 1);
  tree->member_of[rank] = (uint16_t)tree->members++;
  tree->first_of[tree->clusters] = (uint16_t)tree->members;
}

void tree_of_hosts(struct tree *tree, const struct rank_place *places, uint32_t ranks,
                   const struct message_formed *formed) {
  *tree = (struct tree){0};
  memset(tree->member_of, UINT8_MAX, sizeof tree->member_of);
  for (uint32_t first = 0; first < ranks; first++) {
    if (places[first].leader != first || tree->member_of[first] != NO_MEMBER)
      continue;
    add_member(tree, first, formed->has_leaves || tree->members % formed->at_hosts.radix == 0);
    for (uint32_t rank = first + 1; formed->has_leaves && rank < ranks; rank++)
      if (places[rank].leader == rank && places[rank].member == places[first].member)
        add_member(tree, rank, false);
  }
}

void tree_of_ranks(struct tree *tree, uint32_t ranks, uint32_t radix) {
  *tree = (struct tree){0};
  for (uint32_t rank = 0; rank < ranks; rank++)
    add_member(tree, rank, rank % radix == 0);
}
