/* A word count across processes. Start them in any order:
 *
 *   wordcount recv 127.0.0.1:7000 2 > counts.tsv
 *   wordcount send 127.0.0.1:7000 < first.txt
 *   wordcount send 127.0.0.1:7000 < second.txt
 */
#include <ask/ask.h>
#include <ctype.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* Holds the longest key, so a full block with no space in it is a word that libask refuses. */
enum { BLOCK_SIZE = 2 * ASK_MAX_KEY_SIZE, MAX_WORDS = BLOCK_SIZE / 2 + 1 };

/* Pushes the words where they lie, with no copy. With no values, each counts 1. */
static int64_t push_words(ask_task *task, const unsigned char *text, size_t size) {
  static uint32_t offsets[MAX_WORDS], lengths[MAX_WORDS];
  ask_batch words = {.size = sizeof words,
                     .keys = text,
                     .keys_size = size,
                     .offsets = offsets,
                     .lengths = lengths};
  for (size_t at = 0; at < size; at++) {
    size_t start = at;
    while (at < size && !isspace(text[at]))
      at++;
    if (at > start) {
      offsets[words.count] = (uint32_t)start;
      lengths[words.count++] = (uint32_t)(at - start);
    }
  }
  return ask_push(task, &words);
}

/* The size without the last word, which may go on in the next block. */
static size_t whole_words_size(const unsigned char *text, size_t size) {
  size_t whole = size;
  while (whole > 0 && !isspace(text[whole - 1]))
    whole--;
  return whole > 0 ? whole : size;
}

static int64_t send_input(ask_task *task) {
  static unsigned char text[BLOCK_SIZE];
  size_t size = 0;
  while (!feof(stdin)) {
    size += fread(text + size, 1, sizeof text - size, stdin);
    if (ferror(stdin)) {
      /* The receiver then fails with this reason, instead of printing too low a count. */
      ask_cancel(task, "cannot read standard input");
      break;
    }
    size_t whole = feof(stdin) ? size : whole_words_size(text, size);
    if (push_words(task, text, whole) < 0)
      break;
    size -= whole;
    memmove(text, text + whole, size);
  }
  return ask_wait(task);
}

static int64_t print_counts(ask_task *task) {
  ask_task_info info = {.size = sizeof info};
  if (ask_task_describe(task, &info) == ASK_OK)
    fprintf(stderr, "listening on %s\n", info.address);

  ask_batch counts = {.size = sizeof counts};
  int64_t count;
  while ((count = ask_pull(task, &counts)) > 0) {
    for (int64_t i = 0; i < count; i++) {
      const char *word = (const char *)counts.keys + counts.offsets[i];
      fwrite(word, 1, counts.offsets[i + 1] - counts.offsets[i], stdout);
      printf("\t%" PRId64 "\n", counts.values[i]);
    }
  }
  return count;
}

int main(int argc, char **argv) {
  ask_task_options options = {.size = sizeof options, .name = "wordcount"};
  if (argc == 4 && strcmp(argv[1], "recv") == 0) {
    options.listen = argv[2];
    options.senders = (uint32_t)strtoul(argv[3], NULL, 10);
  } else if (argc == 3 && strcmp(argv[1], "send") == 0) {
    options.to = argv[2];
  } else {
    fputs("usage: wordcount recv HOST:PORT SENDERS\n"
          "       wordcount send HOST:PORT < TEXT\n",
          stderr);
    return 2;
  }

  ask_task *task;
  int64_t status = ask_task_open(&task, &options);
  if (status == ASK_OK)
    status = options.listen ? print_counts(task) : send_input(task);
  if (status < 0)
    fprintf(stderr, "wordcount: %s\n", ask_task_error(task));
  ask_task_close(task);
  return status < 0 || fflush(stdout) != 0 || ferror(stdout);
}
