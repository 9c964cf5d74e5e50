/* Usage: bench_check_totals RESULT TOTALS...
 * Fails unless the result has each key of the generator's totals once, with their sum. */
#include "id_table.h"

static size_t add_file(id_table *table, const char *path, int64_t sign) {
  FILE *file = fopen(path, "rb");
  if (!file)
    err(1, "%s", path);
  size_t all = 0;
  total totals[ID_TABLE_BATCH];
  for (size_t count; (count = fread(totals, sizeof *totals, ID_TABLE_BATCH, file)); all += count) {
    uint64_t keys[ID_TABLE_BATCH];
    int64_t values[ID_TABLE_BATCH];
    for (size_t i = 0; i < count; i++) {
      keys[i] = totals[i].key;
      values[i] = sign * totals[i].value;
    }
    id_table_add(table, (tuples){count, sizeof *keys, values, (const uint8_t *)keys});
  }
  fclose(file);
  return all;
}

int main(int argc, char **argv) {
  if (argc < 3)
    errx(2, "usage: bench_check_totals RESULT TOTALS...");
  id_table table = id_table_new(ID_TABLE_FIRST_BITS);
  size_t listed = add_file(&table, argv[1], -1), distinct = table.count;
  for (int i = 2; i < argc; i++)
    add_file(&table, argv[i], 1);
  if (listed != distinct || table.count != distinct)
    errx(1, "the result has a key twice, or lacks one");
  id_table_compact(&table);
  for (size_t i = 0; i < table.count; i++)
    if (table.entries[i].value)
      errx(1, "the result has a wrong total");
  return 0;
}
