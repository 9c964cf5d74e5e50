#include "core/task/windows/state.h"

#include "core/task/windows/records.h"

#define XXH_INLINE_ALL
#include <xxhash.h>

#define MAGIC "ASKSTATE"
enum { VERSION = 1, SIZE_AT = sizeof MAGIC - 1 + 4, PREFACE_SIZE = SIZE_AT + 8 };
enum { MOST_HEAD_SIZE = 32 * KIB, MOST_MEMBER_SIZE = NAME_SIZE + 256 };

/* What the totals can be read by. */
struct terms {
  int64_t window;
  struct schema schema;
  uint8_t decimals;
  struct borrowed query;
};

struct head {
  uint64_t boot;
  uint32_t senders;
  struct terms terms;
  struct column_types types;
  uint64_t members, closed;
};

static void code_head(struct codec *codec, struct head *head, struct history *history) {
  CODE(head->boot);
  CODE(head->senders);
  code_duration(codec, &head->terms.window);
  code_schema(codec, &head->terms.schema, ASK_OP_SUM);
  CODE(head->terms.decimals);
  code_borrowed(codec, &head->terms.query, MOST_QUERY_SIZE);
  code_types(codec, &head->types);
  CODE(history->count);
  codec->failed |= history->count > MOST_PERIODS || !head->terms.window;
  for (size_t i = 0; i < history->count && !codec->failed; i++) {
    code_time(codec, &history->periods[i].start);
    code_time(codec, &history->periods[i].end);
  }
  code_small(codec, &head->members);
  code_small(codec, &head->closed);
}

static void code_member(struct codec *codec, struct member_record *record) {
  CODE_TEXT(record->id);
  CODE(record->incarnation);
  CODE(record->counted);
  code_counts(codec, &record->counts);
  CODE(record->stage);
  code_flag(codec, &record->is_stopping);
  code_claim(codec, &record->claim);
  code_time(codec, &record->gap.from);
  code_time(codec, &record->gap.until);
  code_flag(codec, &record->gap.is_unbounded);
  code_time(codec, &record->gap.noted_at);
  code_time(codec, &record->claimed_at);
  code_time(codec, &record->left_at);
  code_borrowed(codec, &record->position, ASK_MAX_POSITION_SIZE);
  codec->failed |= record->stage > MEMBER_GIVEN_UP;
}

static void code_closed(struct codec *codec, struct closed_window *closed) {
  code_time(codec, &closed->number);
  code_flag(codec, &closed->is_early);
}

/* No bytes end the totals. */
static void code_totals(struct codec *codec, struct borrowed *records, bool *is_wide) {
  code_borrowed(codec, records, MAX_BLOCK_SIZE);
  code_flag(codec, is_wide);
}

static struct terms terms_of(const struct members *members) {
  const struct task_identity *task = &members->party->config.task;
  return (struct terms){task->window, task->schema, task->decimals, task->query};
}

/* ---- Writing ------------------------------------------------------------------------------ */

/* Without memory, one that has failed. */
static struct codec room_for(struct state_writer *self, size_t size) {
  self->out_of_memory |= !pages_reserve(&self->bytes, self->size + size);
  return (struct codec){.out = self->bytes.at,
                        .at = self->size,
                        .size = self->size + size,
                        .failed = self->out_of_memory};
}

void state_write_head(struct state_writer *self, const struct members *members,
                      const struct history *history, const struct closed_window *closed,
                      size_t closed_count, struct vault *vault) {
  if ((self->has_closed = closed_count))
    self->output = vault->measure_output(vault);
  self->size = PREFACE_SIZE;
  struct codec codec = room_for(self, MOST_HEAD_SIZE + closed_count * sizeof *closed);
  struct history copy = *history;
  code_head(&codec,
            &(struct head){vault->boot, members->welcome.senders, terms_of(members),
                           members->result->types, HASH_CNT(by_id, members->all), closed_count},
            &copy);
  for (size_t i = 0; i < closed_count; i++) {
    struct closed_window window = closed[i];
    code_closed(&codec, &window);
  }
  self->size = codec.at;
  for (const struct member *each = members->all; each; each = each->by_id.next) {
    struct member_record record = each->record;
    codec = room_for(self, MOST_MEMBER_SIZE + record.position.size);
    code_member(&codec, &record);
    self->size = codec.at;
  }
}

static void write_totals(struct state_writer *self, struct borrowed records, bool is_wide) {
  struct codec codec = room_for(self, records.size + 16);
  code_totals(&codec, &records, &is_wide);
  self->size = codec.at;
}

void state_write_totals(struct state_writer *self, const struct block *block) {
  write_totals(self, (struct borrowed){block->bytes, block->size}, block->is_wide);
}

static void write_output_mark(uint8_t *mark, struct output_end end) {
  *mark = MARK_OUTPUT;
  store_be64(mark + 1, end.file);
  store_be64(mark + 1 + sizeof end.file, end.size);
}

void state_write_end(struct state_writer *self) {
  write_totals(self, (struct borrowed){0}, false);
  uint8_t *bytes = room_for(self, sizeof(uint64_t) + OUTPUT_MARK_SIZE).out;
  if (self->out_of_memory)
    return;
  store_be32(mempcpy(bytes, MAGIC, strlen(MAGIC)), VERSION);
  store_be64(bytes + SIZE_AT, self->size);
  store_be64(bytes + self->size, XXH64(bytes, self->size, 0));
  self->size += sizeof(uint64_t);
  write_output_mark(bytes + self->size, self->output);
  self->size += self->has_closed ? OUTPUT_MARK_SIZE : 0;
}

int state_mark_given(struct vault *vault, struct failure *failure) {
  uint8_t marks[] = {[OUTPUT_MARK_SIZE] = MARK_GIVEN};
  write_output_mark(marks, vault->measure_output(vault));
  return vault->append(vault, marks, sizeof marks, failure);
}

int state_mark_done(struct vault *vault, struct failure *failure) {
  return vault->append(vault, &(uint8_t){MARK_DONE}, 1, failure);
}

/* ---- Reading ------------------------------------------------------------------------------ */

struct reading {
  struct state_reader *reader;
  struct codec codec;
  struct head head;
  int64_t *given; /* The numbers of the windows that were given out, in order. */
  size_t given_count;
};

static bool terms_are_equal(struct terms one, struct terms other) {
  return one.window == other.window && one.decimals == other.decimals &&
         one.schema.words == other.schema.words &&
         memcmp(one.schema.ops, other.schema.ops, one.schema.words) == 0 &&
         one.query.size == other.query.size &&
         (!one.query.size || memcmp(one.query.bytes, other.query.bytes, one.query.size) == 0);
}

struct marks {
  size_t count;                  /* Of MARK_GIVEN and MARK_DONE, as far as they take turns. */
  struct output_end first, last; /* Before any window, and before the last that was given. */
};

static struct marks read_marks(const uint8_t *start, size_t size, size_t windows) {
  struct marks marks = {0};
  for (const uint8_t *at = start, *end = start + size; at < end && marks.count < 2 * windows;) {
    if (*at == MARK_OUTPUT && end - at >= OUTPUT_MARK_SIZE) {
      marks.last = (struct output_end){load_be64(at + 1), load_be64(at + 1 + sizeof(uint64_t))};
      marks.first = at == start ? marks.last : marks.first;
      at += OUTPUT_MARK_SIZE;
    } else if (*at++ == (marks.count % 2 ? MARK_DONE : MARK_GIVEN)) {
      marks.count++;
    } else {
      break;
    }
  }
  return marks;
}

/* A power cut may have undone any mark but the first, and some of the program's output too. */
static void read_closed(struct reading *self, struct vault *vault, size_t marks_size) {
  struct state_reader *reader = self->reader;
  size_t count = self->head.closed;
  struct marks marks =
      read_marks(self->codec.in + self->codec.size + sizeof(uint64_t), marks_size, count);
  bool trusts_marks = self->head.boot == vault->boot || marks.count == 2 * count;
  MARK_IF(!trusts_marks, "state: windows are in doubt after a power cut");
  size_t done = trusts_marks ? marks.count / 2 : 0;
  self->given_count = trusts_marks ? (marks.count + 1) / 2 : count;
  if (self->given_count > done &&
      vault->rewind_output(vault, trusts_marks ? marks.last : marks.first)) {
    MARK("state: rewinds the output, to give a window again");
    self->given_count = done;
  }
  reader->lost_count = self->given_count - done;
  for (size_t i = 0; i < count; i++) {
    struct closed_window window = {0};
    code_closed(&self->codec, &window);
    int64_t length = self->head.terms.window, number = self->given[i] = window.number;
    self->codec.failed |= magnitude(number) > (uint64_t)(DUSK / length) - 1;
    if (i >= self->given_count || self->codec.failed)
      continue;
    struct period period = {number * length, (number + 1) * length};
    if (!window.is_early)
      history_add(reader->history, period);
    reader->lost = (struct period){i == done ? period.start : reader->lost.start, period.end};
  }
}

static int read_members(struct reading *self, struct failure *failure) {
  struct members *members = self->reader->members;
  for (size_t i = 0; i < self->head.members && !self->codec.failed; i++) {
    struct member_record record = {0};
    code_member(&self->codec, &record);
    bool is_other_run = self->head.senders != members->welcome.senders;
    if (is_other_run && (record.stage == MEMBER_FINISHED || members->welcome.senders))
      member_record_retire(&record);
    if (!self->codec.failed && !members_add(members, &record))
      return fail_no_memory(failure);
  }
  return ASK_OK;
}

static int compare_numbers(const void *one, const void *other) {
  return (*(const int64_t *)one > *(const int64_t *)other) -
         (*(const int64_t *)one < *(const int64_t *)other);
}

/* Returns whether there were any. With NULL it only looks. */
static bool read_totals(struct reading *self, struct scatter *totals) {
  bool has_any = false;
  struct record_walk walk = {.schema = &self->head.terms.schema};
  for (struct borrowed records; records = (struct borrowed){0},
                                code_totals(&self->codec, &records, &walk.is_wide),
                                records.size && !self->codec.failed;) {
    walk.end = (walk.at = records.bytes) + records.size;
    while (record_walk_next(&walk, self->head.terms.window)) {
      if (bsearch(&walk.window, self->given, self->given_count, sizeof(int64_t), compare_numbers))
        continue;
      has_any = true;
      if (totals)
        (walk.is_wide ? scatter_add_wide : scatter_add_long)(
            totals, walk.key, key_fingerprint(walk.key.bytes, walk.key.size), walk.words);
    }
    self->codec.failed |= walk.is_malformed;
  }
  return has_any;
}

static int refuse(const struct vault *vault, const char *problem, struct failure *failure) {
  return fail(failure, ASK_ERROR_SYSTEM,
              "the state file %s %s; if you remove it, senders with an id start their files again",
              vault->name, problem);
}

static int read_body(struct reading *self, struct vault *vault, size_t marks_size,
                     struct failure *failure) {
  struct codec *codec = &self->codec;
  struct members *members = self->reader->members;
  code_head(codec, &self->head, self->reader->history);
  if (codec->failed || self->head.closed > codec->size)
    return refuse(vault, "is damaged", failure);
  if (!(self->given = calloc(self->head.closed + 1, sizeof *self->given)))
    return fail_no_memory(failure);
  read_closed(self, vault, marks_size);
  if (read_members(self, failure))
    return failure->status;
  bool is_same = terms_are_equal(self->head.terms, terms_of(members));
  bool has_totals = read_totals(self, is_same ? self->reader->totals : NULL);
  MARK_IF(has_totals, "state: a receiver goes on with the totals that it held");
  if (codec->failed || codec->at != codec->size)
    return refuse(vault, "is damaged", failure);
  if (has_totals && !is_same)
    return refuse(vault,
                  "holds totals of another window, other keys or other aggregates: start the "
                  "receiver once as it was, and stop it with SIGTERM",
                  failure);
  if (has_totals)
    members->result->types = self->head.types;
  return ASK_OK;
}

static int read_bytes(struct state_reader *self, struct vault *vault, const uint8_t *bytes,
                      size_t size, struct failure *failure) {
  if (size < PREFACE_SIZE + sizeof(uint64_t) || memcmp(bytes, MAGIC, strlen(MAGIC)) != 0)
    return refuse(vault, "is damaged", failure);
  if (load_be32(bytes + strlen(MAGIC)) != VERSION)
    return refuse(vault, "is of a later version of libask", failure);
  uint64_t body = load_be64(bytes + SIZE_AT);
  if (body < PREFACE_SIZE || body > size - sizeof(uint64_t) ||
      XXH64(bytes, body, 0) != load_be64(bytes + body))
    return refuse(vault, "is damaged", failure);
  struct reading reading = {self, .codec = {bytes, .at = PREFACE_SIZE, .size = body}};
  read_body(&reading, vault, size - body - sizeof(uint64_t), failure);
  free(reading.given);
  return failure->status;
}

int state_read(struct state_reader *self, struct vault *vault, struct failure *failure) {
  struct pages bytes = {0};
  size_t size = 0;
  if (!vault->read(vault, &bytes, &size, failure) && size &&
      (pages_reserve(&bytes, size + BLOCK_SLACK) || !fail_no_memory(failure)))
    read_bytes(self, vault, bytes.at, size, failure);
  pages_free(&bytes);
  return failure->status;
}
