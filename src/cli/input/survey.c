#include "cli/input/survey.h"

#include "cli/input/siblings.h"
#include "cli/system.h"

#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

enum { CLOCK_SKEW_S = 3600, MOST_CLOSED_LOGS = 2 };

/* A file on the disk that may be a log's. */
struct file {
  char *path;
  struct trail *trail;
  enum kinship kinship;
  struct stat status;
  uint32_t inode; /* As in a mark. */
  bool is_twin;   /* An earlier one of the list is the same file. */

  bool is_peeked, is_unreadable;
  size_t head_size;
  uint8_t head[PLACE_HEAD_SIZE];

  struct claim *claim;
  struct reader *reader; /* If its log needs a new one. */
  bool is_postponed;
};

struct listing {
  struct file *files; /* The named ones, and then the others from the oldest on. */
  size_t count, capacity;
  struct trail *trail; /* That is being listed. */
};

/* A log in search of its file. */
struct claim {
  struct log *log;
  struct trail *trail;
  size_t order;
  struct place place;
  struct file *file;
  bool is_guess; /* The file cannot be read from the log's place. */
  bool is_rewritten;
};

struct survey {
  struct trail_set *set;
  const struct tools *tools;
  struct listing listing;
  struct claim *claims;
  size_t claim_count;
};

/* ---- What is there ------------------------------------------------------------------------ */

/* One from the future would hide all files up to then. */
static uint64_t time_of(const struct file *file) {
  struct timespec at = file->status.st_mtim;
  return at.tv_sec < 0 || at.tv_sec > time(NULL) + CLOCK_SKEW_S
             ? 0
             : (uint64_t)at.tv_sec * 1000000000 + (uint64_t)at.tv_nsec;
}

static bool is_same_file(const struct stat *one, const struct stat *other) {
  return one->st_ino == other->st_ino && one->st_dev == other->st_dev;
}

/* Inodes are used again, often by the very next file. */
static uint32_t inode_of(const char *path, uint64_t number) {
  struct statx status;
  bool has_birth =
      statx(AT_FDCWD, path, 0, STATX_BTIME, &status) == 0 && status.stx_mask & STATX_BTIME;
  uint32_t birth = has_birth ? (uint32_t)status.stx_btime.tv_sec ^ status.stx_btime.tv_nsec : 0;
  return (uint32_t)number ^ birth % UINT16_MAX << 16;
}

static bool add_file(struct listing *listing, const char *path, enum kinship kinship) {
  struct stat status;
  if (stat(path, &status) != 0 || (kinship != KIN_SELF && !S_ISREG(status.st_mode)))
    return true;
  if (listing->count == listing->capacity) {
    struct file *more = reallocarray(listing->files, 2 * listing->capacity + 4, sizeof *more);
    if (!more)
      return false;
    listing->files = more;
    listing->capacity = 2 * listing->capacity + 4;
  }
  struct file *file = &listing->files[listing->count++];
  *file = (struct file){strdup(path), listing->trail, kinship, status,
                        .inode = inode_of(path, status.st_ino)};
  return file->path != NULL;
}

static bool add_sibling(void *user, const char *path, enum kinship kinship, uint64_t inode) {
  struct listing *listing = user;
  for (const struct log *log = listing->trail->logs; log && !kinship; log = log->next)
    kinship = (uint16_t)log->inode == (uint16_t)inode ? KIN_SIMILAR : KIN_NONE;
  return kinship == KIN_NONE || kinship == KIN_SELF || is_being_compressed(path) ||
         add_file(listing, path, kinship);
}

static int compare_ages(const void *first, const void *second) {
  const struct file *one = first, *other = second;
  return time_of(one) != time_of(other)   ? (time_of(one) < time_of(other) ? -1 : 1)
         : one->kinship != other->kinship ? (int)other->kinship - (int)one->kinship
                                          : compare_rotated_names(one->path, other->path);
}

static bool list_files(struct listing *listing, const struct trail_set *set) {
  struct trail *end = set->trails + set->path_count;
  for (listing->trail = set->trails; listing->trail < end; listing->trail++)
    if (!listing->trail->is_pipe && !add_file(listing, listing->trail->path, KIN_SELF))
      return false;
  size_t named = listing->count;
  for (listing->trail = set->trails; listing->trail < end; listing->trail++)
    if (!listing->trail->is_pipe && !visit_siblings(listing->trail->path, add_sibling, listing))
      return false;
  if (listing->count > named)
    qsort(listing->files + named, listing->count - named, sizeof *listing->files, compare_ages);
  for (size_t i = 0; i < listing->count; i++)
    for (size_t j = 0; j < i; j++)
      listing->files[i].is_twin |=
          is_same_file(&listing->files[i].status, &listing->files[j].status);
  return true;
}

static void free_listing(struct listing *listing) {
  for (size_t i = 0; i < listing->count; i++) {
    reader_close(listing->files[i].reader);
    free(listing->files[i].path);
  }
  free(listing->files);
}

#define EACH_FILE(it, in)                                                                          \
  for (struct file * (it) = (in)->listing.files;                                                   \
       (it) && (it) < (in)->listing.files + (in)->listing.count; (it)++)
#define EACH_CLAIM(it, in)                                                                         \
  for (struct claim * (it) = (in)->claims; (it) < (in)->claims + (in)->claim_count; (it)++)

static bool is_named(const struct file *file) {
  return file->kinship == KIN_SELF;
}

/* Written since the last survey of its trail. */
static bool is_recent(const struct file *file) {
  return file->trail->is_known && time_of(file) > file->trail->since;
}

static struct file *named_file(const struct survey *survey, const struct trail *trail) {
  EACH_FILE (file, survey)
    if (file->trail == trail && is_named(file))
      return file;
  return NULL;
}

static bool peek(const struct survey *survey, struct file *file) {
  if (file->is_peeked)
    return !file->is_unreadable;
  struct source source;
  struct failure ignored;
  bool is_open =
      S_ISREG(file->status.st_mode) &&
      source_open(&source, file->path, survey->set->reading->dialect->encoding, &ignored);
  bool has_read = is_open;
  uint8_t block[2 * PLACE_HEAD_SIZE]; /* A converter needs room for a whole character. */
  size_t size = 0;
  for (size_t got = 1; has_read && got && size < PLACE_HEAD_SIZE; size += has_read ? got : 0)
    has_read = source_read(&source, block + size, PLACE_HEAD_SIZE, &got, &ignored);
  if (is_open)
    source_close(&source);
  file->head_size = size < PLACE_HEAD_SIZE ? size : PLACE_HEAD_SIZE;
  memcpy(file->head, block, file->head_size);
  file->is_peeked = true;
  /* What is wrong with the content of a named file is for its reader to say. */
  file->is_unreadable = !is_open || (!has_read && !size && !is_named(file));
  return !file->is_unreadable;
}

static struct place start_of(const struct file *file, uint64_t line) {
  return (struct place){.line = line,
                        .head_size = (uint32_t)file->head_size,
                        .head_hash = position_hash(file->head, file->head_size)};
}

/* An open file may be compressed before enough of it has been read to know it by. */
static void renew_head(const struct survey *survey, struct log *log) {
  if (!log->reader || reader_place(log->reader).head_size == PLACE_HEAD_SIZE)
    return;
  const struct source *source = reader_source(log->reader);
  char path[32];
  snprintf(path, sizeof path, "/dev/fd/%d", source->fd);
  struct file file = {path, .status = source->status};
  if (!source->decoder && peek(survey, &file))
    log->place = start_of(&file, 1);
}

/* ---- Which is whose ----------------------------------------------------------------------- */

static bool has_head(const struct survey *survey, struct file *file, const struct place *place) {
  return peek(survey, file) && file->head_size >= place->head_size &&
         (!place->head_size || position_hash(file->head, place->head_size) == place->head_hash);
}

/* The file's path goes to its log, and lasts as long as the reader. */
static bool open_file(const struct survey *survey, struct file *file, const struct place *place) {
  const char *name = file->trail->path;
  file->reader = reader_open_at(survey->set->reading, file->path, name,
                                strcmp(name, STANDARD_INPUT_PATH) ? file->path : source_name("-"),
                                place, survey->tools);
  return file->reader != NULL;
}

/* Opens the file at the log's place, unless the log has no more use for it. */
static bool has_content(const struct survey *survey, const struct claim *claim, struct file *file) {
  const struct log *log = claim->log;
  bool may_have_grown = is_named(file) || is_recent(file) ||
                        (!survey->set->is_surveyed && !compression_by_name(file->path));
  bool needs_reader =
      !log->reader && claim->place.line && (log->state != MARK_READ || may_have_grown);
  return has_head(survey, file, &claim->place) &&
         (!needs_reader || open_file(survey, file, &claim->place));
}

/* By which a log knows its file. */
typedef bool rule(const struct survey *survey, struct claim *claim, struct file *file);

static bool is_held_open(const struct survey *survey, struct claim *claim, struct file *file) {
  (void)survey;
  struct reader *reader = claim->log->reader;
  return reader && is_same_file(&reader_source(reader)->status, &file->status);
}

/* Devices get other numbers at a boot. */
static bool has_inode_and_content(const struct survey *survey, struct claim *claim,
                                  struct file *file) {
  return !claim->log->reader && claim->log->inode == file->inode &&
         (is_named(file) ? claim->place.line != 0
                         : claim->trail->path && !compression_by_name(file->path)) &&
         has_content(survey, claim, file);
}

static bool is_copy(const struct survey *survey, struct claim *claim, struct file *file) {
  size_t head_size = claim->place.head_size;
  if (file->trail != claim->trail || is_named(file) || (!head_size && !claim->log->reader))
    return false;
  /* A short head may be just a header, which all old files have. */
  if (head_size < PLACE_HEAD_SIZE && (!head_size || !is_recent(file)) &&
      (!peek(survey, file) || file->head_size != head_size))
    return false;
  return has_content(survey, claim, file);
}

static bool is_recent_copy_of_current(const struct survey *survey, struct claim *claim,
                                      struct file *file) {
  return claim->log->state == MARK_CURRENT && is_recent(file) && is_copy(survey, claim, file);
}

/* As when it was restored from a backup, or the user names the rotated files too. */
static bool is_named_copy(const struct survey *survey, struct claim *claim, struct file *file) {
  return is_named(file) && !claim->log->reader && claim->place.offset &&
         (file->trail == claim->trail ? claim->log->state == MARK_CURRENT
                                      : claim->trail->path || compression_by_name(file->path)) &&
         has_content(survey, claim, file);
}

/* Logs without times, or whose lines are all alike, can begin alike by chance. */
static bool is_distinctive(const struct survey *survey, const uint8_t *head, size_t size) {
  const uint8_t *end = head + size, *line = head, *before = NULL;
  if (survey->set->reading->dialect->header && (line = memchr(head, '\n', size)))
    line++;
  for (const uint8_t *stop; line && (stop = memchr(line, '\n', (size_t)(end - line)));
       line = stop + 1) {
    if (before &&
        (stop + 1 - line != line - before || memcmp(before, line, (size_t)(line - before)) != 0))
      return survey->set->reading->dialect->time != NULL;
    before = line;
  }
  return false;
}

/* As rsync and editors replace a file. */
static bool is_new_edition(const struct survey *survey, struct claim *claim, struct file *file) {
  if (!is_named(file) || file->trail != claim->trail || !claim->log->reader ||
      claim->log->state != MARK_CURRENT || !claim->place.offset ||
      !has_head(survey, file, &claim->place) ||
      !is_distinctive(survey, file->head, claim->place.head_size))
    return false;
  claim->is_rewritten = !open_file(survey, file, &claim->place);
  return !claim->is_rewritten;
}

static bool was_cut_in_place(const struct survey *survey, const struct claim *claim) {
  const struct file *named = named_file(survey, claim->trail);
  return claim->log->state == MARK_CURRENT && named && named->inode == claim->log->inode;
}

/* An archive of an unknown kind, or a copy that was made before the last lines that were read. It
 * must not pass for a new file. */
static bool is_likely_copy(const struct survey *survey, struct claim *claim, struct file *file) {
  const struct log *log = claim->log;
  if (file->trail != claim->trail || file->kinship != KIN_ROTATED || !is_recent(file) ||
      (!log->reader && (log->state == MARK_READ || !claim->place.offset)))
    return false;
  return claim->is_guess =
             !peek(survey, file) ||
             (!log->reader && was_cut_in_place(survey, claim) &&
              (file->head_size < claim->place.head_size || has_head(survey, file, &claim->place)));
}

static void apply(struct survey *survey, struct claim *claim, rule *matches) {
  EACH_FILE (file, survey)
    if (!claim->file && !file->claim && !file->is_twin && matches(survey, claim, file)) {
      claim->file = file;
      file->claim = claim;
    }
}

static int compare_heads(const void *first, const void *second) {
  const struct claim *one = first, *other = second;
  return one->place.head_size != other->place.head_size
             ? (int)other->place.head_size - (int)one->place.head_size
             : (int)one->order - (int)other->order;
}

/* The surest rules go first, and the longest heads, so that files which begin alike do not take
 * each other's places. */
static void match(struct survey *survey) {
  static rule *const rules[][2] = {{is_held_open},
                                   {has_inode_and_content},
                                   {is_recent_copy_of_current, is_copy},
                                   {is_named_copy, is_new_edition},
                                   {is_likely_copy}};
  qsort(survey->claims, survey->claim_count, sizeof *survey->claims, compare_heads);
  for (size_t i = 0; i < sizeof rules / sizeof *rules; i++)
    EACH_CLAIM (claim, survey)
      for (size_t j = 0; j < 2 && rules[i][j]; j++)
        apply(survey, claim, rules[i][j]);
}

static bool is_new(const struct file *file) {
  return !file->claim && !file->is_twin && !file->is_postponed &&
         (is_named(file) || (file->kinship == KIN_ROTATED && is_recent(file)));
}

/* With copytruncate, the copy is there before the file is truncated. */
static void postpone_copy_under_way(const struct survey *survey, const struct claim *claim) {
  struct file *named = named_file(survey, claim->trail), *newest = NULL;
  EACH_FILE (file, survey)
    if (file->trail == claim->trail && !is_named(file) && is_new(file))
      newest = file;
  if (newest && was_cut_in_place(survey, claim) && !compression_by_name(newest->path) &&
      newest->status.st_size <= named->status.st_size && peek(survey, newest) &&
      peek(survey, named))
    newest->is_postponed = newest->head_size <= named->head_size &&
                           memcmp(newest->head, named->head, newest->head_size) == 0;
}

/* A backup may have the name of a rotated file. */
static void pass_over_backups(const struct survey *survey, const struct claim *claim) {
  struct file *known = claim->file;
  EACH_FILE (file, survey) {
    if (!known || file->trail != claim->trail || is_named(file) || !is_new(file) ||
        !peek(survey, file) || !peek(survey, known))
      continue;
    file->is_twin = file->head_size <= known->head_size &&
                    memcmp(file->head, known->head, file->head_size) == 0 &&
                    is_distinctive(survey, file->head, file->head_size);
  }
}

struct archive {
  const struct trail_set *set;
  const struct file *file;
  struct failure *failure;
};

static bool check_origin(void *user, const char *path, enum kinship kinship, uint64_t inode) {
  (void)kinship, (void)inode;
  const struct archive *archive = user;
  if (kinship_of(archive->file->path, path) != KIN_ROTATED)
    return true;
  for (size_t i = 0; i < archive->set->count; i++) {
    const struct trail *trail = &archive->set->trails[i];
    if (trail->is_known && trail->name == trail_name_of(path) &&
        time_of(archive->file) <= trail->since)
      return FAIL(archive->failure,
                  "%s may have counted already, when this --id sent %s; leave it out, or send it "
                  "with another --id if it is older than that",
                  archive->file->path, path);
  }
  return true;
}

/* A position keeps no marks of old rotated files, so they would pass for new when they are named.
 */
static bool check_archives(const struct survey *survey, struct failure *failure) {
  EACH_FILE (file, survey)
    if (!survey->set->is_surveyed && is_named(file) && is_new(file) && file->head_size &&
        !visit_siblings(file->path, check_origin, &(struct archive){survey->set, file, failure}))
      return false;
  return true;
}

static bool is_undisturbed(const struct survey *survey, const struct listing *again) {
  struct failure ignored;
  EACH_CLAIM (claim, survey)
    if (claim->log->reader && !source_look(reader_source(claim->log->reader), &ignored))
      return false;
  EACH_FILE (file, survey) {
    const struct file *other = again->files, *end = other + again->count;
    while (other < end && (other->trail != file->trail || strcmp(other->path, file->path) != 0))
      other++;
    if (other == end || !is_same_file(&other->status, &file->status) ||
        other->status.st_size < file->status.st_size)
      return false;
  }
  return again->count == survey->listing.count;
}

/* ---- What follows from that --------------------------------------------------------------- */

static void append(struct trail *trail, struct log *log) {
  struct log **end = &trail->logs;
  while (*end)
    end = &(*end)->next;
  *end = log;
  log->next = NULL;
}

static size_t count_new_files(const struct survey *survey, const struct trail *trail, bool named) {
  size_t count = 0;
  EACH_FILE (file, survey)
    count += file->trail == trail && is_named(file) == named && is_new(file);
  return count;
}

static void settle_without_file(struct survey *survey, const struct claim *claim) {
  struct log *log = claim->log;
  struct trail *trail = claim->trail;
  size_t rotated = count_new_files(survey, trail, false);
  /* Until another file takes its name, it may yet come back. */
  bool is_awaited = !log->reader && log->state == MARK_CURRENT && !rotated &&
                    (!named_file(survey, trail) || trail->is_unreadable);
  if (!trail->path || is_awaited) {
    append(trail, log);
  } else if (log->reader) {
    if (log->state == MARK_CURRENT && rotated)
      report_gap(survey->set, trail->path, "it was rotated so often that files were deleted");
    if (claim->is_rewritten)
      report_gap(survey->set, trail->path, "it was rewritten, so its lines are read again");
    log->state = MARK_ROTATED;
    append(trail, log);
  } else {
    if (log->state != MARK_READ && claim->place.head_size)
      report_gap(survey->set, trail->path,
                 "it was truncated or replaced, and no file beside it has the old content");
    log_free(log);
  }
}

static void settle(struct survey *survey, struct file *file, struct log *log) {
  struct trail_set *set = survey->set;
  struct trail *trail = file->claim && !is_named(file) ? file->claim->trail : file->trail;
  bool is_guess = file->claim && file->claim->is_guess;
  if (is_guess && !log->reader)
    report_gap(set, trail->path, "its copy is shorter than what was read, or cannot be read");
  if (file->reader) {
    if (!set->is_surveyed && log->place.offset && log->state != MARK_READ) {
      struct failure note;
      failure_set(&note, "resuming %s at line %" PRIu64, file->path, log->place.line);
      say_without_waiting("ask: note: ", note.text);
    }
    if (set->follows && !compression_by_name(file->path))
      reader_follow(file->reader);
    reader_close(log->reader);
    free(log->shown);
    log->shown = file->path;
    log->reader = file->reader;
    log->place = start_of(file, 1);
    log->grew_at = monotonic_seconds();
    file->path = NULL;
    file->reader = NULL;
  }
  renew_head(survey, log);
  log->inode = file->inode;
  log->state = is_named(file) ? MARK_CURRENT : log->reader ? MARK_ROTATED : MARK_READ;
  /* Only a plain file can get a later time, by being written or compressed. */
  if (log->reader || (!is_guess && !compression_by_name(file->path)) || is_named(file))
    append(trail, log);
  else
    log_free(log);
}

static bool add_log(struct survey *survey, struct file *file, uint64_t line) {
  struct log *log = calloc(1, sizeof *log);
  if (log) {
    log->place = start_of(file, line);
    settle(survey, file, log);
  }
  return log != NULL;
}

/* The newest file from before the first run, which may yet be written or compressed. */
static bool is_last_before_start(const struct survey *survey, struct file *file) {
  if (file->trail->is_known || file->kinship != KIN_ROTATED || file->is_twin)
    return false;
  EACH_FILE (other, survey)
    if (other > file && other->trail == file->trail && other->kinship == KIN_ROTATED)
      return false;
  return peek(survey, file);
}

static bool settle_file(struct survey *survey, struct file *file) {
  if (file->claim)
    settle(survey, file, file->claim->log);
  else if (file->reader)
    return add_log(survey, file, 1);
  else if (is_last_before_start(survey, file))
    return add_log(survey, file, 0);
  else if (is_new(file) && !is_named(file))
    report_gap(survey->set, file->path, "it cannot be read");
  return true;
}

static void forget_old_logs(struct trail *trail) {
  size_t closed = 0;
  for (const struct log *log = trail->logs; log; log = log->next)
    closed += !log->reader && log->state == MARK_READ;
  for (struct log **link = &trail->logs, *log; closed > MOST_CLOSED_LOGS && (log = *link);) {
    if (log->reader || log->state != MARK_READ) {
      link = &log->next;
      continue;
    }
    *link = log->next;
    log_free(log);
    closed--;
  }
}

static void note_named_file(const struct survey *survey, struct trail *trail) {
  struct file *file = named_file(survey, trail);
  bool is_unreadable = file && is_new(file) && !file->reader;
  struct failure message;
  if (is_unreadable ? !trail->is_unreadable : !file && !survey->set->is_surveyed) {
    failure_set(&message, "waiting for %s, which %s", trail->path,
                file ? "cannot be read" : "does not exist");
    say_without_waiting("ask: warning: ", message.text);
  }
  trail->is_unreadable = is_unreadable;
  trail->seen_inode = file ? file->status.st_ino : 0;
}

static bool commit(struct survey *survey) {
  struct trail_set *set = survey->set;
  for (size_t i = 0; i < set->count; i++)
    if (!set->trails[i].is_pipe) {
      set->trails[i].logs = NULL;
      if (set->trails[i].path)
        note_named_file(survey, &set->trails[i]);
    }
  EACH_CLAIM (claim, survey)
    if (!claim->file)
      settle_without_file(survey, claim);
  bool has_memory = true;
  for (int named = 0; named <= 1; named++)
    EACH_FILE (file, survey)
      if (is_named(file) == named)
        has_memory &= settle_file(survey, file);
  EACH_FILE (file, survey)
    if (file->kinship == KIN_ROTATED && !file->is_postponed && time_of(file) > file->trail->since)
      file->trail->since = time_of(file);
  for (size_t i = 0; i < set->path_count; i++) {
    set->trails[i].is_known = true;
    forget_old_logs(&set->trails[i]);
  }
  set->is_surveyed = true;
  return has_memory;
}

/* Files' times advance in ticks. One that is made after this has a later time than all so far. */
static void wait_for_next_tick(const struct survey *survey) {
  enum { NS = 1000000000 };
  EACH_FILE (file, survey) {
    uint64_t at = time_of(file) % NS ? time_of(file) : time_of(file) + NS - 1;
    for (struct timespec now; file->kinship == KIN_ROTATED && time_of(file) > file->trail->since;) {
      clock_gettime(CLOCK_REALTIME_COARSE, &now);
      if (at - ((uint64_t)now.tv_sec * NS + (uint64_t)now.tv_nsec) > NS)
        break;
      nanosleep(&(struct timespec){.tv_nsec = NS / 1000}, NULL);
    }
  }
}

static bool list_claims(struct survey *survey) {
  const struct trail_set *set = survey->set;
  size_t count = 1;
  for (size_t i = 0; i < set->count; i++)
    for (const struct log *log = set->trails[i].logs; log; log = log->next)
      count++;
  if (!(survey->claims = calloc(count, sizeof *survey->claims)))
    return false;
  for (struct trail *trail = set->trails; trail < set->trails + set->count; trail++)
    for (struct log *log = trail->logs; log && !trail->is_pipe; log = log->next) {
      renew_head(survey, log);
      size_t order = survey->claim_count++;
      survey->claims[order] = (struct claim){log, trail, order, .place = log_place(log)};
    }
  return true;
}

enum survey_result survey_trails(struct trail_set *set, const struct tools *tools,
                                 struct failure *failure) {
  struct survey survey = {.set = set, .tools = tools};
  struct listing again = {0};
  enum survey_result result = SURVEY_FAILED;
  bool is_refused = false;
  if (list_claims(&survey) && list_files(&survey.listing, set)) {
    match(&survey);
    EACH_CLAIM (claim, &survey)
      if (claim->log->state == MARK_CURRENT)
        postpone_copy_under_way(&survey, claim);
    EACH_CLAIM (claim, &survey)
      pass_over_backups(&survey, claim);
    EACH_FILE (file, &survey)
      if (is_new(file) && peek(&survey, file))
        open_file(&survey, file, &(struct place){0});
    wait_for_next_tick(&survey);
    is_refused = !check_archives(&survey, failure);
    if (!is_refused && list_files(&again, set))
      result = !is_undisturbed(&survey, &again) ? SURVEY_DISTURBED
               : commit(&survey)                ? SURVEY_DONE
                                                : SURVEY_FAILED;
  }
  free_listing(&again);
  free_listing(&survey.listing);
  free(survey.claims);
  if (result == SURVEY_FAILED && !is_refused)
    failure_set(failure, "out of memory for the list of files");
  return result;
}
