#include "cli/arguments.h"
#include "cli/commands/commands.h"
#include "cli/options.h"
#include "cli/system.h"

#include <ask/ask.h>
#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { EXIT_USAGE = 2 };

static const struct command commands[] = {
    {"reduce", FOR_REDUCE, SIZE_MAX, run_job, "[OPTION...] [FILE...]",
     "print one total for each key of the records",
     "Reads key<TAB>value lines, CSV or JSON Lines, and prints one total for each key.\n"
     "With --agg it prints a table, with any number of aggregates for each key.\n"
     "With --window it prints totals for each window of time.\n"
     "With no FILE, or with -, it reads standard input."},
    {"wordcount", FOR_WORDCOUNT, SIZE_MAX, run_job, "[OPTION...] [FILE...]",
     "count the words of a text",
     "Counts each run of bytes between white space.\n"
     "With no FILE, or with -, it reads standard input."},
    {"switch", FOR_SWITCH, 0, run_switch, "--listen HOST:PORT [OPTION...]",
     "be the switch for other processes",
     "Adds up tuples for receivers that name it with --switch, and for senders that\n"
     "name it with --via.\n"
     "SIGINT ends it at once. After SIGTERM it takes no new work, and ends once the\n"
     "running tasks and groups have, or --grace has passed, or a second signal comes."},
    {"top", FOR_TOP, 0, run_top, "--switch HOST:PORT [OPTION...]", "watch the tasks on a switch",
     "Shows each task's rate, share kept, cells, swaps, resends and slowest sender,\n"
     "and each group. On a terminal, q quits and the arrows scroll."},
    {"recv", FOR_RECV, 0, run_job, "--listen HOST:PORT --task NAME [OPTION...]",
     "receive one task and print its result",
     "Waits for --senders runs of `ask send`, and prints one total for each key.\n"
     "With --window it prints each window as it closes, and the rest after SIGTERM."},
    {"send", FOR_SEND, SIZE_MAX, run_job, "--to HOST:PORT --task NAME [OPTION...] [FILE...]",
     "send records or words to a receiver",
     "Sends records to `ask recv`, which may start later. Exit status 0 means that\n"
     "the result has been written, or with windows, that the receiver has committed\n"
     "the records. With no FILE, or with -, it reads standard input."},
    {"allreduce", FOR_ALLREDUCE, 2, run_allreduce,
     "--group NAME --rank R --ranks N --type T [OPTION...] IN OUT",
     "combine an array with those of the other ranks",
     "Reads a raw little-endian array from IN, and writes the element-wise result of\n"
     "all ranks to OUT. Either may be -. The ranks meet at --switch, or at --root."},
    {"info", FOR_INFO, 0, run_info, "[OPTION...]", "say what works on this machine, or on a path",
     "Says which backends and fast paths work on this machine, and why others do not.\n"
     "With --to, it gives a path's round trip and largest datagram, and says whether\n"
     "UDP gets through and whether a switch is on it."},
    {"conform", FOR_CONFORM, 0, run_conform, "[OPTION...]", "check a switch against the softswitch",
     "Leases cells on a switch, sends it frames, and compares each answer with the\n"
     "softswitch's. Exit status 0 means that no check failed."},
    {"bench", FOR_BENCH, 0, run_bench, "[OPTION...]", "measure streams made in memory",
     "Sums uniform and Zipf streams with a switch and without, checks the totals,\n"
     "and prints the speed and the share that the switch kept from the receiver."},
    {"keygen", FOR_KEYGEN, 1, run_keygen, "[FILE]", "make a shared secret",
     "Writes a new secret for --key-file to FILE, which must not exist, or prints it."},
};
#define COMMAND_COUNT (sizeof commands / sizeof *commands)

static void print_help(void) {
  puts("Usage: ask COMMAND [OPTION...]\n\n"
       "Totals streams of (key, value) tuples exactly, with the help of a switch.\n\nCommands:");
  for (size_t i = 0; i < COMMAND_COUNT; i++)
    printf("  %-11s%s\n", commands[i].name, commands[i].summary);
  puts("\n`ask COMMAND --help` lists a command's options. `ask --version` prints the version.");
}

static void print_version(void) {
  printf("ask %s\n", ask_version());
}

static int run_command(const struct command *command, int count, char **arguments,
                       struct failure *failure) {
  struct settings settings;
  int status = EXIT_SUCCESS;
  if (!settings_parse(&settings, command, count, arguments, failure))
    status = EXIT_USAGE;
  else if (settings.help)
    print_command_help(command);
  else if (settings.version)
    print_version();
  else if (!command->run(&settings, failure))
    status = failure->is_usage ? EXIT_USAGE : EXIT_FAILURE;
  settings_free(&settings);
  return status;
}

static int dispatch(int count, char **arguments, struct failure *failure) {
  if (count < 2) {
    failure_set(failure, "no command given; see `ask --help`");
    return EXIT_USAGE;
  }
  const char *name = arguments[1];
  for (size_t i = 0; i < COMMAND_COUNT; i++)
    if (strcmp(name, commands[i].name) == 0)
      return run_command(&commands[i], count - 1, arguments + 1, failure);
  if (strcmp(name, "--help") == 0 || strcmp(name, "-h") == 0 || strcmp(name, "help") == 0) {
    print_help();
  } else if (strcmp(name, "--version") == 0) {
    print_version();
  } else {
    failure_set(failure, "unknown command \"%s\"; see `ask --help`", name);
    return EXIT_USAGE;
  }
  return EXIT_SUCCESS;
}

/* A closed standard stream would lend its number to one of our sockets. Opened the wrong way
 * round, it still fails when used. */
static void occupy_closed_streams(void) {
  for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++)
    if (fcntl(fd, F_GETFD) < 0)
      open("/dev/null", fd == STDIN_FILENO ? O_WRONLY : O_RDONLY);
}

int main(int count, char **arguments) {
  occupy_closed_streams();
  raise_descriptor_limit();
  /* Past a limit on file size, the write should fail, so that we can take the result back. */
  signal(SIGXFSZ, SIG_IGN);

  struct failure failure;
  int status = dispatch(count, arguments, &failure);
  if ((fflush(stdout) != 0 || ferror(stdout)) && status == EXIT_SUCCESS) {
    failure_set(&failure, "cannot write to standard output: %s", strerror(errno));
    status = EXIT_FAILURE;
  }
  if (status != EXIT_SUCCESS)
    fprintf(stderr, "ask: %s\n", failure.text);
  return status;
}
