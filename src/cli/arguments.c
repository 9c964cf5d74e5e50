#include "cli/arguments.h"

#include "cli/format.h"
#include "cli/number.h"
#include "cli/options.h"
#include "cli/records/columns.h"
#include "cli/system.h"

#include <ctype.h>
#include <getopt.h>
#include <stdlib.h>
#include <string.h>

/* getopt_long() returns an option's place in the table plus this, clear of any character. */
enum { FIRST_OPTION = 256 };

static bool list_add(struct list *list, const char *item, struct failure *failure) {
  const char **items = reallocarray(list->items, list->count + 1, sizeof *items);
  if (!items)
    return FAIL(failure, "out of memory");
  items[list->count++] = item;
  list->items = items;
  return true;
}

static bool parse_list(const struct option_spec *option, char *text, struct list *list,
                       struct failure *failure) {
  for (const char *item; (item = strsep(&text, ","));) {
    if (!*item)
      return FAIL(failure, "--%s has an empty %s", option->name, option->argument);
    if (!list_add(list, item, failure))
      return false;
  }
  return true;
}

static bool parse_number(const struct option_spec *option, const char *text, uint64_t *field,
                         struct failure *failure) {
  static const char units[] = "KMGT";
  size_t size = strlen(text);
  unsigned shift = 0;
  const char *unit = strchr(units, toupper((unsigned char)text[size - 1]));
  if (option->kind == OPTION_BYTES && unit) {
    shift = 10 * (unsigned)(unit - units + 1);
    size--;
  }
  bool is_time = option->kind == OPTION_SECONDS;
  ask_number number;
  if (strspn(text, is_time ? "0123456789." : "0123456789") == size &&
      number_read((const uint8_t *)text, size, (struct number_style){0}, &number) == NUMBER_OK &&
      number_shift(&number, is_time ? 3 : 0) && number_is_int64(&number) &&
      number.low >= option->lowest && number.low <= option->highest >> shift) {
    *field = number.low << shift;
    return true;
  }
  if (option->kind == OPTION_COUNT)
    return FAIL(failure, "--%s takes a whole number from %llu to %llu, not \"%s\"", option->name,
                (unsigned long long)option->lowest, (unsigned long long)option->highest, text);
  return FAIL(failure, "--%s takes %s, not \"%s\"", option->name,
              option->kind == OPTION_BYTES ? "a size such as 65536, 512M or 4G"
                                           : "seconds such as 30 or 0.5, up to 49 days",
              text);
}

/* To the library 0 means its default, so the shortest is a millisecond. */
static bool parse_duration(const struct option_spec *option, const char *text, uint64_t *field,
                           struct failure *failure) {
  static const struct {
    const char *name;
    uint64_t ms;
  } units[] = {{"ms", 1}, {"", 1000}, {"s", 1000}, {"m", 60000}, {"h", 3600000}, {"d", 86400000}};
  size_t size = strspn(text, "0123456789.");
  ask_number number;
  bool is_number =
      number_read((const uint8_t *)text, size, (struct number_style){0}, &number) == NUMBER_OK &&
      number_shift(&number, 3) && number_is_int64(&number) && number.low / 1000 <= option->highest;
  for (size_t i = 0; is_number && i < sizeof units / sizeof *units; i++) {
    unsigned __int128 microseconds = (unsigned __int128)number.low * units[i].ms;
    *field = microseconds ? (uint64_t)(microseconds / 1000) : 1;
    if (strcmp(text + size, units[i].name) == 0 && microseconds % 1000 == 0 &&
        microseconds >= option->lowest && microseconds / 1000 <= option->highest)
      return true;
  }
  return FAIL(failure, "--%s takes a time such as 500ms, 10s, 5m, 1h or 1d, up to 49d, not \"%s\"",
              option->name, text);
}

static bool parse_choice(const struct option_spec *option, const char *text, uint64_t *field,
                         struct failure *failure) {
  *field = 1;
  for (const char *name = option->argument; *name; ++*field) {
    size_t size = strcspn(name, "|");
    if (strlen(text) == size && strncasecmp(name, text, size) == 0)
      return true;
    name += size + (name[size] == '|');
  }
  return FAIL(failure, "--%s takes %s, not \"%s\"", option->name, option->argument, text);
}

static bool parse_delimiter(const char *text, uint64_t *field, struct failure *failure) {
  if (strcmp(text, "tab") == 0 || strcmp(text, "\\t") == 0)
    text = "\t";
  if (text[1] || strchr("\"\r\n", text[0]))
    return FAIL(failure, "--delimiter takes one byte other than a quote, or tab, not \"%s\"", text);
  *field = (uint8_t)text[0];
  return true;
}

static bool apply_option(struct settings *settings, const struct option_spec *option, char *text,
                         struct failure *failure) {
  void *field = (char *)settings + option->offset;
  if (option->kind == OPTION_FLAG)
    return *(bool *)field = true;
  /* The library takes an empty switch address as "none elsewhere, whatever ASK_SWITCH says". */
  if (!*text && field != &settings->switch_address && field != &settings->via)
    return FAIL(failure, "--%s needs a value: %s", option->name, option->argument);
  switch (option->kind) {
  case OPTION_TEXT:
    *(const char **)field = text;
    return true;
  case OPTION_LIST:
    /* Only a file's header tells whether a comma is part of a column's name. */
    return field == &settings->keys || field == &settings->aggregates || field == &settings->types
               ? list_add(field, text, failure)
               : parse_list(option, text, field, failure);
  case OPTION_CHOICE:
    return parse_choice(option, text, field, failure);
  case OPTION_DURATION:
    return parse_duration(option, text, field, failure);
  case OPTION_DELIMITER:
    return parse_delimiter(text, field, failure);
  default:
    return parse_number(option, text, field, failure);
  }
}

/* Lists the other commands' options too, after this one's, so that those get their own message. */
static void list_long_options(struct option *list, unsigned command) {
  for (int foreign = 0; foreign < 2; foreign++)
    for (int i = 0; option_table[i].name; i++)
      if (((option_table[i].commands & command) == 0) == foreign)
        *list++ = (struct option){option_table[i].name,
                                  option_table[i].argument ? required_argument : no_argument, NULL,
                                  FIRST_OPTION + i};
  *list = (struct option){0};
}

static bool refuse_argument(const struct command *command, int found, const char *argument,
                            struct failure *failure) {
  if (optopt >= FIRST_OPTION) {
    const struct option_spec *option = &option_table[optopt - FIRST_OPTION];
    return found == ':' ? FAIL(failure, "--%s needs a value: %s", option->name, option->argument)
                        : FAIL(failure, "--%s takes no value", option->name);
  }
  char letter[] = {'-', (char)optopt, '\0'};
  return FAIL(failure, "unknown option %s; see `ask %s --help`", optopt ? letter : argument,
              command->name);
}

/* getopt takes any unique prefix, which a later option could make ambiguous. */
static bool is_abbreviated(const struct option_spec *option, char **arguments) {
  const char *word = arguments[optind - 1 - (optarg == arguments[optind - 1])];
  return strcspn(word + 2, "=") != strlen(option->name);
}

static bool read_options(struct settings *settings, int count, char **arguments, bool *given,
                         struct failure *failure) {
  const struct command *command = settings->command;
  struct option long_options[MAX_OPTIONS];
  list_long_options(long_options, command->bit);
  optind = opterr = 0;
  for (int found; (found = getopt_long(count, arguments, ":h", long_options, NULL)) != -1;) {
    if (found == 'h') {
      settings->help = true;
      continue;
    }
    if (found < FIRST_OPTION)
      return refuse_argument(command, found, arguments[optind - 1], failure);
    const struct option_spec *option = &option_table[found - FIRST_OPTION];
    if (!(option->commands & command->bit))
      return FAIL(failure, "--%s is not an option of `ask %s`", option->name, command->name);
    if (is_abbreviated(option, arguments))
      return FAIL(failure, "options cannot be shortened; did you mean --%s?", option->name);
    if (given[found - FIRST_OPTION] && option->kind != OPTION_FLAG && option->kind != OPTION_LIST)
      return FAIL(failure, "--%s is given twice, but takes one value", option->name);
    given[found - FIRST_OPTION] = true;
    if (!apply_option(settings, option, optarg, failure))
      return false;
  }
  for (int i = optind; i < count; i++) {
    if (settings->files.count == command->max_files)
      return FAIL(failure, "unexpected argument \"%s\"; see `ask %s --help`", arguments[i],
                  command->name);
    if (!list_add(&settings->files, arguments[i], failure))
      return false;
  }
  return true;
}

/* Fills in what one option implies for another, and refuses those that contradict each other. */
static bool reconcile(struct settings *settings, struct failure *failure) {
  unsigned command = settings->command->bit;
  if (settings->threads == 0 && command != FOR_SWITCH)
    settings->threads = core_count();
  if (settings->delimiter && !settings->format)
    settings->format = FORMAT_CSV;
  if (settings->delimiter && settings->format != FORMAT_CSV &&
      settings->output_format != FORMAT_CSV)
    return FAIL(failure, "--delimiter is for CSV, and neither the input nor the output is CSV");
  if (settings->aggregates.count && (settings->op || settings->value || settings->words))
    return FAIL(failure,
                "--agg names the aggregates, so it does not go with --op, --value or --words");
  if (!settings->aggregates.count &&
      (settings->types.count || (settings->keys.count && command == FOR_RECV)))
    return FAIL(failure, "%s needs --agg here", settings->types.count ? "--type" : "--key");
  if (settings->output && compression_by_name(settings->output))
    return FAIL(failure, "--output does not compress; pipe the result through gzip or zstd");
  if (settings->words && (settings->format || settings->header || settings->skip ||
                          settings->keys.count || settings->value || settings->decimals))
    return FAIL(failure, "--words reads plain text, so it does not go with --format, --delimiter, "
                         "--header, --skip, --key, --value or --decimals");
  if (settings->header && settings->no_header)
    return FAIL(failure, "--header and --no-header contradict each other");
  if (settings->escape_formulas && settings->no_escape_formulas)
    return FAIL(failure, "--escape-formulas and --no-escape-formulas contradict each other");
  if (!settings->window_ms && command != FOR_SEND &&
      (settings->time || settings->lateness_ms || settings->state_dir))
    return FAIL(failure, "--time, --lateness and --state-dir need --window");
  if (!settings->metrics_cert != !settings->metrics_key)
    return FAIL(failure, "--metrics-cert and --metrics-key need each other");
  if (!settings->metrics && (settings->metrics_cert || settings->metrics_token_file))
    return FAIL(failure, "--metrics-cert, --metrics-key and --metrics-token-file need --metrics");
  settings->words |= command == FOR_WORDCOUNT;
  settings->header |= settings->value && columns_need_header(settings->value);
  for (size_t i = 0; i < settings->keys.count; i++)
    settings->header |= columns_need_header(settings->keys.items[i]);
  if (settings->files.count == 0 && settings->command->max_files == SIZE_MAX)
    return list_add(&settings->files, "-", failure);
  return true;
}

static bool reconcile_allreduce(struct settings *settings, struct failure *failure) {
  if (settings->files.count != 2)
    return FAIL(failure, "`ask allreduce` needs two files: IN and OUT");
  settings->output = settings->files.items[--settings->files.count];
  if (settings->kernel ? settings->type || settings->reduction || !settings->element_size
                       : !settings->type || settings->element_size)
    return FAIL(failure, "`ask allreduce` needs either --type, or --kernel with --element-size");
  if (settings->root && settings->switch_address)
    return FAIL(failure, "the ranks meet either at --root or at --switch");
  if (settings->ranks > 1 && !settings->root && !settings_switch(settings))
    return FAIL(failure,
                "the ranks need a place to meet: give --root or --switch, or set ASK_SWITCH");
  return true;
}

bool settings_parse(struct settings *settings, const struct command *command, int count,
                    char **arguments, struct failure *failure) {
  *settings = (struct settings){.command = command,
                                .rank = NOT_GIVEN,
                                .top = NOT_GIVEN,
                                .grace_ms = 60000,
                                .metrics_series = 10000,
                                .interval_ms = 1000};
  bool given[MAX_OPTIONS] = {false};
  if (!read_options(settings, count, arguments, given, failure))
    return false;
  if (settings->help || settings->version)
    return true;
  for (size_t i = 0; option_table[i].name; i++)
    if ((option_table[i].required_by & command->bit) && !given[i])
      return FAIL(failure, "`ask %s` needs --%s %s", command->name, option_table[i].name,
                  option_table[i].argument);
  if (command->bit == FOR_TOP && !settings_switch(settings))
    return FAIL(failure, "`ask top` needs --switch HOST:PORT, or ASK_SWITCH");
  return command->bit == FOR_ALLREDUCE ? reconcile_allreduce(settings, failure)
                                       : reconcile(settings, failure);
}

void settings_free(struct settings *settings) {
  free(settings->files.items);
  free(settings->to.items);
  free(settings->keys.items);
  free(settings->aggregates.items);
  free(settings->types.items);
  free(settings->interfaces.items);
}
