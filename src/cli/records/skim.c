/* The line feed stops every loop here, so none looks at a size. A function that returns a place
 * in the line returns NULL to give up. */
#include "cli/records/skim.h"

#include "cli/records/digits.h"

#ifdef __SSE2__
#include <emmintrin.h>
#endif

#define INLINE static inline __attribute__((always_inline))
#define RARELY(condition) __builtin_expect(!!(condition), 0)

/* ---- Strings ------------------------------------------------------------------------------ */

/* The next quote, backslash, control byte or byte beyond ASCII. */
INLINE const uint8_t *find_special(const uint8_t *at) {
  typedef int8_t block __attribute__((vector_size(16)));
  for (;; at += sizeof(block)) {
    block bytes;
    memcpy(&bytes, at, sizeof bytes);
    block special = (bytes == '"') | (bytes == '\\') | (bytes < ' ');
#ifdef __SSE2__
    int mask = _mm_movemask_epi8((__m128i)special);
    if (mask)
      return at + __builtin_ctz((unsigned)mask);
#else
    uint64_t halves[2];
    memcpy(halves, &special, sizeof halves);
    if (halves[0])
      return at + __builtin_ctzll(le64toh(halves[0])) / 8;
    if (halves[1])
      return at + 8 + __builtin_ctzll(le64toh(halves[1])) / 8;
#endif
  }
}

/* Negative unless there are four hex digits. */
static int32_t read_hex(const uint8_t *at) {
  int32_t code = 0;
  for (int i = 0; i < 4; i++) {
    unsigned digit = at[i] - (unsigned)'0', letter = (at[i] | 0x20U) - 'a';
    if (digit > 9 && letter > 5)
      return -1;
    code = 16 * code + (int32_t)(digit > 9 ? letter + 10 : digit);
  }
  return code;
}

/* From its backslash. */
INLINE const uint8_t *read_escape(const uint8_t *at, int32_t *code) {
  static const uint8_t meanings[256] = {['"'] = '"',  ['\\'] = '\\', ['/'] = '/',  ['b'] = '\b',
                                        ['f'] = '\f', ['n'] = '\n',  ['r'] = '\r', ['t'] = '\t'};
  if ((*code = meanings[at[1]]))
    return at + 2;
  if (at[1] != 'u' || (*code = read_hex(at + 2)) < 0)
    return NULL;
  if (*code < 0xD800 || *code > 0xDFFF)
    return at + 6;
  int32_t low = *code < 0xDC00 && at[6] == '\\' && at[7] == 'u' ? read_hex(at + 8) : -1;
  *code = 0x10000 + (*code - 0xD800) * 0x400 + low - 0xDC00;
  return low >= 0xDC00 && low <= 0xDFFF ? at + 12 : NULL;
}

/* A run of characters of several bytes. Like the full parser, it checks only their shape. */
static const uint8_t *pass_wide_characters(const uint8_t *at) {
  do {
    if (*at < 0xC0 || *at > 0xF7)
      return NULL;
    const uint8_t *end = at + 2 + (*at >= 0xE0) + (*at >= 0xF0);
    while (++at < end)
      if ((*at & 0xC0) != 0x80)
        return NULL;
  } while (*at >= 0x80);
  return at;
}

/* From its opening quote to past its closing one. */
INLINE const uint8_t *read_string(const uint8_t *at, struct field *text, bool *has_escapes) {
  text->bytes = ++at;
  *has_escapes = false;
  while (RARELY(*(at = find_special(at)) != '"')) {
    int32_t code;
    *has_escapes |= *at == '\\';
    if (!(at = *at == '\\' ? read_escape(at, &code) : pass_wide_characters(at)))
      return NULL;
  }
  text->size = (size_t)(at - text->bytes);
  return at + 1;
}

static uint8_t *write_utf8(uint8_t *out, int32_t code) {
  static const uint8_t leads[] = {0, 0xC0, 0xE0, 0xF0};
  int more = (code >= 0x80) + (code >= 0x800) + (code >= 0x10000);
  *out++ = (uint8_t)(leads[more] | code >> 6 * more);
  while (more--)
    *out++ = (uint8_t)(0x80 | (code >> 6 * more & 0x3F));
  return out;
}

/* Of a string that has been read. It gets no longer, so a line's strings fit the row. */
static struct field unescape(struct field text, struct row *row) {
  uint8_t *first = row->unquoted + row->unquoted_size, *out = first;
  for (const uint8_t *at = text.bytes; at && at < text.bytes + text.size;) {
    int32_t code;
    if (*at != '\\')
      *out++ = *at++;
    else if ((at = read_escape(at, &code)))
      out = write_utf8(out, code);
  }
  row->unquoted_size += (size_t)(out - first);
  return (struct field){first, (size_t)(out - first)};
}

/* ---- Other values ------------------------------------------------------------------------- */

INLINE const uint8_t *pass_spaces(const uint8_t *at) {
  while (RARELY(*at <= ' ') && (*at == ' ' || *at == '\t' || *at == '\r'))
    at++;
  return at;
}

/* One or more. */
INLINE const uint8_t *pass_digits(const uint8_t *first) {
  const uint8_t *at = first;
  uint64_t others;
  while (!(others = find_non_digits(load_text(at) ^ EACH_BYTE * '0')))
    at += 8;
  at += __builtin_ctzll(others) / 8;
  return at > first ? at : NULL;
}

INLINE const uint8_t *pass_number(const uint8_t *at) {
  const uint8_t *first = at + (*at == '-');
  if (!(at = pass_digits(first)) || ((*first == '0') & (at > first + 1)))
    return NULL;
  if (*at == '.' && !(at = pass_digits(at + 1)))
    return NULL;
  return (*at | 0x20) == 'e' ? pass_digits(at + 1 + (at[1] == '+' || at[1] == '-')) : at;
}

INLINE const uint8_t *read_scalar(const uint8_t *at, struct field *text, bool *has_escapes) {
  if (*at == '"')
    return read_string(at, text, has_escapes);
  *has_escapes = false;
  if (memcmp(at, "null", 4) == 0) {
    *text = (struct field){0};
    return at + 4;
  }
  const uint8_t *end = *at <= '9'                    ? pass_number(at)
                       : memcmp(at, "true", 4) == 0  ? at + 4
                       : memcmp(at, "false", 5) == 0 ? at + 5
                                                     : NULL;
  *text = (struct field){at, end ? (size_t)(end - at) : 0};
  return end;
}

/* ---- Names -------------------------------------------------------------------------------- */

/* An object or an array that is open. */
struct level {
  uint64_t fields; /* Those whose names begin with its path. */
  size_t path_size;
  uint8_t closer;
};

INLINE uint8_t ending_of(size_t path_size, struct field name) {
  size_t size = path_size + name.size;
  return (uint8_t)(37 * size + (name.size ? name.bytes[name.size - 1] : size ? '.' : 0));
}

void skimmer_want(struct skimmer *self, struct field name, bool may_be_nested) {
  uint64_t bit = UINT64_C(1) << self->count;
  self->names[self->count++] = name;
  self->all |= bit;
  self->may_be_nested |= may_be_nested ? bit : 0;
  self->by_ending[ending_of(0, name)] |= bit;
}

/* A call to memcmp() would cost more than these few bytes, and spill the caller's registers. */
INLINE bool is_same(const uint8_t *one, const uint8_t *other, size_t size) {
  uint32_t differences = 0;
  if (size < sizeof differences)
    return !size || ((one[0] == other[0]) & (one[size / 2] == other[size / 2]) &
                     (one[size - 1] == other[size - 1]));
  for (size_t at = 0; at + sizeof differences < size; at += sizeof differences)
    differences |= memcmp(one + at, other + at, sizeof differences) != 0;
  size -= sizeof differences;
  return !differences && memcmp(one + size, other + size, sizeof differences) == 0;
}

/* The fields that are this member, or else those that lie within it. */
INLINE uint64_t match(const struct skimmer *self, const struct level *level, struct field name,
                      bool are_within) {
  size_t size = level->path_size + name.size;
  uint64_t fields = level->fields, matches = 0;
  fields &= are_within ? UINT64_MAX : self->by_ending[ending_of(level->path_size, name)];
  for (; fields; fields &= fields - 1) {
    struct field wanted = self->names[__builtin_ctzll(fields)];
    if ((are_within ? wanted.size > size && wanted.bytes[size] == '.' : wanted.size == size) &&
        is_same(wanted.bytes + level->path_size, name.bytes, name.size))
      matches |= fields & -fields;
  }
  return matches;
}

/* With its colon. */
INLINE const uint8_t *read_name(const uint8_t *at, struct field *name, struct row *row) {
  bool has_escapes;
  if (*at != '"' || !(at = read_string(at, name, &has_escapes)) || *(at = pass_spaces(at)) != ':')
    return NULL;
  if (RARELY(has_escapes))
    *name = unescape(*name, row);
  return pass_spaces(at + 1);
}

/* ---- Lines -------------------------------------------------------------------------------- */

INLINE void set_fields(struct row *row, uint64_t fields, struct field text) {
  for (; fields; fields &= fields - 1)
    row->fields[__builtin_ctzll(fields)] = text;
}

bool skim(const struct skimmer *self, const uint8_t *line, struct row *row, uint64_t *found) {
  struct level outer[MAX_JSON_DEPTH - 1], level = {self->all, 0, '}'};
  size_t depth = 0;
  uint64_t seen = 0;
  const uint8_t *at = pass_spaces(line);
  if (*at != '{')
    return false;
  row->unquoted_size = 0;
  for (at = pass_spaces(at + 1);;) {
    struct field name = {at, 0}, text;
    if (level.closer == '}' && !(at = read_name(at, &name, row)))
      return false;
    uint64_t fields = match(self, &level, name, false);
    if (fields & seen)
      return false;
    seen |= fields;
    if (*at == '{' || *at == '[') {
      if (fields & ~self->may_be_nested || depth == MAX_JSON_DEPTH - 1)
        return false;
      set_fields(row, fields, (struct field){at, 1});
      outer[depth++] = level;
      level = *at == '[' ? (struct level){.closer = ']'}
                         : (struct level){match(self, &level, name, true),
                                          level.path_size + name.size + 1, '}'};
      if (*(at = pass_spaces(at + 1)) != level.closer)
        continue;
    } else {
      bool has_escapes;
      if (!(at = read_scalar(at, &text, &has_escapes)))
        return false;
      set_fields(row, fields, RARELY(has_escapes) && fields ? unescape(text, row) : text);
      at = pass_spaces(at);
    }
    for (; *at == level.closer; level = outer[--depth]) {
      at = pass_spaces(at + 1);
      *found = seen;
      if (!depth)
        return *at == '\n';
    }
    if (*at != ',')
      return false;
    at = pass_spaces(at + 1);
  }
}
