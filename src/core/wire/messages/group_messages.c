#include "core/wire/messages/group_messages.h"

#include "core/wire/chunk.h"
#include "core/wire/key.h"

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

uint64_t signature_hash(const struct signature *signature, uint64_t seed) {
  uint64_t words[] = {
      seed,
      signature->collective | signature->type << 8 | signature->reduction << 16 |
          (uint64_t)signature->algorithm << 24 | (uint64_t)signature->fixed_point << 32 |
          (uint64_t)signature->wrap << 40,
      signature->root | (uint64_t)signature->element_size << 32,
      signature->count,
      key_fingerprint((const uint8_t *)signature->kernel, strlen(signature->kernel)),
      key_fingerprint((const uint8_t *)signature->shape, strlen(signature->shape))};
  return key_fingerprint((const uint8_t *)words, sizeof words);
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
  code_flag(codec, &enter->is_at_rank_0);
  code_flag(codec, &enter->compares_shapes);
  code_flag(codec, &enter->is_relayed);
  CODE(enter->resumes);
  CODE(enter->leaf);
  codec->failed |= enter->rank >= enter->ranks || enter->ranks > ASK_MAX_RANKS ||
                   (enter->timeout | enter->join_timeout) >> 60;
}

void code_peers(struct codec *codec, struct message_peers *peers) {
  CODE(peers->first);
  CODE(peers->count);
  codec->failed |= peers->count > PEERS_A_MESSAGE;
  for (uint32_t i = 0; i < peers->count && !codec->failed; i++) {
    struct rank_place *place = &peers->places[i];
    code_address(codec, &place->address);
    CODE(place->bell);
    CODE(place->leader);
    CODE(place->member);
  }
}

static void code_kernel_set(struct codec *codec, struct kernel_set *set) {
  CODE(set->count);
  codec->failed |= set->count > MOST_KERNELS;
  for (uint32_t i = 0; i < set->count && !codec->failed; i++)
    CODE(set->ids[i]);
}

static void code_place(struct codec *codec, struct pool_place *place) {
  CODE(place->generation);
  CODE(place->member_generation);
  CODE(place->member);
  CODE(place->members);
  CODE(place->slots);
  CODE(place->index);
  code_address(codec, &place->device);
  codec->failed |= place->device.kind && MAX(place->member + 1, place->members) > MOST_MEMBERS;
  codec->failed |= place->member >= ASK_MAX_RANKS || !place->slots || place->slots > MOST_SLOTS;
}

void code_formed(struct codec *codec, struct message_formed *formed) {
  CODE(formed->token);
  CODE(formed->at_hosts.radix);
  CODE(formed->at_hosts.slots);
  CODE(formed->chunk_size);
  code_flag(codec, &formed->has_leaves);
  code_flag(codec, &formed->compares_shapes);
  code_flag(codec, &formed->would_expose);
  code_place(codec, &formed->at_switch);
  code_flag(codec, &formed->is_full_pool);
  for (size_t type = 0; type < COUNT_OF(formed->pool_reductions); type++)
    CODE(formed->pool_reductions[type]);
  code_kernel_set(codec, &formed->in_switches);
  code_kernel_set(codec, &formed->in_ranks);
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

static void code_signature(struct codec *codec, struct signature *signature) {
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
  codec->failed |= signature->collective > ASK_SPARSE_ALLREDUCE ||
                   signature->reduction > ASK_REDUCE_XOR ||
                   signature->algorithm > ASK_ALGORITHM_TREE;
}

void code_post(struct codec *codec, struct message_post *post) {
  CODE(post->name);
  code_signature(codec, &post->signature);
  CODE(post->pairs);
  code_flag(codec, &post->gives_zero);
  codec->failed |= post->pairs > post->signature.count;
}

void code_standing(struct codec *codec, struct message_standing *standing) {
  CODE(standing->completed);
  CODE(standing->orders);
  CODE(standing->made);
  CODE(standing->awaited);
  code_signature(codec, &standing->signature);
  code_flag(codec, &standing->has_ordered_calls);
  code_flag(codec, &standing->is_leaving);
  code_flag(codec, &standing->is_halted);
  CODE(standing->last_in_switch);
  for (size_t lane = 0; lane < LANES; lane++)
    CODE(standing->oldest_chunks[lane]);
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
  CODE(ready->host);
  CODE(ready->bell);
  code_kernel_set(codec, &ready->in_rank);
  code_kernel_set(codec, &ready->in_leaf);
  codec->failed |= ready->frame_limit < MIN_FRAME_LIMIT;
}

void code_redo(struct codec *codec, struct message_redo *redo) {
  CODE(redo->sequence);
  CODE(redo->seed);
  CODE(redo->range.first);
  CODE(redo->range.end);
  CODE(redo->range.hash);
  code_flag(codec, &redo->blames_switch);
  codec->failed |= !redo->sequence || (redo->range.end && redo->range.first >= redo->range.end);
}

void code_order(struct codec *codec, struct message_order *order) {
  CODE(order->number);
  CODE(order->heard_by_all);
  CODE(order->kind);
  if (order->kind == ORDER_GO) {
    CODE(order->go.name);
    CODE(order->go.all_pairs);
    code_flag(codec, &order->go.gives_zero);
  } else if (order->kind == ORDER_REDO) {
    code_redo(codec, &order->redo);
  } else {
    CODE(order->move.last_in_switch);
    code_flag(codec, &order->move.has_lost_switch);
    for (size_t lane = 0; lane < LANES; lane++)
      CODE(order->move.first_chunks[lane]);
  }
  codec->failed |= order->kind > ORDER_MOVE;
}
