#include "cli/input/survey.h"

#include "cli/input/claims.h"
#include "cli/system.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

enum { MOST_CLOSED_LOGS = 2 };

/* An open file may be compressed before enough of it has been read to know it by. */
static void renew_head(const struct survey *survey, struct log *log) {
  if (!log->reader || reader_place(log->reader).head_size == PLACE_HEAD_SIZE)
    return;
  const struct source *source = reader_source(log->reader);
  char path[32];
  snprintf(path, sizeof path, "/dev/fd/%d", source->fd);
  struct file file = {path, .status = source->status};
  if (!source->decoder && file_peek(survey->set, &file))
    log->place = file_start(&file, 1);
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
        file_time(archive->file) <= trail->since)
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
    if (!survey->set->is_surveyed && file_is_named(file) && file_is_new(file) && file->head_size &&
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
    count += file->trail == trail && file_is_named(file) == named && file_is_new(file);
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
  struct trail *trail = file->claim && !file_is_named(file) ? file->claim->trail : file->trail;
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
    else if (file_is_named(file))
      reader_spare_open_line(file->reader);
    reader_close(log->reader);
    free(log->shown);
    log->shown = file->path;
    log->reader = file->reader;
    log->place = file_start(file, 1);
    log->grew_at = monotonic_seconds();
    file->path = NULL;
    file->reader = NULL;
  }
  renew_head(survey, log);
  log->inode = file->inode;
  log->is_superseded &= !file_is_named(file);
  log->state = file_is_named(file) ? MARK_CURRENT : log->reader ? MARK_ROTATED : MARK_READ;
  /* Only a plain file can get a later time, by being written or compressed. */
  if (log->reader || (!is_guess && !compression_by_name(file->path)) || file_is_named(file))
    append(trail, log);
  else
    log_free(log);
}

static bool add_log(struct survey *survey, struct file *file, uint64_t line) {
  struct log *log = calloc(1, sizeof *log);
  if (log) {
    log->place = file_start(file, line);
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
  return file_peek(survey->set, file);
}

static bool settle_edition(struct survey *survey, struct claim *claim) {
  if (claim->doubt)
    report_gap(survey->set, claim->trail->path, claim->doubt);
  if (!claim->superseded)
    return true;
  struct log *log = malloc(sizeof *log);
  if (!log)
    return false;
  *log = (struct log){.state = MARK_READ,
                      .inode = claim->log->inode,
                      .reader = claim->superseded,
                      .is_superseded = true,
                      .grew_at = monotonic_seconds()};
  claim->superseded = NULL;
  if (survey->set->follows)
    reader_follow(log->reader);
  append(claim->trail, log);
  return true;
}

static bool settle_file(struct survey *survey, struct file *file) {
  if (file->claim)
    settle(survey, file, file->claim->log);
  else if (file->reader)
    return add_log(survey, file, 1);
  else if (is_last_before_start(survey, file))
    return add_log(survey, file, 0);
  else if (file_is_new(file) && !file_is_named(file))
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
  bool is_unreadable = file && file_is_new(file) && !file->reader;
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
  bool has_memory = true;
  EACH_CLAIM (claim, survey)
    if (!claim->file)
      settle_without_file(survey, claim);
    else
      has_memory &= settle_edition(survey, claim);
  for (int named = 0; named <= 1; named++)
    EACH_FILE (file, survey)
      if (file_is_named(file) == named)
        has_memory &= settle_file(survey, file);
  EACH_FILE (file, survey)
    if (file->kinship == KIN_ROTATED && !file->is_postponed && file_time(file) > file->trail->since)
      file->trail->since = file_time(file);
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
    uint64_t at = file_time(file) % NS ? file_time(file) : file_time(file) + NS - 1;
    for (struct timespec now;
         file->kinship == KIN_ROTATED && file_time(file) > file->trail->since;) {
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
    match_claims(&survey);
    wait_for_next_tick(&survey);
    is_refused = !check_archives(&survey, failure);
    if (!is_refused && list_files(&again, set))
      result = !is_undisturbed(&survey, &again) ? SURVEY_DISTURBED
               : commit(&survey)                ? SURVEY_DONE
                                                : SURVEY_FAILED;
  }
  free_listing(&again);
  free_listing(&survey.listing);
  for (size_t i = 0; i < survey.claim_count; i++)
    reader_close(survey.claims[i].superseded);
  free(survey.claims);
  if (result == SURVEY_FAILED && !is_refused)
    failure_set(failure, "out of memory for the list of files");
  return result;
}
