#include "core/wire/group_messages.h"

#include "core/wire/chunk.h"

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

void code_enter(struct codec *codec, struct message_enter *enter) {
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

void code_peers(struct codec *codec, struct message_peers *peers) {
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

void code_formed(struct codec *codec, struct message_formed *formed) {
  CODE(formed->token);
  CODE(formed->at_hosts.radix);
  CODE(formed->at_hosts.slots);
  CODE(formed->chunk_size);
  code_flag(codec, &formed->has_leaves);
  code_flag(codec, &formed->would_expose);
  code_place(codec, &formed->at_switch);

  CODE(formed->leaf_members);
  CODE(formed->leaf_member);
  CODE_TEXT(formed->backend);
  struct butterfly_sizes hosts = formed->at_hosts;
  codec->failed |= hosts.radix < 2 || hosts.radix > ASK_MAX_RANKS ||
                   (hosts.radix & (hosts.radix - 1)) || !hosts.slots || hosts.slots > MOST_SLOTS;
  codec->failed |=
      formed->leaf_member >= formed->leaf_members || formed->leaf_members > ASK_MAX_RANKS;
  codec->failed |=
      !formed->chunk_size || formed->chunk_size % 8 ||
      formed->chunk_size > (formed->at_switch.device.kind ? WORDS_CHUNK_SIZE : LARGEST_CHUNK);
}

void code_post(struct codec *codec, struct message_post *post) {
  struct signature *signature = &post->signature;
  CODE(post->call);
  CODE(signature->collective);
  CODE(signature->type);
  CODE(signature->reduction);
  CODE(signature->algorithm);
  code_flag(codec, &signature->fixed_point);
  code_flag(codec, &signature->wrap);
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

void code_admitted(struct codec *codec, struct message_admitted *admitted) {
  CODE(admitted->probe_token);
  CODE_TEXT(admitted->backend);
  CODE_TEXT(admitted->fault);
}

void code_ready(struct codec *codec, struct message_ready *ready) {
  code_address(codec, &ready->address);
  CODE(ready->frame_limit);
  CODE(ready->round_trip);
  codec->failed |= ready->frame_limit < MIN_FRAME_LIMIT;
}

void code_go(struct codec *codec, struct message_go *go) {
  CODE(go->call);
  CODE(go->all_pairs);
  code_flag(codec, &go->on_hosts);
  code_flag(codec, &go->survey_on_hosts);
}

void code_redo(struct codec *codec, struct message_redo *redo) {
  CODE(redo->sequence);
  CODE(redo->range.first);
  CODE(redo->range.end);
  CODE(redo->range.hash);
  code_flag(codec, &redo->is_of_root);
  codec->failed |= !redo->sequence || (redo->range.end && redo->range.first >= redo->range.end);
}
