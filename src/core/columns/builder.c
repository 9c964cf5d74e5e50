#include "core/columns/builder.h"

#include "core/agg/wide.h"
#include "core/base/text.h"
#include "core/columns/buckets.h"
#include "core/columns/convert.h"
#include "core/columns/key_codec.h"
#include "core/wire/window_key.h"

static void describe_column(struct built_column *column, const struct result_terms *terms,
                            size_t output) {
  struct column_type type = result_type(terms, output);
  bool is_string = type.kind == KIND_STRING || type.kind == KIND_BINARY;
  column->is_text = terms->value_type == ASK_VALUE_TEXT && !is_string;
  if (type.kind == KIND_TIME && !column->is_text)
    type.scale = MAX(type.scale, 6);
  column->type = type;
  column->format = format_of_type(type);
  column->width = is_string || column->is_text                          ? 0
                  : type.kind == KIND_DECIMAL || type.kind == KIND_UUID ? 16
                  : type.kind == KIND_DATE                              ? 4
                                                                        : 8;
  if (!column->is_text)
    return;
  bool is_literal = type.kind <= KIND_FLOAT || type.kind == KIND_DURATION;
  column->format =
      is_literal ? (struct format){ASK_FORMAT_LITERAL} : (struct format){ASK_FORMAT_STRING};
  if (output >= terms->query->key_count && terms->schema->ops[0] != ASK_OP_COUNT)
    column->power_of_ten = -(int)terms->decimals;
}

struct builder *builder_new(const struct result_terms *terms) {
  size_t count = terms->query->output_count;
  struct builder *self = calloc(1, sizeof *self + count * sizeof *self->columns);
  if (!self)
    return NULL;
  self->terms = terms;
  for (size_t i = 0; i < count; i++)
    describe_column(&self->columns[i], terms, i);
  for (size_t i = 0, at = 0; i < terms->schema->words;
       at += wide_word_size(terms->schema->ops[i++])) {
    self->word_places[i][0] = (uint8_t)i;
    self->word_places[i][1] = (uint8_t)at;
  }
  return self;
}

void builder_free(struct builder *self) {
  for (size_t i = 0; self && i < self->terms->query->output_count; i++) {
    pages_free(&self->columns[i].validity);
    pages_free(&self->columns[i].values);
    pages_free(&self->columns[i].offsets);
  }
  free(self);
}

int builder_begin(struct builder *self, size_t capacity, struct failure *failure) {
  self->rows = 0;
  self->capacity = capacity;
  for (size_t i = 0; i < self->terms->query->output_count; i++) {
    struct built_column *column = &self->columns[i];
    column->nulls = column->bytes = 0;
    if (!pages_reserve(&column->validity, capacity / 8 + 1) ||
        !pages_reserve(&column->values, (capacity + 1) * MAX(column->width, 4)) ||
        !pages_reserve(&column->offsets, column->width ? 0 : (capacity + 1) * sizeof(int32_t)))
      return fail_no_memory(failure);
    memset(column->validity.at, 0xFF, capacity / 8 + 1);
  }
  return ASK_OK;
}

size_t builder_bytes(const struct builder *self) {
  size_t most = 0;
  for (size_t i = 0; i < self->terms->query->output_count; i++)
    most = MAX(most, self->columns[i].bytes);
  return most;
}

static inline void set_bit(void *bits, size_t i, bool is_set) {
  uint8_t *byte = (uint8_t *)bits + i / 8;
  *byte = (uint8_t)((*byte & ~(1U << i % 8)) | (unsigned)is_set << i % 8);
}

static void put_null(struct built_column *column, size_t row) {
  column->nulls++;
  set_bit(column->validity.at, row, false);
}

/* What a loop is compiled for. */
enum layout { LAYOUT_INT64, LAYOUT_BYTES, LAYOUT_TEXT, LAYOUT_OTHER };

static enum layout layout_of(const struct built_column *column) {
  return column->is_text                     ? LAYOUT_TEXT
         : !column->width                    ? LAYOUT_BYTES
         : column->type.kind == KIND_INTEGER ? LAYOUT_INT64
                                             : LAYOUT_OTHER;
}

static int put_fixed(struct built_column *column, size_t row, struct value value) {
  uint8_t *out = (uint8_t *)column->values.at + row * column->width;
  int128 integer;
  if (!value_form(value)) {
    put_null(column, row);
  } else if (column->type.kind == KIND_FLOAT) {
    *(double *)out = value_as_float(value);
  } else if (column->type.kind == KIND_UUID && value.form == FORM_BYTES && value.size == 16) {
    memcpy(out, value.bytes, 16);
  } else if (column->type.kind == KIND_UUID || !value_to_integer(value, column->type, &integer)) {
    return ASK_ERROR_OVERFLOW;
  } else if (column->type.kind == KIND_BOOL) {
    set_bit(column->values.at, row, integer != 0);
  } else {
    memcpy(out, &integer, column->width);
  }
  return ASK_OK;
}

SPECIALISED int put(struct built_column *column, size_t row, struct value value,
                    enum layout layout) {
  if (layout == LAYOUT_INT64 && LIKELY(value_is_int64(value, FORM_DECIMAL))) {
    ((int64_t *)column->values.at)[row] = (int64_t)value_mantissa(value);
    return ASK_OK;
  }
  if (layout == LAYOUT_INT64 || layout == LAYOUT_OTHER)
    return put_fixed(column, row, value);
  size_t end = column->bytes + (layout == LAYOUT_TEXT ? VALUE_TEXT_ROOM : value.size);
  if (UNLIKELY(end > column->values.size) && !pages_reserve(&column->values, end))
    return ASK_ERROR_MEMORY;
  char *bytes = column->values.at, *out = bytes + column->bytes;
  if (!value_form(value))
    put_null(column, row);
  else if (layout == LAYOUT_TEXT && column->type.kind >= KIND_INTEGER &&
           column->type.kind <= KIND_DECIMAL)
    out = decimal_text(out, value, column->power_of_ten);
  else if (layout == LAYOUT_TEXT)
    out = value_text(out, value, column->type);
  else if (value_form(value) == FORM_BYTES)
    out = copy_bytes(out, value.bytes, value.size);
  else
    return ASK_ERROR_OVERFLOW;
  column->bytes = (size_t)(out - bytes);
  ((int32_t *)column->offsets.at)[row + 1] = (int32_t)column->bytes;
  return ASK_OK;
}

/* These two take the commonest fields, and return how many they have before they meet another. */
static size_t put_small_integers(struct built_column *column, size_t row, struct long_key *keys,
                                 size_t count) {
  int64_t *out = (int64_t *)column->values.at + row;
  size_t i = 0;
  for (size_t size; i < count && (size = *keys[i].bytes) < MIN(sizeof *out, keys[i].size); i++) {
    uint64_t encoded = load64(keys[i].bytes + 1) & ((UINT64_C(1) << 8 * size) - 1);
    out[i] = (int64_t)(encoded >> 1 ^ -(encoded & 1));
    keys[i] = (struct long_key){keys[i].bytes + 1 + size, keys[i].size - 1 - (uint32_t)size};
  }
  return i;
}

SPECIALISED size_t put_short_strings(struct built_column *column, size_t row, struct long_key *keys,
                                     size_t count, enum field_coding coding) {
  enum { PIECE = 16, LONGEST = 4 * PIECE };
  if (!pages_reserve(&column->values, column->bytes + count * LONGEST))
    return 0;
  uint8_t *out = column->values.at;
  int32_t *ends = (int32_t *)column->offsets.at + row + 1;
  size_t i = 0, used = column->bytes;
  for (uint32_t head = coding == FIELD_SIZED_BYTES; i < count; i++) {
    struct long_key key = keys[i];
    uint32_t size = head ? *key.bytes : key.size;
    if (size > LONGEST || head + size > key.size ||
        (coding == FIELD_ONLY_BYTES && *key.bytes == FIELD_NULL))
      break;
    if (size > PIECE)
      long_key_copy(out + used, (struct long_key){key.bytes + head, size});
    else
      memcpy(out + used, key.bytes + head, PIECE);
    ends[i] = (int32_t)(used += size);
    keys[i] = (struct long_key){key.bytes + head + size, key.size - head - size};
  }
  column->bytes = used;
  return i;
}

static int add_key_column(struct builder *self, struct built_column *column, struct long_key *keys,
                          size_t count) {
  enum field_coding coding = field_coding_of(self->terms->query, column->type.kind);
  enum layout layout = layout_of(column);
  int status = ASK_OK;
  for (size_t i = 0; i < count && !status; i++) {
    size_t row = self->rows + i;
    if (layout == LAYOUT_INT64 && coding == FIELD_NUMBER)
      i += put_small_integers(column, row, keys + i, count - i);
    else if (layout == LAYOUT_BYTES)
      i += coding == FIELD_SIZED_BYTES
               ? put_short_strings(column, row, keys + i, count - i, FIELD_SIZED_BYTES)
               : put_short_strings(column, row, keys + i, count - i, coding);
    struct value field;
    struct limbs room;
    if (i < count)
      status = key_read_field(&keys[i], coding, column->type.kind == KIND_UNSIGNED, &field, &room)
                   ? put(column, self->rows + i, field, layout)
                   : ASK_ERROR_OVERFLOW;
  }
  return status;
}

SPECIALISED int put_words(struct builder *self, size_t index, const struct table *table,
                          size_t first, size_t count, enum layout layout) {
  const struct query_output *output = &self->terms->query->outputs[index];
  struct built_column *column = &self->columns[index];
  size_t word = self->word_places[output->word][table->is_wide],
         rows = self->word_places[output->rows][table->is_wide],
         nulls = self->word_places[output->nulls][table->is_wide];
  ask_op op = table->schema->ops[output->word];
  int status = ASK_OK;
  for (size_t i = 0; i < count && !status; i++) {
    const int64_t *words = table_words(table, first + i);
    struct value value = word_as_value(words + word, op, table->is_wide);
    uint64_t present = (uint64_t)words[rows] - (uint64_t)words[nulls];
    if (output->kind == OUTPUT_PRESENT)
      value = value_of_integer((int64_t)present);
    else if (output->kind == OUTPUT_MEAN)
      value = present && value_form(value)
                  ? value_of_integer(ordered_of_double(value_to_double(value, present)))
                  : value_of_form(FORM_NULL);
    status = put(column, self->rows + i, value, layout);
  }
  return status;
}

/* ASK_ERROR_OVERFLOW is for a percentile that its histogram cannot tell. */
static int put_estimates(struct builder *self, size_t index, const struct table *table,
                         size_t first, size_t count) {
  const struct query_output *output = &self->terms->query->outputs[index];
  struct built_column *column = &self->columns[index];
  int status = ASK_OK;
  for (size_t i = 0; i < count && !status; i++) {
    struct value value =
        *(const struct value *)(table_words(table, first + i) + self->word_places[output->word][1]);
    double number;
    if (output->kind == OUTPUT_DISTINCT) {
      value = value_of_integer(distinct_estimate(value));
    } else if (value_form(value)) {
      if (!bucket_number(histogram_bucket_at(value, output->share), &number))
        return ASK_ERROR_OVERFLOW;
      value = value_of_integer(ordered_of_double(number));
    }
    status = put(column, self->rows + i, value, layout_of(column));
  }
  return status;
}

/* The commonest text: that of a narrow word, as it is. */
static int put_integer_texts(struct built_column *column, size_t row, const struct table *table,
                             size_t first, size_t count, size_t word) {
  if (!pages_reserve(&column->values, column->bytes + count * sizeof "-9223372036854775808"))
    return ASK_ERROR_MEMORY;
  char *bytes = column->values.at, *out = bytes + column->bytes;
  int32_t *ends = (int32_t *)column->offsets.at + row + 1;
  const int64_t *totals = table_words(table, first) + word;
  for (size_t i = 0, stride = table->entry_size / sizeof *totals; i < count; i++) {
    out = integer_text(out, totals[i * stride]);
    ends[i] = (int32_t)(out - bytes);
  }
  column->bytes = (size_t)(out - bytes);
  return ASK_OK;
}

static int add_aggregate(struct builder *self, size_t index, const struct table *table,
                         size_t first, size_t count) {
  const struct query_output *output = &self->terms->query->outputs[index];
  struct built_column *column = &self->columns[index];
  enum layout layout = layout_of(column);
  if (output->kind == OUTPUT_PERCENTILE || output->kind == OUTPUT_DISTINCT)
    return put_estimates(self, index, table, first, count);
  if (layout == LAYOUT_TEXT && !table->is_wide && output->kind == OUTPUT_WORD &&
      column->type.kind == KIND_INTEGER && !column->power_of_ten)
    return put_integer_texts(column, self->rows, table, first, count, output->word);
  return layout == LAYOUT_INT64  ? put_words(self, index, table, first, count, LAYOUT_INT64)
         : layout == LAYOUT_TEXT ? put_words(self, index, table, first, count, LAYOUT_TEXT)
                                 : put_words(self, index, table, first, count, layout);
}

int builder_add(struct builder *self, const struct table *table, size_t first, size_t count,
                struct failure *failure) {
  const struct query *query = self->terms->query;
  struct long_key keys[TABLE_BATCH];
  const struct table unaliased = *table;
  for (size_t i = 0; i < count; i++)
    keys[i] = table_key(&unaliased, first + i);
  for (size_t i = 0; self->terms->has_windows && i < count; i++)
    window_key_read(&keys[i], &(int64_t){0});
  for (size_t i = 0; i < query->output_count; i++) {
    int status = i < query->key_count ? add_key_column(self, &self->columns[i], keys, count)
                                      : add_aggregate(self, i, table, first, count);
    for (size_t row = 0; i + 1 == query->key_count && row < count && !status; row++)
      status = keys[row].size ? ASK_ERROR_OVERFLOW : ASK_OK;
    struct built_column *column = &self->columns[i];
    if (status == ASK_ERROR_MEMORY ||
        !pages_reserve(&column->values, column->bytes + ASK_STRING_PADDING))
      return fail_no_memory(failure);
    if (status && query->outputs[i].kind == OUTPUT_PERCENTILE)
      return fail(failure, status,
                  "overflow: the result's column \"%s\" cannot be given within 1%%, since a key's "
                  "values span more than %zu powers of ten, or 2^%d of them are alike",
                  text_show(query->outputs[i].name, strlen(query->outputs[i].name)).text,
                  schema_most_buckets(table->schema) / STEPS_A_DECADE, TALLY_COUNT_BITS);
    if (status)
      return fail(failure, status,
                  "the result's column \"%s\" has %s, but a sender has pushed what does not fit %s",
                  text_show(query->outputs[i].name, strlen(query->outputs[i].name)).text,
                  kind_name(column->type.kind),
                  kind_has_unit(column->type.kind) ? "the finest of their units" : "them");
  }
  self->rows += count;
  return ASK_OK;
}
