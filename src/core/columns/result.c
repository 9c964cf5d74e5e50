#include "core/columns/result.h"

#include "core/base/text.h"
#include "core/columns/convert.h"
#include "core/columns/key_codec.h"

#include <stdio.h>

/* A word's terms are these, above its type's kind and scale. */
enum { TERM_IS_CHECKED = 1 << 24, TERM_REFUSES_NULL = 1 << 25 };

static bool gives_int64(const struct result_terms *terms) {
  return !terms->query->is_table && terms->value_type == ASK_VALUE_INT64;
}

void result_terms_init(struct result_terms *terms, const struct query *query,
                       const struct schema *schema, ask_value_type value_type, unsigned decimals) {
  *terms = (struct result_terms){query, schema, value_type, .decimals = decimals};
  result_forget_types(terms);
}

void result_forget_types(struct result_terms *terms) {
  terms->types = (struct column_types){0};
  if (gives_int64(terms))
    terms->types.of[1].kind = KIND_INTEGER;
}

static struct column_type type_of_word(const struct result_terms *terms, size_t word) {
  ask_op op = terms->schema->ops[word];
  if (op == ASK_OP_COUNT || gives_int64(terms))
    return (struct column_type){.kind = KIND_INTEGER};
  struct column_type type = terms->types.of[terms->query->word_inputs[word]];
  bool is_integer = type.kind == KIND_NULL ? !terms->query->is_table || op == ASK_OP_SUM
                                           : type.kind == KIND_BOOL && op == ASK_OP_SUM;
  type = is_integer ? (struct column_type){.kind = KIND_INTEGER} : type;
  if (op == ASK_OP_SUM && terms->value_type == ASK_VALUE_WIDE_SUMS && type.kind <= KIND_UNSIGNED)
    type.kind = KIND_DECIMAL;
  return type;
}

struct column_type result_type(const struct result_terms *terms, size_t index) {
  const struct query_output *output = &terms->query->outputs[index];
  if (output->kind == OUTPUT_WORD)
    return type_of_word(terms, output->word);
  if (output->kind == OUTPUT_MEAN || output->kind == OUTPUT_PERCENTILE)
    return (struct column_type){.kind = KIND_FLOAT};
  if (output->kind != OUTPUT_KEY)
    return (struct column_type){.kind = KIND_INTEGER};
  struct column_type type = terms->types.of[index];
  type.kind = type.kind || terms->query->is_table ? type.kind : KIND_BINARY;
  return type;
}

static bool accepts(struct value total, uint32_t terms) {
  struct column_type type = {(uint8_t)(terms >> 16), (uint16_t)terms};
  if (!value_form(total))
    return !(terms & TERM_REFUSES_NULL);
  return value_to_integer(total, type, &(int128){0});
}

/* The result's column that shows the word as it is, or NULL. */
static const struct query_output *output_of_word(const struct query *query, size_t word) {
  for (size_t i = 0; i < query->output_count; i++)
    if (query->outputs[i].kind == OUTPUT_WORD &&
        (query->outputs[i].word == word || !query->is_table))
      return &query->outputs[i];
  return NULL;
}

void result_check(const struct result_terms *terms, struct total_check *check) {
  *check = (struct total_check){0};
  for (size_t word = 0; terms->value_type != ASK_VALUE_TEXT && word < terms->schema->words;
       word++) {
    struct column_type type = type_of_word(terms, word);
    if (terms->schema->ops[word] == ASK_OP_COUNT || !output_of_word(terms->query, word) ||
        type.kind == KIND_FLOAT || type.kind >= KIND_STRING)
      continue;
    check->accepts = accepts;
    check->terms[word] = TERM_IS_CHECKED | (gives_int64(terms) ? TERM_REFUSES_NULL : 0) |
                         (uint32_t)type.kind << 16 | type.scale;
  }
}

static struct shown show_key(const struct result_terms *terms, const struct misfit *misfit) {
  uint8_t bytes[sizeof misfit->key + BLOCK_SLACK] = {0};
  struct long_key key = {memcpy(bytes, misfit->key, misfit->key_size), misfit->key_size};
  char text[sizeof(struct shown) + VALUE_TEXT_ROOM + 2], *end = text;
  for (size_t i = 0; i < terms->query->key_count && end < text + sizeof(struct shown); i++) {
    struct column_type type = result_type(terms, i);
    struct value field;
    struct limbs room;
    end = stpcpy(end, i ? ", " : "");
    if (!key_read_field(&key, field_coding_of(terms->query, type.kind), type.kind == KIND_UNSIGNED,
                        &field, &room))
      field = value_of_bytes(key.bytes, key.size);
    if (value_form(field) == FORM_BYTES && type.kind != KIND_UUID)
      end = mempcpy(end, field.bytes, field.size);
    else
      end = value_form(field) ? value_text(end, field, type) : stpcpy(end, "null");
  }
  return text_show(text, (size_t)(end - text));
}

void result_refuse_misfit(const struct result_terms *terms, const struct misfit *misfit,
                          struct failure *failure, struct failure *for_others) {
  struct column_type type = type_of_word(terms, misfit->word);
  const char *name = output_of_word(terms->query, misfit->word)->name;
  char total[sizeof(struct shown) + 16] = "total", problem[128];
  if (terms->query->is_table)
    snprintf(total, sizeof total, "%s", text_show(name, strlen(name)).text);
  else if (terms->schema->words > 1)
    snprintf(total, sizeof total, "total in column %zu", misfit->word);
  if (misfit->is_null)
    snprintf(problem, sizeof problem, "is null, which int64 cannot hold");
  else if (type.kind == KIND_DECIMAL)
    snprintf(problem, sizeof problem, "does not fit 38 digits with %u places", type.scale);
  else
    snprintf(problem, sizeof problem, "%s%s",
             type.kind == KIND_UNSIGNED  ? "does not fit uint64"
             : type.kind == KIND_INTEGER ? "does not fit int64"
                                         : "does not fit its unit of time",
             gives_int64(terms) && terms->types.of[1].scale
                 ? ", and some values have decimal places"
             : type.kind <= KIND_UNSIGNED && !gives_int64(terms) ? "; push the column as decimals"
                                                                 : "");
  fail(failure, ASK_ERROR_OVERFLOW, "overflow: the %s of key \"%s\" %s", total,
       show_key(terms, misfit).text, problem);
  fail(for_others, ASK_ERROR_OVERFLOW, "a %s %s; the receiver's own error names the key", total,
       problem);
}
