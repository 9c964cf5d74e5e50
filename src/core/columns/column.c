#include "core/columns/column.h"

#include "core/base/text.h"

#include <stdio.h>
#include <stdlib.h>

/* One that ends in a colon has more after it. The first with a type is that of its results. */
static const struct known_format {
  const char *text;
  enum type_kind kind;
  enum storage storage;
  uint8_t width, scale;
} known_formats[] = {
    {"n", KIND_NULL, STORED_NULLS, 0, 0},
    {"b", KIND_BOOL, STORED_BITS, 0, 0},
    {"l", KIND_INTEGER, STORED_SIGNED, 8, 0},
    {"i", KIND_INTEGER, STORED_SIGNED, 4, 0},
    {"s", KIND_INTEGER, STORED_SIGNED, 2, 0},
    {"c", KIND_INTEGER, STORED_SIGNED, 1, 0},
    {"L", KIND_UNSIGNED, STORED_UNSIGNED, 8, 0},
    {"I", KIND_INTEGER, STORED_UNSIGNED, 4, 0},
    {"S", KIND_INTEGER, STORED_UNSIGNED, 2, 0},
    {"C", KIND_INTEGER, STORED_UNSIGNED, 1, 0},
    {"d:", KIND_DECIMAL, STORED_SIGNED, 16, 0},
    {"g", KIND_FLOAT, STORED_FLOATS, 8, 0},
    {"f", KIND_FLOAT, STORED_FLOATS, 4, 0},
    {"tdD", KIND_DATE, STORED_SIGNED, 4, 0},
    {"tdm", KIND_DATE, STORED_SIGNED, 8, 3},
    {"tss:", KIND_TIMESTAMP, STORED_SIGNED, 8, 0},
    {"tsm:", KIND_TIMESTAMP, STORED_SIGNED, 8, 3},
    {"tsu:", KIND_TIMESTAMP, STORED_SIGNED, 8, 6},
    {"tsn:", KIND_TIMESTAMP, STORED_SIGNED, 8, 9},
    {"tts", KIND_TIME, STORED_SIGNED, 4, 0},
    {"ttm", KIND_TIME, STORED_SIGNED, 4, 3},
    {"ttu", KIND_TIME, STORED_SIGNED, 8, 6},
    {"ttn", KIND_TIME, STORED_SIGNED, 8, 9},
    {"tDs", KIND_DURATION, STORED_SIGNED, 8, 0},
    {"tDm", KIND_DURATION, STORED_SIGNED, 8, 3},
    {"tDu", KIND_DURATION, STORED_SIGNED, 8, 6},
    {"tDn", KIND_DURATION, STORED_SIGNED, 8, 9},
    {"u", KIND_STRING, STORED_OFFSETS, 4, 0},
    {"U", KIND_STRING, STORED_OFFSETS, 8, 0},
    {"vu", KIND_STRING, STORED_VIEWS, 0, 0},
    {"z", KIND_BINARY, STORED_OFFSETS, 4, 0},
    {"Z", KIND_BINARY, STORED_OFFSETS, 8, 0},
    {"vz", KIND_BINARY, STORED_VIEWS, 0, 0},
    {"w:", KIND_BINARY, STORED_FIXED, 0, 0},
    {ASK_FORMAT_UUID, KIND_UUID, STORED_FIXED, 16, 0},
    {ASK_FORMAT_C_STRING, KIND_STRING, STORED_C_STRINGS, 0, 0},
    {ASK_FORMAT_TEXT, KIND_STRING, STORED_TEXTS, 0, 0},
    {ASK_FORMAT_NUMBER, KIND_INTEGER, STORED_NUMBERS, 0, 0},
    {NULL, KIND_OTHER, STORED_OTHERWISE, 0, 0},
};

/* A count of pairs, and then each text after its size. */
const char uuid_metadata[] = "\1\0\0\0\24\0\0\0ARROW:extension:name\12\0\0\0arrow.uuid";

struct format format_of_type(struct column_type type) {
  enum type_kind kind = type.kind == KIND_INSTANT ? KIND_TIMESTAMP : type.kind;
  const struct known_format *known = known_formats;
  while (known->text &&
         (known->kind != kind || (kind_has_unit(kind) && known->scale != type.scale)))
    known++;
  struct format format;
  if (kind == KIND_DECIMAL)
    snprintf(format.text, sizeof format.text, "d:38,%u", type.scale);
  else
    snprintf(format.text, sizeof format.text, "%s%s", known->text ? known->text : "n",
             type.kind == KIND_INSTANT ? "UTC" : "");
  return format;
}

static void read_decimal_format(struct column *column, const char *details) {
  const char *comma = strchr(details, ',');
  char *end = NULL;
  long scale = comma ? strtol(comma + 1, &end, 10) : -1;
  long bits = end && *end == ',' ? strtol(end + 1, NULL, 10) : 128;
  column->data.width = (size_t)bits / 8;
  column->type.scale = (uint16_t)scale;
  column->exponent = -column->type.scale;
  if (scale < 0 || scale > 38 || (bits != 32 && bits != 64 && bits != 128))
    column->type.kind = KIND_OTHER;
}

static void read_format(struct column *column, const char *format) {
  enum { SECONDS_A_DAY = 86400 };
  const struct known_format *known = known_formats;
  for (size_t size; known->text; known++)
    if (size = strlen(known->text),
        strncmp(format, known->text, size + (known->text[size - 1] != ':')) == 0)
      break;
  *column = (struct column){{known->kind, kind_has_unit(known->kind) ? known->scale : 0},
                            known->kind == KIND_DATE && !known->scale ? SECONDS_A_DAY : 1,
                            -known->scale,
                            .data = {known->storage, .width = known->width}};
  if (known->kind == KIND_DECIMAL)
    read_decimal_format(column, format + 2);
  else if (known->kind == KIND_TIMESTAMP && format[4])
    column->type.kind = KIND_INSTANT;
  else if (known->storage == STORED_FIXED && !known->width)
    column->data.width = strtoul(format + 2, NULL, 10);
}

static bool marks_uuids(const char *metadata) {
  const char *at = metadata ? metadata + 4 : NULL;
  for (uint32_t left = metadata ? load32(metadata) : 0; left; left--) {
    size_t size = 4 + load32(at);
    size += 4 + load32(at + size);
    if (size == sizeof uuid_metadata - 5 && memcmp(at, uuid_metadata + 4, size) == 0)
      return true;
    at += size;
  }
  return false;
}

/* Returns `count` if the input is missing, or fails. */
static size_t find_column(const struct query *query, size_t input, size_t count,
                          const char *(*name_of)(const void *, size_t), const void *columns,
                          struct failure *failure) {
  bool by_place = !query->is_table || !count || !name_of(columns, 0);
  size_t found = by_place ? MIN(input, count) : count;
  for (size_t i = 0; !by_place && i < count; i++) {
    if (!name_of(columns, i) || strcmp(name_of(columns, i), query->inputs[input].name) != 0)
      continue;
    if (found < count)
      fail(failure, ASK_ERROR_USAGE, "the batch has %s twice",
           query_input_title(query, input).text);
    found = i;
  }
  if (found == count && (query->is_table || !input))
    fail(failure, ASK_ERROR_USAGE, "the batch lacks %s", query_input_title(query, input).text);
  if (by_place && count > query->input_count)
    fail(failure, ASK_ERROR_USAGE, "the batch has %zu columns, and the task takes %zu", count,
         query->input_count);
  return failure->status ? count : found;
}

/* Its type is that of an integer until one has places. */
static bool scan_numbers(struct column *column, size_t first, size_t count) {
  const ask_number *numbers = column->data.values;
  int lowest = 0, highest = 0;
  for (size_t i = first; i < first + count; i++) {
    const uint8_t *validity = column->data.validity;
    int exponent = !validity || validity[i / 8] >> i % 8 & 1 ? numbers[i].exponent : 0;
    lowest = MIN(lowest, exponent);
    highest = MAX(highest, exponent);
  }
  if (lowest < -ASK_MAX_EXPONENT || highest > ASK_MAX_EXPONENT)
    return false;
  column->type = (struct column_type){lowest ? KIND_DECIMAL : KIND_INTEGER, (uint16_t)-lowest};
  return true;
}

static bool has_word(const struct query *query, const struct schema *schema, size_t input,
                     ask_op op) {
  for (size_t word = 0; word < schema->words; word++)
    if (query->word_inputs[word] == input && schema->ops[word] == op)
      return true;
  return false;
}

static bool is_averaged(const struct query *query, size_t input) {
  for (size_t i = 0; i < query->output_count; i++)
    if (query->outputs[i].input == input && query->outputs[i].kind == OUTPUT_MEAN)
      return true;
  return false;
}

static void check_type(struct inputs *inputs, const struct query *query,
                       const struct schema *schema, size_t input, const char *format,
                       struct failure *failure) {
  struct column *column = &inputs->columns[input];
  bool is_key = input < query->key_count;
  if (!query->inputs[input].needs_type ||
      (!is_key && !query->is_table && schema->ops[0] == ASK_OP_COUNT)) {
    if (query->is_table && !inputs->count &&
        (column->data.storage == STORED_NUMBERS || column->data.storage == STORED_TEXTS))
      inputs->types.of[input] = column->type;
    if (column->data.storage != STORED_NULLS && column->data.storage != STORED_C_STRINGS)
      column->data.storage = STORED_OTHERWISE;
    return;
  }
  enum type_kind kind = column->type.kind;
  bool has_numbers = column->data.storage == STORED_NUMBERS;
  if (kind == KIND_OTHER || (is_key && has_numbers))
    fail(failure, ASK_ERROR_USAGE, "the format of %s is \"%s\", which cannot be %s",
         query_input_title(query, input).text, text_show(format, strlen(format)).text,
         is_key ? "a key" : "aggregated, except by count");
  else if (kind > KIND_FLOAT && has_word(query, schema, input, ASK_OP_SUM) &&
           (kind != KIND_DURATION || is_averaged(query, input)))
    fail(failure, ASK_ERROR_USAGE, "there are %s in %s, and a sum or a mean needs numbers",
         kind_name(kind), query_input_title(query, input).text);
  else if (kind > KIND_FLOAT && has_word(query, schema, input, OP_HISTOGRAM))
    fail(failure, ASK_ERROR_USAGE, "there are %s in %s, and a percentile needs numbers",
         kind_name(kind), query_input_title(query, input).text);
  else if (has_numbers && !scan_numbers(column, inputs->first, inputs->count))
    fail(failure, ASK_ERROR_USAGE, "an exponent in %s is past the limit of %d",
         query_input_title(query, input).text, ASK_MAX_EXPONENT);
  inputs->types.of[input] = column->type;
}

static void begin(struct inputs *inputs, const struct query *query, size_t first, size_t count) {
  inputs->first = first;
  inputs->count = count;
  inputs->types = (struct column_types){0};
  memset(inputs->columns, 0, query->input_count * sizeof *inputs->columns);
}

static const char *name_of_column(const void *columns, size_t i) {
  return ((const ask_column *)columns)[i].name;
}

int inputs_from_rows(struct inputs *inputs, const struct query *query, const struct schema *schema,
                     const ask_rows *rows, struct failure *failure) {
  begin(inputs, query, rows->first, rows->count);
  size_t count = rows->columns ? rows->column_count : 0;
  for (size_t input = 0; input < query->input_count && !failure->status; input++) {
    size_t found = find_column(query, input, count, name_of_column, rows->columns, failure);
    if (found >= count)
      continue;
    const ask_column *given = &rows->columns[found];
    const char *format = given->format ? given->format : "";
    struct column *column = &inputs->columns[input];
    struct array *data = &column->data;
    read_format(column, format);
    data->length = rows->first + rows->count;
    data->validity = given->validity;
    data->bytes = given->values;
    data->values = data->storage == STORED_OFFSETS ? (const void *)given->offsets : given->values;
    if (data->storage == STORED_VIEWS || (data->storage == STORED_OFFSETS && data->width == 8))
      return fail(failure, ASK_ERROR_USAGE, "the format \"%s\" needs ask_push_arrow()", format);
    if (rows->count && !data->values && data->storage > STORED_OTHERWISE)
      return fail(failure, ASK_ERROR_USAGE, "the batch has no %s for %s",
                  data->storage == STORED_OFFSETS ? "offsets" : "values",
                  query_input_title(query, input).text);
    check_type(inputs, query, schema, input, format, failure);
  }
  return failure->status;
}

static const char *name_of_field(const void *fields, size_t i) {
  const char *name = ((struct ArrowSchema *const *)fields)[i]->name;
  return name ? name : "";
}

static bool take_buffers(struct array *array, const struct ArrowArray *given, int64_t rows) {
  int64_t needed = array->storage == STORED_NULLS                                       ? 0
                   : array->storage == STORED_OTHERWISE                                 ? 1
                   : array->storage == STORED_OFFSETS || array->storage == STORED_VIEWS ? 3
                                                                                        : 2;
  if (!given || given->n_buffers < needed || given->length < rows || given->offset < 0)
    return false;
  array->offset = (size_t)given->offset;
  array->length = (size_t)given->length;
  array->validity = needed > 0 && given->null_count ? given->buffers[0] : NULL;
  array->values = needed > 1 ? given->buffers[1] : NULL;
  array->bytes = needed > 2 ? given->buffers[2] : NULL;
  array->buffers = needed > 2 ? given->buffers + 2 : NULL;
  return true;
}

static void read_field(struct inputs *inputs, const struct query *query,
                       const struct schema *schema, size_t input, const struct ArrowSchema *field,
                       const struct ArrowArray *given, struct failure *failure) {
  struct column *column = &inputs->columns[input], indices;
  const struct ArrowSchema *of_data = field->dictionary ? field->dictionary : field;
  read_format(column, of_data->format);
  read_format(&indices, field->format);
  if (column->data.storage == STORED_FIXED && column->data.width == 16 &&
      marks_uuids(of_data->metadata))
    column->type.kind = KIND_UUID;
  if (field->dictionary)
    column->indices = indices.data;
  /* Runs and unions keep their nulls elsewhere. */
  if (strncmp(of_data->format, "+r", 2) == 0 || strncmp(of_data->format, "+u", 2) == 0 ||
      of_data->dictionary)
    fail(failure, ASK_ERROR_USAGE, "the encoding of %s is not one that libask reads",
         query_input_title(query, input).text);
  if (field->dictionary && field->flags & ARROW_FLAG_DICTIONARY_ORDERED &&
      (has_word(query, schema, input, ASK_OP_MIN) || has_word(query, schema, input, ASK_OP_MAX)))
    fail(failure, ASK_ERROR_USAGE,
         "the categories of %s have an order of their own, which batches may not share; push its "
         "indices, or its plain values",
         query_input_title(query, input).text);
  int64_t rows = (int64_t)(inputs->first + inputs->count);
  if (given && !(field->dictionary
                     ? (indices.type.kind == KIND_INTEGER || indices.type.kind == KIND_UNSIGNED) &&
                           take_buffers(&column->indices, given, rows) &&
                           take_buffers(&column->data, given->dictionary, 0)
                     : take_buffers(&column->data, given, rows)))
    fail(failure, ASK_ERROR_USAGE, "the array of %s does not match its schema",
         query_input_title(query, input).text);
  if (!failure->status)
    check_type(inputs, query, schema, input, of_data->format, failure);
}

int inputs_from_arrow(struct inputs *inputs, const struct query *query, const struct schema *schema,
                      const struct ArrowSchema *fields, const struct ArrowArray *batch,
                      struct failure *failure) {
  if (!fields || !fields->release || strcmp(fields->format, "+s") != 0 ||
      (batch &&
       (!batch->release || batch->n_children != fields->n_children || batch->length < 0 ||
        batch->offset < 0 || (batch->null_count && batch->n_buffers && batch->buffers[0]))))
    return fail(failure, ASK_ERROR_USAGE,
                "a record batch must be a struct array with no nulls, which matches its schema");
  begin(inputs, query, batch ? (size_t)batch->offset : 0, batch ? (size_t)batch->length : 0);
  size_t count = (size_t)fields->n_children;
  for (size_t input = 0; input < query->input_count && !failure->status; input++) {
    size_t found = find_column(query, input, count, name_of_field, fields->children, failure);
    if (found < count)
      read_field(inputs, query, schema, input, fields->children[found],
                 batch ? batch->children[found] : NULL, failure);
  }
  return failure->status;
}
