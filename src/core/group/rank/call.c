#include "core/group/rank/call.h"

#include "core/wire/words.h"

#include <stdlib.h>

void call_free(struct call *call) {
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
  return is_builtin && call->setting.has_leaves ? kernel.wide_size : signature->element_size;
}

static void begin_pass(struct call *call, struct pass pass) {
  pass.chunks = howmany(pass.count, pass.per_chunk);
  pass.chunks *= pass.collective == ASK_ALLGATHER ? call->setting.ranks : 1;
  call->pass = pass;
  call->is_whole = !pass.chunks;
}

static void begin_copying(struct call *call) {
  const struct signature *signature = &call->post.signature;
  uint64_t size = signature->count * signature->element_size;
  uint8_t *own = call->out;
  if (size && signature->collective == ASK_ALLGATHER)
    memmove(own + call->setting.rank * size, call->in, size);
  else if (size && own && call->setting.rank == signature->root)
    memmove(own, call->in, size);
  begin_pass(call, (struct pass){{OPERATION_COPY, .count = 0},
                                 signature->collective,
                                 1,
                                 call->setting.chunk_size,
                                 size,
                                 call->in,
                                 .out = call->out});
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
    begin_pass(call, (struct pass){label, ASK_ALLREDUCE, 4, call->setting.chunk_size / 4,
                                   plan->child_count, counts, .out = counts});
    return;
  }
  if (!has_room_for_own_pairs(plan) || (call->pass.chunks && !plan->chunk_count)) {
    fail(failure, ASK_ERROR_CORRUPT, "the ranks' counts of their pairs were summed wrongly");
    return;
  }
  call->result_indices = calloc(plan->result_room + 1, sizeof *call->result_indices);
  call->result_values = calloc(plan->result_room + 1, signature->element_size);
  if (call->result_indices && call->result_values)
    begin_pass(call,
               (struct pass){label_of(signature), ASK_SPARSE_ALLREDUCE, signature->element_size, 1,
                             plan->chunk_count, call->in, .out = call->result_values});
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

/* Fixed point, and integers on their way to a pool of words. */
static bool is_in_words(const struct call *call) {
  return call->survey || call->setting.as_words;
}

/* Its element_size is that of the words that an element travels as. */
static void begin_pass_in_words(struct call *call) {
  const struct signature *signature = &call->post.signature;
  struct label label = {operation_of(ASK_TYPE_I32, ASK_REDUCE_SUM),
                        .algorithm = signature->algorithm};
  size_t size = call->survey ? fixed_point_words(&call->format) * WORD_SIZE
                             : words_size_of(signature->element_size);
  begin_pass(call,
             (struct pass){label, signature->collective, size, call->setting.chunk_size / size,
                           signature->count, call->in, .out = call->out});
}

static bool words_can_do(const struct signature *signature) {
  return signature->algorithm && reduction_adds(signature->reduction) &&
         (!type_is_float(signature->type) || !signature->count);
}

void call_begin(struct call *call, struct call_setting setting, uint64_t all_pairs,
                struct failure *failure) {
  const struct signature *signature = &call->post.signature;
  call->setting = setting;
  call->is_begun = true;
  if (call->survey)
    return;
  if (setting.chunk_size < SMALLEST_CHUNK &&
      (signature->kernel[0] || signature->collective == ASK_SPARSE_ALLREDUCE)) {
    fail(failure, ASK_ERROR_CORRUPT, "the switch took a call that its chunks are too small for");
  } else if (setting.as_words && !words_can_do(signature)) {
    fail(failure, ASK_ERROR_CORRUPT, "the switch took a call that is no sum of integers");
  } else if (setting.as_words) {
    begin_pass_in_words(call);
  } else if (signature->collective == ASK_SPARSE_ALLREDUCE) {
    call->plan.room = (uint32_t)pairs_in(setting.chunk_size, room_of_element(call));
    if (sparse_plan_start(&call->plan, signature->count, all_pairs))
      begin_sparse_pass(call, failure);
    else
      fail_no_memory(failure);
  } else if (signature->algorithm) {
    begin_pass(call,
               (struct pass){label_of(signature), signature->collective, signature->element_size,
                             setting.chunk_size / room_of_element(call), signature->count, call->in,
                             .out = call->out});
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
  bool gathers = pass->collective == ASK_ALLGATHER;
  uint32_t root = gathers ? (uint32_t)(number % call->setting.ranks) : call->post.signature.root;
  uint64_t first = (gathers ? number / call->setting.ranks : number) * pass->per_chunk;
  bool is_root = call->setting.rank == root, copies = pass->label.operation == OPERATION_COPY;
  return (struct piece){
      first * pass->element_size, (first + (gathers ? root * pass->count : 0)) * pass->element_size,
      MIN(pass->per_chunk, pass->count - first) * pass->element_size, !copies || is_root,
      copies ? !is_root : is_root || pass->collective == ASK_ALLREDUCE};
}

static size_t write_pairs(const struct call *call, const struct sparse_chunk *chunk,
                          struct label *label, uint8_t *out) {
  size_t size = chunk->own_pairs * call->pass.element_size;
  label->flags = LABEL_SPARSE | LABEL_WANTED;
  label->count = (uint16_t)chunk->own_pairs;
  label->last_offset = (uint16_t)(chunk->span - 1);
  if (size)
    memcpy(out, call->pass.in + chunk->own_at * call->pass.element_size, size);
  for (size_t i = 0; i < chunk->own_pairs; i++, size += OFFSET_SIZE)
    store16(out + size, (uint16_t)(call->plan.indices[chunk->own_at + i] - chunk->first));
  return size;
}

/* Of what a label counts. */
static size_t unit_of(const struct call *call) {
  return is_in_words(call) ? WORD_SIZE : call->pass.element_size;
}

static void encode(const struct call *call, uint8_t *words, uint64_t first, size_t count) {
  size_t size = call->post.signature.element_size;
  if (call->survey)
    fixed_point_encode(&call->format, words, call->pass.in, first, count);
  else
    words_encode(words, call->pass.in + first * size, size, count);
}

/* A pool of words cannot divide, so an average is finished here. */
static void decode(const struct call *call, const uint8_t *words, uint64_t first, size_t count) {
  if (call->survey) {
    fixed_point_decode(&call->format, call->pass.out, words, first, count);
    return;
  }
  struct kernel kernel;
  uint64_t sums[CHUNK_WORDS];
  kernel_find(&kernel, label_of(&call->post.signature).operation, (struct user_kernels){0});
  words_decode((uint8_t *)sums, words, kernel.size, count);
  kernel_store(&kernel, call->pass.out + first * kernel.size, sums, count, call->setting.ranks);
}

size_t call_write_chunk(const struct call *call, uint64_t number, struct label *label,
                        uint8_t *out) {
  *label = call->pass.label;
  if (call->pass.collective == ASK_SPARSE_ALLREDUCE)
    return write_pairs(call, &call->plan.chunks[number], label, out);
  struct piece piece = piece_of(call, number);
  label->flags = piece.is_wanted ? LABEL_WANTED : 0;
  if (!piece.is_given)
    return 0;
  size_t size = call->pass.element_size;
  label->count = (uint16_t)(piece.size / unit_of(call));
  if (is_in_words(call))
    encode(call, out, piece.in_at / size, piece.size / size);
  else
    memcpy(out, call->pass.in + piece.in_at, piece.size);
  return piece.size;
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

static bool take_pairs(struct call *call, struct sparse_chunk *chunk, const struct chunk *result) {
  size_t count = result->label.count, size = count * call->pass.element_size;
  if (count > chunk->room || count < chunk->own_pairs || size + count * OFFSET_SIZE > result->size)
    return false;
  chunk->result_pairs = (uint32_t)count;
  chunk->has_result = true;
  if (chunk == &call->plan.chunks[call->plan.chunks_in_place])
    chunk->result_at = call->result_pairs;
  memcpy(call->result_values + chunk->result_at * call->pass.element_size, result->data, size);
  uint64_t *indices = call->result_indices + chunk->result_at;
  for (size_t i = 0; i < count; i++) {
    uint32_t offset = load16(result->data + size + OFFSET_SIZE * i);
    indices[i] = chunk->first + offset;
    if (offset >= chunk->span || (i && indices[i] <= indices[i - 1]))
      return false;
  }
  close_gaps(call);
  return true;
}

static bool take_piece(struct call *call, struct piece piece, const struct chunk *result) {
  if (!piece.is_wanted)
    return true;
  if (result->label.count * unit_of(call) != piece.size || piece.size > result->size)
    return false;
  size_t size = call->pass.element_size;
  if (is_in_words(call))
    decode(call, result->data, piece.out_at / size, piece.size / size);
  else
    memcpy(call->pass.out + piece.out_at, result->data, piece.size);
  return true;
}

void call_take_result(struct call *call, uint64_t number, const struct chunk *result,
                      struct failure *failure) {
  struct pass *pass = &call->pass;
  if (pass->collective == ASK_SPARSE_ALLREDUCE
          ? !take_pairs(call, &call->plan.chunks[number], result)
          : !take_piece(call, piece_of(call, number), result)) {
    fail(failure, ASK_ERROR_CORRUPT, "the result of a chunk is malformed");
  } else if (++pass->received < pass->chunks) {
    return;
  } else if (call->surveyed) {
    begin_pass_in_words(call->surveyed);
  } else if (!call_has_more_passes(call)) {
    call->is_whole = true;
  } else if (sparse_plan_advance(&call->plan)) {
    begin_sparse_pass(call, failure);
  } else {
    fail_no_memory(failure);
  }
}
