/* Appends seeded JSON lines to access logs in real time, and prints what they add up to. */
#include "draws.h"

#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

static const char usage[] =
    "usage: bench_access_logs START WINDOW WINDOWS RATE FILE...\n"
    "From the Unix second START, for WINDOWS times WINDOW seconds, each FILE gets RATE lines a\n"
    "second. It prints each window, route and status, with the count, the sum of bytes and the\n"
    "most ms. It fails if it falls a second behind.\n";

enum { ROUTES = 200, STATUSES = 5, KEYS = ROUTES * STATUSES, WRITES_A_SECOND = 10 };
enum { MILLION = 1000000, FIRST_FILE = 5 };

static const int statuses[STATUSES] = {200, 204, 302, 404, 500};
static const char *const agents[] = {
    "Mozilla/5.0 (X11; Linux x86_64; rv:128.0) Gecko/20100101 Firefox/128.0",
    "Mozilla/5.0 (iPhone; CPU iPhone OS 17_5 like Mac OS X) AppleWebKit/605.1.15 Mobile/15E148",
    "curl/8.5.0"};

typedef struct total {
  unsigned long long count, bytes, most_us;
} total;

typedef struct fleet {
  long long rate;
  int size;
  FILE **logs;
  dice dice;
  total totals[KEYS];
} fleet;

typedef struct second {
  time_t number;
  char text[sizeof "2027-01-15T08:00:00"];
} second;

static second second_at(time_t number) {
  second result = {.number = number};
  strftime(result.text, sizeof result.text, "%FT%T", gmtime(&number));
  return result;
}

static unsigned long long draw_lognormal(dice *d, double mean, double deviation) {
  double radius = sqrt(-2 * log1p(-draw_fraction(d)));
  return (unsigned long long)exp(mean + deviation * radius * cos(2 * M_PI * draw_fraction(d)));
}

static void write_line(fleet *f, FILE *file, const second *now, long long ms) {
  unsigned key = (unsigned)(draw(&f->dice) % KEYS), client = (unsigned)draw(&f->dice);
  unsigned long long bytes = draw_lognormal(&f->dice, 8, 2), us = draw_lognormal(&f->dice, 10, 1);
  unsigned long long id = draw(&f->dice);
  fprintf(file,
          "{\"ts\":\"%s.%03lld+00:00\",\"client\":\"10.%u.%u.%u\",\"method\":\"%s\","
          "\"route\":\"/api/v1/resource%u\",\"status\":%d,\"bytes\":%llu,\"ms\":%llu.%03llu,"
          "\"host\":\"shop.example.com\",\"id\":\"%016llx\",\"agent\":\"%s\"}\n",
          now->text, ms, client & 255, client >> 8 & 255, client >> 16 & 255,
          client >> 30 ? "GET" : "POST", key / STATUSES, statuses[key % STATUSES], bytes, us / 1000,
          us % 1000, id, agents[draw(&f->dice) % (sizeof agents / sizeof *agents)]);
  total *t = &f->totals[key];
  *t = (total){t->count + 1, t->bytes + bytes, us > t->most_us ? us : t->most_us};
}

/* Returns false if that was over a second ago. */
static bool sleep_until(long long us) {
  struct timespec now, then = {us / MILLION, us % MILLION * 1000};
  clock_gettime(CLOCK_REALTIME, &now);
  long long left = us - (now.tv_sec * MILLION + now.tv_nsec / 1000);
  if (left > 0)
    clock_nanosleep(CLOCK_REALTIME, TIMER_ABSTIME, &then, NULL);
  return left > -MILLION;
}

/* The files take turns. No line is written before the time that it names. */
static const char *write_second(fleet *f, second now) {
  for (long long turn = 0; turn < WRITES_A_SECOND; turn++) {
    long long first = f->rate * turn / WRITES_A_SECOND;
    long long end = f->rate * (turn + 1) / WRITES_A_SECOND;
    for (int i = 0; i < f->size; i++) {
      long long offset = (long long)i * MILLION / WRITES_A_SECOND / f->size;
      if (!sleep_until(now.number * MILLION + (end - 1) * MILLION / f->rate + offset))
        return "it fell a second behind; this machine is too busy or too slow";
      for (long long line = first; line < end; line++)
        write_line(f, f->logs[i], &now, line * 1000 / f->rate);
      if (fflush(f->logs[i]) || ferror(f->logs[i]))
        return "a log cannot be written";
    }
  }
  return NULL;
}

static void print_totals(fleet *f, second start) {
  for (unsigned key = 0; key < KEYS; key++) {
    const total *t = &f->totals[key];
    if (t->count)
      printf("%sZ\t/api/v1/resource%u\t%d\t%llu\t%llu\t%llu.%03llu\n", start.text, key / STATUSES,
             statuses[key % STATUSES], t->count, t->bytes, t->most_us / 1000, t->most_us % 1000);
  }
  memset(f->totals, 0, sizeof f->totals);
}

static const char *open_logs(fleet *f, char **paths) {
  f->logs = (FILE **)calloc((size_t)f->size, sizeof(FILE *));
  for (int i = 0; i < f->size; i++)
    if (!f->logs || !(f->logs[i] = fopen(paths[i], "a")))
      return "a log cannot be opened";
  return NULL;
}

int main(int argc, char **argv) {
  static fleet f;
  long long numbers[FIRST_FILE] = {0};
  for (int i = 1; i < FIRST_FILE; i++) {
    if (argc <= FIRST_FILE || (numbers[i] = strtoll(argv[i], NULL, 10)) <= 0) {
      fputs(usage, stderr);
      return 2;
    }
  }
  long long start = numbers[1], window = numbers[2], windows = numbers[3];
  f.rate = numbers[4];
  f.size = argc - FIRST_FILE;
  const char *fault = open_logs(&f, argv + FIRST_FILE);
  for (; !fault && windows--; start += window) {
    for (long long i = 0; !fault && i < window; i++)
      fault = write_second(&f, second_at(start + i));
    print_totals(&f, second_at(start));
  }
  if (fault)
    fprintf(stderr, "bench_access_logs: %s\n", fault);
  return fault || fflush(stdout);
}
