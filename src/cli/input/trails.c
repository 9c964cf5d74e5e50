#include "cli/input/input.h"
#include "cli/input/siblings.h"
#include "cli/input/survey.h"
#include "cli/system.h"

#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <time.h>
#include <unistd.h>

/* A writer may keep a rotated file open. It is taken to have left after this long a silence. */
#define LINGER_S 60.0
#define SECOND_NS UINT64_C(1000000000)
enum {
  MOST_OPEN_LOGS = 4,      /* Of a trail, but for those with more to read. */
  MOST_PATHS_WITH_ID = 100 /* Their marks fit a position. */
};

struct trails {
  struct input input;
  struct trail_set set;
  struct position *position;
  bool needs_survey;
  size_t turn;                   /* The trail to read next. */
  const struct trail *last_read; /* Since all were last dry. */
  bool has_mixed_trails;
};

/* ---- Looking ------------------------------------------------------------------------------ */

static bool has_been_left(const struct log *log) {
  size_t later = 0;
  bool writer_has_moved = reader_source(log->reader)->status.st_nlink == 0;
  for (const struct log *other = log->next; other; other = other->next) {
    later += other->reader != NULL;
    writer_has_moved |= log_place(other).offset > 0;
  }
  return later >= MOST_OPEN_LOGS ||
         (writer_has_moved && monotonic_seconds() > log->grew_at + LINGER_S);
}

static void look_at_log(struct trails *self, struct log *log) {
  struct source *source = reader_source(log->reader);
  struct timespec before = source->status.st_ctim;
  uint64_t size_before = source->size_at_look;
  struct failure ignored;
  if (!source_look(source, &ignored)) {
    log_close(log);
    self->needs_survey = true;
    return;
  }
  /* With no record to know it by, only a copy can show that it was filled and truncated. */
  self->needs_survey |= log->state == MARK_CURRENT && !log->has_records &&
                        memcmp(&before, &source->status.st_ctim, sizeof before) != 0;
  if (source->size_at_look != size_before)
    log->grew_at = monotonic_seconds();
  else if (log->state == MARK_READ && has_been_left(log))
    reader_leave(log->reader);
}

static void look_at_trails(struct trails *self) {
  for (size_t i = 0; i < self->set.path_count; i++) {
    struct trail *trail = &self->set.trails[i];
    struct stat status;
    for (struct log *log = trail->logs; log; log = log->next) {
      log->is_dry = false;
      if (log->reader && !trail->is_pipe)
        look_at_log(self, log);
    }
    if (self->set.follows && !trail->is_pipe)
      self->needs_survey |=
          trail->is_unreadable ||
          (stat(trail->path, &status) == 0 ? status.st_ino : 0) != trail->seen_inode;
  }
}

static bool look(struct input *input, const struct tools *tools, struct failure *failure) {
  struct trails *self = (struct trails *)input;
  look_at_trails(self);
  if (!self->needs_survey)
    return true;
  enum survey_result result = survey_trails(&self->set, tools, failure);
  self->needs_survey = result == SURVEY_DISTURBED;
  for (size_t i = 0; i < self->set.path_count; i++)
    for (struct log *log = self->set.trails[i].logs; log; log = log->next)
      if (log->reader && !self->set.trails[i].is_pipe &&
          !source_look(reader_source(log->reader), failure))
        self->needs_survey = true;
  return result != SURVEY_FAILED;
}

/* ---- Reading ------------------------------------------------------------------------------ */

static enum read_result read_log(struct trails *self, struct trail *trail, struct log *log,
                                 const struct tools *tools, struct chunk *chunk,
                                 struct failure *failure) {
  enum read_result result = reader_next(log->reader, tools, UINT64_MAX, chunk, failure);
  /* A damaged archive must not stop every later run too. */
  if (result == READ_FAILED && log->state != MARK_CURRENT && self->set.follows) {
    report_gap(&self->set, trail->path, failure->text);
    result = READ_END;
  }
  if (result == READ_END || result == READ_CUT)
    log_close(log);
  if (log->state != MARK_CURRENT)
    log->state = result == READ_END || result == READ_DRY ? MARK_READ : MARK_ROTATED;
  /* A pipe may fill at any time. */
  log->is_dry = result == READ_DRY && !trail->is_pipe;
  self->needs_survey |= result == READ_CUT;
  if (result == READ_CHUNK && chunk->size) {
    log->has_records = true;
    self->has_mixed_trails |= self->last_read && self->last_read != trail;
    self->last_read = trail;
  }
  return result;
}

static enum read_result next(struct input *input, const struct tools *tools, struct chunk *chunk,
                             struct failure *failure) {
  struct trails *self = (struct trails *)input;
  struct trail_set *set = &self->set;
  bool may_have_more = false;
  for (size_t i = 0; i < set->path_count && !self->needs_survey; i++) {
    struct trail *trail = &set->trails[self->turn];
    for (struct log *log = trail->logs; log; log = log->next) {
      enum read_result result = log->reader && !log->is_dry
                                    ? read_log(self, trail, log, tools, chunk, failure)
                                    : READ_DRY;
      if (result != READ_DRY && result != READ_END) {
        /* A follower takes its files in turns, since one of them may never be dry. */
        self->turn = (self->turn + set->follows) % set->path_count;
        return result;
      }
      may_have_more |= log->reader != NULL;
    }
    if (trail->is_unreadable && !set->follows) {
      failure_set(failure, "cannot read %s", trail->path);
      return READ_FAILED;
    }
    may_have_more |= set->follows && !trail->is_pipe;
    self->turn = (self->turn + 1) % set->path_count;
  }
  return self->needs_survey ? READ_CUT : may_have_more ? READ_DRY : READ_END;
}

/* ---- The position ------------------------------------------------------------------------- */

static bool add_marks(struct position *position, const struct trail *trail, bool those_read) {
  struct mark mark = {.name = trail->name, .since = those_read ? 0 : trail->since};
  size_t size_before = position->size;
  for (const struct log *log = trail->logs; log; log = log->next) {
    if ((log->state == MARK_READ) != those_read || log->is_superseded)
      continue;
    mark.state = log->state;
    mark.inode = log->inode;
    mark.place = log_place(log);
    if (!position_add_mark(position, &mark))
      return false;
    mark.since = 0;
  }
  return position->size > size_before || those_read || (!trail->path && !trail->since) ||
         position_add_mark(position, &mark);
}

/* Of the names that only earlier runs were given, the oldest lose their marks, and then their
 * names. Enough stays to refuse a file that may have counted. */
static void add_dropped_names(const struct trail_set *set, struct position *position) {
  uint64_t horizon = set->horizon, now = (uint64_t)(time(NULL) + 1) * SECOND_NS;
  for (size_t i = set->path_count; i < set->count; i++) {
    const struct trail *trail = &set->trails[i];
    size_t size_before = position->size,
           for_the_rest = MIN((set->count - i) * FORGOTTEN_MARK_SIZE, sizeof position->bytes / 2);
    if (!trail->is_forgotten && add_marks(position, trail, false) &&
        position->size + for_the_rest <= sizeof position->bytes)
      continue;
    position->size = size_before;
    struct mark mark = {MARK_FORGOTTEN, trail->name,
                        .since = trail->is_forgotten ? trail->since : now};
    if (!position_add_mark(position, &mark))
      horizon = MAX(horizon, mark.since);
  }
  if (horizon)
    position_add_mark(position, &(struct mark){MARK_HORIZON, .since = horizon});
}

/* What matters least comes last, and is left out if there is no room. */
static bool renew_position(const struct trail_set *set, struct position *position,
                           struct failure *failure) {
  position->size = 0;
  for (size_t i = 0; i < set->path_count; i++)
    if (!set->trails[i].is_pipe && !add_marks(position, &set->trails[i], false))
      return FAIL(failure, "too many files to remember for one --id, with those that were rotated; "
                           "share them out among several senders");
  for (size_t i = 0; i < set->path_count; i++)
    add_marks(position, &set->trails[i], true);
  add_dropped_names(set, position);
  return true;
}

static bool report(struct input *input, ask_progress *progress, struct failure *failure) {
  struct trails *self = (struct trails *)input;
  const struct trail_set *set = &self->set;
  bool has_files_left = self->needs_survey;
  if (progress->pace == ASK_PACE_CAUGHT_UP) {
    self->last_read = NULL;
    self->has_mixed_trails = false;
  }
  for (const struct trail *trail = set->trails; trail < set->trails + set->path_count; trail++) {
    for (const struct log *log = trail->logs; log; log = log->next)
      has_files_left |= log->reader && !trail->is_pipe;
    if (trail->is_unreadable)
      progress->pace = ASK_PACE_BEHIND;
  }
  /* The backlog of one file may be days older than that of the next. */
  if (set->follows ? self->has_mixed_trails : has_files_left)
    progress->pace = ASK_PACE_UNORDERED;
  return !self->position || !set->is_surveyed || renew_position(set, self->position, failure);
}

static bool restore_mark(struct trail_set *set, const struct mark *mark) {
  if (mark->state == MARK_HORIZON) {
    set->horizon = mark->since;
    return true;
  }
  struct trail *trail = set->trails;
  while (trail < set->trails + set->count && (trail->name != mark->name || trail->is_pipe))
    trail++;
  set->count += trail == set->trails + set->count;
  trail->name = mark->name;
  trail->since = mark->since ? mark->since : trail->since;
  trail->is_known = true;
  trail->is_forgotten = mark->state == MARK_FORGOTTEN;
  if (!mark_has_file(mark))
    return true;
  struct log *log = malloc(sizeof *log), **link = &trail->logs;
  if (!log)
    return false;
  while (*link && (mark->state != MARK_READ || (*link)->state == MARK_READ))
    link = &(*link)->next;
  *log = (struct log){*link, mark->state, mark->inode, .place = mark->place};
  *link = log;
  return true;
}

/* ---- Opening ------------------------------------------------------------------------------ */

static bool refuse_for_memory(struct failure *failure) {
  return FAIL(failure, "out of memory for the list of files");
}

static bool check_followable(const struct input_options *options, const char *path,
                             struct failure *failure) {
  for (size_t i = 0; i < options->path_count; i++)
    if (kinship_of(path, options->paths[i]) == KIN_ROTATED)
      return FAIL(failure,
                  "cannot follow %s, since %s may be rotated to that name; name only the latter",
                  path, options->paths[i]);
  return !compression_by_name(path) ||
         FAIL(failure, "cannot follow %s, since it is compressed; send it without --follow", path);
}

static bool begin_trail(struct trail *trail, const char *path, struct reading *reading,
                        struct failure *failure) {
  struct stat status;
  bool is_input = is_standard_input(path);
  trail->is_pipe = (is_input ? fstat(STDIN_FILENO, &status) : stat(path, &status)) == 0 &&
                   !S_ISREG(status.st_mode);
  trail->path = is_input && !trail->is_pipe ? STANDARD_INPUT_PATH : path;
  trail->name = trail_name_of(trail->path);
  if (!trail->is_pipe)
    return true;
  if (!(trail->logs = calloc(1, sizeof *trail->logs)))
    return refuse_for_memory(failure);
  trail->logs->state = MARK_CURRENT;
  trail->logs->reader = reader_open(reading, path, path, source_name(path), failure);
  return trail->logs->reader != NULL;
}

/* A copy may have kept the time of its original. */
static bool was_there_at(const char *path, uint64_t time) {
  struct statx file;
  int64_t seconds = (int64_t)(time / SECOND_NS);
  return statx(AT_FDCWD, path, 0, STATX_MTIME | STATX_BTIME, &file) == 0 &&
         (file.stx_mtime.tv_sec <= seconds ||
          (file.stx_mask & STATX_BTIME && file.stx_btime.tv_sec <= seconds));
}

static bool check_remembered(const struct trail_set *set, struct failure *failure) {
  for (const struct trail *trail = set->trails; trail < set->trails + set->path_count; trail++)
    if (trail->is_forgotten || (set->horizon && !trail->is_known && !trail->is_pipe &&
                                was_there_at(trail->path, set->horizon)))
      return FAIL(failure,
                  "%s may have counted already, and this --id has sent too many files since to "
                  "know; leave it out, or send it with another --id if it is new",
                  trail->path);
  return true;
}

static bool begin_trails(struct trail_set *set, const struct input_options *options,
                         struct mark *marks, struct failure *failure) {
  size_t mark_count = 0;
  if (options->position && options->path_count > MOST_PATHS_WITH_ID)
    return FAIL(failure,
                "one --id keeps its place in at most %d files, with windows or --follow; share "
                "them out among several senders",
                MOST_PATHS_WITH_ID);
  if (options->position && !position_read_marks(options->position, marks, &mark_count, failure))
    return false;
  if (!(set->trails = calloc(options->path_count + mark_count + 1, sizeof *set->trails)))
    return refuse_for_memory(failure);
  set->count = set->path_count = options->path_count;
  for (size_t i = 0; i < options->path_count; i++)
    if ((options->follows && !check_followable(options, options->paths[i], failure)) ||
        !begin_trail(&set->trails[i], options->paths[i], set->reading, failure))
      return false;
  for (size_t i = 0; i < mark_count; i++)
    if (!restore_mark(set, &marks[i]))
      return refuse_for_memory(failure);
  return check_remembered(set, failure);
}

static void close_trails(struct input *input) {
  struct trails *self = (struct trails *)input;
  for (size_t i = 0; i < self->set.count; i++)
    for (struct log *log = self->set.trails[i].logs, *later; log; log = later) {
      later = log->next;
      log_free(log);
    }
  free(self->set.trails);
  free(self);
}

struct input *trails_open(const struct input_options *options, struct failure *failure) {
  struct trails *self = malloc(sizeof *self);
  struct mark *marks = calloc(MOST_MARKS, sizeof *marks);
  if (self)
    *self = (struct trails){.input = {look, next, report, close_trails},
                            .set = {.reading = options->reading, .follows = options->follows},
                            .position = options->position,
                            .needs_survey = true};
  bool is_open = self && marks ? begin_trails(&self->set, options, marks, failure)
                               : refuse_for_memory(failure);
  free(marks);
  if (self && !is_open)
    close_trails(&self->input);
  return is_open ? &self->input : NULL;
}
