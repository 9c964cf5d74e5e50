#include "cli/input/claims.h"

#include "cli/input/edition.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

struct file *named_file(const struct survey *survey, const struct trail *trail) {
  EACH_FILE (file, survey)
    if (file->trail == trail && file_is_named(file))
      return file;
  return NULL;
}

static bool has_head(const struct survey *survey, struct file *file, const struct place *place) {
  return file_peek(survey->set, file) && file->head_size >= place->head_size &&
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
  bool may_have_grown = file_is_named(file) || file_is_recent(file) ||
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
         (file_is_named(file) ? claim->place.line != 0
                              : claim->trail->path && !compression_by_name(file->path)) &&
         has_content(survey, claim, file);
}

static bool is_copy(const struct survey *survey, struct claim *claim, struct file *file) {
  size_t head_size = claim->place.head_size;
  if (file->trail != claim->trail || file_is_named(file) || (!head_size && !claim->log->reader))
    return false;
  /* A short head may be just a header, which all old files have. */
  if (head_size < PLACE_HEAD_SIZE && (!head_size || !file_is_recent(file)) &&
      (!file_peek(survey->set, file) || file->head_size != head_size))
    return false;
  return has_content(survey, claim, file);
}

static bool is_recent_copy_of_current(const struct survey *survey, struct claim *claim,
                                      struct file *file) {
  return claim->log->state == MARK_CURRENT && file_is_recent(file) && is_copy(survey, claim, file);
}

/* As when it was restored from a backup, or the user names the rotated files too. */
static bool is_named_copy(const struct survey *survey, struct claim *claim, struct file *file) {
  return file_is_named(file) && !claim->log->reader && claim->place.offset &&
         (file->trail == claim->trail ? claim->log->state == MARK_CURRENT
                                      : claim->trail->path || compression_by_name(file->path)) &&
         has_content(survey, claim, file);
}

/* Logs whose lines are all alike can begin alike by chance. */
static bool is_distinctive(const struct survey *survey, const uint8_t *head, size_t size) {
  const uint8_t *end = head + size, *line = head, *before = NULL;
  if (survey->set->reading->dialect->header && (line = memchr(head, '\n', size)))
    line++;
  for (const uint8_t *stop; line && (stop = memchr(line, '\n', (size_t)(end - line)));
       line = stop + 1) {
    if (before &&
        (stop + 1 - line != line - before || memcmp(before, line, (size_t)(line - before)) != 0))
      return true;
    before = line;
  }
  return false;
}

static bool was_cut_in_place(const struct survey *survey, const struct claim *claim) {
  const struct file *named = named_file(survey, claim->trail);
  return claim->log->state == MARK_CURRENT && named && named->inode == claim->log->inode;
}

/* An archive of an unknown kind, or a copy that was made before the last lines that were read. It
 * must not pass for a new file. */
static bool is_likely_copy(const struct survey *survey, struct claim *claim, struct file *file) {
  const struct log *log = claim->log;
  if (file->trail != claim->trail || file->kinship != KIN_ROTATED || !file_is_recent(file) ||
      (!log->reader && (log->state == MARK_READ || !claim->place.offset)))
    return false;
  return claim->is_guess =
             !file_peek(survey->set, file) ||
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
static void apply_rules(struct survey *survey) {
  static rule *const rules[][2] = {{is_held_open},
                                   {has_inode_and_content},
                                   {is_recent_copy_of_current, is_copy},
                                   {is_named_copy},
                                   {is_likely_copy}};
  qsort(survey->claims, survey->claim_count, sizeof *survey->claims, compare_heads);
  for (size_t i = 0; i < sizeof rules / sizeof *rules; i++)
    EACH_CLAIM (claim, survey)
      for (size_t j = 0; j < 2 && rules[i][j] && !(i && claim->log->is_superseded); j++)
        apply(survey, claim, rules[i][j]);
}

/* With copytruncate, the copy is there before the file is truncated. */
static void postpone_copy_under_way(const struct survey *survey, const struct claim *claim) {
  struct file *named = named_file(survey, claim->trail), *newest = NULL;
  EACH_FILE (file, survey)
    if (file->trail == claim->trail && !file_is_named(file) && file_is_new(file))
      newest = file;
  if (newest && was_cut_in_place(survey, claim) && !compression_by_name(newest->path) &&
      newest->status.st_size <= named->status.st_size && file_peek(survey->set, newest) &&
      file_peek(survey->set, named))
    newest->is_postponed = newest->head_size <= named->head_size &&
                           memcmp(newest->head, named->head, newest->head_size) == 0;
}

/* A backup may have the name of a rotated file. */
static void pass_over_backups(const struct survey *survey, const struct claim *claim) {
  struct file *known = claim->file;
  EACH_FILE (file, survey) {
    if (!known || file->trail != claim->trail || file_is_named(file) || !file_is_new(file) ||
        !file_peek(survey->set, file) || !file_peek(survey->set, known))
      continue;
    file->is_twin = file->head_size <= known->head_size &&
                    memcmp(file->head, known->head, file->head_size) == 0 &&
                    survey->set->reading->dialect->time &&
                    is_distinctive(survey, file->head, file->head_size);
  }
}

static const char was_edited[] =
    "it was edited, and what seems to have been read is not read again";

/* Where only the head shows that it is the same log. */
static bool open_at_same_line(const struct survey *survey, struct claim *claim, struct file *file) {
  struct place place;
  bool is_open =
      claim->place.offset && has_head(survey, file, &claim->place) &&
      is_distinctive(survey, file->head, claim->place.head_size) &&
      line_find(claim->place.line, file->path, survey->set->reading->dialect->encoding, &place) &&
      open_file(survey, file, &place);
  claim->doubt = is_open ? was_edited : NULL;
  return is_open;
}

/* Opens the file if it is a copy of the old one, or has most of the last lines that were read. */
static bool open_edition(const struct survey *survey, struct claim *claim, struct file *file,
                         struct reader *old) {
  char old_path[32];
  snprintf(old_path, sizeof old_path, "/dev/fd/%d", reader_source(old)->fd);
  struct reading *reading = survey->set->reading;
  const struct file *kept = claim->file;
  bool has_time = reading->dialect->time, is_rotated = kept && kept->kinship == KIN_ROTATED;
  struct last_lines last;
  if ((is_rotated && !has_time) ||
      !last_lines_read(&last, old_path, reading->dialect->encoding, reader_first_record_line(old),
                       &claim->place) ||
      (is_rotated && !last.are_varied))
    return false;
  const char *name = file->trail->path;
  claim->superseded = reader_open_at(reading, old_path, name, name, &last.end, survey->tools);
  if (!claim->superseded)
    return false;
  if (has_head(survey, file, &claim->place)) {
    struct place end = reader_place(claim->superseded);
    bool has_all = open_file(survey, file, &end);
    reader_close(file->reader);
    if (open_file(survey, file, &claim->place)) {
      claim->doubt = !has_all ? "it was replaced by a copy that lacks its last lines"
                     : !has_time && !last.are_varied
                         ? "it was replaced by a file with the same lines, which are not read again"
                         : NULL;
      return true;
    }
  }
  struct place place;
  bool is_kept = kept || reader_source(claim->superseded)->status.st_nlink;
  if (last_lines_find(&last, file->path, reading->dialect->encoding, is_kept, &place) &&
      open_file(survey, file, &place)) {
    claim->doubt = was_edited;
    return true;
  }
  reader_close(claim->superseded);
  claim->superseded = NULL;
  return false;
}

/* As rsync and editors replace a file. They may keep the old one as a backup. */
static void prefer_new_edition(const struct survey *survey, struct claim *claim) {
  struct file *named = named_file(survey, claim->trail), *kept = claim->file;
  struct reader *old = kept && kept->reader ? kept->reader : claim->log->reader;
  if (!named || !file_is_new(named) || claim->is_guess || !file_peek(survey->set, named) ||
      (kept && (file_is_named(kept) || !old || reader_source(old)->decoder)))
    return;
  if (!(old && open_edition(survey, claim, named, old)) &&
      ((kept && kept->kinship == KIN_ROTATED) || !open_at_same_line(survey, claim, named)))
    return;
  if (kept) {
    reader_close(kept->reader);
    kept->reader = NULL;
    kept->claim = NULL;
    kept->is_twin = true;
  }
  claim->file = named;
  named->claim = claim;
}

void match_claims(struct survey *survey) {
  apply_rules(survey);
  EACH_CLAIM (claim, survey) {
    const struct log *log = claim->log;
    /* The name may have had no file for a while. */
    if (log->state == MARK_CURRENT || (!log->next && log->reader && !log->is_superseded))
      prefer_new_edition(survey, claim);
    if (log->state == MARK_CURRENT)
      postpone_copy_under_way(survey, claim);
  }
  EACH_CLAIM (claim, survey)
    pass_over_backups(survey, claim);
  EACH_FILE (file, survey)
    if (file_is_new(file) && file_peek(survey->set, file))
      open_file(survey, file, &(struct place){0});
}
