#include "core/task/windows/windows.h"

#include "core/columns/convert.h"
#include "core/task/windows/records.h"

#include <stdio.h>

#define TICK (20 * MILLISECOND)
#define LIVE_FOR (3600 * SECOND)

static struct party *party_of(const struct windows *self) {
  return self->members->party;
}

static int64_t length_of(const struct windows *self) {
  return party_of(self)->config.task.window;
}

struct time_text {
  char text[VALUE_TEXT_ROOM];
};

static struct time_text time_show(int64_t time) {
  struct time_text shown;
  *value_text(shown.text, value_of_short(time, FORM_DECIMAL - 3),
              (struct column_type){KIND_INSTANT, time % 1000 ? 3 : 0}) = '\0';
  return shown;
}

/* ---- Filling ------------------------------------------------------------------------------ */

static void note_window(struct windows *self, int64_t number) {
  struct open_window *window;
  HASH_FIND(hh, self->open, &number, sizeof number, window);
  if (!window && (window = malloc(sizeof *window))) {
    *window = window_opened(self->members, number);
    HASH_ADD(hh, self->open, number, sizeof number, window);
  }
  if (!window || !HASH_ADDED(window)) {
    free(window);
    fail_no_memory(&party_of(self)->failure);
  } else if (window->is_live && number * length_of(self) <= party_clock(party_of(self))) {
    self->live_at = party_of(self)->node->now;
  }
}

void windows_add(struct windows *self, struct block_queue *blocks, uint64_t discarded) {
  struct failure *failure = &party_of(self)->failure;
  struct record_walk walk = {.schema = &self->config.schema};
  self->digest -= discarded;
  for (struct block *block; (block = block_queue_pop(blocks));) {
    walk.is_wide = block->is_wide;
    walk.end = (walk.at = block->bytes) + block->size;
    for (int64_t last = DAWN; record_walk_next(&walk, length_of(self)); last = walk.window)
      if (walk.window != last)
        note_window(self, walk.window);
    if (walk.is_malformed)
      fail(failure, ASK_ERROR_CORRUPT, "a sender's block has a malformed record");
    store_submit(self->store, block, NO_LANE);
  }
  store_charge(self->store, &self->charged, 2 * HASH_COUNT(self->open) * sizeof *self->open,
               failure);
}

/* A stream's windows then close early, since later rows add to them. A cut needs room too. */
static bool is_crowded(const struct windows *self) {
  return self->store && self->open && !self->members->welcome.senders &&
         store_counters(self->store).memory > self->config.memory_limit / 3;
}

bool windows_take_rounds(const struct windows *self) {
  return !self->is_ending && (!self->cut || self->cut_stage == CUT_IS_READ) &&
         !store_is_full(self->store) && !is_crowded(self);
}

/* Takes over the blocks, as all that it holds. */
static void start_store(struct windows *self, struct block_queue *blocks) {
  self->charged = 0;
  self->digest = -self->members->counts.digest;
  for (const struct block *block = blocks->first; block; block = block->next)
    self->digest += block->digest;
  if ((self->store = store_open(&self->config)))
    windows_add(self, blocks, 0);
  else
    fail_no_memory(&party_of(self)->failure);
  block_queue_free(blocks);
}

/* ---- Opening ------------------------------------------------------------------------------ */

static void resume(struct windows *self, struct block_queue *blocks) {
  struct party *party = party_of(self);
  struct scatter totals;
  scatter_init(&totals,
               (struct scatter_terms){&self->config.schema, 0, self->config.shards,
                                      scatter_block_size(self->config.shards)},
               blocks);
  struct state_reader reader = {self->members, &self->history, .totals = &totals};
  state_read(&reader, self->vault, &party->failure);
  scatter_flush(&totals);
  scatter_free(&totals);
  if (totals.out_of_memory)
    fail_no_memory(&party->failure);
  if (party->failure.status)
    return;
  if (run_cannot_resume(self->members)) {
    node_log(
        party->node, ASK_LOG_WARN,
        "the last run of task \"%s\" did not end, and had a sender with no id; what it held is "
        "lost, and this run starts afresh",
        party->config.task.name);
    members_free(self->members);
    block_queue_free(blocks);
    result_forget_types(self->members->result);
    self->history.count = 0;
    return;
  }
  if (run_has_begun(self->members))
    node_log(party->node, ASK_LOG_WARN,
             "task \"%s\" goes on with a run that did not end; for a new one, give another --run, "
             "or remove %s",
             party->config.task.name, self->vault->name);
  if ((self->lost = reader.lost_count)) {
    MARK("state: names a window as lost");
    node_log(
        party->node, ASK_LOG_WARN,
        "the last receiver of task \"%s\" died as it wrote %zu window%s from %s to %s; rows that "
        "it had not written are lost",
        party->config.task.name, reader.lost_count, reader.lost_count == 1 ? "" : "s",
        time_show(reader.lost.start).text, time_show(reader.lost.end).text);
  }
}

struct windows *windows_open(struct members *members, const struct store_config *config,
                             struct vault *vault) {
  struct windows *self = calloc(1, sizeof *self);
  if (!self) {
    vault_close(vault);
    return NULL;
  }
  self->members = members;
  self->config = *config;
  self->vault = vault;
  self->run.joined_at = party_of(self)->node->now;
  self->live_at = NEVER;
  members->welcome.saves = vault != NULL;
  struct block_queue blocks = {0};
  if (vault)
    resume(self, &blocks);
  start_store(self, &blocks);
  return self;
}

void windows_close(struct windows *self) {
  if (!self)
    return;
  struct open_window *each = self->open;
  HASH_CLEAR(hh, self->open);
  for (struct open_window *following; each; each = following) {
    following = each->hh.next;
    free(each);
  }
  if (self->store)
    store_abandon(self->store);
  store_release(self->store);
  if (self->cut)
    self->cut->owns_vault = true;
  else
    vault_close(self->vault);
  cut_release(self->cut);
  free(self);
}

/* ---- Closing ------------------------------------------------------------------------------ */

static int compare_closed(const void *one, const void *other) {
  int64_t left = ((const struct closed_window *)one)->number,
          right = ((const struct closed_window *)other)->number;
  return (left > right) - (left < right);
}

static void warn_of_lack(const struct windows *self, int64_t start, const struct member *member,
                         size_t others) {
  char more[48] = "";
  if (others)
    snprintf(more, sizeof more, ", and %zu more may too", others);
  node_log(party_of(self)->node, ASK_LOG_WARN, "the window %s may lack records of %s, which %s%s",
           time_show(start).text, member_name(member).text,
           member_is_lost(member) || member->record.stage == MEMBER_GIVEN_UP ? "is lost"
           : member->record.gap.until > start        ? "has lost some of its input"
           : member->record.stage == MEMBER_FINISHED ? "was stopped"
                                                     : "has not passed it",
           more);
}

/* While others send for the present, a window of the far future is some wild clock's. It is left
 * out of the history, or it could not be complete when its time comes. */
static struct closed_window close_window(const struct windows *self, int64_t number, bool lacks) {
  const struct party *party = party_of(self);
  struct period period = {number * length_of(self), (number + 1) * length_of(self)};
  bool is_early =
      !self->members->welcome.senders && period.start >= party_clock(party) + MOST_CLOCK_SKEW &&
      self->live_at != NEVER &&
      party->node->now < self->live_at + LIVE_FOR + 2 * (uint64_t)length_of(self) * MILLISECOND;
  bool is_late = history_overlaps(&self->history, period);
  MARK_IF(is_early, "windows: one is early");
  MARK_IF(is_late, "windows: one comes again");
  lacks |= self->run.joined < self->members->welcome.senders;
  return (struct closed_window){number, !lacks && !is_late && !is_early, is_late,
                                .is_early = is_early};
}

/* Moves those that may close to the cut. */
static void choose_windows(struct windows *self, struct cut *cut) {
  if (!(cut->closed = malloc(HASH_COUNT(self->open) * sizeof *cut->closed))) {
    fail_no_memory(&party_of(self)->failure);
    return;
  }
  const struct member *lacking = NULL;
  int64_t first_lacking = DUSK;
  size_t lacking_count = 0;
  struct open_window *each, *following;
  HASH_ITER (hh, self->open, each, following) {
    struct judgement judgement = window_judge(
        each, self->members, self->is_ending || is_crowded(self), !self->members->welcome.senders);
    if (!judgement.may_close)
      continue;
    struct closed_window closed =
        close_window(self, each->number, judgement.lacking || judgement.is_cut_short);
    cut->closed[cut->closed_count++] = closed;
    bool is_news = judgement.lacking && !closed.is_late && !closed.is_early;
    lacking_count += is_news;
    if (is_news && each->number < first_lacking) {
      first_lacking = each->number;
      lacking = judgement.lacking;
    }
    /* NOLINTNEXTLINE(clang-analyzer-*): it cannot follow the links of the table. */
    HASH_DEL(self->open, each);
    free(each);
  }
  qsort(cut->closed, cut->closed_count, sizeof *cut->closed, compare_closed);
  if (lacking)
    warn_of_lack(self, first_lacking * length_of(self), lacking, lacking_count - 1);
}

static void plan_cut(struct windows *self) {
  struct party *party = party_of(self);
  struct members *members = self->members;
  uint64_t now = party->node->now;
  if (!self->is_ending)
    run_step(&self->run, members);
  self->is_ending |= self->is_stopping || self->run.is_over || self->run.failure.status;
  bool may_close =
      self->is_wanted && (self->run.joined >= members->welcome.senders || self->is_ending);
  bool judges =
      may_close && self->open && (self->is_ending || actor_due(&party->actor, self->judge_at, now));
  bool is_last = self->is_ending && self->is_wanted && !self->open &&
                 (!self->vault || members->save_by == NEVER);
  bool saves = self->vault && actor_due(&party->actor, MAX(members->save_by, self->cut_at), now);
  if (!judges && !saves && !is_last)
    return;
  struct cut *cut = cut_new();
  if (!cut) {
    fail_no_memory(&party->failure);
    return;
  }
  if (judges) {
    self->judge_at =
        now + TICK + HASH_COUNT(self->open) * (uint64_t)(HASH_CNT(by_id, members->all) + 10) * 200;
    actor_wake_by(&party->actor, self->judge_at);
    if (is_crowded(self))
      node_log(party->node, ASK_LOG_WARN,
               "task \"%s\" is near its memory limit, and closes its windows early",
               party->config.task.name);
    choose_windows(self, cut);
  }
  if (!cut->closed_count && !saves && !is_last) {
    cut_release(cut);
    return;
  }
  self->cut = cut;
  self->cut_stage = CUT_SEALS;
  self->cut_began_at = now;
  self->is_last_cut = is_last;
  self->result = *members->result;
  cut->schema = self->config.schema;
  cut->shards = self->config.shards;
  cut->vault = self->vault;
  self->is_forgotten |= self->is_ending && run_leaves_nothing(&self->run, members);
  if (is_last)
    run_retire(&self->run, members);
  if (self->vault && !self->is_forgotten)
    state_write_head(&cut->state, members, &self->history, cut->closed, cut->closed_count,
                     self->vault);
  members_begin_saving(members);
  for (size_t i = 0; i < cut->closed_count; i++) {
    int64_t start = cut->closed[i].number * length_of(self);
    if (!cut->closed[i].is_early)
      history_add(&self->history, (struct period){start, start + length_of(self)});
  }
}

static void run_cut(struct windows *self) {
  struct party *party = party_of(self);
  if (store_digest(self->store) != self->members->counts.digest + self->digest) {
    MARK("windows: digest differs");
    fail(&party->failure, ASK_ERROR_CORRUPT, DIGEST_DIFFERS);
    return;
  }
  self->cut->store = self->store;
  self->store = NULL;
  self->cut_stage = CUT_RUNS;
  cut_start(self->cut, party->node->workers);
}

static void drop_cut(struct windows *self) {
  cut_release(self->cut);
  self->cut = NULL;
  self->given = 0;
  actor_wake(&party_of(self)->actor);
}

/* Saves that no window needs take a quarter of the time at most. */
static void end_cut(struct windows *self) {
  struct party *party = party_of(self);
  if (self->cut->failure.status) {
    fail_like(&party->failure, &self->cut->failure);
    return;
  }
  self->cut_at = party->node->now + 3 * (party->node->now - self->cut_began_at);
  self->cut_stage = CUT_IS_READ;
  if (!self->cut->open.first) /* Each checkpoint tells them again. */
    result_forget_types(self->members->result);
  start_store(self, &self->cut->open);
  members_on_saved(self->members);
  self->is_over = self->is_last_cut && !self->run.failure.status;
  if (self->is_last_cut && self->run.failure.status)
    fail_like(&party->failure, &self->run.failure);
  if (self->is_over)
    members_close(self->members, &(struct failure){ASK_ERROR_CANCELLED, "it has been stopped"});
  if (!self->cut->closed_count)
    drop_cut(self);
  actor_wake(&party->actor);
  party_changed(party);
}

void windows_step(struct windows *self) {
  struct failure *failure = &party_of(self)->failure;
  if (!self->cut && !self->is_over && !failure->status)
    plan_cut(self);
  bool is_sealed = self->cut && self->cut_stage == CUT_SEALS && store_seal(self->store, NULL);
  if (!failure->status && self->store && store_status(self->store, failure) == ASK_ERROR_MEMORY)
    failure->message[strcspn(failure->message, ";")] = '\0'; /* Its advice is to spill. */
  if (failure->status)
    return;
  if (is_sealed)
    run_cut(self);
  else if (self->cut && self->cut_stage == CUT_RUNS && self->cut->is_done)
    end_cut(self);
}

void windows_stop(struct windows *self) {
  self->is_stopping = true;
  actor_wake(&party_of(self)->actor);
}

/* ---- Giving out --------------------------------------------------------------------------- */

static int mark(struct windows *self, int (*append)(struct vault *vault, struct failure *failure)) {
  struct party *party = party_of(self);
  if (!self->vault || self->is_forgotten || !append(self->vault, &party->failure))
    return ASK_OK;
  actor_wake(&party->actor);
  return party->failure.status;
}

void windows_ask(struct windows *self) {
  if (self->is_given && !mark(self, state_mark_done) && self->given == self->cut->closed_count)
    drop_cut(self);
  if (!self->is_wanted)
    actor_wake(&party_of(self)->actor);
  self->is_given = false;
  self->is_wanted = true;
}

bool windows_are_stuck(const struct windows *self) {
  const struct party *party = party_of(self);
  return self->is_given && party->node->now > self->given_at + party->config.timeout / 3;
}

bool windows_are_ready(const struct windows *self) {
  return self->is_over ||
         (self->cut && self->cut_stage == CUT_IS_READ && self->given < self->cut->closed_count);
}

const struct closed_window *windows_give(struct windows *self) {
  if (self->is_over || mark(self, state_mark_given))
    return NULL;
  self->is_wanted = false;
  self->is_given = true;
  self->given_at = party_of(self)->node->now;
  const struct closed_window *window = &self->cut->closed[self->given++];
  ++*(window->is_complete ? &self->complete : &self->incomplete);
  return window;
}

const struct closed_window *windows_current(const struct windows *self) {
  return self->is_given ? &self->cut->closed[self->given - 1] : NULL;
}

void windows_stats(const struct windows *self, ask_stats *stats) {
  struct store_counters store =
      self->store ? store_counters(self->store) : (struct store_counters){0};
  stats->keys = store.keys;
  stats->memory += store.memory;
  stats->windows_open = HASH_COUNT(self->open);
  stats->windows_complete = self->complete;
  stats->windows_incomplete = self->incomplete;
  stats->windows_lost = self->lost;
}
