/* Which file is which log's, by inode and by content. */
#ifndef ASK_CLI_INPUT_CLAIMS_H
#define ASK_CLI_INPUT_CLAIMS_H

#include "cli/input/listing.h"

/* A log in search of its file. */
struct claim {
  struct log *log;
  struct trail *trail;
  size_t order;
  struct place place;
  struct file *file;
  bool is_guess; /* The file cannot be read from the log's place. */
  /* If its file is a new edition of the one that it had. */
  struct reader *superseded; /* At the end of that one, which a writer may still have open. */
  const char *doubt;         /* Why records may be lost, or NULL. */
};

struct survey {
  struct trail_set *set;
  const struct tools *tools;
  struct listing listing;
  struct claim *claims;
  size_t claim_count;
};

#define EACH_FILE(it, in)                                                                          \
  for (struct file * (it) = (in)->listing.files;                                                   \
       (it) && (it) < (in)->listing.files + (in)->listing.count; (it)++)
#define EACH_CLAIM(it, in)                                                                         \
  for (struct claim * (it) = (in)->claims; (it) < (in)->claims + (in)->claim_count; (it)++)

struct file *named_file(const struct survey *survey, const struct trail *trail);

/* Gives the claims their files, and a reader to each file that needs one. It changes no log. */
void match_claims(struct survey *survey);

#endif
