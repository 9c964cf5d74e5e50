#include "cli/records/json.h"

#include "cli/records/skim.h"

#include <stdlib.h>
#include <string.h>
#include <yajl/yajl_parse.h>

#define IN_ARRAY SIZE_MAX

/* A parser that hands over a number's own text, so that no double comes between. */
struct json {
  yajl_handle parser;
  size_t key_count, count;
  struct wanted {
    struct field name;
    bool is_counted, was_seen, is_in_line;
  } wanted[MAX_READ_COLUMNS];
  struct skimmer skimmer;
  uint64_t skimmed_fields;

  struct field line;
  struct row *row;
  struct failure *failure;
  bool has_object, has_escapes;
  size_t depth;
  size_t prefix_sizes[MAX_JSON_DEPTH + 1]; /* Of the path, at each depth. */
  size_t path_size;
  uint8_t path[MAX_RECORD_SIZE + MAX_JSON_DEPTH];
};

static bool refuse_shape(struct failure *failure) {
  return FAIL(failure,
              "the line is not one whole JSON object; jq -c turns other JSON into JSON Lines");
}

static int on_value(struct json *self, const void *bytes, size_t size, bool is_nested) {
  if (!self->depth)
    return refuse_shape(self->failure);
  struct row *row = self->row;
  const uint8_t *copy = NULL;
  for (size_t i = 0; self->prefix_sizes[self->depth] != IN_ARRAY && i < self->count; i++) {
    struct wanted *wanted = &self->wanted[i];
    if (wanted->name.size != self->path_size ||
        memcmp(wanted->name.bytes, self->path, self->path_size) != 0)
      continue;
    if (wanted->is_in_line || (is_nested && !wanted->is_counted))
      return FAIL(
          self->failure, "the field \"%.*s\" %s", (int)wanted->name.size, wanted->name.bytes,
          wanted->is_in_line ? "comes twice"
                             : "is an object or an array; name a field within an object as a.b");
    wanted->is_in_line = wanted->was_seen = true;
    if (bytes && !copy) {
      copy = memcpy(row->unquoted + row->unquoted_size, bytes, size);
      row->unquoted_size += size;
    }
    row->fields[i] = (struct field){copy, size};
  }
  return true;
}

static int on_null(void *self) {
  return on_value(self, NULL, 0, false);
}

static int on_boolean(void *self, int is_true) {
  return on_value(self, is_true ? "true" : "false", is_true ? 4 : 5, false);
}

static int on_number(void *self, const char *text, size_t size) {
  return on_value(self, text, size, false);
}

static int on_string(void *user, const unsigned char *text, size_t size) {
  struct json *self = user;
  size_t used = self->row->unquoted_size;
  bool is_taken = on_value(self, text, size, false);
  self->has_escapes |= self->row->unquoted_size > used &&
                       (uintptr_t)text - (uintptr_t)self->line.bytes > self->line.size;
  return is_taken;
}

static int descend(struct json *self, bool is_array) {
  if (self->depth ? !on_value(self, "{", 1, true)
                  : (is_array || self->has_object) && !refuse_shape(self->failure))
    return false;
  if (self->depth == MAX_JSON_DEPTH)
    return FAIL(self->failure, "the JSON is nested deeper than the limit of %d", MAX_JSON_DEPTH);
  self->has_object = true;
  self->path[self->path_size] = '.';
  is_array |= self->prefix_sizes[self->depth] == IN_ARRAY;
  size_t prefix_size = self->depth ? self->path_size + 1 : 0;
  self->prefix_sizes[++self->depth] = is_array ? IN_ARRAY : prefix_size;
  return true;
}

static int on_object(void *self) {
  return descend(self, false);
}

static int on_array(void *self) {
  return descend(self, true);
}

static int on_end(void *self) {
  ((struct json *)self)->depth--;
  return true;
}

static int on_name(void *user, const unsigned char *name, size_t size) {
  struct json *self = user;
  size_t prefix_size = self->prefix_sizes[self->depth];
  if (prefix_size != IN_ARRAY) {
    memcpy(self->path + prefix_size, name, size);
    self->path_size = prefix_size + size;
  }
  return true;
}

static void want(struct json *self, const char *name, size_t size, bool is_counted) {
  if (self->count < MAX_SKIMMED_FIELDS)
    skimmer_want(&self->skimmer, (struct field){(const uint8_t *)name, size}, is_counted);
  self->wanted[self->count++] =
      (struct wanted){{(const uint8_t *)name, size}, .is_counted = is_counted};
}

/* By default it reads what the command writes. */
struct json *json_open(const struct dialect *dialect) {
  struct json *self = calloc(1, sizeof *self);
  if (!self)
    return NULL;
  for (size_t i = 0; i < dialect->key_count; i++) {
    for (const char *name = dialect->keys[i]; name && self->count < MAX_KEY_COLUMNS;) {
      size_t size = strcspn(name, dialect->is_table ? "" : ",");
      want(self, name, size, false);
      name = name[size] ? name + size + 1 : NULL;
    }
  }
  if (!dialect->is_table && !self->count)
    want(self, "key", 3, false);
  self->key_count = self->count;
  for (const struct value_column *each = dialect->values;
       each < dialect->values + dialect->value_count; each++) {
    const char *name = each->name ? each->name : "value";
    want(self, name, strlen(name), is_only_counted(each));
  }
  if (dialect->time)
    want(self, dialect->time, strlen(dialect->time), false);
  return self;
}

void json_close(struct json *self) {
  if (self && self->parser)
    yajl_free(self->parser);
  free(self);
}

size_t json_key_count(const struct json *self) {
  return self->key_count;
}

size_t json_field_count(const struct json *self) {
  return self->count;
}

struct field json_field_name(const struct json *self, size_t field) {
  return self->wanted[field].name;
}

bool json_has_seen(const struct json *self, size_t field) {
  return self->wanted[field].was_seen ||
         (field < MAX_SKIMMED_FIELDS && self->skimmed_fields >> field & 1);
}

/* The parser would make a question mark of it, and so one key of several. The line is valid JSON.
 */
static bool has_lone_surrogate(struct field line) {
  bool awaits_low = false;
  for (size_t at = 0; at < line.size; at++) {
    const uint8_t *escape = line.bytes + at;
    bool is_code = escape[0] == '\\' && escape[1] == 'u',
         is_half = is_code && (escape[2] | 0x20) == 'd' && escape[3] >= '8';
    bool is_low = is_half && (escape[3] | 0x20) >= 'c';
    if (is_low != awaits_low)
      return true;
    awaits_low = is_half && !is_low;
    at += is_code ? 5 : escape[0] == '\\';
  }
  return false;
}

static bool parse(struct json *self, struct failure *failure) {
  /* The line feed ends any token that is left open. */
  yajl_status status = yajl_parse(self->parser, self->line.bytes, self->line.size);
  status = status ? status : yajl_parse(self->parser, (const unsigned char *)"\n", 1);
  if (status == yajl_status_error) {
    unsigned char *message = yajl_get_error(self->parser, false, NULL, 0);
    const char *text = message ? (const char *)message : "";
    failure_set(failure, "the line is not valid JSON: %.*s", (int)strcspn(text, "\n"), text);
    yajl_free_error(self->parser, message);
  }
  return !status && (!self->depth || refuse_shape(failure)) &&
         (!self->has_escapes || !has_lone_surrogate(self->line) ||
          FAIL(failure, "a string has half of a surrogate pair, which is no character"));
}

static bool split_in_full(struct json *self, struct field line, struct row *row,
                          struct failure *failure) {
  static const yajl_callbacks callbacks = {on_null,   on_boolean, NULL,      NULL,
                                           on_number, on_string,  on_object, on_name,
                                           on_end,    on_array,   on_end};
  if (!self->parser && !(self->parser = yajl_alloc(&callbacks, NULL, self)))
    return FAIL(failure, "out of memory for the input's buffers");
  yajl_config(self->parser, yajl_allow_multiple_values, 1);
  self->line = line;
  self->row = row;
  self->failure = failure;
  self->has_object = self->has_escapes = false;
  self->depth = self->path_size = row->unquoted_size = 0;
  for (size_t i = 0; i < self->count; i++) {
    self->wanted[i].is_in_line = false;
    row->fields[i] = (struct field){0};
  }
  bool is_valid = parse(self, failure);
  row->count = self->has_object ? self->count + 1 : 0;
  if (!is_valid) {
    yajl_free(self->parser);
    self->parser = NULL;
  }
  return is_valid;
}

bool json_split(struct json *self, struct field line, bool may_skim, struct row *row,
                struct failure *failure) {
  if (line.size > MAX_RECORD_SIZE)
    return refuse_long_record(FORMAT_JSONL, failure);
  uint64_t found;
  if (!may_skim || self->count > MAX_SKIMMED_FIELDS || line.bytes[line.size] != '\n' ||
      !skim(&self->skimmer, line.bytes, row, &found))
    return split_in_full(self, line, row, failure);
  self->skimmed_fields |= found;
  for (uint64_t missing = self->skimmer.all & ~found; missing; missing &= missing - 1)
    row->fields[__builtin_ctzll(missing)] = (struct field){0};
  row->count = self->count + 1;
  return true;
}
