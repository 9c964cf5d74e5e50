#include "core/group/coordinator/agreement.h"

#include <ask/allreduce.h>
#include <inttypes.h>
#include <stdio.h>

enum aspect {
  COLLECTIVE,
  TYPE,
  OPERATOR,
  LENGTH,
  ROOT,
  FORMAT,
  WRAPPING,
  ALGORITHM,
  SHAPE,
  ASPECTS
};

struct words {
  char text[NAME_SIZE + 32];
};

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
      [ALGORITHM] = algorithms[signature->algorithm],
      [SHAPE] = signature->shape[0] ? signature->shape : "no shape"};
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

int check_agreement(struct ranks_call one, struct ranks_call other, struct failure *failure) {
  static const char *const names[] = {"collective", "type",      "operator",
                                      "length",     "root",      "number format",
                                      "wrapping",   "algorithm", "shape or type"};
  for (enum aspect aspect = 0; aspect < ASPECTS; aspect++) {
    struct words first = describe(one.signature, aspect),
                 second = describe(other.signature, aspect);
    if (strcmp(first.text, second.text) != 0)
      return fail(
          failure, ASK_ERROR_REFUSED,
          "the ranks disagree on the %s of their call%s: rank %u has %s, and rank %u has %s",
          names[aspect], tag_of(one.signature).text, one.rank, first.text, other.rank, second.text);
  }
  return ASK_OK;
}

/* Such a rank is not late. If the result never comes, it says so. */
static bool awaits_result(const struct roster *roster, const bool *is_absent) {
  uint64_t made_by_all = NEVER;
  EACH_RANK (each, roster)
    made_by_all = MIN(made_by_all, each->standing.made);
  EACH_RANK (each, roster) {
    const struct message_standing *standing = &each->standing;
    if (is_absent[each - roster->ranks] &&
        (standing->has_ordered_calls || (standing->awaited && standing->awaited <= made_by_all)))
      return true;
  }
  return false;
}

void check_absence(struct absence *absence, const struct roster *roster, const bool *is_absent,
                   struct ranks_call call) {
  uint64_t now = roster->controller->node->now, timeout = roster->terms.timeout;
  if (absence->was_excused)
    absence->since = now;
  absence->was_excused = awaits_result(roster, is_absent);
  if (!absence->was_excused && actor_due(roster->owner, absence->since + timeout, now))
    fail(roster->failure, ASK_ERROR_TIMEOUT, "timed out after %g s: %s did not make rank %u's %s%s",
         seconds_of(timeout), rank_list_of(is_absent, roster->terms.ranks).text, call.rank,
         describe(call.signature, COLLECTIVE).text, tag_of(call.signature).text);
}
