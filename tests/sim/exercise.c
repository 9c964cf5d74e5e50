#include "sim/exercise.h"

#include "group/oracle.h"
#include "sim/events.h"

#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

enum { PALETTE = 64, MAP_SIZE = 16 };

struct user_kernels exercise_kernels(void) {
  static const ask_kernel *kernel;
  kernel = ask_kernel_v1(0);
  return (struct user_kernels){&kernel, 1};
}

static bool is_sparse(const struct exercise *self) {
  return self->options.collective == ASK_SPARSE_ALLREDUCE;
}

static uint8_t *value_of(const struct exercise *self, uint32_t rank, size_t place) {
  return self->values + (rank * self->places + place) * self->element_size;
}

static void draw_element(const struct exercise *self, void *element, struct random *random) {
  ask_type type = self->options.type;
  if (!type_is_float(type) && self->sizes == SIZES_THAT_FIT) {
    element_draw_small(element, type, self->ranks, random);
    if (self->options.reduction == ASK_REDUCE_PRODUCT)
      store64(element, type % 2 ? random_below(random, 3) - 1 : random_below(random, 2));
    return;
  }
  element_draw(element, type, random);
  /* Two of the largest have no finite sum. */
  if (type >= ASK_TYPE_BF16 && self->options.reduction == ASK_REDUCE_AVERAGE &&
      self->sizes == ANY_SIZES && fabs(get_float(element, type)) <= 4)
    put_float(element, type, ldexp(get_float(element, type), type == ASK_TYPE_F64 ? 1021 : 125));
  else if (type_is_float(type) && self->sizes == ANY_SIZES && get_float(element, type) == 1024)
    put_float(element, type, 0);
}

/* Drawing a 16-bit float is slow, so the values come from a palette. */
static void draw_values(struct exercise *self, struct random *random) {
  uint64_t palette[PALETTE][2];
  for (size_t i = 0; i < PALETTE; i++) {
    palette[i][0] = random_word(random) | 1;
    palette[i][1] = random_word(random);
    if (!self->options.kernel)
      draw_element(self, palette[i], random);
  }
  size_t count = self->ranks * self->places;
  self->values = must_allocate(count * self->element_size + 1);
  for (size_t i = 0; i < count; i++)
    memcpy(value_of(self, 0, i), RANDOM_FROM(random, palette), self->element_size);
}

static size_t values_given_at(const struct exercise *self, size_t place, const void **given) {
  size_t givers = 0;
  for (uint32_t rank = 0; rank < self->ranks; rank++)
    if (!is_sparse(self) || self->is_given[rank * self->places + place])
      given[givers++] = value_of(self, rank, place);
  return givers;
}

static void find_overflow(struct exercise *self) {
  const ask_call_options *options = &self->options;
  if (options->wrap || options->kernel ||
      (options->collective > ASK_REDUCE_TO_ROOT && !is_sparse(self)))
    return;
  for (size_t place = 0; place < self->places && !self->overflows; place++) {
    const void *given[ASK_MAX_RANKS];
    size_t givers = values_given_at(self, place, given);
    self->overflows = givers && element_overflows(given, givers, options->type, options->reduction);
    self->overflow_index = is_sparse(self) ? self->indices[place] : place;
  }
}

/* One place among values that fit, or all of them. */
static void draw_overflow(struct exercise *self, struct random *random) {
  if (self->sizes == SIZES_THAT_FIT && self->places && !type_is_float(self->options.type) &&
      !self->options.kernel && self->may_overflow) {
    size_t place = random_below(random, self->places);
    for (uint32_t rank = 0; rank < self->ranks; rank++)
      element_draw(value_of(self, rank, place), self->options.type, random);
  }
  find_overflow(self);
}

static const unsigned shares[] = {0, 5, 50, 50, 100};

/* Runs of neighbours between gaps of all sizes. */
static void draw_indices(struct exercise *self, struct random *random) {
  uint64_t longest_gap = 1 + random_skewed(random, (1 << 24) / (self->places + 1)), next = 0;
  unsigned gaps = RANDOM_FROM(random, shares);
  self->indices = must_allocate((self->places + 1) * sizeof *self->indices);
  for (size_t i = 0; i < self->places; i++) {
    next += random_percent(random, gaps) ? random_skewed(random, longest_gap) : 0;
    self->indices[i] = next++;
  }
  self->options.count = next + random_skewed(random, 1 << 20);
}

/* Some ranks give all of the indices, and some none. */
static void draw_givers(struct exercise *self, struct random *random) {
  self->is_given = must_allocate(self->ranks * self->places + 1);
  for (uint32_t rank = 0; rank < self->ranks; rank++)
    for (size_t i = 0, share = RANDOM_FROM(random, shares); i < self->places; i++)
      self->is_given[rank * self->places + i] = random_percent(random, (unsigned)share);
}

void exercise_draw(struct exercise *self, struct random *random, uint32_t ranks, size_t size) {
  static const ask_collective collectives[] = {
      ASK_ALLREDUCE, ASK_ALLREDUCE, ASK_ALLREDUCE,        ASK_REDUCE_TO_ROOT,  ASK_BROADCAST,
      ASK_ALLGATHER, ASK_BARRIER,   ASK_SPARSE_ALLREDUCE, ASK_SPARSE_ALLREDUCE};
  static const char *const tags[] = {NULL, NULL, "first", "second", "third"};
  *self = (struct exercise){.ranks = ranks, .is_in_place = random_percent(random, 50)};
  ask_call_options *options = &self->options;
  ask_collective collective = options->collective = RANDOM_FROM(random, collectives);
  options->type = ASK_TYPE_I8 + random_below(random, ASK_TYPE_F64);
  static const ask_reduction reductions[] = {ASK_REDUCE_SUM, ASK_REDUCE_AVERAGE, ASK_REDUCE_PRODUCT,
                                             ASK_REDUCE_MIN, ASK_REDUCE_MAX,     ASK_REDUCE_AND,
                                             ASK_REDUCE_OR,  ASK_REDUCE_XOR};
  enum { FOR_FLOATS = 5 };
  options->reduction = reductions[random_below(
      random, type_is_float(options->type) ? FOR_FLOATS : COUNT_OF(reductions))];
  options->reduction = random_percent(random, 30) ? ASK_REDUCE_SUM : options->reduction;
  options->algorithm = random_below(random, ASK_ALGORITHM_TREE + 1);
  options->tag = RANDOM_FROM(random, tags);
  options->root = (uint32_t)random_below(random, ranks);
  self->element_size = ask_type_size(options->type);
  if (collective != ASK_BROADCAST && collective != ASK_ALLGATHER && random_percent(random, 12)) {
    options->kernel = exercise_kernels().items[0]->name;
    options->algorithm = ASK_ALGORITHM_DEFAULT;
    self->element_size = options->element_size = MAP_SIZE;
  }
  /* The values have so few digits that fixed point loses none. */
  options->fixed_point = !options->kernel && collective <= ASK_REDUCE_TO_ROOT &&
                         type_is_float(options->type) && options->reduction == ASK_REDUCE_SUM &&
                         random_percent(random, 60);
  options->wrap = random_percent(random, 40);
  self->may_overflow = random_percent(random, 15);
  bool is_safe = options->wrap || options->reduction > ASK_REDUCE_PRODUCT;
  self->sizes =
      (is_safe || self->may_overflow) && random_percent(random, 50) ? ANY_SIZES : SIZES_THAT_FIT;
  size /= collective == ASK_ALLGATHER ? ranks : is_sparse(self) ? 3 : 1;
  options->count = self->places = collective == ASK_BARRIER ? 0 : size / self->element_size;
  if (is_sparse(self)) {
    draw_indices(self, random);
    draw_givers(self, random);
  }
  draw_values(self, random);
  draw_overflow(self, random);
}

void exercise_draw_like(struct exercise *self, const struct exercise *model, struct random *random,
                        uint32_t ranks) {
  *self = (struct exercise){model->options,
                            ranks,
                            model->is_in_place,
                            .sizes = model->sizes,
                            .element_size = model->element_size,
                            .places = model->places};
  if (is_sparse(self)) {
    size_t size = self->places * sizeof *self->indices;
    self->indices = memcpy(must_allocate(size + 1), model->indices, size);
    draw_givers(self, random);
  }
  draw_values(self, random);
  find_overflow(self);
}

void exercise_sum(struct exercise *self, struct random *random, uint32_t ranks, ask_type type,
                  size_t count) {
  *self = (struct exercise){{.type = type, .count = count},
                            ranks,
                            .is_in_place = true,
                            .element_size = ask_type_size(type),
                            .places = count};
  draw_values(self, random);
}

void exercise_free(struct exercise *self) {
  free(self->indices);
  free(self->is_given);
  free(self->values);
  free(self->agreed);
}

static size_t output_size(const struct exercise *self) {
  return self->places * self->element_size *
         (self->options.collective == ASK_ALLGATHER ? self->ranks : 1);
}

static void give_pairs(struct attempt *attempt, ask_call_options *options) {
  const struct exercise *self = attempt->exercise;
  const bool *is_given = self->is_given + attempt->rank * self->places;
  for (size_t i = 0; i < self->places; i++)
    options->pairs += is_given[i];
  options->in = attempt->in = must_allocate(MAX(options->pairs * self->element_size, 1));
  options->indices = attempt->indices = must_allocate(MAX(options->pairs * sizeof(uint64_t), 1));
  for (size_t i = 0, pair = 0; i < self->places; i++) {
    if (!is_given[i])
      continue;
    memcpy(attempt->in + pair * self->element_size, value_of(self, attempt->rank, i),
           self->element_size);
    attempt->indices[pair++] = self->indices[i];
  }
}

static void give_array(struct attempt *attempt, ask_call_options *options) {
  const struct exercise *self = attempt->exercise;
  size_t size = self->places * self->element_size;
  options->out = attempt->out = must_allocate(MAX(output_size(self), 1));
  uint8_t *in = attempt->out + (options->collective == ASK_ALLGATHER ? attempt->rank * size : 0);
  if (!self->is_in_place)
    in = attempt->in = must_allocate(MAX(size, 1));
  options->in = memcpy(in, value_of(self, attempt->rank, 0), size);
}

struct attempt *attempt_new(struct exercise *self, uint32_t rank) {
  struct attempt *attempt = must_allocate(sizeof *attempt);
  attempt->exercise = self;
  attempt->rank = rank;
  ask_call_options options = self->options;
  (is_sparse(self) ? give_pairs : give_array)(attempt, &options);
  if (call_init(&attempt->call, &options, (struct call_setting){rank, .ranks = self->ranks},
                exercise_kernels(), &(struct failure){0}))
    abort();
  return attempt;
}

static uint64_t apply(const uint8_t *map, uint64_t x) {
  return load64(map) * x + load64(map + 8);
}

/* Two points fix a map. */
static bool map_is_right(const uint8_t *result, const void *const *maps, size_t count) {
  uint64_t of_0 = 0, of_1 = 1;
  for (size_t i = 0; i < count; i++) {
    of_0 = apply(maps[i], of_0);
    of_1 = apply(maps[i], of_1);
  }
  return apply(result, 0) == of_0 && apply(result, 1) == of_1;
}

static bool reduction_is_right(const struct attempt *attempt, const uint8_t *result, size_t count) {
  const struct exercise *self = attempt->exercise;
  const ask_call_options *options = &self->options;
  size_t at = 0;
  for (size_t place = 0; place < self->places; place++) {
    const void *given[ASK_MAX_RANKS];
    size_t givers = values_given_at(self, place, given);
    if (!givers)
      continue;
    if (at == count ||
        (is_sparse(self) && attempt->call.result_indices[at] != self->indices[place]))
      return false;
    const uint8_t *element = result + at++ * self->element_size;
    if (!self->agreed && !self->is_rounded &&
        !(options->kernel ? map_is_right(element, given, givers)
                          : element_is_right(element, given, givers, self->ranks, options->type,
                                             options->reduction)))
      return false;
  }
  return at == count;
}

bool attempt_is_right(const struct attempt *attempt) {
  struct exercise *self = attempt->exercise;
  ask_collective collective = self->options.collective;
  if (self->overflows)
    return false;
  if (collective == ASK_REDUCE_TO_ROOT && attempt->rank != self->options.root)
    return !self->is_in_place ||
           memcmp(attempt->out, value_of(self, attempt->rank, 0), output_size(self)) == 0;
  if (collective == ASK_BROADCAST || collective == ASK_ALLGATHER) {
    uint32_t first = collective == ASK_BROADCAST ? self->options.root : 0;
    return memcmp(attempt->out, value_of(self, first, 0), output_size(self)) == 0;
  }
  const uint8_t *result = is_sparse(self) ? attempt->call.result_values : attempt->out;
  size_t count = is_sparse(self) ? attempt->call.result_pairs : self->places;
  size_t size = count * self->element_size;
  if ((!self->agreed || is_sparse(self)) && !reduction_is_right(attempt, result, count))
    return false;
  if (!self->agreed)
    self->agreed = memcpy(must_allocate(size + 1), result, size);
  return memcmp(self->agreed, result, size) == 0;
}

bool exercise_accounts_for(const struct exercise *self, const struct failure *failure) {
  char words[64];
  snprintf(words, sizeof words, "%s at index %" PRIu64 " does not fit %s",
           ask_reduction_name(self->options.reduction), self->overflow_index,
           ask_type_name(self->options.type));
  return self->overflows && failure->status == ASK_ERROR_OVERFLOW &&
         strstr(failure->message, words);
}

void attempt_free(struct attempt *attempt) {
  if (!attempt)
    return;
  call_free(&attempt->call);
  free(attempt->in);
  free(attempt->out);
  free(attempt->indices);
  free(attempt);
}
