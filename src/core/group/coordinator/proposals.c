#include "core/group/coordinator/proposals.h"

#include "core/group/coordinator/agreement.h"

struct proposal {
  struct message_post post; /* The first one, with the pairs of all. */
  uint32_t first_rank, posted;
  struct absence absence;
  struct proposal *prev, *next, *next_of_name;
  bool is_absent[];
};

struct named_proposals {
  uint64_t name;
  struct proposal *last;
  UT_hash_handle hh;
  struct proposal *next_for[]; /* By rank: the first that it has not posted. */
};

static struct named_proposals *find_name(struct proposals *self, uint64_t name, uint32_t ranks) {
  struct named_proposals *named;
  HASH_FIND(hh, self->by_name, &name, sizeof name, named);
  if (named || !(named = calloc(1, sizeof *named + ranks * sizeof(struct proposal *))))
    return named;
  named->name = name;
  HASH_ADD(hh, self->by_name, name, sizeof name, named);
  if (HASH_ADDED(named))
    return named;
  free(named);
  return NULL;
}

static void propose(struct proposals *self, struct named_proposals *named, uint32_t rank,
                    const struct message_post *post) {
  const struct roster *roster = self->orders->roster;
  uint32_t ranks = roster->terms.ranks;
  struct proposal *proposal = malloc(sizeof *proposal + ranks);
  if (!proposal)
    return;
  *proposal = (struct proposal){*post, rank, .absence.since = roster->controller->node->now};
  proposal->post.pairs = 0;
  memset(proposal->is_absent, true, ranks);
  DL_APPEND(self->waiting, proposal);
  if (named->last)
    named->last->next_of_name = proposal;
  named->last = proposal;
  for (struct proposal **next = named->next_for; next < named->next_for + ranks; next++)
    *next = *next ? *next : proposal;
}

static void begin(struct proposals *self, struct named_proposals *named,
                  struct proposal *proposal) {
  const struct message_post *post = &proposal->post;
  orders_give(
      self->orders,
      (struct message_order){.kind = ORDER_GO, .go = {post->name, post->pairs, post->gives_zero}});
  for (uint32_t rank = 0; rank < self->orders->roster->terms.ranks; rank++)
    self->pending[rank]--;
  if (named->last == proposal) {
    HASH_DEL(self->by_name, named);
    free(named);
  }
  DL_DELETE(self->waiting, proposal);
  free(proposal);
}

void proposals_add(struct proposals *self, uint32_t rank, const struct message_post *post) {
  const struct roster *roster = self->orders->roster;
  if (++self->pending[rank] > ASK_MAX_PENDING_CALLS) {
    fail(roster->failure, ASK_ERROR_REFUSED, "rank %u has too many calls pending", rank);
    return;
  }
  struct named_proposals *named = find_name(self, post->name, roster->terms.ranks);
  if (named && !named->next_for[rank])
    propose(self, named, rank, post);
  struct proposal *proposal = named ? named->next_for[rank] : NULL;
  if (!proposal) {
    fail_no_memory(roster->failure);
    return;
  }
  if (check_agreement((struct ranks_call){proposal->first_rank, &proposal->post.signature},
                      (struct ranks_call){rank, &post->signature}, roster->failure))
    return;
  named->next_for[rank] = proposal->next_of_name;
  proposal->is_absent[rank] = false;
  proposal->post.pairs += post->pairs;
  proposal->post.gives_zero |= post->gives_zero;
  if (++proposal->posted == roster->terms.ranks)
    begin(self, named, proposal);
}

void proposals_check_timeout(struct proposals *self) {
  struct proposal *oldest = self->waiting;
  if (oldest)
    check_absence(&oldest->absence, self->orders->roster, oldest->is_absent,
                  (struct ranks_call){oldest->first_rank, &oldest->post.signature});
}

void proposals_free(struct proposals *self) {
  struct proposal *proposal, *following;
  DL_FOREACH_SAFE (self->waiting, proposal, following) {
    free(proposal);
  }
  struct named_proposals *named = self->by_name, *next;
  HASH_CLEAR(hh, self->by_name);
  for (; named; named = next) {
    next = named->hh.next;
    free(named);
  }
  self->waiting = NULL;
}
