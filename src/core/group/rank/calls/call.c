#include "core/group/rank/calls/call.h"

#include "core/group/pool/checkable.h"
#include "core/wire/messages/words.h"

#include <stdlib.h>

void call_init_wide(struct call *call, const struct call *narrow, const struct signature *signature,
                    void *values) {
  call->post.signature = *signature;
  call->in = call->out = values;
  call->is_wide = true;
  call->plan = (struct sparse_plan){narrow->plan.indices, .own_pairs = narrow->plan.own_pairs};
}

void call_free(struct call *call) {
  doubts_free(&call->doubts);
  sparse_plan_free(&call->plan);
  free(call->result_indices);
  free(call->result_values);
  free(call->format.survey);
  free(call->survey);
}

static struct label label_of(const struct signature *signature) {
  return (struct label){.operation = signature->kernel[0]
                                         ? operation_of_name(signature->kernel)
                                         : operation_of(signature->type, signature->reduction),
                        .algorithm = signature->algorithm};
}

/* Of an element on the busiest link. */
static size_t room_of_element(const struct call *call) {
  const struct signature *signature = &call->post.signature;
  struct kernel kernel;
  bool is_builtin = kernel_find(&kernel, label_of(signature).operation, (struct user_kernels){0});
  return is_builtin && call->setting.travels_wide ? kernel.wide_size : signature->element_size;
}

static bool is_sparse(const struct call *call) {
  return call->post.signature.collective == ASK_SPARSE_ALLREDUCE;
}

/* The hosts are trusted, so there only an overflow is looked for. */
static enum check_kind check_of_elements(const struct call *call) {
  const struct signature *signature = &call->post.signature;
  bool may_overflow = adds_integers(signature) && !signature->wrap;
  if (call->is_wide || (!call_is_in_switch(call) && !may_overflow) ||
      is_beyond_checks(signature, call->setting.ranks))
    return CHECK_NONE;
  if (signature->fixed_point || adds_integers(signature))
    return signature->wrap && !is_sparse(call) ? CHECK_WRAPPED_SUM : CHECK_SUM;
  return reduces_integers(signature) ? CHECK_DIGEST : CHECK_NONE;
}

static bool watches_floats(const struct call *call) {
  const struct signature *signature = &call->post.signature;
  return signature->reduction == ASK_REDUCE_AVERAGE && signature->type >= ASK_TYPE_BF16 &&
         !signature->fixed_point && !call->is_wide;
}

static bool goes_wide_at_once(const struct call *call) {
  const struct signature *signature = &call->post.signature;
  return is_beyond_checks(signature, call->setting.ranks) && !signature->wrap && !call->is_wide &&
         (adds_integers(signature) || signature->reduction == ASK_REDUCE_PRODUCT);
}

bool call_may_be_redone(const struct call *call) {
  return !call->surveyed && call->post.signature.count &&
         (check_of_elements(call) || watches_floats(call) || goes_wide_at_once(call));
}

static struct check check_for(const struct call *call, enum check_kind kind, ask_type lane) {
  const struct call_setting *setting = &call->setting;
  struct check check = {kind, integer_type_of(lane), setting->rank, .givers = setting->ranks};
  check.lane.is_signed &= kind != CHECK_DIGEST;
  check.seed = call->pass.chunks ? call->pass.check.seed + call->pass.chunks
                                 : digest_hash(setting->seed + !call->surveyed);
  return check;
}

/* With `room` for each element in a chunk, or 0 where the pass counts chunks. */
static void begin_pass(struct call *call, struct pass pass, size_t room) {
  pass.per_chunk = room ? (call->setting.chunk_size - check_size(&pass.check)) / room : 1;
  pass.chunks = howmany(pass.count, pass.per_chunk);
  pass.chunks *= pass.collective == ASK_ALLGATHER ? call->setting.ranks : 1;
  call->pass = pass;
  call->is_whole = !pass.chunks;
}

/* A check must not be divided, so the ranks finish an average of integers. */
static struct pass pass_of_elements(const struct call *call) {
  const struct signature *signature = &call->post.signature;
  struct pass pass = {label_of(signature),
                      signature->collective,
                      signature->element_size,
                      .count = signature->count,
                      .in = call->in,
                      .out = call->out,
                      .check = check_for(call, check_of_elements(call), signature->type),
                      .watches_floats = watches_floats(call)};
  if (pass.check.kind == CHECK_DIGEST)
    pass.label.operation |= OPERATION_WITH_DIGEST;
  else if (pass.check.kind)
    pass.label.operation =
        operation_of(call->setting.as_words ? ASK_TYPE_I32 : signature->type, ASK_REDUCE_SUM);
  return pass;
}

static void begin_copying(struct call *call) {
  const struct signature *signature = &call->post.signature;
  uint64_t size = signature->count * signature->element_size;
  uint8_t *own = call->out;
  if (size && signature->collective == ASK_ALLGATHER)
    memmove(own + call->setting.rank * size, call->in, size);
  else if (size && own && call->setting.rank == signature->root)
    memmove(own, call->in, size);
  struct check check =
      check_for(call, call_is_in_switch(call) ? CHECK_DIGEST : CHECK_NONE, ASK_TYPE_U8);
  check.giver = 0;
  check.givers = 1;
  begin_pass(call,
             (struct pass){{OPERATION_COPY, .count = 0},
                           signature->collective,
                           1,
                           .count = size,
                           .in = call->in,
                           .out = call->out,
                           .check = check},
             1);
}

/* It has unless the counts came back wrong. */
static bool has_room_for_own_pairs(const struct sparse_plan *plan) {
  uint64_t placed = 0;
  for (size_t i = 0; i < plan->chunk_count; i++)
    placed += MIN(plan->chunks[i].own_pairs, plan->chunks[i].room);
  return placed == plan->own_pairs;
}

static void begin_sparse_pass(struct call *call, struct failure *failure) {
  const struct signature *signature = &call->post.signature;
  const struct sparse_plan *plan = &call->plan;
  if (plan->counts) {
    struct label label = {operation_of(ASK_TYPE_U32, ASK_REDUCE_SUM),
                          .algorithm = ASK_ALGORITHM_SHARED_BUFFER};
    uint8_t *counts = (uint8_t *)plan->counts;
    enum check_kind kind = call_is_in_switch(call) ? CHECK_SUM : CHECK_NONE;
    begin_pass(call,
               (struct pass){label, ASK_ALLREDUCE, 4, .count = plan->child_count, .in = counts,
                             .out = counts, .check = check_for(call, kind, ASK_TYPE_U32)},
               4);
    return;
  }
  if (!has_room_for_own_pairs(plan) || (call->pass.chunks && !plan->chunk_count)) {
    fail(failure, ASK_ERROR_CORRUPT, "the ranks' counts of their pairs were summed wrongly");
    return;
  }
  call->result_indices = calloc(plan->result_room + 1, sizeof *call->result_indices);
  call->result_values = calloc(plan->result_room + 1, signature->element_size);
  struct pass pass = pass_of_elements(call);
  pass.count = plan->chunk_count;
  if (call->result_indices && call->result_values)
    begin_pass(call, pass, 0);
  else
    fail_no_memory(failure);
}

struct call *call_make_survey(struct call *call, uint32_t ranks, struct failure *failure) {
  const struct signature *signature = &call->post.signature;
  if (!signature->fixed_point || !signature->count)
    return NULL;
  uint64_t count = fixed_point_survey_count(signature->count);
  uint16_t *found = calloc(count, sizeof *found);
  call->format = (struct fixed_point){signature->type, ranks,
                                      signature->reduction == ASK_REDUCE_AVERAGE ? ranks : 1,
                                      signature->count, found};
  if (!found || !(call->survey = malloc(sizeof *call->survey))) {
    fail_no_memory(failure);
    return NULL;
  }
  fixed_point_survey(&call->format, call->in);
  *call->survey = (struct call){.post.signature = {ASK_ALLREDUCE, ASK_TYPE_U16, ASK_REDUCE_MAX,
                                                   ASK_ALGORITHM_SHARED_BUFFER,
                                                   .element_size = sizeof *found, .count = count},
                                .in = found,
                                .out = found,
                                .surveyed = call};
  return call->survey;
}

static bool is_in_limbs(const struct call *call) {
  const struct signature *signature = &call->post.signature;
  if (!adds_integers(signature) || is_sparse(call))
    return false;
  return call->setting.as_words
             ? signature->element_size != WORD_SIZE
             : check_of_elements(call) && needs_words(signature, call->setting.ranks);
}

/* Its element_size is that of the words that an element travels as. */
static void begin_pass_in_words(struct call *call) {
  struct pass pass = pass_of_elements(call);
  pass.label.operation = operation_of(ASK_TYPE_I32, ASK_REDUCE_SUM);
  pass.is_in_words = true;
  pass.element_size = call->survey ? fixed_point_words(&call->format) * WORD_SIZE
                                   : integers_size_in_words(pass.check.lane);
  pass.check.lane = integer_type_of(call->survey ? ASK_TYPE_I32 : ASK_TYPE_U32);
  pass.check.kind = MIN(pass.check.kind, CHECK_SUM);
  begin_pass(call, pass, pass.element_size);
}

/* Without an order, only a chunk can show that all ranks have made the call. */
static void begin_empty(struct call *call) {
  call->pass = (struct pass){
      {OPERATION_COPY, .count = 0}, ASK_BARRIER, 1, .chunks = call->setting.lane == LANE_IN_ORDER};
  call->is_whole = !call->pass.chunks;
}

static bool words_can_do(const struct signature *signature) {
  return signature->collective <= ASK_REDUCE_TO_ROOT && reduction_adds(signature->reduction) &&
         (!type_is_float(signature->type) || signature->fixed_point || !signature->count);
}

static void begin_sparse(struct call *call, struct failure *failure) {
  struct check check = pass_of_elements(call).check;
  call->plan.room = (uint32_t)(pairs_in(call->setting.chunk_size, room_of_element(call)) -
                               check_size(&check) / call->post.signature.element_size);
  if (sparse_plan_start(&call->plan, call->post.signature.count, call->setting.all_pairs))
    begin_sparse_pass(call, failure);
  else
    fail_no_memory(failure);
}

static const char *fault_of_setting(const struct call *call) {
  const struct signature *signature = &call->post.signature;
  const struct call_setting *setting = &call->setting;
  size_t smallest = signature->kernel[0] || is_sparse(call)            ? SMALLEST_CHUNK
                    : check_of_elements(call) || !signature->algorithm ? SMALLEST_CHECKED_CHUNK
                                                                       : 0;
  if (setting->chunk_size < smallest)
    return "its chunks are too small for";
  if (setting->as_words && !words_can_do(signature))
    return "is no sum of integers";
  return call_is_in_switch(call) && is_beyond_checks(signature, setting->ranks)
             ? "cannot be checked"
             : NULL;
}

void call_begin(struct call *call, struct call_setting setting, struct failure *failure) {
  const struct signature *signature = &call->post.signature;
  call->setting = setting;
  call->is_begun = true;
  if (fault_of_setting(call)) {
    fail(failure, ASK_ERROR_CORRUPT, "the switch took a call that %s", fault_of_setting(call));
  } else if (call->survey) {
    return;
  } else if (goes_wide_at_once(call) && (is_sparse(call) ? setting.all_pairs : signature->count)) {
    doubts_add_all(&call->doubts, signature->count);
    call->is_whole = call->pass.is_skipped = true;
  } else if (is_sparse(call)) {
    begin_sparse(call, failure);
  } else if (!signature->count) {
    begin_empty(call);
  } else if (is_in_limbs(call)) {
    begin_pass_in_words(call);
  } else if (signature->algorithm) {
    begin_pass(call, pass_of_elements(call), room_of_element(call));
  } else {
    begin_copying(call);
  }
}

/* A dense chunk's part of the arrays, in bytes. */
struct piece {
  size_t in_at, out_at, size;
  bool is_given, is_wanted;
};

/* An allgather is a broadcast from each rank, in turn for each chunk, so that all links are busy.
 */
static struct piece piece_of(const struct call *call, uint64_t number) {
  const struct pass *pass = &call->pass;
  if (pass->collective == ASK_BARRIER)
    return (struct piece){0};
  bool gathers = pass->collective == ASK_ALLGATHER;
  uint32_t root = gathers ? (uint32_t)(number % call->setting.ranks) : call->post.signature.root;
  uint64_t first = (gathers ? number / call->setting.ranks : number) * pass->per_chunk;
  bool is_root = call->setting.rank == root, copies = pass->label.operation == OPERATION_COPY;
  return (struct piece){
      first * pass->element_size, (first + (gathers ? root * pass->count : 0)) * pass->element_size,
      MIN(pass->per_chunk, pass->count - first) * pass->element_size, !copies || is_root,
      copies ? !is_root : is_root || pass->collective == ASK_ALLREDUCE};
}

/* Of what a label counts. */
static size_t unit_of(const struct pass *pass) {
  return pass->is_in_words ? WORD_SIZE : pass->element_size;
}

static size_t units_of_check(const struct pass *pass) {
  return check_size(&pass->check) / unit_of(pass);
}

static size_t write_pairs(const struct call *call, uint64_t number, struct label *label,
                          uint8_t *out) {
  const struct sparse_chunk *chunk = &call->plan.chunks[number];
  const struct pass *pass = &call->pass;
  size_t own = chunk->own_pairs, count = own + units_of_check(pass);
  uint8_t *offsets = out + count * pass->element_size;
  label->flags = LABEL_SPARSE | LABEL_WANTED;
  label->count = (uint16_t)count;
  if (own)
    memcpy(out, pass->in + chunk->own_at * pass->element_size, own * pass->element_size);
  for (size_t i = 0; i < count; i++)
    store16(offsets + OFFSET_SIZE * i,
            (uint16_t)(i < own ? call->plan.indices[chunk->own_at + i] - chunk->first
                               : chunk->span + i - own));
  check_append_to_pairs(&pass->check, number, out, offsets, own);
  return count * (pass->element_size + OFFSET_SIZE);
}

static void write_piece(const struct call *call, uint64_t number, struct piece piece,
                        uint8_t *out) {
  const struct pass *pass = &call->pass;
  struct integer_type type = integer_type_of(call->post.signature.type);
  uint64_t first = piece.in_at / pass->element_size, count = piece.size / pass->element_size;
  if (!pass->is_in_words)
    memcpy(out, pass->in + piece.in_at, piece.size);
  else if (call->survey)
    fixed_point_encode(&call->format, out, pass->in, first, count);
  else
    integers_to_words(type, out, pass->in + first * type.size, count);
  check_append(&pass->check, number, out, piece.size);
}

struct chunk call_chunk(const struct call *call, uint64_t number, uint8_t *room) {
  const struct pass *pass = &call->pass;
  struct chunk chunk = {pass->label, room, .terms = (uint32_t)call->setting.seed};
  if (pass->collective == ASK_SPARSE_ALLREDUCE) {
    chunk.size = write_pairs(call, number, &chunk.label, room);
    return chunk;
  }
  struct piece piece = piece_of(call, number);
  chunk.label.flags = piece.is_wanted ? LABEL_WANTED : 0;
  if (!piece.is_given)
    return chunk;
  if (pass->is_in_words || pass->check.kind)
    write_piece(call, number, piece, room);
  else
    chunk.data = pass->in + piece.in_at;
  chunk.size = piece.size + check_size(&pass->check);
  chunk.label.count = (uint16_t)(chunk.size / unit_of(pass));
  return chunk;
}

/* What a pool has left to the ranks. */
static void divide_average(const struct call *call, uint8_t *sums, size_t count) {
  const struct signature *signature = &call->post.signature;
  struct kernel kernel;
  if (signature->reduction == ASK_REDUCE_AVERAGE && call->pass.check.kind &&
      kernel_find(&kernel, label_of(signature).operation, (struct user_kernels){0}))
    kernel.divide(sums, count, call->setting.ranks);
}

/* Each chunk had room for all ranks' pairs, and some were for the same index. Only one that came
 * before its turn has to move. */
static void close_gaps(struct call *call) {
  size_t size = call->pass.element_size;
  for (const struct sparse_chunk *chunk = &call->plan.chunks[call->plan.chunks_in_place];
       chunk->has_result; chunk++, call->plan.chunks_in_place++) {
    memmove(call->result_indices + call->result_pairs, call->result_indices + chunk->result_at,
            chunk->result_pairs * sizeof *call->result_indices);
    memmove(call->result_values + call->result_pairs * size,
            call->result_values + chunk->result_at * size, chunk->result_pairs * size);
    call->result_pairs += chunk->result_pairs;
  }
}

static bool pairs_are_sound(const struct call *call, uint64_t number, const struct chunk *result) {
  const struct sparse_chunk *chunk = &call->plan.chunks[number];
  size_t all = result->label.count, extra = units_of_check(&call->pass), own = 0;
  if (all < extra || all - extra > chunk->room ||
      all * (call->pass.element_size + OFFSET_SIZE) > result->size)
    return false;
  const uint8_t *offsets = result->data + all * call->pass.element_size;
  for (size_t i = 0, lowest = 0; i < all - extra; i++) {
    size_t offset = load16(offsets + OFFSET_SIZE * i);
    if (offset < lowest || offset >= chunk->span)
      return false;
    lowest = offset + 1;
    own +=
        own < chunk->own_pairs && call->plan.indices[chunk->own_at + own] == chunk->first + offset;
  }
  return own == chunk->own_pairs &&
         check_holds_for_pairs(&call->pass.check, number, result->data, offsets, all - extra);
}

/* The digest cannot vouch for the index of a sum of 0. */
static bool has_unchecked_index(const struct call *call, const uint8_t *sums, size_t count) {
  const struct check *check = &call->pass.check;
  return check->kind && call_is_in_switch(call) && integers_have_zero(check->lane, sums, count);
}

static void take_pairs(struct call *call, struct sparse_chunk *chunk, const struct chunk *result) {
  const struct pass *pass = &call->pass;
  size_t count = result->label.count - units_of_check(pass), size = count * pass->element_size;
  const uint8_t *offsets = result->data + result->label.count * pass->element_size;
  chunk->result_pairs = (uint32_t)count;
  chunk->has_result = true;
  if (chunk == &call->plan.chunks[call->plan.chunks_in_place])
    chunk->result_at = call->result_pairs;
  uint8_t *values = call->result_values + chunk->result_at * pass->element_size;
  divide_average(call, memcpy(values, result->data, size), count);
  for (size_t i = 0; i < count; i++)
    call->result_indices[chunk->result_at + i] = chunk->first + load16(offsets + OFFSET_SIZE * i);
  if (pass->watches_floats ? !floats_are_finite(call->post.signature.type, values, size)
                           : has_unchecked_index(call, result->data, count))
    doubts_add_all(&call->doubts, call->post.signature.count);
  close_gaps(call);
}

void call_take_pairs_of(struct call *call, struct call *other) {
  free(call->result_indices);
  free(call->result_values);
  call->result_indices = other->result_indices;
  call->result_values = other->result_values;
  call->result_pairs = other->result_pairs;
  other->result_indices = NULL;
  other->result_values = NULL;
}

/* A digest shows that the result is made of the ranks' values, but not that the right ones won. */
static bool prevails_over_own(const struct call *call, struct piece piece, const uint8_t *result) {
  struct kernel kernel;
  uint8_t again[LARGEST_CHUNK];
  if (!(call->pass.label.operation & OPERATION_WITH_DIGEST) ||
      call->post.signature.reduction == ASK_REDUCE_XOR)
    return true;
  kernel_find(&kernel, call->pass.label.operation, (struct user_kernels){0});
  kernel.combine(memcpy(again, result, piece.size), call->pass.in + piece.in_at,
                 piece.size / kernel.size);
  return memcmp(again, result, piece.size) == 0;
}

static bool piece_is_sound(const struct call *call, uint64_t number, struct piece piece,
                           const struct chunk *result) {
  size_t size = piece.size + check_size(&call->pass.check);
  return !piece.is_wanted ||
         (result->label.count * unit_of(&call->pass) == size && size <= result->size &&
          check_holds(&call->pass.check, number, result->data, piece.size) &&
          prevails_over_own(call, piece, result->data));
}

static void doubt(struct call *call, uint64_t first, size_t count, struct failure *failure) {
  if (!doubts_add(&call->doubts, call->pass.count, first, count))
    fail_no_memory(failure);
}

static void take_finite_floats(struct call *call, struct piece piece, const uint8_t *result,
                               struct failure *failure) {
  size_t size = call->pass.element_size;
  for (size_t at = 0; at < piece.size; at += size) {
    if (floats_are_finite(call->post.signature.type, result + at, size))
      memcpy(call->pass.out + piece.out_at + at, result + at, size);
    else
      doubt(call, (piece.out_at + at) / size, 1, failure);
  }
}

static void take_limbs(struct call *call, uint64_t first, size_t count, const uint8_t *words,
                       struct failure *failure) {
  const struct signature *signature = &call->post.signature;
  struct integer_type type = integer_type_of(signature->type);
  uint32_t ranks = call->setting.ranks;
  uint8_t integers[LARGEST_CHUNK];
  if (integers_from_words(type, integers, words, count, ranks,
                          signature->reduction == ASK_REDUCE_AVERAGE ? ranks : 1) ||
      signature->wrap)
    memcpy(call->pass.out + first * type.size, integers, count * type.size);
  else
    doubt(call, first, count, failure);
}

static void take_piece(struct call *call, struct piece piece, const uint8_t *result,
                       struct failure *failure) {
  const struct pass *pass = &call->pass;
  uint64_t first = piece.out_at / pass->element_size, count = piece.size / pass->element_size;
  if (call->survey)
    fixed_point_decode(&call->format, pass->out, result, first, count);
  else if (pass->is_in_words)
    take_limbs(call, first, count, result, failure);
  else if (pass->watches_floats &&
           !floats_are_finite(call->post.signature.type, result, piece.size))
    take_finite_floats(call, piece, result, failure);
  else if (call_has_more_passes(call))
    memcpy(pass->out + piece.out_at, result, piece.size);
  else
    divide_average(call, memcpy(pass->out + piece.out_at, result, piece.size), count);
}

static void reject(struct call *call, struct piece piece, struct failure *failure) {
  const struct pass *pass = &call->pass;
  MARK_IF(pass->check.kind, "rank: a result fails its check");
  if (!pass->check.kind)
    fail(failure, ASK_ERROR_CORRUPT, "the result of a chunk is malformed");
  else if (!call_may_be_redone(call) || call_has_more_passes(call))
    fail(failure, ASK_ERROR_CORRUPT, "a result fails its check: the switch at %s%s is faulty",
         call->setting.switch_name, call->setting.has_leaves ? ", or another of the group's," : "");
  else if (is_sparse(call))
    doubts_add_all(&call->doubts, call->post.signature.count);
  else
    doubt(call, piece.out_at / pass->element_size, piece.size / pass->element_size, failure);
}

static void end_pass(struct call *call, struct failure *failure) {
  if (call->surveyed)
    begin_pass_in_words(call->surveyed);
  else if (!call_has_more_passes(call))
    call->is_whole = true;
  else if (sparse_plan_advance(&call->plan))
    begin_sparse_pass(call, failure);
  else
    fail_no_memory(failure);
}

bool call_take_result(struct call *call, uint64_t number, const struct chunk *result,
                      bool is_last_try, struct failure *failure) {
  struct pass *pass = &call->pass;
  bool has_pairs = pass->collective == ASK_SPARSE_ALLREDUCE;
  struct piece piece = has_pairs ? (struct piece){0} : piece_of(call, number);
  bool is_sound = has_pairs ? pairs_are_sound(call, number, result)
                            : piece_is_sound(call, number, piece, result);
  if (!is_sound && !is_last_try && pass->check.kind && call_is_in_switch(call))
    return false;
  if (!is_sound)
    reject(call, piece, failure);
  else if (has_pairs)
    take_pairs(call, &call->plan.chunks[number], result);
  else if (piece.is_wanted)
    take_piece(call, piece, result->data, failure);
  if (!failure->status && ++pass->received == pass->chunks)
    end_pass(call, failure);
  return true;
}
