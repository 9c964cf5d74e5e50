/* The promise, as checks on a run: the exact result or an error that names the cause, in time. */
#include "sim/scenario.h"

/* What may rightly fail a job. */
struct excuses {
  const struct scenario *scenario;
  bool hit_by[MOST_MISHAPS];
  bool has_mishap, is_cancelled, overflows;
};

static bool uses(const struct job *job, const struct host *host) {
  for (size_t i = 0; i < job->sender_count; i++)
    if (job->senders[i].as.host == host)
      return true;
  for (size_t i = 0; i < job->task.partitions; i++)
    if (job->receivers[i].as.host == host ||
        address_equal(job->receivers[i].tenancy.controller.addresses, &host->address))
      return true;
  return false;
}

static struct excuses excuses_of(const struct scenario *scenario, const struct job *job) {
  struct excuses excuses = {scenario, .is_cancelled = job->receivers[0].as.cancels_at ||
                                                      job->senders[0].as.cancels_at};
  for (size_t i = 0; i < scenario->mishap_count; i++) {
    excuses.hit_by[i] = scenario->mishaps[i].is_fatal && uses(job, scenario->mishaps[i].host);
    excuses.has_mishap |= excuses.hit_by[i];
  }
  return excuses;
}

static bool blames(const struct participant *party, const struct mishap *mishap) {
  const struct failure *failure = &party->failure;
  if (mishap->kind == MISHAP_FLIPPED_BIT)
    return failure->status == ASK_ERROR_CORRUPT && strstr(failure->message, "digest");
  if (failure->status == ASK_ERROR_CORRUPT || failure->status == ASK_ERROR_OVERFLOW)
    return false;
  if (mishap->kind == MISHAP_LOST_REGISTERS)
    return failure->status == ASK_ERROR_SWITCH;
  /* A host that was away cannot tell that from the others' being away. */
  return party->host == mishap->host ||
         strstr(failure->message, address_show(&mishap->host->address).text);
}

static bool is_right_error(const struct participant *party, const struct excuses *excuses) {
  const struct failure *failure = &party->failure;
  for (size_t i = 0; i < excuses->scenario->mishap_count; i++)
    if (excuses->hit_by[i] && blames(party, &excuses->scenario->mishaps[i]))
      return true;
  if (excuses->overflows && failure->status == ASK_ERROR_OVERFLOW)
    return strstr(failure->message, "the total of key");
  if (excuses->is_cancelled && strstr(failure->message, CANCEL_REASON))
    return true;
  /* All that anyone can know of a party that failed before they met is that it never came. */
  return (excuses->has_mishap || excuses->is_cancelled) && failure->status == ASK_ERROR_TIMEOUT &&
         (strstr(failure->message, "never joined") || strstr(failure->message, "joining task"));
}

static void judge_end(const struct participant *party, const struct excuses *excuses,
                      struct failure *broken) {
  struct address_text host = address_show(&party->host->address);
  const char *name = party->job->task.name;
  /* A chain of absences can take a timeout to notice, and another to stop waiting for. */
  uint64_t due =
      MAX(excuses->scenario->calm_at, party->job->progress_at) + 2 * SIM_TIMEOUT + SECOND;
  if (party->fate == FATE_PENDING || party->ended_at > due)
    BROKEN("a party of \"%s\" at %s hangs", name, host.text);
  else if (party->fate == FATE_FAILED && !is_right_error(party, excuses))
    BROKEN("a party of \"%s\" at %s fails without cause: %s", name, host.text,
           party->failure.message);
}

static void gather_input(struct tuples *input, const struct job *job, uint32_t partition) {
  for (size_t i = 0; i < job->sender_count; i++) {
    const struct tuples *data = job->senders[i].data;
    for (size_t at = 0; job->senders[i].joined && at < data->count; at++) {
      const uint8_t *key = data->keys + data->offsets[at];
      size_t size = data->offsets[at + 1] - data->offsets[at];
      if (fingerprint_partition(key_fingerprint(key, size), job->task.partitions) == partition)
        tuples_add(input, key, size, data->values[at]);
    }
  }
}

/* Returns whether the partition's totals would overflow. */
static bool judge_result(const struct job *job, uint32_t partition, struct tally *tally,
                         struct failure *broken) {
  const struct job_receiver *receiver = &job->receivers[partition];
  struct tuples input = {0}, totals = {0};
  gather_input(&input, job, partition);
  bool overflows = false;
  if (receiver->as.fate == FATE_SUCCEEDED) {
    const char *difference = oracle_check(&receiver->result, &input, job->task.op);
    if (difference)
      BROKEN("partition %u of \"%s\" is WRONG: %s", partition, job->task.name, difference);
    tally->exact++;
    tally->tuples += input.count;
  } else {
    overflows = !oracle_totals(&totals, &input, job->task.op);
    tally->failed_loudly += receiver->as.fate == FATE_FAILED;
  }
  tuples_free(&input);
  tuples_free(&totals);
  return overflows;
}

static void judge_job(const struct scenario *scenario, const struct job *job, struct tally *tally,
                      struct failure *broken) {
  struct excuses excuses = excuses_of(scenario, job);
  bool any_whole = false, any_failed = false;
  for (uint32_t i = 0; i < job->task.partitions; i++) {
    excuses.overflows |= judge_result(job, i, tally, broken);
    any_whole |= job->receivers[i].as.fate == FATE_SUCCEEDED;
    any_failed |= job->receivers[i].as.fate == FATE_FAILED;
  }
  for (uint32_t i = 0; i < job->task.partitions; i++)
    judge_end(&job->receivers[i].as, &excuses, broken);

  size_t joined = 0;
  for (size_t i = 0; i < job->sender_count; i++) {
    const struct job_sender *sender = &job->senders[i];
    joined += sender->joined;
    bool has_twin = job->sender_count > job->ranks && sender->rank == 0;
    if (!(has_twin && !sender->joined && sender->as.fate == FATE_FAILED))
      judge_end(&sender->as, &excuses, broken);
    if (sender->awaits_verdict && sender->as.fate == FATE_SUCCEEDED && any_failed)
      BROKEN("a sender of \"%s\" was told that a failed result is whole", job->task.name);
  }
  if (joined > job->ranks || (any_whole && joined < job->ranks))
    BROKEN("%zu senders joined \"%s\", which has %u ranks", joined, job->task.name, job->ranks);
}

static void judge_leftovers(const struct host *host, struct failure *broken) {
  const struct node *node = &host->node;
  if (host->running && (host->controller.leases || host->controller.channel_indexes.in_use ||
                        host->device->pools || node->coordinators || host->leaf.relays ||
                        node->links.remote || node->sinks[SINKS_OF_SENDERS] ||
                        node->sinks[SINKS_OF_RECEIVERS] || node->sinks[SINKS_OF_SWITCH]))
    BROKEN("%s still holds a lease, a channel, a pool, a group, a token or a connection",
           address_show(&host->address).text);
}

void judge_world(struct world *world, struct tally *tally, struct failure *broken) {
  if (!world_run(world, 3600 * SECOND))
    BROKEN("the hosts never come to rest");
  for (size_t i = 0; i < world->host_count; i++)
    judge_leftovers(&world->hosts[i], broken);
  tally->history ^= world->history;
}

struct failure scenario_judge(struct scenario *scenario, struct tally *tally) {
  struct failure verdict = {0}, of_world = {0};
  judge_world(&scenario->world, tally, &of_world);
  for (size_t i = 0; i < scenario->job_count; i++)
    judge_job(scenario, &scenario->jobs[i], tally, &verdict);
  return verdict.status ? verdict : of_world;
}
