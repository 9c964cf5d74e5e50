/* ASan maps and unmaps every large block, which for a parser costs ten times what parsing does.
 * Through the linker's --wrap, this keeps one such block for the next comer of the same size. */
#include <sanitizer/asan_interface.h>
#include <stdbool.h>
#include <string.h>

enum { LARGE = 1 << 20 };

void *real_calloc(size_t count, size_t size) __asm__("__real_calloc");
void *wrapped_calloc(size_t count, size_t size) __asm__("__wrap_calloc");
void real_free(void *block) __asm__("__real_free");
void wrapped_free(void *block) __asm__("__wrap_free");

static void *kept;
static size_t kept_size;
static bool is_lent;

void *wrapped_calloc(size_t count, size_t size) {
  if (count != 1 || size < LARGE || is_lent || (kept && size != kept_size))
    return real_calloc(count, size);
  if (!kept && !(kept = real_calloc(1, kept_size = size)))
    return NULL;
  is_lent = true;
  ASAN_UNPOISON_MEMORY_REGION(kept, size);
  return memset(kept, 0, size);
}

void wrapped_free(void *block) {
  if (!is_lent || block != kept) {
    real_free(block);
    return;
  }
  is_lent = false;
  ASAN_POISON_MEMORY_REGION(kept, kept_size);
}
