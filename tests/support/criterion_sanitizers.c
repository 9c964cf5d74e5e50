/* What Criterion needs to run under the sanitizers. It is part of every program that links it. */
#include <criterion/criterion.h>
#include <criterion/hooks.h>
#include <stdint.h>

#define EXPORTED_AS(name) __asm__(name) __attribute__((visibility("default")))

/* Once a test's body has returned, Criterion ignores the status of its process, but not a signal.
 */
const char *asan_options(void) EXPORTED_AS("__asan_default_options");
const char *tsan_options(void) EXPORTED_AS("__tsan_default_options");

const char *asan_options(void) {
  return "abort_on_error=1";
}

const char *tsan_options(void) {
  return "abort_on_error=1:halt_on_error=1";
}

/* The runner leaks some of its own timers. A suppression would also hide the leaks of every test,
 * whose stacks pass through Criterion too. Tests run in other processes, so this turns the leak
 * check off in the runner alone. */
static int is_runner;

ReportHook(POST_ALL)(struct criterion_global_stats *stats) {
  (void)stats;
  is_runner = 1;
}

int skips_leak_check(void) EXPORTED_AS("__lsan_is_turned_off");

int skips_leak_check(void) {
  return is_runner;
}

#if defined(__has_feature)
#if __has_feature(thread_sanitizer)
#define UNDER_TSAN
#endif
#elif defined(__SANITIZE_THREAD__)
#define UNDER_TSAN
#endif

#if defined(UNDER_TSAN) && defined(__x86_64__)
/* The sandbox maps its shared memory at 0x200000000000 + (rand_r() << 24), and TSan has reserved
 * nearly all such addresses. This picks among those just below the program, which it leaves free.
 */
int draw_arena_place(unsigned *seed) EXPORTED_AS("rand_r");

int draw_arena_place(unsigned *seed) {
  const uint64_t lowest_drawn = 0x200000000000, lowest_free = 0x550000000000, places = 0x4000;
  return (int)(((lowest_free - lowest_drawn) >> 24) + ++*seed % places);
}
#endif
