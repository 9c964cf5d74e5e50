#include "core/wire/messages/leaf_messages.h"

#include "core/wire/block.h"

void code_hub(struct codec *codec, struct hub *hub) {
  code_address(codec, &hub->address);
  CODE(hub->id);
  codec->failed |= hub->address.kind == ADDRESS_LOCAL;
}

void code_feed(struct codec *codec, struct message_feed *feed) {
  CODE(feed->token);
  CODE(feed->leaves_below);
  code_flag(codec, &feed->is_for_receiver);
  code_address(codec, &feed->receiver);
  code_hub(codec, &feed->hub);
  CODE_TEXT(feed->task);
  code_schema(codec, &feed->schema, ASK_OP_SUM);
  CODE(feed->partition);
  CODE(feed->shards);
  CODE(feed->senders);
  CODE(feed->timeout);
  CODE_TEXT(feed->backend);
  code_duration(codec, &feed->window);
  codec->failed |= (feed->receiver.kind < ADDRESS_IPV4 && !feed->is_for_receiver) ||
                   !feed->shards || feed->shards > MAX_SHARDS;
}

void code_credit(struct codec *codec, struct message_credit *credit) {
  CODE(credit->bytes);
  CODE(credit->round_limit);
  code_flag(codec, &credit->is_final);
  CODE_TEXT(credit->backend);
}

void code_manifest(struct codec *codec, struct message_manifest *manifest) {
  CODE(manifest->count);
  codec->failed |= manifest->count > SPANS_A_MESSAGE;
  for (uint32_t i = 0; i < manifest->count && !codec->failed; i++) {
    CODE(manifest->spans[i].rank);
    CODE(manifest->spans[i].attempt);
    CODE(manifest->spans[i].first);
    CODE(manifest->spans[i].end);
  }
  code_flag(codec, &manifest->is_whole);
  CODE(manifest->digest);
  CODE(manifest->discarded);
  CODE(manifest->tuples_sent);
  CODE(manifest->urgency);
  code_flag(codec, &manifest->is_last);
  codec->failed |= manifest->urgency > URGENCY_LOG_FILLS;
}
