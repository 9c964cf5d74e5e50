#include "log.h"

#include <stdarg.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static ask_log_level most_detail = ASK_LOG_WARN;
static atomic_ullong made[CALL_KINDS], taken[CALL_KINDS];

void log_open(void) {
  static const char *const settings[] = {"", "error", "warn", "info", "debug"};
  const char *setting = secure_getenv("ASK_LOG");
  for (ask_log_level level = ASK_LOG_ERROR; setting && level <= ASK_LOG_DEBUG; level++)
    if (strcmp(setting, settings[level]) == 0)
      most_detail = level;
}

void log_line(ask_log_level level, const char *format, ...) {
  static const char *const names[] = {"", "error", "warning", "info", "debug"};
  if (level > most_detail)
    return;
  char text[1024];
  va_list arguments;
  va_start(arguments, format);
  vsnprintf(text, sizeof text, format, arguments);
  va_end(arguments);
  fprintf(stderr, "ask: %s: %s\n", names[level], text);
}

bool log_counts_calls(void) {
  return most_detail >= ASK_LOG_INFO;
}

bool log_count(enum mpi_call call, bool is_taken) {
  if (log_counts_calls()) {
    made[call]++;
    taken[call] += is_taken;
  }
  return is_taken;
}

void log_report(int rank) {
  static const char *const names[] = {"MPI_Allreduce", "MPI_Reduce", "MPI_Iallreduce"};
  bool took_any = false;
  for (enum mpi_call call = 0; call < CALL_KINDS; call++) {
    if (!taken[call])
      continue;
    took_any = true;
    log_line(ASK_LOG_INFO, "rank %d: libask took %llu of %llu calls of %s", rank, taken[call],
             made[call], names[call]);
  }
  if (!took_any)
    log_line(ASK_LOG_INFO, "rank %d: libask took no calls", rank);
}
