#include "cli/options.h"

#include "cli/system.h"

#include <ask/allreduce.h>
#include <stdio.h>
#include <string.h>

enum {
  LOCAL = FOR_REDUCE | FOR_WORDCOUNT,
  READERS = LOCAL | FOR_SEND,
  TABLE_READERS = FOR_REDUCE | FOR_SEND,
  PRINTERS = LOCAL | FOR_RECV,
  PEERS = FOR_SEND | FOR_RECV,
  JOBS = LOCAL | PEERS,
  RECEIVERS = PRINTERS | FOR_BENCH,
  ALL = 0xFFFF
};

#define FIELD(name) offsetof(struct settings, name)
#define FLAG(field) NULL, OPTION_FLAG, FIELD(field), 0, 0
#define TEXT(argument, field) argument, OPTION_TEXT, FIELD(field), 0, 0
#define LIST(argument, field) argument, OPTION_LIST, FIELD(field), 0, 0
#define COUNT(argument, field, lowest, highest)                                                    \
  argument, OPTION_COUNT, FIELD(field), lowest, highest
#define BYTES(field) "SIZE", OPTION_BYTES, FIELD(field), 1, INT64_MAX
#define SECONDS(field) "SECONDS", OPTION_SECONDS, FIELD(field), 1, UINT32_MAX
#define DURATION(field, lowest) "DURATION", OPTION_DURATION, FIELD(field), lowest, UINT32_MAX
#define CHOICE(names, field) names, OPTION_CHOICE, FIELD(field), 0, 0

const struct option_spec option_table[] = {
    {"Task", "listen", TEXT("HOST:PORT", listen), FOR_RECV | FOR_SWITCH, FOR_RECV | FOR_SWITCH,
     "where to listen, by TCP and UDP; port 0 picks a free one and prints it"},
    {"Task", "to", LIST("HOST:PORT", to), FOR_SEND, FOR_SEND,
     "the receiver; or one for each partition, in order, repeated or with commas"},
    {"Path", "to", LIST("HOST:PORT", to), FOR_INFO, 0,
     "describe the path to this receiver or switch, in place of this machine"},
    {"Task", "task", TEXT("NAME", task), PEERS, PEERS, "what senders and receivers meet by"},
    {"Task", "senders", COUNT("N", senders, 1, ASK_MAX_SENDERS), FOR_RECV, 0,
     "how many senders there are; one more fails the task (default 1)"},
    {"Task", "op", CHOICE("sum|count|min|max", op), FOR_REDUCE | PEERS, 0,
     "how to merge a key's values (default sum; a sender takes its receiver's)"},
    {"Task", "run", TEXT("ID", run), PEERS, 0,
     "a sender that gives a run id joins only the run with that id (ASK_RUN)"},
    {"Task", "rank", COUNT("R", rank, 0, ASK_MAX_SENDERS - 1), FOR_SEND, 0,
     "this sender's number, from 0 (default: the receiver assigns one)"},
    {"Task", "partitions", COUNT("N", partitions, 1, ASK_MAX_PARTITIONS), FOR_RECV, 0,
     "how many receivers share the keys (default 1)"},
    {"Task", "partition", COUNT("P", partition, 0, ASK_MAX_PARTITIONS - 1), FOR_RECV, 0,
     "which share this receiver owns, from 0"},

    {"Windows", "window", DURATION(window_ms, 1), FOR_REDUCE | PEERS, 0,
     "print totals for each window of this length, such as 10s, 5m or 1h; without --senders, "
     "senders come and go until SIGTERM (a sender takes its receiver's)"},
    {"Windows", "time", TEXT("COLUMN", time), TABLE_READERS, 0,
     "each record's time, in RFC 3339 or Unix seconds (default: this host's clock)"},
    {"Windows", "lateness", DURATION(lateness_ms, 0), FOR_REDUCE | PEERS, 0,
     "how far out of order records may be (default 5s, or a shorter --window)"},
    {"Windows", "follow", FLAG(follow), TABLE_READERS, 0,
     "read the files from their start, and on as they grow or are rotated, until SIGTERM"},
    {"Windows", "id", TEXT("NAME", id), FOR_SEND, 0,
     "who this sender is, so that it resumes its files when it is started again (default with "
     "--follow: made from the host's name)"},
    {"Windows", "state-dir", TEXT("DIRECTORY", state_dir), FOR_RECV, 0,
     "for what must survive a restart (ASK_STATE_DIR; default: systemd's STATE_DIRECTORY, or ask "
     "in XDG_STATE_HOME or ~/.local/state)"},

    {"Group", "group", TEXT("NAME", task), FOR_ALLREDUCE, FOR_ALLREDUCE, "what the ranks meet by"},
    {"Group", "rank", COUNT("R", rank, 0, ASK_MAX_RANKS - 1), FOR_ALLREDUCE, FOR_ALLREDUCE,
     "this rank's number, from 0"},
    {"Group", "ranks", COUNT("N", ranks, 1, ASK_MAX_RANKS), FOR_ALLREDUCE, FOR_ALLREDUCE,
     "how many there are"},
    {"Group", "run", TEXT("ID", run), FOR_ALLREDUCE, 0,
     "ranks of different runs never meet (ASK_RUN; default: the launcher's id)"},
    {"Group", "root", TEXT("HOST:PORT", root), FOR_ALLREDUCE, 0,
     "where rank 0 listens for the other ranks"},
    {"Array", "type", CHOICE("i8|u8|i16|u16|i32|u32|i64|u64|f16|bf16|f32|f64", type), FOR_ALLREDUCE,
     0, "of the elements"},
    {"Array", "op", CHOICE("sum|product|min|max|average|and|or|xor", reduction), FOR_ALLREDUCE, 0,
     "how to combine them (default sum)"},
    {"Array", "algorithm", CHOICE("shared_buffer|several_buffers|tree", algorithm), FOR_ALLREDUCE,
     0, "in the switch (default: the reproducible tree, and shared for integers)"},
    {"Array", "fixed-point", FLAG(fixed_point), FOR_ALLREDUCE, 0,
     "sum or average floats as 32-bit integers, which more switches can add"},
    {"Array", "wrap", FLAG(wrap), FOR_ALLREDUCE, 0,
     "let an integer sum or product that does not fit its type wrap round"},
    {"Array", "kernel", TEXT("NAME", kernel), FOR_ALLREDUCE, 0,
     "an operator from a module, in place of --type and --op"},
    {"Array", "element-size", COUNT("N", element_size, 1, ASK_MAX_ELEMENT_SIZE), FOR_ALLREDUCE, 0,
     "in bytes, with --kernel"},

    {"Records", "words", FLAG(words), FOR_SEND, 0, "send each word with the value 1"},
    {"Records", "format", CHOICE("tsv|csv|jsonl", format), JOBS, 0,
     "of input and output (default: by each file's name, less any .gz or .zst; else tsv)"},
    {"Records", "delimiter", "CHAR", OPTION_DELIMITER, FIELD(delimiter), 0, 0, JOBS, 0,
     "between CSV fields, such as ';' or tab; implies --format csv"},
    {"Records", "header", FLAG(header), TABLE_READERS, 0, "each file's first row names columns"},
    {"Records", "no-header", FLAG(no_header), TABLE_READERS, 0,
     "it is data, even if it looks like names"},
    {"Records", "skip", COUNT("N", skip, 0, INT64_MAX), TABLE_READERS, 0,
     "pass over each file's first N lines"},
    {"Records", "key", LIST("COLUMN", keys), FOR_REDUCE | PEERS, 0,
     "by name, or number from 1; several, repeated or with commas, make one key"},
    {"Records", "value", TEXT("COLUMN", value), TABLE_READERS, 0, "by name, or number from 1"},
    {"Records", "agg", LIST("LIST", aggregates), FOR_REDUCE | PEERS, 0,
     "print a table of count, count:COLUMN, sum:COLUMN, mean:COLUMN, min:COLUMN, max:COLUMN, "
     "approx_distinct:COLUMN and percentiles such as approx_p99:COLUMN; repeated or with commas; "
     "NAME= before one names it"},
    {"Records", "type", LIST("COLUMN=TYPE", types), TABLE_READERS, 0,
     "number, date or text, where a column of --agg leaves it unclear; may be repeated"},
    {"Records", "null", TEXT("TEXT", null_mark), TABLE_READERS, 0,
     "one more way in which values say that there is none, such as -"},
    {"Records", "date-order", CHOICE("dmy|mdy", date_order), TABLE_READERS, 0,
     "of dates such as 1/2/2024"},
    {"Records", "decimals", COUNT("N", decimals, 0, ASK_MAX_DECIMALS), FOR_REDUCE | PEERS, 0,
     "values have at most N decimal places, and totals are printed with N"},
    {"Records", "decimal-comma", FLAG(decimal_comma), FOR_REDUCE | PEERS, 0,
     "values are written as 1,50"},
    {"Records", "thousands", FLAG(thousands), TABLE_READERS, 0,
     "1,234 means 1234; so does 1.234, with --decimal-comma"},
    {"Records", "encoding", TEXT("NAME", encoding), READERS, 0,
     "convert the input from NAME to UTF-8 (default: keep the bytes)"},

    {"Result", "output", TEXT("FILE", output), PRINTERS, 0,
     "the result appears there whole, or the file stays as it was; a stream's windows are added to "
     "it"},
    {"Result", "output-format", CHOICE("tsv|csv|jsonl", output_format), PRINTERS, 0,
     "where it differs from the input's"},
    {"Result", "sort", FLAG(sort), PRINTERS, 0, "print in the order of the keys' bytes"},
    {"Result", "top", COUNT("K", top, 0, INT64_MAX), PRINTERS, 0,
     "print only the K largest totals, largest first; with --agg, by the first aggregate"},
    {"Result", "escape-formulas", FLAG(escape_formulas), PRINTERS, 0,
     "put ' before keys that a spreadsheet would run, in TSV as well as CSV"},
    {"Result", "no-escape-formulas", FLAG(no_escape_formulas), PRINTERS, 0,
     "print such keys as they came, in CSV too"},
    {"Result", "stats", TEXT("FILE", stats), JOBS | FOR_ALLREDUCE, 0,
     "write counters as one JSON object"},

    {"Streams", "tuples", COUNT("N", bench_tuples, 1, UINT32_MAX), FOR_BENCH, 0,
     "in each stream (default 4194304)"},
    {"Streams", "keys", COUNT("N", bench_keys, 1, 1 << 28), FOR_BENCH, 0,
     "to draw from (default: 1024, 65536 and 1048576 in turn)"},
    {"Streams", "seed", COUNT("N", seed, 0, UINT32_MAX), FOR_BENCH, 0, "picks other streams"},

    {"Mix", "frames", COUNT("N", frames, 1, INT32_MAX), FOR_CONFORM, 0,
     "in the last check, a generated mix (default 5000)"},
    {"Mix", "seed", COUNT("N", seed, 0, UINT32_MAX), FOR_CONFORM, 0, "picks another mix"},

    {"View", "switch", TEXT("HOST:PORT", switch_address), FOR_TOP, 0,
     "of `ask switch` (ASK_SWITCH)"},
    {"View", "once", FLAG(once), FOR_TOP, 0, "print once, and exit"},
    {"View", "json", FLAG(json), FOR_TOP, 0,
     "print a line of JSON each time, in place of the table"},
    {"View", "interval", SECONDS(interval_ms), FOR_TOP, 0, "between updates (default 1)"},

    {"Switch", "switch", TEXT("HOST:PORT", switch_address),
     RECEIVERS | FOR_CONFORM | FOR_ALLREDUCE | FOR_INFO, 0,
     "of `ask switch` (ASK_SWITCH; default: none, or a named backend in this process)"},
    {"Switch", "via", TEXT("HOST:PORT", via), FOR_SEND, 0,
     "the `ask switch` near this sender, which merges for its neighbours (ASK_VIA)"},
    {"Switch", "backend", TEXT("NAME", backend), ALL & ~(FOR_KEYGEN | FOR_TOP), 0,
     "one that `ask info` lists, or a module's path, which is then binding (ASK_BACKEND; default "
     "auto)"},
    {"Switch", "device", TEXT("DEVICE", device), ALL & ~(FOR_KEYGEN | FOR_TOP), 0,
     "a P4 switch's HOST:PORT, or dpdk's or tofino-model's settings (ASK_DEVICE)"},
    {"Switch", "layout", TEXT("LAYOUT", layout), RECEIVERS | FOR_CONFORM, 0,
     "wide, paper, or SINGLES/PAIRS/QUADS (ASK_LAYOUT)"},
    {"Switch", "cells", COUNT("N", cells, 1, UINT32_MAX), RECEIVERS, 0,
     "to lease in each array and copy: a power of two (ASK_CELLS; default 65536)"},
    {"Switch", "cells", COUNT("N", cells, 1, UINT32_MAX), FOR_SWITCH, 0,
     "in each array and copy, for all leases together (default: the backend's; 1048576 in "
     "software)"},
    {"Switch", "lease-cells", COUNT("N", lease_cells, 1, UINT32_MAX), FOR_SWITCH, 0,
     "the most that one lease gets (default 65536)"},
    {"Switch", "interface", LIST("NAME", interfaces), FOR_SWITCH, 0,
     "for backends that sit on the path; repeated or with commas (ASK_INTERFACE)"},
    {"Switch", "grace", "SECONDS", OPTION_SECONDS, FIELD(grace_ms), 0, UINT32_MAX, FOR_SWITCH, 0,
     "how long running tasks and groups may go on after SIGTERM (default 60)"},

    {"Switch", "parent", TEXT("HOST:PORT", parent), FOR_SWITCH, 0,
     "the switch to which this one passes what it has merged"},
    {"Switch", "kernels", TEXT("PATH", kernels), FOR_SWITCH | FOR_ALLREDUCE, 0,
     "modules with operators for allreduce, with colons between (ASK_KERNELS)"},
    {"Switch", "threads", COUNT("N", threads, 1, 256), FOR_SWITCH, 0,
     "(default: one for each core, but only one for allreduce)"},

    {"Limits", "threads", COUNT("N", threads, 1, MAX_THREADS), JOBS | FOR_BENCH, 0,
     "for reading, merging and printing (default: one for each core)"},
    {"Limits", "no-combine", FLAG(no_combine), READERS | FOR_BENCH, 0,
     "do not merge hot keys before sending (ASK_COMBINE=0)"},
    {"Limits", "combiner-memory", BYTES(combiner_memory), READERS | FOR_BENCH, 0,
     "what the combiner may grow to, with K, M or G (default 40M)"},
    {"Limits", "replay-memory", BYTES(replay_memory), READERS | FOR_BENCH, 0,
     "for what is kept in case the switch is lost, with K, M or G (default 64M; 104M with "
     "--no-combine)"},
    {"Limits", "memory-limit", BYTES(memory_limit), RECEIVERS, 0,
     "for all that the receiver holds, with K, M or G (default: 3/4 of the memory)"},
    {"Limits", "spill-dir", TEXT("DIRECTORY", spill_dir), PRINTERS, 0,
     "where to go on past the memory limit, which is otherwise an error"},
    {"Limits", "memory-limit", BYTES(memory_limit), FOR_SWITCH, 0,
     "for merging records, with K, M or G; tasks share it equally (default 1G, or 1/4 of the "
     "memory)"},
    {"Limits", "timeout", SECONDS(timeout_ms),
     JOBS | FOR_TOP | FOR_CONFORM | FOR_ALLREDUCE | FOR_INFO, 0,
     "for a peer's silence (ASK_TIMEOUT; default 30)"},
    {"Limits", "join-timeout", SECONDS(join_timeout_ms), PEERS | FOR_ALLREDUCE, 0,
     "for the receiver, the next sender or the ranks to come (default: the timeout; none with "
     "--follow)"},
    {"Limits", "deadline", SECONDS(deadline_ms), JOBS, 0,
     "for the whole task, reading and printing included (default: none)"},

    {"Metrics", "metrics", TEXT("HOST:PORT", metrics), FOR_SWITCH | FOR_SEND, 0,
     "serve /metrics for Prometheus, and /healthz: with a secret or --insecure, to anybody"},
    {"Metrics", "metrics", TEXT("HOST:PORT", metrics), FOR_RECV, 0,
     "serve the last window and counters at /metrics, and /healthz; beyond loopback, a window "
     "needs TLS and a token, or --insecure"},
    {"Metrics", "metrics-cert", TEXT("FILE", metrics_cert), FOR_SWITCH | PEERS, 0,
     "serve over TLS, with this certificate chain in PEM"},
    {"Metrics", "metrics-key", TEXT("FILE", metrics_key), FOR_SWITCH | PEERS, 0,
     "that certificate's private key"},
    {"Metrics", "metrics-token-file", TEXT("FILE", metrics_token_file), FOR_SWITCH | PEERS, 0,
     "holds the bearer token that readers must give"},
    {"Metrics", "metrics-series", COUNT("N", metrics_series, 0, INT32_MAX), FOR_RECV, 0,
     "the most series of a window; the keys with the largest first aggregate stay (default 10000)"},

    {"Security", "key-file", TEXT("FILE", key_file), ALL & ~FOR_KEYGEN, 0,
     "the shared secret from `ask keygen` (ASK_KEY_FILE)"},
    {"Security", "insecure", FLAG(insecure), ALL & ~FOR_KEYGEN, 0,
     "without a secret, meet other users and other hosts too (ASK_INSECURE=1)"},

    {"Help", "help", FLAG(help), ALL, 0, "describe the command and its options"},
    {"Help", "version", FLAG(version), ALL, 0, "print the version"},
    {0},
};
_Static_assert(sizeof option_table / sizeof *option_table <= MAX_OPTIONS, "raise MAX_OPTIONS");

static void print_option(const struct option_spec *option) {
  enum { HELP_COLUMN = 26, LAST_COLUMN = 79 };
  int column = printf("  --%s %s", option->name, option->argument ? option->argument : "");
  for (const char *word = option->help; *word;) {
    int size = (int)strcspn(word, " ");
    if (word == option->help ? column >= HELP_COLUMN : column + 1 + size > LAST_COLUMN) {
      putchar('\n');
      column = 0;
    }
    column += printf("%*s%.*s", column < HELP_COLUMN ? HELP_COLUMN - column : 1, "", size, word);
    word += size + (word[size] == ' ');
  }
  putchar('\n');
}

void print_command_help(const struct command *command) {
  printf("Usage: ask %s %s\n\n%s\n", command->name, command->arguments, command->details);
  const char *group = "";
  for (const struct option_spec *option = option_table; option->name; option++) {
    if (!(option->commands & command->bit))
      continue;
    if (strcmp(group, option->group) != 0)
      printf("\n%s:\n", group = option->group);
    print_option(option);
  }
}
