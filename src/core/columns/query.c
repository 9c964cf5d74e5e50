#include "core/columns/query.h"

#include "core/agg/histogram.h"
#include "core/base/text.h"
#include "core/wire/messages/message.h"

#include <stdio.h>
#include <stdlib.h>

/* So that the description, which adds a few bytes to each item, fits a message. */
enum { MOST_LIST_BYTES = 3500 };

const struct query plain_query = {
    .key_count = 1,
    .input_count = 2,
    .output_count = 2,
    .inputs = {{"key", true}, {"value", true}},
    .outputs = {{"key", .kind = OUTPUT_KEY}, {"value", OUTPUT_WORD, .input = 1}},
    .word_inputs = {1}};

struct parsed_query {
  struct query query;
  char description[MOST_QUERY_SIZE];
  char *names_end, names[4 * MOST_QUERY_SIZE];
};

/* A comma and a space may be part of a column's name, as in "sum:Price, net". */
static bool ends_aggregate(const char *comma) {
  const char *next = comma + 1 + strspn(comma + 1, " ");
  size_t size = strcspn(next, ",:=");
  return next == comma + 1 || next[size] == ':' || next[size] == '=' ||
         (strcspn(next, " ,") == 5 && strncasecmp(next, "count", 5) == 0);
}

/* Reads up to one of `ends`, or a name in quotes. With no `ends`, it is an aggregate's column. */
static const char *read_name(struct parsed_query *self, const char **list, const char *ends,
                             struct failure *failure) {
  const char *at = *list + strspn(*list, " ");
  char *name = self->names_end, *out = name;
  if (*at == '"') {
    for (at++; *at && (*at != '"' || at[1] == '"'); at += 1 + (*at == '"'))
      *out++ = *at;
    bool is_closed = *at;
    at += is_closed;
    at += strspn(at, " ");
    if (!is_closed || !strchr(ends ? ends : ",", *at))
      fail(failure, ASK_ERROR_USAGE, "a quote is out of place in %s",
           text_show(*list, strlen(*list)).text);
  } else {
    while (*at && (ends ? !strchr(ends, *at) : *at != ',' || !ends_aggregate(at)))
      *out++ = *at++;
    while (out > name && out[-1] == ' ')
      out--;
    if (out == name)
      fail(failure, ASK_ERROR_USAGE, "a list of keys or aggregates has an empty name");
  }
  *out = '\0';
  self->names_end = out + 1;
  *list = at;
  return name;
}

static struct shown show(const char *name) {
  return text_show(name, strlen(name));
}

static void add_output(struct parsed_query *self, struct query_output output, const char *function,
                       const char *column, struct failure *failure) {
  struct query *query = &self->query;
  for (size_t i = 0; i < query->output_count; i++)
    if (strcmp(query->outputs[i].name, output.name) == 0)
      fail(failure, ASK_ERROR_USAGE,
           "two columns of the result are named \"%s\"; NAME= before an aggregate renames it",
           show(output.name).text);
  query->outputs[query->output_count++] = output;
  char *end = stpcpy(self->description + query->description_size, function);
  end = column ? stpcpy(stpcpy(end, output.kind == OUTPUT_KEY ? " " : ":"), column) : end;
  query->description_size = (size_t)(end + 1 - self->description);
}

static void read_key(struct parsed_query *self, const char **list, struct failure *failure) {
  struct query *query = &self->query;
  const char *name = read_name(self, list, ",", failure);
  query->inputs[query->input_count++] = (struct query_input){name, true};
  add_output(self, (struct query_output){name, OUTPUT_KEY, .input = (uint8_t)query->key_count++},
             "key", name, failure);
}

static uint8_t input_named(struct query *query, const char *name) {
  size_t input = query->key_count;
  while (input < query->input_count && strcmp(query->inputs[input].name, name) != 0)
    input++;
  query->inputs[input].name = name;
  query->input_count = MAX(query->input_count, input + 1);
  return (uint8_t)input;
}

static uint8_t word_for(struct query *query, ask_op op, uint8_t input) {
  struct schema *schema = &query->schema;
  uint8_t word = 0;
  while (word < schema->words && (schema->ops[word] != op || query->word_inputs[word] != input))
    word++;
  schema->ops[word] = (uint8_t)op;
  query->word_inputs[word] = input;
  schema->words = MAX(schema->words, word + 1);
  return word;
}

/* A percentage from 0 to 100, with at most nine places. */
static bool read_share(const char *text, uint64_t *share) {
  const char *at = text;
  uint64_t unit = WHOLE_SHARE / 100;
  for (*share = 0; *at >= '0' && *at <= '9' && *share <= WHOLE_SHARE; at++)
    *share = 10 * *share + unit * (uint64_t)(*at - '0');
  if (at > text && *at == '.' && at[1])
    for (at++; *at >= '0' && *at <= '9' && (unit /= 10); at++)
      *share += unit * (uint64_t)(*at - '0');
  return at > text && !*at && *share <= WHOLE_SHARE;
}

struct function {
  const char *name;
  ask_op op;
  enum output_kind kind;
  uint64_t share;
};

/* Its name is NULL if there is none. */
static struct function find_function(struct parsed_query *self, const char *word) {
  static const struct function functions[] = {
      {"count", ASK_OP_COUNT, .kind = OUTPUT_PRESENT},
      {"sum", ASK_OP_SUM, .kind = OUTPUT_WORD},
      {"mean", ASK_OP_SUM, .kind = OUTPUT_MEAN},
      {"min", ASK_OP_MIN, .kind = OUTPUT_WORD},
      {"max", ASK_OP_MAX, .kind = OUTPUT_WORD},
      {"approx_distinct", OP_DISTINCT, .kind = OUTPUT_DISTINCT}};
  for (size_t i = 0; i < COUNT_OF(functions); i++)
    if (strcasecmp(functions[i].name, word) == 0)
      return functions[i];
  const char *prefix = "approx_p";
  struct function percentile = {self->names_end, OP_HISTOGRAM, .kind = OUTPUT_PERCENTILE};
  if (strncasecmp(word, prefix, strlen(prefix)) != 0 ||
      !read_share(word + strlen(prefix), &percentile.share))
    return (struct function){0};
  self->names_end = stpcpy(stpcpy(self->names_end, prefix), word + strlen(prefix)) + 1;
  return percentile;
}

static void read_aggregate(struct parsed_query *self, const char **list, struct failure *failure) {
  const char *word = read_name(self, list, ",:=", failure), *name = NULL, *column = NULL;
  if (**list == '=') {
    ++*list;
    name = word;
    word = read_name(self, list, ",:", failure);
  }
  if (**list == ':') {
    ++*list;
    column = read_name(self, list, NULL, failure);
  }
  struct function function = find_function(self, word);
  if (!function.name || (!column && function.op != ASK_OP_COUNT)) {
    fail(failure, ASK_ERROR_USAGE,
         "\"%s\" is no aggregate: there are count, count:COLUMN, sum:COLUMN, mean:COLUMN, "
         "min:COLUMN, max:COLUMN, approx_distinct:COLUMN, and percentiles from approx_p0:COLUMN to "
         "approx_p100:COLUMN",
         show(word).text);
    return;
  }
  if (!name && column) {
    name = self->names_end;
    self->names_end = stpcpy(stpcpy(stpcpy(self->names_end, function.name), "_"), column) + 1;
  }
  struct query *query = &self->query;
  struct query_output output = {name ? name : function.name, column ? function.kind : OUTPUT_WORD,
                                .input = column ? input_named(query, column) : NO_INPUT,
                                .function = function.name, .share = function.share};
  if (op_is_sketch(function.op) && !query->schema.words)
    word_for(query, ASK_OP_COUNT, NO_INPUT); /* See schema_suits_sketches(). */
  if (output.kind != OUTPUT_PRESENT)
    output.word = word_for(query, function.op, output.input);
  if (output.kind == OUTPUT_PRESENT || output.kind == OUTPUT_MEAN) {
    output.rows = word_for(query, ASK_OP_COUNT, NO_INPUT);
    output.nulls = word_for(query, ASK_OP_COUNT, output.input);
  }
  if (function.op != ASK_OP_COUNT)
    query->inputs[output.input].needs_type = true;
  add_output(self, output, function.name, column, failure);
}

static void read_list(struct parsed_query *self, const char *list, const char *what,
                      void (*read_item)(struct parsed_query *, const char **, struct failure *),
                      struct failure *failure) {
  for (size_t count = 1; list && *list && !failure->status; count++) {
    if (count > ASK_MAX_COLUMNS) {
      fail(failure, ASK_ERROR_USAGE, "a task has at most %d %s", ASK_MAX_COLUMNS, what);
      return;
    }
    list += count > 1;
    read_item(self, &list, failure);
  }
}

struct query *query_parse(const char *keys, const char *aggregates, struct failure *failure) {
  if ((keys ? strlen(keys) : 0) + (aggregates ? strlen(aggregates) : 0) > MOST_LIST_BYTES) {
    fail(failure, ASK_ERROR_USAGE, "the lists of keys and aggregates have more than %d bytes",
         MOST_LIST_BYTES);
    return NULL;
  }
  struct parsed_query *self = calloc(1, sizeof *self);
  if (!self) {
    fail_no_memory(failure);
    return NULL;
  }
  struct query *query = &self->query;
  query->is_table = query->schema.is_table = true;
  query->description = self->description;
  self->names_end = self->names;
  read_list(self, keys, "keys", read_key, failure);
  read_list(self, aggregates, "aggregates", read_aggregate, failure);
  if (!query->output_count)
    fail(failure, ASK_ERROR_USAGE, "a table needs a key or an aggregate");
  if (!query->schema.words)
    word_for(query, ASK_OP_COUNT, NO_INPUT);
  if (schema_has_sketches(&query->schema) && !schema_suits_sketches(&query->schema))
    fail(failure, ASK_ERROR_USAGE,
         "too many columns have approx_ aggregates, since all of a key's must fit %d KiB; there is "
         "room for the percentiles of 11 columns or for 15 distinct counts, and for half as many "
         "beside min or max",
         MAX_BLOCK_SIZE >> 10);
  if (!failure->status)
    return query;
  free(self);
  return NULL;
}

int query_compare(const struct query *query, const char *description, size_t size,
                  struct failure *failure) {
  if (!size != !query->is_table)
    return fail(
        failure, ASK_ERROR_REFUSED,
        "aggregates: the %s names its keys and aggregates, as with --agg, and the %s does not",
        size ? "sender" : "receiver", size ? "receiver" : "sender");
  for (size_t at = 0, column = 1; at < MAX(size, query->description_size); column++) {
    const char *theirs = at < size ? description + at : "none";
    const char *ours = at < query->description_size ? query->description + at : "none";
    if (strcmp(theirs, ours) != 0)
      return fail(failure, ASK_ERROR_REFUSED,
                  "column %zu of the result: the sender has %s, and the receiver has %s", column,
                  show(theirs).text, show(ours).text);
    at += strlen(ours) + 1;
  }
  return ASK_OK;
}

struct input_title query_input_title(const struct query *query, size_t input) {
  struct input_title title;
  snprintf(title.text, sizeof title.text, query->is_table ? "column \"%s\"" : "the %ss",
           show(query->inputs[input].name).text);
  return title;
}

const char *kind_name(enum type_kind kind) {
  static const char *const names[] = {"nulls",
                                      "booleans",
                                      "integers",
                                      "unsigned 64-bit integers",
                                      "decimals",
                                      "floats",
                                      "dates",
                                      "naive times",
                                      "times with a zone",
                                      "times of day",
                                      "durations",
                                      "strings",
                                      "bytes",
                                      "UUIDs",
                                      "a type that can only be counted"};
  return names[kind];
}

/* KIND_OTHER if there is none. A plain task's keys of 8 bytes do not say whether they are signed.
 */
static enum type_kind common_kind(enum type_kind low, enum type_kind high, bool is_plain_key) {
  if (low == high || low == KIND_NULL || (low == KIND_BOOL && high == KIND_INTEGER) ||
      (low == KIND_DATE && high == KIND_TIMESTAMP))
    return high;
  return high <= KIND_DECIMAL && !is_plain_key ? KIND_DECIMAL : KIND_OTHER;
}

/* A column that is only counted has numbers for a type only where that decided what is null. */
static const char *conflicting_name(const struct query *query, size_t input, enum type_kind kind) {
  return query->inputs[input].needs_type || kind == KIND_STRING
             ? kind_name(kind)
             : "numbers or dates with NA as null (--type settles that)";
}

bool query_learn_types(const struct query *query, struct column_types *known,
                       const struct column_types *given, struct type_conflict *conflict) {
  for (size_t i = 0; i < query->input_count; i++) {
    struct column_type one = known->of[i], other = given->of[i];
    enum type_kind kind = common_kind(MIN(one.kind, other.kind), MAX(one.kind, other.kind),
                                      !query->is_table && i < query->key_count);
    if (kind == KIND_OTHER) {
      *conflict =
          (struct type_conflict){query_input_title(query, i), conflicting_name(query, i, one.kind),
                                 conflicting_name(query, i, other.kind)};
      return false;
    }
    known->of[i] = (struct column_type){kind, MAX(one.scale, other.scale)};
  }
  return true;
}
