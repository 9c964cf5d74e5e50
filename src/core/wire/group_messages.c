#include "core/wire/codec.h"
#include "core/wire/words.h"

#include <ask/allreduce.h>
#include <stdio.h>

enum { MOST_SLOTS = 8 * ASK_MAX_RANKS };

struct title run_title(const struct message_enter *terms) {
  struct title title = {"no run id"};
  if (*terms->run)
    snprintf(title.text, sizeof title.text, "run \"%.100s\"", terms->run);
  return title;
}

struct title group_title(const struct message_enter *terms) {
  struct title title;
  snprintf(title.text, sizeof title.text,
           *terms->run ? "group \"%.100s\" of run \"%.100s\"" : "group \"%.100s\"", terms->group,
           terms->run);
  return title;
}

static void code_enter(struct codec *codec, struct message_enter *enter) {
  CODE_TEXT(enter->group);
  CODE_TEXT(enter->run);
  CODE(enter->rank);
  CODE(enter->ranks);
  CODE(enter->timeout);
  CODE(enter->join_timeout);
  CODE(enter->process);
  code_flag(codec, &enter->is_unique);
  code_flag(codec, &enter->requires_switch);
  code_flag(codec, &enter->avoids_switch);
  code_flag(codec, &enter->is_relayed);
  CODE(enter->leaf);
  codec->failed |= enter->rank >= enter->ranks || enter->ranks > ASK_MAX_RANKS ||
                   (enter->timeout | enter->join_timeout) >> 60;
}

static void code_peers(struct codec *codec, struct message_peers *peers) {
  CODE(peers->first);
  CODE(peers->count);
  codec->failed |= peers->count > PEERS_A_MESSAGE;
  for (uint32_t i = 0; i < peers->count && !codec->failed; i++)
    code_address(codec, &peers->addresses[i]);
}

static void code_place(struct codec *codec, struct pool_place *place) {
  CODE(place->generation);
  CODE(place->member_generation);
  CODE(place->member);
  CODE(place->slots);
  CODE(place->index);
  code_address(codec, &place->device);
  codec->failed |= place->device.kind && place->member >= MOST_MEMBERS;
  codec->failed |= place->member >= ASK_MAX_RANKS || !place->slots || place->slots > MOST_SLOTS;
}

static void code_formed(struct codec *codec, struct message_formed *formed) {
  CODE(formed->chunk_size);
  CODE(formed->switch_chunk_size);
  code_flag(codec, &formed->has_leaves);
  code_place(codec, &formed->at_switch);
  code_place(codec, &formed->at_hosts);
  CODE(formed->leaf_members);
  CODE(formed->leaf_member);
  CODE_TEXT(formed->backend);
  codec->failed |= formed->chunk_size < SMALLEST_CHUNK || formed->chunk_size > LARGEST_CHUNK ||
                   formed->chunk_size % 8 || formed->leaf_member >= formed->leaf_members ||
                   formed->leaf_members > ASK_MAX_RANKS;
  codec->failed |= !formed->switch_chunk_size || formed->switch_chunk_size % 8 ||
                   formed->switch_chunk_size > formed->chunk_size;
  codec->failed |= formed->at_hosts.device.kind ||
                   (formed->at_switch.device.kind && formed->switch_chunk_size > WORDS_CHUNK_SIZE);
}

static void code_post(struct codec *codec, struct message_post *post) {
  struct signature *signature = &post->signature;
  CODE(post->call);
  CODE(signature->collective);
  CODE(signature->type);
  CODE(signature->reduction);
  CODE(signature->algorithm);
  code_flag(codec, &signature->fixed_point);
  CODE(signature->root);
  CODE(signature->element_size);
  CODE(signature->count);
  CODE_TEXT(signature->kernel);
  CODE_TEXT(signature->tag);
  CODE_TEXT(signature->shape);
  CODE(post->pairs);
  code_flag(codec, &post->rank_has_kernel);
  code_flag(codec, &post->may_use_switch);
  codec->failed |= !post->call || signature->collective > ASK_SPARSE_ALLREDUCE ||
                   signature->reduction > ASK_REDUCE_XOR ||
                   signature->algorithm > ASK_ALGORITHM_TREE || post->pairs > signature->count;
}

void code_group_message(struct codec *codec, struct message *message) {
  switch (message->type) {
  case MESSAGE_ENTER:
    code_enter(codec, &message->enter);
    break;
  case MESSAGE_ADMITTED:
    CODE(message->admitted.probe_token);
    CODE_TEXT(message->admitted.backend);
    CODE_TEXT(message->admitted.fault);
    break;
  case MESSAGE_READY:
    code_address(codec, &message->ready.address);
    CODE(message->ready.frame_limit);
    codec->failed |= message->ready.frame_limit < MIN_FRAME_LIMIT;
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
  case MESSAGE_GO:
    CODE(message->go.call);
    CODE(message->go.all_pairs);
    code_flag(codec, &message->go.on_hosts);
    code_flag(codec, &message->go.survey_on_hosts);
    break;
  case MESSAGE_COMPLETED:
    CODE(message->completed);
    break;
  default:
    break;
  }
}
