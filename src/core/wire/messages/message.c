#include "core/wire/messages/message.h"

#include "core/wire/layout.h"
#include "core/wire/sizes.h"

static void code_layout(struct codec *codec, ask_layout *layout) {
  CODE(layout->singles);
  CODE(layout->pairs);
  CODE(layout->quads);
  CODE(layout->cell_bits);
  code_flag(codec, &layout->full_rows);
  codec->failed |= !layout_valid(*layout);
}

static void code_op(struct codec *codec, uint8_t *op) {
  CODE(*op);
  codec->failed |= *op < ASK_OP_SUM || *op > ASK_OP_MAX;
}

static void code_channel(struct codec *codec, struct channel_grant *channel) {
  CODE(channel->generation);
  CODE(channel->index);
  CODE(channel->window);
  codec->failed |=
      channel->generation && (!is_power_of_two(channel->window) || channel->window < WINDOW_SIZE ||
                              channel->window > LARGEST_WINDOW);
}

static void code_end(struct codec *codec, struct message_end *end) {
  CODE(end->status);
  code_flag(codec, &end->try_again);
  CODE_TEXT(end->text);
  codec->failed |= end->status >= ASK_AGAIN && end->status != ASK_OK;
}

static void code_resume(struct codec *codec, struct message_resume *resume) {
  CODE(resume->token);
  CODE(resume->attempt);
  CODE(resume->received);
}

static void code_block(struct codec *codec, struct message_block *block) {
  CODE(block->shard);
  CODE(block->tuples);
  code_flag(codec, &block->is_wide);
  if (codec->out || codec->failed)
    return;
  codec->failed |= codec->size - codec->at > MAX_BLOCK_SIZE;
  block->bytes = codec->in + codec->at;
  block->size = (uint32_t)(codec->size - codec->at);
  codec->at = codec->size;
}

static void code_query(struct codec *codec, struct borrowed *query) {
  code_borrowed(codec, query, MOST_QUERY_SIZE);
  codec->failed |= query->size && ((const char *)query->bytes)[query->size - 1] != '\0';
}

static void code_join(struct codec *codec, struct message_join *join) {
  code_resume(codec, &join->stream);
  CODE_TEXT(join->task.name);
  CODE_TEXT(join->task.run);
  CODE(join->task.partition);
  CODE(join->task.partitions);
  code_schema(codec, &join->task.schema, ASK_OP_DEFAULT);
  CODE(join->task.decimals);
  code_query(codec, &join->task.query);
  code_duration(codec, &join->task.window);
  code_duration(codec, &join->task.lateness);
  CODE(join->rank);
  code_flag(codec, &join->has_rank);
  code_flag(codec, &join->is_repeat);
  CODE_TEXT(join->backend);
  CODE_TEXT(join->id);
  CODE(join->member.incarnation);
  code_flag(codec, &join->member.is_rejoin);
  CODE(join->member.safe);
  CODE(join->member.digest_safe);
  codec->failed |= join->has_rank ? join->rank == ANY_RANK : join->is_repeat;
}

static void code_welcome(struct codec *codec, struct message_welcome *welcome) {
  CODE(welcome->rank);
  CODE(welcome->senders);
  CODE(welcome->shards);
  code_schema(codec, &welcome->schema, ASK_OP_SUM);
  code_flag(codec, &welcome->paused);
  code_flag(codec, &welcome->is_repeat);
  code_flag(codec, &welcome->has_switch);
  code_flag(codec, &welcome->switch_may_be_slow);
  CODE_TEXT(welcome->run);
  CODE(welcome->token);
  code_hub(codec, &welcome->hub);
  code_duration(codec, &welcome->window);
  code_duration(codec, &welcome->lateness);
  code_flag(codec, &welcome->saves);
  struct message_member *member = &welcome->member;
  CODE(member->number);
  CODE(member->counted);
  CODE(member->safe);
  code_borrowed(codec, &member->position, ASK_MAX_POSITION_SIZE);
  code_small(codec, &member->tuples_left);
  codec->failed |= (welcome->window ? !member->number : welcome->rank >= welcome->senders) ||
                   welcome->senders > ASK_MAX_SENDERS || !welcome->shards ||
                   welcome->shards > MAX_SHARDS;
}

static void code_row_terms(struct codec *codec, struct message_row_terms *terms) {
  code_channel(codec, &terms->grant);
  CODE(terms->round);
  code_layout(codec, &terms->layout);
  code_address(codec, &terms->hop);
  CODE_TEXT(terms->backend);
  CODE_TEXT(terms->crossing);
  codec->failed |= terms->hop.kind == ADDRESS_LOCAL;
}

static void code_round(struct codec *codec, struct message_round *round) {
  CODE(round->generation);
  CODE(round->number);
  CODE(round->digest);
  code_flag(codec, &round->has_negative);
  code_flag(codec, &round->is_last);
}

static void code_tuples(struct codec *codec, struct message_tuples *tuples) {
  code_flag(codec, &tuples->is_last);
  CODE(tuples->generation);
  CODE(tuples->round);
  CODE(tuples->epoch);
  CODE(tuples->offered);
  code_block(codec, &tuples->block);
}

static void code_finish(struct codec *codec, struct message_finish *finish) {
  CODE(finish->digest);
  CODE(finish->input_digest);
  code_small(codec, &finish->tuples_in);
  code_small(codec, &finish->tuples_sent);
  code_small(codec, &finish->tuples_bypassed);
  code_small(codec, &finish->bytes_sent);
  code_small(codec, &finish->bytes_as_records);
  code_progress(codec, &finish->progress);
  CODE(finish->replays);
  CODE(finish->rounds_needed);
  CODE(finish->blocks_needed);
  code_flag(codec, &finish->is_patient);
  CODE_TEXT(finish->declared);
}

static void code_lease(struct codec *codec, struct message_lease *lease) {
  CODE_TEXT(lease->task);
  code_op(codec, &lease->op);
  code_layout(codec, &lease->layout);
  CODE(lease->cells);
  CODE(lease->expiry);
  code_flag(codec, &lease->allows_clear);
  code_flag(codec, &lease->takes_records);
  code_flag(codec, &lease->wants_cells);
  code_flag(codec, &lease->fits_no_cells);
  CODE(lease->job);
}

static void code_terms(struct codec *codec, struct message_terms *terms) {
  CODE(terms->generation);
  CODE(terms->index);
  CODE(terms->cells);
  CODE(terms->hub_id);
  code_layout(codec, &terms->layout);
  code_flag(codec, &terms->on_path);
  code_flag(codec, &terms->is_down);
  CODE_TEXT(terms->backend);
  CODE_TEXT(terms->refusal);
  codec->failed |= terms->cells > MAX_CELLS || (terms->cells & (terms->cells - 1));
}

static void code_message(struct codec *codec, struct message *message) {
  CODE(message->type);
  CODE(message->session);
  switch (message->type) {
  case MESSAGE_PING:
  case MESSAGE_PONG:
  case MESSAGE_FINISHED:
  case MESSAGE_ROLL_CALL:
  case MESSAGE_REPLAY:
  case MESSAGE_MET:
  case MESSAGE_UNKEPT:
  case MESSAGE_UNHEARD:
  case MESSAGE_LEAF_REPLAY:
  case MESSAGE_LEAF_LOST:
  case MESSAGE_RECALL:
  case MESSAGE_VACATED:
    break;
  case MESSAGE_FEED:
    code_feed(codec, &message->feed);
    break;
  case MESSAGE_CREDIT:
    code_credit(codec, &message->credit);
    break;
  case MESSAGE_MANIFEST:
    code_manifest(codec, &message->manifest);
    break;
  case MESSAGE_SURVEY:
    CODE(message->survey_token);
    break;
  case MESSAGE_LANDMARK:
    code_flag(codec, &message->landmark.is_switch);
    CODE_TEXT(message->landmark.backend);
    code_address(codec, &message->landmark.switch_address);
    codec->failed |= message->landmark.switch_address.kind == ADDRESS_LOCAL;
    break;
  case MESSAGE_HUB:
    code_hub(codec, &message->hub);
    break;
  case MESSAGE_SAFE:
    CODE(message->safe);
    break;
  case MESSAGE_END:
    code_end(codec, &message->end);
    break;
  case MESSAGE_JOIN:
    code_join(codec, &message->join);
    break;
  case MESSAGE_WELCOME:
    code_welcome(codec, &message->welcome);
    break;
  case MESSAGE_PAUSE:
    code_flag(codec, &message->paused);
    break;
  case MESSAGE_FINISH:
    code_finish(codec, &message->finish);
    break;
  case MESSAGE_TYPES:
    code_types(codec, &message->types);
    break;
  case MESSAGE_BLOCK:
  case MESSAGE_FRAME:
  case MESSAGE_CHECKPOINT:
    code_block(codec, &message->block);
    break;
  case MESSAGE_RESUME:
    code_resume(codec, &message->resume);
    break;
  case MESSAGE_RECEIVED:
  case MESSAGE_RESUMED:
    CODE(message->received);
    break;
  case MESSAGE_CHANNEL:
    code_row_terms(codec, &message->channel);
    break;
  case MESSAGE_ROUND:
  case MESSAGE_COMMIT:
  case MESSAGE_ROUND_END:
  case MESSAGE_LOG_FILLS:
  case MESSAGE_STALLED:
  case MESSAGE_READ_CELLS:
    code_round(codec, &message->round);
    break;
  case MESSAGE_MISSES:
  case MESSAGE_CELLS:
    code_tuples(codec, &message->tuples);
    break;
  case MESSAGE_VERDICT:
    CODE(message->verdict.tuples_sent);
    for (size_t cause = 0; cause < MISS_CAUSES; cause++)
      CODE(message->verdict.tuples_arrived[cause]);
    break;
  case MESSAGE_LEASE:
    code_lease(codec, &message->lease);
    break;
  case MESSAGE_TERMS:
    code_terms(codec, &message->terms);
    break;
  case MESSAGE_GRANT:
  case MESSAGE_GRANTED:
  case MESSAGE_REVOKE:
    CODE(message->grant.rank);
    CODE(message->grant.senders);
    code_flag(codec, &message->grant.is_neighbour);
    code_channel(codec, &message->grant.channel);
    break;
  case MESSAGE_ENTER:
    code_enter(codec, &message->enter);
    break;
  case MESSAGE_ADMITTED:
    code_admitted(codec, &message->admitted);
    break;
  case MESSAGE_READY:
    code_ready(codec, &message->ready);
    break;
  case MESSAGE_PEERS:
    code_peers(codec, &message->peers);
    break;
  case MESSAGE_FORMED:
    code_formed(codec, &message->formed);
    break;
  case MESSAGE_POST:
    code_post(codec, &message->post);
    break;
  case MESSAGE_ORDER:
    code_order(codec, &message->order);
    break;
  case MESSAGE_REDO:
    code_redo(codec, &message->redo);
    break;
  case MESSAGE_MEET:
    code_resume(codec, &message->meet.stream);
    CODE(message->meet.token);
    CODE(message->meet.from);
    CODE(message->meet.to);
    break;
  case MESSAGE_STANDING:
    code_standing(codec, &message->standing);
    break;
  case MESSAGE_PROGRESS:
    code_progress(codec, &message->progress);
    break;
  case MESSAGE_REPORT:
    code_report(codec, &message->report);
    break;
  case MESSAGE_SUMMARY:
    code_summary(codec, &message->summary);
    break;
  case MESSAGE_TENANT:
    code_tenant(codec, &message->tenant);
    break;
  default:
    break;
  }
}

struct block *block_of_message(const struct message_block *given) {
  struct block *block = block_new(BLOCK_RECORDS, given->size);
  if (!block)
    return NULL;
  block->shard = given->shard;
  block->tuples = given->tuples;
  block->size = given->size;
  block->is_wide = given->is_wide;
  memset(mempcpy(block->bytes, given->bytes, given->size), 0, BLOCK_SLACK);
  return block;
}

void verdict_stats(const struct message_verdict *verdict, ask_stats *stats) {
  uint64_t arrived = 0;
  stats->miss_cause = ASK_MISS_NONE;
  for (ask_miss_cause cause = 0; cause < (ask_miss_cause)MISS_CAUSES; cause++) {
    arrived += verdict->tuples_arrived[cause];
    if (verdict->tuples_arrived[cause] > verdict->tuples_arrived[stats->miss_cause])
      stats->miss_cause = cause;
  }
  stats->kept = share_kept(verdict->tuples_sent, arrived);
}

size_t message_encode(uint8_t out[MAX_MESSAGE_SIZE], const struct message *message) {
  struct message copy = *message;
  struct codec codec = {.out = out, .size = MAX_MESSAGE_SIZE};
  code_message(&codec, &copy);
  return codec.at;
}

bool message_decode(struct message *message, const uint8_t *data, size_t size) {
  memset(message, 0, sizeof *message);
  struct codec codec = {.in = data, .size = size};
  code_message(&codec, message);
  return !codec.failed && codec.at == size;
}
