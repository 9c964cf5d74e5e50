/* Cuts one file into chunks of whole records. One thread at a time. */
#ifndef ASK_CLI_INPUT_READER_H
#define ASK_CLI_INPUT_READER_H

#include "cli/input/position.h"
#include "cli/input/source.h"
#include "cli/records/parser.h"

#include <limits.h>

/* Small enough to be still in the cache when it is parsed. */
#define READ_SIZE (128U << 10)
/* Only a long record touches more than the first READ_SIZE bytes. */
#define READER_BUFFER_SIZE (MAX_RECORD_SIZE + READ_SIZE + SCAN_SLACK)

/* What the input has turned out to be. It starts as zeros. */
struct findings {
  struct headings headings; /* Of the first file that had them. */
  bool has_quoting;         /* In some file, a field may hold a tab or a line feed. */
};

/* What the readers of all files share. */
struct reading {
  const struct dialect *dialect;
  const struct scanner *scanner;
  struct findings *findings;
  int pipes_fd; /* An epoll set of the pipes that are open. */
  bool is_stopping;

  uint64_t bytes_read;
  uint64_t gaps;                         /* Times that input was lost. */
  enum cell_type types[ASK_MAX_COLUMNS]; /* Of the values, as far as the input so far tells. */
  struct parsed parsed;
  struct header first_header; /* The others must match it. */
  char first_file[PATH_MAX];
  struct row *scratch_row; /* Only if bad records are passed over. */
};

/* What a thread lends to a reader: its parser, for a file's first rows, and the chunk's memory. */
struct tools {
  struct parser *parser;
  uint8_t *buffer;
};

enum read_result {
  READ_CHUNK, /* Which may be empty. */
  READ_DRY,   /* There may be more later. */
  READ_END,
  READ_CUT, /* The file was truncated or rewritten, and the failure says so. */
  READ_FAILED
};

struct reader;

/* The format goes by the name, which is the path unless the file has been renamed. Messages call
 * the file `shown`, which must outlive its chunks. */
struct reader *reader_open(struct reading *reading, const char *path, const char *name,
                           const char *shown, struct failure *failure);
/* Accepts NULL. */
void reader_close(struct reader *reader);
struct source *reader_source(struct reader *reader);

/* Makes the source endless, so that a line is read only once it has ended. */
void reader_follow(struct reader *reader);
/* Lets it end again. A last line that has not ended is then a bad record. */
void reader_leave(struct reader *reader);

/* For a file that a later run will go on with: a last line that is still being written is left. */
void reader_spare_open_line(struct reader *reader);

/* The chunk ends within `most` bytes of the buffer if a record does. After READ_CUT or READ_FAILED
 * nothing more can be read. */
enum read_result reader_next(struct reader *reader, const struct tools *tools, uint64_t most,
                             struct chunk *chunk, struct failure *failure);

/* Where the chunks so far end. Its offset is 0 until the columns are known. */
struct place reader_place(const struct reader *reader);
uint64_t reader_first_record_line(const struct reader *reader);
/* As reader_open(), but goes on from a place. NULL also if other bytes precede it, unless it has no
 * head. */
struct reader *reader_open_at(struct reading *reading, const char *path, const char *name,
                              const char *shown, const struct place *place,
                              const struct tools *tools);

#endif
