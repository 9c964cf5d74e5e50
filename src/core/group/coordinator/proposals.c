#include "core/group/coordinator/proposals.h"

#include "core/group/pool/checkable.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

struct proposal {
  struct message_post post; /* The first one, with the pairs and kernels of all. */
  uint32_t first_rank, first_with_shape, posted;
  uint64_t since, calls_before;
  bool was_held_up;
  struct proposal *prev, *next;
  uint64_t calls[]; /* Each rank's number for it, or 0. */
};

enum aspect { COLLECTIVE, TYPE, OPERATOR, LENGTH, ROOT, FORMAT, WRAPPING, ALGORITHM, ASPECTS };

struct words {
  char text[NAME_SIZE + 32];
};

static uint64_t now_of(const struct proposals *self) {
  return self->roster->controller->node->now;
}

static struct words describe(const struct signature *signature, enum aspect aspect) {
  static const char *const collectives[] = {"allreduce", "reduce",  "broadcast",
                                            "allgather", "barrier", "sparse allreduce"};
  static const char *const algorithms[] = {"none", "the shared buffer", "several buffers",
                                           "the tree"};
  const char *names[ASPECTS] = {
      [COLLECTIVE] = collectives[signature->collective],
      [TYPE] = ask_type_size(signature->type) ? ask_type_name(signature->type) : NULL,
      [OPERATOR] = signature->kernel[0] ? NULL : ask_reduction_name(signature->reduction),
      [FORMAT] = signature->fixed_point ? "fixed point" : "floating point",
      [WRAPPING] = signature->wrap ? "wrap" : "no wrap",
      [ALGORITHM] = algorithms[signature->algorithm]};
  struct words words;
  if (names[aspect])
    snprintf(words.text, sizeof words.text, "%s", names[aspect]);
  else if (aspect == TYPE)
    snprintf(words.text, sizeof words.text, "elements of %u bytes", signature->element_size);
  else if (aspect == OPERATOR)
    snprintf(words.text, sizeof words.text, "kernel \"%s\"", signature->kernel);
  else
    snprintf(words.text, sizeof words.text, "%" PRIu64,
             aspect == LENGTH ? signature->count : signature->root);
  return words;
}

static struct words tag_of(const struct signature *signature) {
  struct words words = {""};
  if (signature->tag[0])
    snprintf(words.text, sizeof words.text, " \"%s\"", signature->tag);
  return words;
}

static int check_shape(struct proposals *self, struct proposal *proposal, uint32_t rank,
                       const struct signature *signature) {
  char *known = proposal->post.signature.shape;
  if (!known[0]) {
    memcpy(known, signature->shape, sizeof signature->shape);
    proposal->first_with_shape = rank;
  }
  if (!signature->shape[0] || strcmp(known, signature->shape) == 0)
    return ASK_OK;
  return fail(
      self->roster->failure, ASK_ERROR_REFUSED,
      "the ranks disagree on the shape or type of their call%s: rank %u has %s, and rank %u has %s",
      tag_of(signature).text, proposal->first_with_shape, known, rank, signature->shape);
}

static int check_agreement(struct proposals *self, struct proposal *proposal, uint32_t rank,
                           const struct signature *signature) {
  static const char *const names[] = {"collective", "type",          "operator", "length",
                                      "root",       "number format", "wrapping", "algorithm"};
  for (enum aspect aspect = 0; aspect < ASPECTS; aspect++) {
    struct words first = describe(&proposal->post.signature, aspect),
                 own = describe(signature, aspect);
    if (strcmp(first.text, own.text) != 0)
      return fail(
          self->roster->failure, ASK_ERROR_REFUSED,
          "the ranks disagree on the %s of their call%s: rank %u has %s, and rank %u has %s",
          names[aspect], tag_of(signature).text, proposal->first_rank, first.text, rank, own.text);
  }
  return check_shape(self, proposal, rank, signature);
}

static bool is_offered(const struct proposals *self, const struct signature *signature) {
  const ask_capabilities *offer = &self->roster->controller->capabilities;
  uint8_t type = signature->type, reduction = signature->reduction;
  if (signature->fixed_point || adds_integers(signature)) {
    bool as_words = signature->fixed_point || needs_words(signature, self->roster->terms.ranks);
    type = as_words ? ASK_TYPE_I32 : type;
    reduction = ASK_REDUCE_SUM;
  } else if (!type_is_float(type)) {
    return false; /* Only a full pool keeps their digests. */
  }
  return signature->collective <= ASK_REDUCE_TO_ROOT && type < COUNT_OF(offer->pool_reductions) &&
         offer->pool_reductions[type] >> reduction & 1 &&
         (!offer->largest_chunk || offer->largest_chunk >= SMALLEST_CHECKED_CHUNK);
}

static bool switch_is_there(const struct proposals *self, const struct message_post *post) {
  return self->formation->lease.controller && post->may_use_switch;
}

static bool has_full_pool(const struct proposals *self, const struct message_post *post) {
  return switch_is_there(self, post) && has_full_pools(self->roster->controller);
}

static bool switch_takes(const struct proposals *self, const struct message_post *post) {
  return switch_is_there(self, post) &&
         !is_beyond_checks(&post->signature, self->roster->terms.ranks) &&
         (has_full_pool(self, post) || is_offered(self, &post->signature));
}

/* Returns whether the hosts must do the work. */
static bool place_call(struct proposals *self, const struct message_post *post) {
  const struct signature *signature = &post->signature;
  if (!signature->kernel[0])
    return !switch_takes(self, post);
  struct kernel kernel;
  bool switch_can = has_full_pool(self, post) &&
                    kernel_find(&kernel, operation_of_name(signature->kernel), self->kernels);
  if (switch_can && kernel.size != signature->element_size)
    fail(self->roster->failure, ASK_ERROR_REFUSED,
         "the switch's kernel \"%s\" has elements of %zu bytes, and the call has %u",
         signature->kernel, kernel.size, signature->element_size);
  /* A user's operator need not commute. */
  bool reorders =
      switch_can && self->formation->is_interleaved && signature->algorithm == ASK_ALGORITHM_TREE;
  if (reorders && !post->rank_has_kernel)
    fail(
        self->roster->failure, ASK_ERROR_REFUSED,
        "the tree cannot apply kernel \"%s\" in the order of the ranks: give each leaf consecutive "
        "ranks, load the kernel in every rank, or choose another algorithm",
        signature->kernel);
  if (!switch_can && !post->rank_has_kernel)
    fail(self->roster->failure, ASK_ERROR_REFUSED,
         "neither the switch nor every rank has loaded a kernel \"%s\": see ASK_KERNELS",
         signature->kernel);
  return !switch_can || reorders;
}

static void drop(struct proposals *self, struct proposal *proposal) {
  DL_DELETE(self->waiting, proposal);
  free(proposal);
}

static void begin(struct proposals *self, struct proposal *proposal) {
  const struct message_post *post = &proposal->post;
  struct message message = {
      .type = MESSAGE_GO,
      .go = {0, post->pairs, place_call(self, post), !has_full_pool(self, post)}};
  for (uint32_t rank = 0; rank < self->roster->terms.ranks && !self->roster->failure->status;
       rank++) {
    message.go.call = proposal->calls[rank];
    roster_send(self->roster, rank, &message);
    self->pending[rank]--;
  }
  self->calls++;
  drop(self, proposal);
}

static struct proposal *proposal_for(struct proposals *self, uint32_t rank,
                                     const struct message_post *post) {
  struct proposal *proposal;
  DL_FOREACH (self->waiting, proposal) {
    if (!proposal->calls[rank] && strcmp(proposal->post.signature.tag, post->signature.tag) == 0)
      return proposal;
  }
  if (!(proposal =
            calloc(1, sizeof *proposal + self->roster->terms.ranks * sizeof *proposal->calls)))
    return NULL;
  proposal->post = *post;
  proposal->post.pairs = 0;
  proposal->first_rank = proposal->first_with_shape = rank;
  proposal->since = now_of(self);
  proposal->calls_before = self->calls;
  DL_APPEND(self->waiting, proposal);
  return proposal;
}

void proposals_add(struct proposals *self, uint32_t rank, const struct message_post *post) {
  if (++self->pending[rank] > ASK_MAX_PENDING_CALLS)
    fail(self->roster->failure, ASK_ERROR_REFUSED, "rank %u has too many calls pending", rank);
  struct proposal *proposal = self->roster->failure->status ? NULL : proposal_for(self, rank, post);
  if (!proposal) {
    fail_no_memory(self->roster->failure);
    return;
  }
  if (check_agreement(self, proposal, rank, &post->signature))
    return;
  proposal->calls[rank] = post->call;
  proposal->post.pairs += post->pairs;
  proposal->post.rank_has_kernel &= post->rank_has_kernel;
  proposal->post.may_use_switch &= post->may_use_switch;
  if (++proposal->posted == self->roster->terms.ranks)
    begin(self, proposal);
}

/* A rank that still waits for an earlier result is not late. If that never comes, it says so. */
static bool is_held_up(const struct proposals *self, struct proposal *proposal) {
  bool is_held = false;
  for (uint32_t rank = 0; rank < self->roster->terms.ranks && !is_held; rank++)
    is_held =
        !proposal->calls[rank] && self->roster->ranks[rank].completed < proposal->calls_before;
  if (proposal->was_held_up)
    proposal->since = now_of(self);
  return proposal->was_held_up = is_held;
}

void proposals_check_timeout(struct proposals *self) {
  struct proposal *oldest = self->waiting;
  if (!oldest || is_held_up(self, oldest) ||
      !actor_due(self->roster->owner, oldest->since + self->roster->terms.timeout, now_of(self)))
    return;
  bool is_absent[ASK_MAX_RANKS];
  for (uint32_t rank = 0; rank < self->roster->terms.ranks; rank++)
    is_absent[rank] = !oldest->calls[rank];
  const struct signature *signature = &oldest->post.signature;
  fail(self->roster->failure, ASK_ERROR_TIMEOUT,
       "timed out after %g s: %s did not make rank %u's %s%s",
       seconds_of(self->roster->terms.timeout),
       rank_list_of(is_absent, self->roster->terms.ranks).text, oldest->first_rank,
       describe(signature, COLLECTIVE).text, tag_of(signature).text);
}

void proposals_free(struct proposals *self) {
  struct proposal *proposal, *following;
  DL_FOREACH_SAFE (self->waiting, proposal, following) {
    free(proposal);
  }
  self->waiting = NULL;
}
