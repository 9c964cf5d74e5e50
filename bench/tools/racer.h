/* What bench_baseline and bench_party have in common, so that one script times both. Each prints a
 * line when it is ready, and a receiver another when it holds the result. */
#ifndef ASK_BENCH_RACER_H
#define ASK_BENCH_RACER_H

#include "ids.h"

typedef void send_fn(const char *address, tuples input);
typedef void receive_fn(const char *address, size_t key_size, size_t senders, const char *result);

static inline void say_ready(void) {
  puts("ready");
  fflush(stdout);
}

/* The time, and the CPU time of the whole process so far. */
static inline void say_done(void) {
  printf("%f %f\n", read_clock(CLOCK_MONOTONIC), read_clock(CLOCK_PROCESS_CPUTIME_ID));
  fflush(stdout);
}

static inline int run_racer(int argc, char **argv, send_fn *send, receive_fn *receive) {
  if (argc == 5 && strcmp(argv[1], "send") == 0) {
    tuples input = map_tuples(argv[4], parse_key_size(argv[3]));
    say_ready();
    while (getchar() != EOF) {
    }
    send(argv[2], input);
  } else if (argc == 6 && strcmp(argv[1], "recv") == 0) {
    receive(argv[2], parse_key_size(argv[3]), parse_number(argv[4]), argv[5]);
  } else {
    fprintf(stderr,
            "usage: %s send IPV4:PORT KEY_SIZE INPUT    starts when standard input ends\n"
            "       %s recv IPV4:PORT KEY_SIZE SENDERS RESULT\n",
            argv[0], argv[0]);
    return 2;
  }
  return 0;
}

#endif
