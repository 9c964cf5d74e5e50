#include "api/settings.h"

#include "api/key_file.h"
#include "core/switch/controller.h"
#include "io/sockets/resolve.h"
#include "io/system/memory_size.h"

#include <locale.h>
#include <stdio.h>
#include <stdlib.h>

#define DEFAULT_SENDER_MEMORY (104 * MIB) /* For the combiner and the replay log together. */
#define QUEUE_A_SHARD (2 * MIB)
#define LARGEST_ROUND (64 * MIB)
#define DEFAULT_COMBINER_MEMORY (40 * MIB)
/* Ten years is as good as never, and no sum of such times overflows. */
#define LONGEST_WAIT_MS (UINT64_C(3650) * 24 * 3600 * 1000)
enum { LARGEST_STRUCT = 4096, DEFAULT_LATENESS_MS = 5000 };
/* The blocks that senders keep must suit the receiver's next process, whatever its cores. */
enum { SHARDS_OF_A_STREAM = 4 };

static const char *const switches[] = {"1", "0", NULL};

int check_unset(const void *bytes, size_t size, const char *type, struct failure *failure) {
  for (size_t at = 0; at < size; at++)
    if (((const uint8_t *)bytes)[at])
      return fail(failure, ASK_ERROR_USAGE, "%s sets a field that libask %s does not have", type,
                  ASK_VERSION);
  return ASK_OK;
}

int sized_read(void *known, size_t known_size, const void *given, const char *type,
               struct failure *failure) {
  memset(known, 0, known_size);
  if (!given)
    return ASK_OK;
  size_t size = *(const size_t *)given;
  if (size < sizeof size || size > LARGEST_STRUCT)
    return fail(failure, ASK_ERROR_USAGE, "%s.size must be sizeof(%s)", type, type);
  if (size > known_size &&
      check_unset((const uint8_t *)given + known_size, size - known_size, type, failure))
    return failure->status;
  memcpy(known, given, MIN(size, known_size));
  return ASK_OK;
}

bool sized_write(void *given, const void *known, size_t known_size) {
  size_t size = given ? *(size_t *)given : 0;
  if (size < sizeof size || size > LARGEST_STRUCT)
    return false;
  memset(given, 0, size);
  memcpy(given, known, MIN(size, known_size));
  *(size_t *)given = size;
  return true;
}

const char *setting(const char *option, const char *variable) {
  const char *value = secure_getenv(variable);
  return option ? option : value && *value ? value : NULL;
}

/* The position of the value among the words, from 1; 0 where it is unset or wrong. */
static int choice(const char *option, const char *variable, const char *const *words,
                  const char *allowed, struct failure *failure) {
  const char *value = setting(option, variable);
  for (int i = 0; value && words[i]; i++)
    if (strcmp(value, words[i]) == 0)
      return i + 1;
  if (value)
    fail(failure, ASK_ERROR_USAGE, "%s is \"%s\", and must be %s", variable, value, allowed);
  return 0;
}

void check_range(const char *what, uint64_t value, uint64_t end, struct failure *failure) {
  if (value >= end)
    fail(failure, ASK_ERROR_USAGE, "%s is %ju, and must be at most %ju", what, (uintmax_t)value,
         (uintmax_t)end - 1);
}

int context_settings_read(struct context_settings *settings, const ask_context_options *options,
                          struct failure *failure) {
  static const char *const levels[] = {"error", "warn", "info", "debug", NULL};
  *settings = (struct context_settings){.backend = setting(options->backend, "ASK_BACKEND"),
                                        .device = setting(options->device, "ASK_DEVICE"),
                                        .kernels = setting(options->kernels, "ASK_KERNELS"),
                                        .log_level = options->log_level};
  check_range("the log level", options->log_level, ASK_LOG_DEBUG + 1, failure);
  if (settings->backend && strcmp(settings->backend, "auto") == 0)
    settings->backend = NULL;
  if (settings->device && !*settings->device)
    settings->device = NULL;
  if (!settings->log_level)
    settings->log_level = choice(NULL, "ASK_LOG", levels, "error, warn, info or debug", failure);
  if (!settings->log_level)
    settings->log_level = ASK_LOG_WARN;
  settings->insecure = read_flag(options->insecure, "ASK_INSECURE", failure);

  const char *simd = setting(options->simd, "ASK_SIMD");
  if (!(settings->loader = key_loader_find(simd)))
    fail(failure, ASK_ERROR_USAGE,
         "ASK_SIMD is \"%s\", and must be portable, avx2 or avx512, up to this CPU's %s", simd,
         key_loader_find(NULL)->name);

  const char *key_file = setting(options->key_file, "ASK_KEY_FILE");
  if (options->secret)
    secret_take(&settings->secret, options->secret, options->secret_size, "the secret", failure);
  else if (key_file && *key_file)
    key_file_read(&settings->secret, key_file, failure);
  return failure->status;
}

static size_t count_listed(const char *list) {
  size_t count = 1;
  for (; *list; list++)
    count += *list == ',';
  return count;
}

int interfaces_read(struct name_list *list, struct failure *failure) {
  const char *text = setting(NULL, "ASK_INTERFACE");
  if (!text)
    return ASK_OK;
  size_t count = count_listed(text), size = strlen(text) + 1;
  if (!(list->names = malloc(count * sizeof *list->names + size)))
    return fail_no_memory(failure);
  for (char *rest = memcpy(list->names + count, text, size); rest;) {
    char *words = strsep(&rest, ","), *after;
    if (!(list->names[list->count++] = strtok_r(words, " ", &after)) || strtok_r(NULL, " ", &after))
      return fail(failure, ASK_ERROR_USAGE,
                  "ASK_INTERFACE is \"%s\", and must be names with commas between", text);
  }
  return ASK_OK;
}

uint64_t time_of(uint64_t milliseconds) {
  return MIN(milliseconds, LONGEST_WAIT_MS) * MILLISECOND;
}

bool read_flag(bool option, const char *variable, struct failure *failure) {
  return option || choice(NULL, variable, switches, "0 or 1", failure) == ASK_ON;
}

uint64_t read_timeout(uint64_t option_ms, struct failure *failure) {
  const char *text = setting(NULL, "ASK_TIMEOUT");
  if (option_ms || !text)
    return option_ms ? time_of(option_ms) : DEFAULT_TIMEOUT;
  /* The program's own locale may have a decimal comma. */
  locale_t plain = newlocale(LC_ALL_MASK, "C", NULL);
  char *end;
  double milliseconds = strtod_l(text, &end, plain) * 1000;
  freelocale(plain);
  if (!*end && milliseconds >= 1)
    return time_of((uint64_t)MIN(milliseconds + 0.5, (double)LONGEST_WAIT_MS));
  fail(failure, ASK_ERROR_USAGE, "ASK_TIMEOUT is \"%s\", and must be seconds, 0.001 or more", text);
  return 0;
}

int check_cells(uint64_t cells, const char *what, struct failure *failure) {
  if (is_power_of_two(cells) && cells <= MAX_CELLS)
    return ASK_OK;
  return fail(failure, ASK_ERROR_USAGE, "%s is %ju, and must be a power of two, at most %d", what,
              (uintmax_t)cells, MAX_CELLS);
}

void copy_name(char out[NAME_SIZE], const char *name, const char *what, struct failure *failure) {
  check_range(what, strlen(name), NAME_SIZE, failure);
  snprintf(out, NAME_SIZE, "%s", name);
}

static void read_schema(struct schema *schema, const ask_task_options *options,
                        struct failure *failure) {
  check_range("the number of columns", options->columns, ASK_MAX_COLUMNS + 1, failure);
  if (options->column_ops && options->op)
    fail(failure, ASK_ERROR_USAGE, "both op and column_ops are set");
  schema->words = (uint8_t)MIN(MAX(options->columns, 1), ASK_MAX_COLUMNS);
  for (size_t i = 0; i < schema->words && !failure->status; i++) {
    ask_op op = options->column_ops ? options->column_ops[i] : options->op;
    check_range("the operator", op, ASK_OP_MAX + 1, failure);
    schema->ops[i] = (uint8_t)op;
  }
}

static void read_identity(struct task_identity *task, const ask_task_options *options,
                          struct failure *failure) {
  copy_name(task->name, options->name ? options->name : "default", "the size of the task's name",
            failure);
  const char *run = setting(options->run, "ASK_RUN");
  copy_name(task->run, run ? run : "", "the size of the run's id", failure);
  uint32_t listed = options->to ? (uint32_t)MIN(count_listed(options->to), UINT32_MAX) : 0;
  task->partitions = options->partitions ? options->partitions : MAX(listed, 1);
  task->partition = options->partition;
  if (listed && listed != task->partitions)
    fail(failure, ASK_ERROR_USAGE, "the task has %u partitions, and %u receivers are listed",
         task->partitions, listed);
  check_range("the number of partitions", task->partitions, ASK_MAX_PARTITIONS + 1, failure);
  check_range("the partition", task->partition, task->partitions, failure);

  check_range("the number of decimals", options->decimals, ASK_MAX_DECIMALS + 1, failure);
  read_schema(&task->schema, options, failure);
  task->decimals = (uint8_t)options->decimals;
}

static void read_table(struct task_settings *settings, const ask_task_options *options,
                       struct failure *failure) {
  if (options->op || options->columns || options->column_ops || options->decimals)
    fail(failure, ASK_ERROR_USAGE,
         "keys and aggregates do not go with op, columns, column_ops or decimals");
  if (failure->status ||
      !(settings->query = query_parse(options->keys, options->aggregates, failure)))
    return;
  struct party_config *party = &settings->receiver.party;
  party->query = settings->query;
  party->task.schema = settings->query->schema;
  party->task.query =
      (struct borrowed){settings->query->description, (uint32_t)settings->query->description_size};
}

static void read_lease(struct receiver_config *receiver, const ask_task_options *options,
                       bool has_switch, struct failure *failure) {
  struct lease_request *request = &receiver->lease;
  const char *layout = setting(options->layout, "ASK_LAYOUT");
  if (!layout_parse(&request->layout, layout ? layout : "wide"))
    fail(failure, ASK_ERROR_USAGE,
         "the layout is \"%s\", and must be wide, paper, or SINGLES/PAIRS/QUADS that fill 32 slots",
         layout);
  const char *cells_text = options->cells ? NULL : setting(NULL, "ASK_CELLS");
  uint64_t cells = options->cells ? options->cells : DEFAULT_LEASE_CELLS;
  char *end;
  if (cells_text && (cells = strtoull(cells_text, &end, 10), *end))
    fail(failure, ASK_ERROR_USAGE, "ASK_CELLS is \"%s\", and must be a number", cells_text);
  check_cells(cells, "the number of cells", failure);
  request->cells = (uint32_t)cells;
  request->wants_cells = layout || options->cells || cells_text;
  request->takes_records = options->listen != NULL;
  const char *address = setting(options->switch_address, "ASK_SWITCH");
  if (has_switch && address && *address && !failure->status)
    endpoint_parse(&request->controller, address, strlen(address), failure);
}

static void read_receiver(struct task_settings *settings, const ask_task_options *options,
                          bool has_switch, struct failure *failure) {
  struct receiver_config *receiver = &settings->receiver;
  struct task_identity *task = &receiver->party.task;
  for (size_t i = 0; i < task->schema.words; i++)
    task->schema.ops[i] = task->schema.ops[i] ? task->schema.ops[i] : ASK_OP_SUM;
  check_range("the number of threads", options->threads, MAX_SHARDS + 1, failure);
  /* A sender keeps a block open for each shard of each partition. */
  receiver->shards = options->threads ? options->threads
                                      : MIN(usable_cores(), MAX(MAX_SHARDS / task->partitions, 1));
  receiver->round_limit = LARGEST_ROUND;
  receiver->queue_limit = receiver->shards * QUEUE_A_SHARD;
  receiver->senders = options->senders;
  receiver->value_type = options->value_type;
  receiver->defers_verdict = options->defer_verdict;
  check_range("the number of senders", receiver->senders, ASK_MAX_SENDERS + 1, failure);
  receiver->memory_limit = options->memory_limit ? options->memory_limit : memory_size() / 4 * 3;
  read_lease(receiver, options, has_switch, failure);
  if (options->listen && !failure->status)
    endpoint_resolve(&settings->listen, options->listen, strlen(options->listen), TO_LISTEN,
                     receiver->party.timeout, failure);
}

static void read_sender(struct task_settings *settings, const ask_task_options *options,
                        struct failure *failure) {
  settings->rank = options->has_rank ? options->rank : ANY_RANK;
  check_range("the rank", options->rank, ASK_MAX_SENDERS, failure);
  if (options->rank && !options->has_rank)
    fail(failure, ASK_ERROR_USAGE, "the rank is set, and has_rank is not");
  ask_toggle combine = options->combine;
  check_range("the option `combine`", combine, ASK_OFF + 1, failure);
  if (!combine)
    combine = choice(NULL, "ASK_COMBINE", switches, "0 or 1", failure);
  if (combine != ASK_OFF)
    settings->combiner_memory =
        options->combiner_memory ? options->combiner_memory : DEFAULT_COMBINER_MEMORY;

  settings->replay_memory =
      options->replay_memory
          ? options->replay_memory
          : DEFAULT_SENDER_MEMORY - MIN(settings->combiner_memory, DEFAULT_COMBINER_MEMORY);

  const char *via = setting(options->via, "ASK_VIA");
  if (via && *via && !failure->status)
    endpoint_parse(&settings->via, via, strlen(via), failure);
  uint32_t partitions = settings->receiver.party.task.partitions;
  if (!options->to || failure->status)
    return;
  if (!(settings->receivers = calloc(partitions, sizeof *settings->receivers)))
    fail_no_memory(failure);
  const char *address = options->to;
  for (uint32_t i = 0; i < partitions && !failure->status; i++) {
    address += strspn(address, " ");
    size_t size = strcspn(address, ",");
    endpoint_parse(&settings->receivers[i], address, size, failure);
    address += size + (address[size] == ',');
  }
}

static void read_stream(struct task_settings *settings, const ask_task_options *options,
                        struct failure *failure) {
  struct receiver_config *receiver = &settings->receiver;
  struct task_identity *task = &receiver->party.task;
  check_range("window_ms", options->window_ms, LONGEST_WINDOW + 1, failure);
  check_range("lateness_ms", options->lateness_ms, LONGEST_WINDOW + 1, failure);
  check_range("the size of the id", options->id ? strlen(options->id) : 0, NAME_SIZE, failure);
  task->window = (int64_t)options->window_ms;
  task->lateness = (int64_t)options->lateness_ms;
  if (options->id && (!*options->id || options->has_rank || !settings->sends))
    fail(failure, ASK_ERROR_USAGE, "an id is for a sender with no rank, and cannot be empty");
  if ((options->id || task->window) && task->partitions > 1)
    fail(failure, ASK_ERROR_USAGE, "windows and ids need a task with one partition");
  if (!settings->receives || !task->window)
    return;
  if (options->spill_dir || options->defer_verdict)
    fail(failure, ASK_ERROR_USAGE, "a receiver with windows neither spills nor defers a verdict");
  task->lateness = task->lateness ? task->lateness : MIN(task->window, DEFAULT_LATENESS_MS);
  if (options->listen)
    receiver->shards = SHARDS_OF_A_STREAM;
  else
    receiver->senders = MAX(receiver->senders, 1);
}

int task_settings_read(struct task_settings *settings, const ask_task_options *options,
                       bool has_switch, struct failure *failure) {
  ask_role role = options->role;
  check_range("the role", role, ASK_ROLE_BOTH + 1, failure);
  if (!role)
    role = !options->to == !options->listen ? ASK_ROLE_BOTH
           : options->to                    ? ASK_ROLE_SENDER
                                            : ASK_ROLE_RECEIVER;
  *settings =
      (struct task_settings){.sends = role & ASK_ROLE_SENDER, .receives = role & ASK_ROLE_RECEIVER};
  if (options->listen && !settings->receives)
    fail(failure, ASK_ERROR_USAGE, "a handle that only sends cannot have `listen`");
  if (options->to && !settings->sends)
    fail(failure, ASK_ERROR_USAGE, "a handle that only receives cannot have `to`");
  struct party_config *party = &settings->receiver.party;
  read_identity(&party->task, options, failure);
  check_range("the value type", options->value_type, ASK_VALUE_WIDE_SUMS + 1, failure);
  if (options->keys || options->aggregates)
    read_table(settings, options, failure);
  party->timeout = read_timeout(options->timeout_ms, failure);
  party->join_timeout =
      options->join_timeout_ms ? time_of(options->join_timeout_ms) : party->timeout;
  party->has_join_timeout = options->join_timeout_ms != 0;
  party->deadline = time_of(options->deadline_ms);
  if (settings->receives)
    read_receiver(settings, options, has_switch, failure);
  if (settings->sends)
    read_sender(settings, options, failure);
  read_stream(settings, options, failure);
  settings->combines_all = settings->receives && !options->listen && options->senders <= 1 &&
                           settings->combiner_memory >= DEFAULT_COMBINER_MEMORY;
  return failure->status;
}

int snapshot_settings_read(struct endpoint *controller, uint64_t *timeout,
                           const ask_snapshot_options *options, struct failure *failure) {
  *timeout = read_timeout(options->timeout_ms, failure);
  const char *address = setting(options->switch_address, "ASK_SWITCH");
  if (address && *address && !failure->status)
    endpoint_parse(controller, address, strlen(address), failure);
  return failure->status;
}
