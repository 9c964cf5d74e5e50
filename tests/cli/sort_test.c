#include "cli/output/sort.h"
#include "draw.h"

#include <ask/ask.h>
#include <criterion/criterion.h>

static int compare_entries(const void *left, const void *right) {
  const struct item *a = ((const struct entry *)left)->item;
  const struct item *b = ((const struct entry *)right)->item;
  return compare_keys(a->key, a->key_size, b->key, b->key_size);
}

/* Keys are `shared` zeros, then up to `varied` bytes of an alphabet that begins at zero. */
static void compare_with_qsort(size_t count, size_t shared, size_t varied, size_t alphabet) {
  size_t stride = sizeof(struct item) + shared + varied;
  uint8_t *memory = calloc(1, count * stride + ITEM_SLACK);
  struct entry *got = calloc(2 * count + 1, sizeof *got), *want = got + count;
  if (!memory || !got)
    abort();
  struct dice dice = dice_of((unsigned)(count + alphabet));
  for (size_t i = 0; i < count; i++) {
    struct item *item = (struct item *)(memory + i * stride);
    item->line_size = UINT32_MAX;
    item->key_size = (uint16_t)(shared + draw_below(&dice, varied + 1));
    for (size_t at = 0; at < varied; at++)
      item->key[shared + at] = (uint8_t)draw_below(&dice, alphabet);
    got[i].item = want[i].item = item;
  }
  sort_entries(got, count, 3);
  qsort(want, count, sizeof *want, compare_entries);
  size_t agreed = 0;
  while (agreed < count && compare_entries(&got[agreed], &want[agreed]) == 0)
    agreed++;
  cr_expect_eq(agreed, count);
  free(got);
  free(memory);
}

Test(sort, few_keys) {
  for (size_t count = 0; count < 100; count++)
    compare_with_qsort(count, 0, 10, 3);
}

Test(sort, any_bytes) {
  compare_with_qsort(100000, 0, 12, 256);
}

Test(sort, long_shared_prefixes) {
  compare_with_qsort(100000, 20, 24, 2);
}

Test(sort, keys_that_differ_only_in_trailing_zeros) {
  compare_with_qsort(300, 0, ASK_MAX_KEY_SIZE, 1);
}
