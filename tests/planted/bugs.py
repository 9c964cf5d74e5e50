"""Each bug takes out the code that answers a hazard to the promises of docs/guarantees.md.

The hazards, by number:

1. A swap comes twice, or late.
2. The reply to a read is lost, or a clear is late.
3. A row comes twice or late, or its seq wraps.
4. A sum overflows on the way.
5. A key looks like a blank cell, or like another key's padding.
6. Parts of two keys match a third.
7. The switch forgets what it acknowledged, or a row goes round it.
8. A late frame reaches the next lease or sender.
9. Something else changes a total.
10. Resends storm, or the path blocks UDP or large frames.
11. Several CPUs run the pipeline at once.
12. Swapping costs more than it saves.
13. An outsider picks keys that collide.
14. A sender fails midway, comes twice, or is one too many.
15. Hardware has registers for each pipe (no bug here: tests/p4/test_pipes.py covers it).
16. A key does not fit a datagram.
17. A frame is corrupt.
18. A chunk or its result is lost, or comes twice.
19. A late frame reaches the next call or group.
20. Ranks make their calls in different orders.
21. A rank leaves with results that others lack.
22. Leaves or hosts change the order of an operator that does not commute.
23. A leaf's path to the root carries smaller frames, or no UDP.
24. Two jobs use one group name.
25. Two jobs use one group name and one run id, or none.
26. A job that starts again is taken for a second one.
27. A switch miscomputes a chunk.
28. Ranks disagree on whether a result is right.
29. A collective overflows.
30. A switch miscomputes a task's cells.
31. A row is on its way while its round ends.
32. A replay repeats or omits tuples.
33. A switch falls silent, or a replay log fills.
34. A connection breaks with messages in doubt.
35. Shards are merged by several threads, in steps.
36. A frame is replayed, altered, reflected or made clear.
37. A nonce repeats.
38. Data goes in clear to a switch that nobody named.
39. A peer lacks AES, or a greeting is changed.
40. Among the hosts, a chunk finds its place in use, is changed, or is lost with a connection.
41. A leaf that a sender has given up still delivers its blocks.
42. A block changes on its way to a leaf, or in it.
43. Leaves pass records round in a circle, or run out of memory.
44. A far link stays idle, or a crowded one starves a sender.
45. A float sum depends on the order of its terms.
46. Senders mean different things by a column.
47. What was spilled comes back changed.
48. A sender is killed between its records and its position.
49. A segment is lost, or comes after its sender has sent it again.
50. A receiver dies with what it has acknowledged.
51. A receiver dies as it prints a window.
52. A window is complete twice.
53. A window is complete without a sender's records.
54. An idle sender or a wild clock holds up a window, or closes it.
55. Two processes have one id.
56. A window's totals or the state file change.
57. Ranks disagree on an untagged call.
58. A group's switch dies when only some ranks have a result or an order.
59. A lease is resized while its cells hold tuples.
60. A full row comes back to its sender twice, or its misses are late.
"""

from typing import NamedTuple


class Bug(NamedTuple):
    hazard: int
    effect: str
    path: str
    answer: str  # Occurs once in the file, however it is wrapped.
    replacement: str


PIPELINE = "src/backends/softswitch/pipeline.c"
NODE = "src/core/net/node.c"
SEALER = "src/core/net/sealer.c"
ARRAYS = "src/backends/softswitch/arrays.c"
READOUT = "src/backends/softswitch/readout.c"
DRAIN = "src/core/switch/drain.c"
WINDOW = "src/core/net/window.c"
RECOVERY = "src/core/net/recovery.c"
POOL = "src/core/group/pool/pool.c"
PEERS = "src/core/group/rank/paths/peers.c"
BUTTERFLY = "src/core/group/rank/paths/butterfly.c"
CHUNK_WINDOW = "src/core/group/rank/paths/chunk_window.c"
FORMATION = "src/core/group/coordinator/formation.c"
SESSIONS = "src/core/task/receive/sessions.c"
MEMBERSHIP = "src/core/task/receive/membership.c"
RECEIVER = "src/core/task/receive/receiver.c"
ROUNDS = "src/core/task/receive/rounds.c"
ROW_RECEIVER = "src/core/task/receive/row_receiver.c"
ROW_SENDER = "src/core/task/send/row_sender.c"
LEAF_SENDER = "src/core/task/send/leaf_sender.c"
ROUTE = "src/core/task/send/route.c"
MEMBERS = "src/core/task/members/members.c"
ADMISSION = "src/core/task/members/admission.c"
COUNTING = "src/core/task/members/counting.c"
SEGMENTS = "src/core/task/send/segments.c"
WATERMARK = "src/core/task/send/watermark.c"
WINDOWS = "src/core/task/windows/windows.c"
CLOSING = "src/core/task/windows/closing.c"
STATE = "src/core/task/windows/state.c"
STREAM = "src/core/net/stream.c"
SHARD = "src/core/agg/shard.c"
STORE = "src/core/agg/store.c"
GROUP_ADMISSION = "src/core/group/coordinator/coordinators.c"
COORDINATOR = "src/core/group/coordinator/coordinator.c"
CALL = "src/core/group/rank/calls/call.c"
DISPATCH = "src/core/group/rank/dispatch.c"
ROUTING = "src/core/group/rank/routing.c"
SHARED_POOL = "src/core/group/rank/paths/shared_pool.c"
STANDINGS = "src/core/group/coordinator/standings.c"
CHECK = "src/core/group/rank/calls/check.c"
REDO = "src/core/group/rank/redo.c"
POLICY = "src/core/task/receive/swap_policy.c"

# fmt: off
BUGS = [
    Bug(1, "the switch takes a repeated swap", PIPELINE,
        "&& frame->header.epoch == lease->epoch + 1)", ")"),
    Bug(1, "the receiver swaps before the clears are acknowledged", DRAIN,
        "enter_stage(drain, drain->stage + 1);",
        "enter_stage(drain, drain->stage + 1); if (drain->stage == FRAME_CLEAR) drain->stage = 0;"),
    Bug(2, "a read also clears", PIPELINE,
        "store_be32(body + 4, next);",
        "store_be32(body + 4, next);"
        "if (frame->header.type == FRAME_READ) copy_clear(arrays, first, next);"),
    Bug(2, "the switch obeys a clear of an old epoch", PIPELINE,
        "if (frame->header.epoch != lease->epoch) return;", ""),
    Bug(2, "the receiver takes a reply of an old epoch", DRAIN,
        "frame->header.epoch != drain->epoch ||", ""),
    Bug(2, "the receiver takes a reply twice", DRAIN,
        "if (stripe->at == first)", "if (stripe->at >= first)"),
    Bug(3, "a row that is not aggregated skips `seen`", PIPELINE,
        "bool is_new = !see(channel, seq);",
        "bool is_new = epoch != channel->lease->epoch || !see(channel, seq);"),
    Bug(3, "the switch takes a stale row", PIPELINE,
        "if (ahead <= -(int32_t)channel->window) return 0;", ""),
    Bug(3, "a repeat does not get its stored bitmap", PIPELINE,
        "(is_new ? UINT32_MAX : *stored)", "UINT32_MAX"),
    Bug(3, "`max_seq` does not cross the wrap", PIPELINE,
        "if (ahead > 0) channel->max_seq", "if (seq > channel->max_seq) channel->max_seq"),
    Bug(3, "the sender runs past its window", WINDOW,
        "window->capacity < window->terms.size ?", "true ?"),
    Bug(3, "the receiver overlooks the rows that it never saw", ROW_RECEIVER,
        "MIN(MAX(ahead, 0), (int32_t)self->window)", "(ahead > 0)"),
    Bug(3, "the receiver sees no row for 2^31 of them", ROW_SENDER,
        "item->seq % LANDMARK_INTERVAL == LANDMARK_INTERVAL - 1", "false"),
    Bug(4, "senders have no allowance", "src/core/task/send/allowance.c",
        "if (charged.spent[slot] > allowance->per_slot) return false;", ""),
    Bug(4, "a row counts in an epoch that it was not charged to", PIPELINE,
        "if (is_new && epoch == lease->epoch)", "if (is_new && !(epoch >> 31))"),
    Bug(4, "a row takes a value beyond 32 bits", "src/core/task/send/packer.c",
        "(magnitude(value) <= largest_value)", "(largest_value > 0)"),
    Bug(4, "the combiner wraps", "src/core/agg/combiner.c",
        "return op_apply(op, &total->value, value);",
        "return op_apply(op, &total->value, value) || (total->value += (uint64_t)value, true);"),
    Bug(4, "the receiver drops a total that outgrows int64", SHARD,
        "merge_narrow_into_wide(shard, in_wide, table_words(table, position));", ""),
    Bug(5, "a short key is padded with zeros alone", "src/core/wire/slot_key.h",
        "short_key_size(key) < room ? short_key_mark(key) : 0", "0"),
    Bug(5, "a key may end in a byte that looks like padding", "src/core/wire/slot_key.h",
        "& (last - KEY_MARK >= room)", ""),
    Bug(5, "a key may look like a blank cell", "src/core/wire/slot_key.h",
        "return load32(out) != 0;", "return true;"),
    Bug(6, "a group matches on its last part alone", ARRAYS,
        "if (width == 1) return load32(cell) == load32(key);",
        "return load32(cell + 4 * width - 4) == load32(key + 4 * width - 4);"),
    Bug(7, "the receiver merges a row that went round the switch", ROW_RECEIVER,
        "FRAME_ROWS && !went_round", "FRAME_ROWS"),
    Bug(7, "a sender off the switch's path keeps its channel", ROW_SENDER,
        "if (self->missed_switch) {", "if (false) {"),
    Bug(7, "leases outlive the switch's registers", "src/core/switch/controller.c",
        "if (now.boot_id != known->boot_id)", "if (false)"),
    Bug(8, "the switch does not check a channel's token", PIPELINE,
        "channel->generation != frame->header.generation ||", ""),
    Bug(8, "the switch does not check a lease's token", PIPELINE,
        "lease->terms.generation != frame->header.generation ||", ""),
    Bug(8, "a channel keeps its token from one sender to the next", "src/core/switch/lease.c",
        "new_token(self), channel->index,", "(uintptr_t)self + channel->index, channel->index,"),
    Bug(9, "the digest is not checked", RECEIVER,
        "receiver->leaves.discarded != receiver->membership.digest", "0 == 1"),
    Bug(10, "the timeout ignores the round trip", RECOVERY,
        "MAX(2 * expected, SHORTEST_TIMEOUT)", "SHORTEST_TIMEOUT"),
    Bug(10, "the timeout does not back off", RECOVERY, "self->backoff + repeats", "repeats"),
    Bug(10, "the ACK of a resent row ends the backing off", WINDOW,
        "if (!last) return;", "if (!last) { return; } window->recovery.backoff = 0;"),
    Bug(10, "loss and marks do not shrink the window", "src/core/net/congestion.c",
        "MAX(self->window * BETA, FEWEST_SEGMENTS)", "self->window"),
    Bug(10, "a slow receiver does not slow its senders", "src/api/task/task_open.c",
        "#define MOST_BACKLOG (2 * MIB)", "#define MOST_BACKLOG (2048 * MIB)"),
    Bug(10, "a small probe vouches for large frames", "src/core/net/probe.c",
        "MAX(probe->frame_limit, size);", "probe->largest;"),
    Bug(10, "a silent peer is waited for", "src/core/net/link.c",
        "end_silent_session(session); return;", ""),
    Bug(12, "the receiver never swaps for a stream that has moved on", POLICY,
        "return policy->lost_hits > policy->price ||", "return"),
    Bug(12, "the receiver swaps blindly", POLICY,
        "lost_hits > at_risk && !is_on_trial(policy) ? lost_hits - at_risk : 0",
        "policy->lost_hits + missed"),
    Bug(12, "cells stay with whichever key came first", POLICY,
        "policy->cells > MOST_CELLS_TO_SEED", "true"),
    Bug(12, "a drain sends blank cells", READOUT, "if (!bitmap) continue;", ""),
    Bug(9, "a clear leaves what min and max have discarded", READOUT,
        "((uint64_t *)part->discarded.at)[index] = 0;", "{}"),
    Bug(9, "a read forgets what its merge of the threads' parts discards", READOUT,
        "*discarded += keep_extreme(", "*discarded += 0 * keep_extreme("),
    Bug(11, "two threads give one cell two keys", ARRAYS, "if (!arrays->claims) memcpy",
        "if (true) memcpy"),
    Bug(11, "a swap does not reach the other threads", PIPELINE, "part->epoch = lease->epoch;", ""),
    Bug(13, "the receiver's table uses the public hash", SHARD,
        "tables[kind], seed,", "tables[kind], FINGERPRINT_SEED,"),
    Bug(14, "a sender that fails midway counts as finished", SESSIONS,
        "fail_like(&self->party->failure, &session->loss);",
        "membership_add_finished(self->membership, session->rank, &session->finish);"),
    Bug(14, "a rank counts twice", SESSIONS,
        "join->join.is_repeat || membership->ranks[rank].is_taken", "false"),
    Bug(14, "twins count in different partitions", SESSIONS, "join->join.is_repeat ||", ""),
    Bug(14, "a repeat's tuples are not compared", MEMBERSHIP,
        "entry->digest == finish->input_digest && entry->tuples_in == finish->tuples_in", "true"),
    Bug(14, "the result does not wait for a repeat", SESSIONS, "set_awaited(session, true);", ""),
    Bug(14, "a sender may follow one that vanished", MEMBERSHIP,
        "if (may_be_back) return", "if (false) return"),
    Bug(14, "nobody calls the roll", SESSIONS,
        "call_roll(self); return arrival;", "(void)call_roll; return arrival;"),
    Bug(14, "a surplus sender is only turned away", RECEIVER,
        "!receiver->whole) receiver_fail", "false) receiver_fail"),
    Bug(14, "senders hear of a result that was never stored", RECEIVER,
        "if (receiver_has_succeeded(receiver)) give_verdict(receiver); if (failure",
        "if (receiver->whole) give_verdict(receiver); if (failure"),
    Bug(16, "a block has no room for a long key", "src/core/agg/scatter.c",
        "MAX(record_size, self->terms.block_size);",
        "self->terms.block_size; if (record_size > capacity) return false;"),
    Bug(17, "checksums are not verified", "src/core/net/node.c",
        "bool holds = frame_checksum_holds(raw->data);", "bool holds = true;"),
    Bug(35, "blocks wait for a lane until the store is full", "src/core/agg/store.c",
        "&& inbox->blocks.bytes < store->config.queue_limit / shards / 4", ""),
    Bug(36, "a clear frame is taken under a sealed token", NODE,
        "if (!node_seal_size(node, sink->generation)) {",
        "if (!(frame->header.flags & FLAG_SEALED)) {"),
    Bug(36, "a frame's header is not authenticated", SEALER,
        ".header_size = HEADER_SIZE}", ".header_size = 0}"),
    Bug(36, "a replayed frame is taken", SEALER,
        "!is_new(origin, counter) ||", "(!is_new(origin, counter) && false) ||"),
    Bug(36, "a frame of an old phase is taken", SEALER,
        "if (origin && (phase_word & PHASE_MASK) <= (origin->phase_word & PHASE_MASK))",
        "if (false)"),
    Bug(36, "an address is learned from a frame that was held back", SEALER,
        "raw->peer = origin->address;", ""),
    Bug(36, "a switch sends back its own frame when it is reflected", NODE,
        "(node->sealing && sealer_made(&node->sealing->sealer, frame)) ||", ""),
    Bug(37, "a restarted process has the same keys", NODE,
        "secret, node->host->random(node->user), has_aes);", "secret, 1, has_aes);"),
    Bug(37, "the counters start again under the same key", SEALER,
        "begin_phase(self, self->phase + 1);", "begin_phase(self, self->phase);"),
    Bug(37, "a connection repeats its nonce", "src/io/sockets/cipher.c",
        "store_be64(text.nonce, direction->messages++);", "direction->messages++;"),
    Bug(38, "a task sends clear rows to a switch that it has not named",
        "src/core/switch/controller.c", "&& !request.lease.allows_clear)", "&& false)"),
    Bug(38, "a group sends clear chunks to a switch that it has not named", FORMATION,
        "wants_pool && !would_expose &&", "wants_pool &&"),
    Bug(39, "AES is used for a peer that lacks it", SEALER,
        "*peer_with(self, hash) == (hash | 1);", "hash;"),
    Bug(39, "the greetings can be changed on the way", "src/io/sockets/cipher.c",
        "for_streams, &context, sizeof context);", "for_streams, &context, 32);"),
    Bug(18, "a pool counts a member's chunk twice", POOL,
        "cell->members[label->member] || !belongs", "!belongs"),
    Bug(18, "a rank takes a result twice", CHUNK_WINDOW,
        "&& chunk_window_flight(window, chunk)->ticket.call;", ";"),
    Bug(18, "a pool does not repeat a lost result", POOL,
        "if (cell->stage == CELL_WHOLE) return ACTION_REPEAT;", ""),
    Bug(18, "a leaf does not ask its parent", POOL,
        "cell->asker == member ? ACTION_ASK_ABOVE : ACTION_NONE", "ACTION_NONE"),
    Bug(19, "a pool takes a chunk of an earlier lap", POOL,
        "header->epoch != cell->lap || cell->stage != CELL_GATHERING",
        "cell->stage != CELL_GATHERING"),
    Bug(19, "a leaf takes a result of an earlier lap", POOL,
        "header->epoch != cell->lap || cell->stage != CELL_PASSED_UP",
        "cell->stage != CELL_PASSED_UP"),
    Bug(19, "a rank takes a result of an earlier lap", CHUNK_WINDOW,
        "(uint32_t)(chunk / cells) == header->epoch &&", ""),
    Bug(19, "a rank takes the streams of another group", PEERS,
        "meet->token != self->token ||", ""),
    Bug(20, "calls are matched whatever their tags", DISPATCH,
        "key_fingerprint((const uint8_t *)tag, strlen(tag)) |", ""),
    Bug(21, "a group ends as soon as a rank leaves", STANDINGS,
        "&& each->standing.completed == completed_by_all", ""),
    Bug(22, "the tree reorders the ranks of interleaved leaves", ROUTING,
        "&& self->is_interleaved;", "&& false;"),
    Bug(23, "a leaf ignores its path to the root", "src/core/group/coordinator/leaf.c",
        "MIN(ready.frame_limit, relay->probe.frame_limit)", "ready.frame_limit"),
    Bug(24, "ranks of different runs meet", "src/core/wire/messages/group_messages.h",
        "&& strcmp(one->run, other->run) == 0", ""),
    Bug(25, "a group forms as soon as it is whole", COORDINATOR,
        "countdown_of(SETTLING_TIME, link->node->now)", "countdown_of(0, 0)"),
    Bug(25, "a second claim does not fail a group that has formed", GROUP_ADMISSION,
        "return !is_next && !is_late;", "return false;"),
    Bug(25, "the stragglers of a collision form a group", GROUP_ADMISSION,
        "coordinator_collide(self, &found.collided->failure, found.collided->hold);", "{}"),
    Bug(26, "ranks hear of a collision while their name is still closed", GROUP_ADMISSION,
        "found.collided->hold", "countdown_of(2 * CLOSED_TIME, link->node->now)"),
    Bug(26, "a process's next group collides with its last", GROUP_ADMISSION,
        "return !is_next && !is_late;", "return !is_late;"),
    Bug(26, "a job fails one that has had its name for long", GROUP_ADMISSION,
        "return !is_next && !is_late;", "return !is_next;"),
    Bug(27, "a rank takes a result without its check", CALL,
        "check_holds(&call->pass.check, number, result->data, piece.size) &&", ""),
    Bug(27, "a rank takes pairs without their check", CALL,
        "&& check_holds_for_pairs(&call->pass.check, number, result->data, offsets, all - extra)",
        ""),
    Bug(27, "a sparse sum of 0 is taken at any index", CALL,
        "has_unchecked_index(call, result->data, count)", "false"),
    Bug(27, "a check does not say whose chunk it is", CHECK,
        "givers * digest_hash(check->seed + number) + digest_sum_of_weights(givers)", "0"),
    Bug(27, "under wrap, small values get the weak check too", CHECK,
        "integer_load(limb_type(check), large) &&", ""),
    Bug(27, "a maximum may be below a rank's own value", CALL,
        "&& prevails_over_own(call, piece, result->data)", ""),
    Bug(27, "a faulty switch gets further calls", REDO, "self->distrusts_switch = true;", ""),
    Bug(28, "a rank does not ask for another copy", CHUNK_WINDOW,
        "flight->had_wrong_result && (result->label.flags & LABEL_AGAIN)", "true"),
    Bug(28, "ranks with different doubts redo a call", REDO,
        "memcmp(&redo->ordered, &call->doubts.range, sizeof redo->ordered) != 0", "false"),
    Bug(28, "the other ranks do not wait for the root's verdict", REDO,
        "(!is_to_root(call) || redo->is_cleared)", "true"),
    Bug(29, "the hosts do not look for an overflow", CALL,
        "(!call_is_in_switch(call) && !may_overflow)", "!call_is_in_switch(call)"),
    Bug(29, "an integer product wraps unasked", CALL,
        "|| signature->reduction == ASK_REDUCE_PRODUCT)", ")"),
    Bug(29, "an average of floats overflows in its sum", CALL,
        "signature->type >= ASK_TYPE_BF16 &&", "false &&"),
    Bug(30, "a round is committed whatever its digest", ROUNDS,
        "if (!matches_senders(self, round))", "if (false)"),
    Bug(30, "a row may have a neutral value", "src/core/task/send/packer.c",
        "& (value != neutral)", ""),
    Bug(30, "a switch may add a key with a neutral value to a row", ROUNDS,
        "UNLIKELY(tuples[i].value == digest_neutral(self->drain.op))", "false"),
    Bug(30, "a sum that cancels is taken for a seed", ROUNDS,
        "if (round->has_negative) block_queue_move", "if (false) block_queue_move"),
    Bug(30, "what a switch discards is not counted", ROUNDS,
        "self->counters.discarded += self->drain.discarded;", ""),
    Bug(31, "a round is checked before every sender has ended it", ROUNDS,
        "&& !self->unreported)", ")"),
    Bug(31, "a sender ends a round whose rows are still on their way", ROW_SENDER,
        "(has_begun && window->blocks.first->round == self->last_round.number)",
        "(has_begun && 0)"),
    Bug(31, "a late row counts in the current round", ROUNDS,
        "hold(&round_at(self, number)->tuples,", "hold(&round_at(self, self->current)->tuples,"),
    Bug(32, "a commit empties the whole log", ROW_SENDER,
        "&& self->log.first->round <= message->round.number", ""),
    Bug(32, "a committed round is replayed", SESSIONS,
        "tell_of_round(self, MESSAGE_COMMIT, rounds->committed - 1);",
        "tell_of_round(self, MESSAGE_PING, rounds->committed - 1);"),
    Bug(32, "a sender finishes before its rows are committed", SESSIONS,
        "session->finish.rounds_needed > self->rounds->committed", "false"),
    Bug(32, "a finish from before a replay counts", SESSIONS,
        "if (finish->replays != session->replays) return;", ""),
    Bug(32, "the end of an earlier lease's round counts", SESSIONS,
        "generation && generation == session->channel.generation &&", ""),
    Bug(31, "a channel that crosses a finish stays open", SESSIONS,
        "end_unused_rounds(session);", ""),
    Bug(34, "a dropped session stays open at its peer", "src/core/net/link.c",
        "} else if (message.type != MESSAGE_END) {", "} else if (false) {"),
    Bug(33, "a sender waits for ever for a silent switch", ROW_SENDER,
        "tell(self, MESSAGE_STALLED, self->round);", ""),
    Bug(33, "a receiver waits for ever for a silent switch", ROUNDS,
        "drain_has_stalled(&self->drain, &self->party->actor, patience)", "false"),
    Bug(33, "a full log does not end the round", ROW_SENDER,
        "tell(self, MESSAGE_LOG_FILLS, self->round);", ""),
    Bug(33, "a pause stops a block midway, and with it its round", ROW_SENDER,
        "(self->is_paused && !window->unsent_at)", "self->is_paused"),
    Bug(33, "a receiver never asks its switch again", "src/core/task/receive/lease_client.c",
        "let_go(self, LEASE_RESTING);", "let_go(self, LEASE_OVER);"),
    Bug(34, "a resumed stream repeats what had arrived", STREAM,
        "self->vain_resumptions++; forget_counted(self, count);", "(void)count;"),
    Bug(34, "a resumed stream skips what was lost", STREAM,
        "block; block = block->next) transmit(self, block);", "block;) block = block->next;"),
    Bug(34, "a silent connection is not doubted", STREAM,
        "watch_for_silence(self);", "(void)watch_for_silence;"),
    Bug(35, "a shard is sealed while it has blocks", STORE,
        "else if (inbox->in_hand) merge_some(inbox);",
        "else if (inbox->in_hand && (inbox->is_sealed || !store->is_sealing)) merge_some(inbox);"),
    Bug(35, "a block starts again after its table has grown", SHARD,
        "shard->bytes_merged = (size_t)(in - block->bytes)", ""),
    Bug(35, "nobody hears that the store has room again", STORE,
        "if (left <= low && left + block->size > low)", "if (left < low && 0)"),
    Bug(35, "a sum that would overflow leaves a key's other sums changed", "src/core/agg/op.h",
        "while (i--) totals[i] -=", "while (false) totals[i] -="),
    Bug(40, "a rank runs ahead of one that still combines", BUTTERFLY,
        "return 2 * (size_t)self->slots;", "return self->slots;"),
    Bug(40, "a rank overwrites a chunk that its neighbour still reads", SHARED_POOL,
        "? 2 * self->slots : self->slots;", "? self->slots / 2 : self->slots / 2;"),
    Bug(40, "sums of 16-bit floats are too wide for the level above", ROUTING,
        "setting->travels_wide = tree->clusters > 1 ||", "setting->travels_wide ="),
    Bug(40, "chunks leave on a stream that may yet be dialled again", PEERS,
        "stream_pause(&self->stream, true);", ""),
    Bug(40, "a changed chunk is combined", "src/core/wire/streamed_chunk.c",
        "|| load_be32(bytes) != checksum_of(bytes, size)", ""),
    Bug(41, "a leaf's round counts though a sender has replayed it", SESSIONS,
        "span->attempt == session->leaf_attempt &&", ""),
    Bug(41, "a sender forgets what its leaf had", LEAF_SENDER,
        "divert(self, &self->log);", "block_queue_free(&self->log);"),
    Bug(41, "a sender finishes before its blocks are safe", SESSIONS,
        "session->finish.blocks_needed != session->blocks_safe ||", ""),
    Bug(42, "a leaf passes on a changed block", "src/core/task/leaf/leaf_round.c",
        "store_digest(self->store) != self->digest", "false"),
    Bug(42, "what a lower leaf discarded is forgotten", "src/core/task/leaf/leaf_round.c",
        "self->discarded += round->discarded;", ""),
    Bug(43, "a leaf takes feeds before its own way up is open", "src/core/task/leaf/merger.c",
        "else if (uplink->is_open)", "else"),
    Bug(44, "every channel has the narrow window", ROW_SENDER,
        "self->terms.grant.window,", "WINDOW_SIZE,"),
    Bug(44, "a drain keeps its first stripes", DRAIN, "drain->count == MOST_STRIPES ||", "true ||"),
    Bug(45, "what was dropped on the way no longer breaks a tie", "src/core/columns/convert.c",
        "(is_inexact || bits & 1)", "bits & 1"),
    Bug(46, "senders' types are not compared", "src/core/columns/query.c",
        "if (kind == KIND_OTHER) {", "if (false) {"),
    Bug(47, "a block is trusted as the disk returns it", "src/core/agg/spill.c",
        "checksum_of(block) != extent->checksum", "false"),
    Bug(48, "a sender is told of no position", MEMBERS,
        "member->safe, record->position,", "member->safe, {0},"),
    Bug(48, "a leaf keeps a sender's first checkpoint", "src/core/task/leaf/leaf_round.c",
        "free(known->checkpoint); known->checkpoint = block_queue_pop(&round->checkpoints);",
        "struct block *next = block_queue_pop(&round->checkpoints);"
        "known->checkpoint = known->checkpoint ? known->checkpoint : next;"),
    Bug(49, "a welcome fences off nothing", COUNTING,
        "return member && span->first == member->record.counted ? member : NULL;",
        "return member ? member : self->all;"),
    Bug(49, "a sender feeds again what has counted", SEGMENTS,
        "while (self->next && seq_diff(self->next->end, self->fed) <= 0)", "while (false)"),
    Bug(49, "a lost leaf's segments are not sent again", SEGMENTS,
        "|| holds_unsafe(self, self->fed_to_leaf)", ""),
    Bug(50, "a segment is safe before it is saved", COUNTING,
        "if (!self->welcome.saves)", "if (true)"),
    Bug(50, "a sender is welcomed before it is saved", ADMISSION,
        "self->welcome.saves ? UNSAVED : SAVED", "SAVED"),
    Bug(50, "rounds count while the store is cut", WINDOWS,
        "(!self->cut || self->cut_stage == CUT_IS_READ) &&", "self->store &&"),
    Bug(51, "a window that was given out is read back", STATE,
        "if (bsearch(&walk.window,", "if (false && bsearch(&walk.window,"),
    Bug(51, "marks are trusted after a power cut", STATE,
        "self->head.boot == vault->boot || marks.count == 2 * count", "true"),
    Bug(51, "a window that was half written is not named", STATE,
        "self->given_count - done", "0"),
    Bug(52, "a window that comes again is complete again", WINDOWS,
        "!lacks && !is_late &&", "!lacks &&"),
    Bug(52, "the last windows of a dead receiver are forgotten", STATE,
        "if (!window.is_early) history_add", "if (false) history_add"),
    Bug(53, "a lost sender leaves windows complete", CLOSING,
        "return record->claim.passed_for_sure < at.end;", "return false;"),
    Bug(53, "what a sender with no id took with it is forgotten", MEMBERS,
        "return record->stage == MEMBER_GIVEN_UP ||", "return false ||"),
    Bug(53, "a replayed checkpoint passes for the latest", SEGMENTS,
        "checkpoint_outdate(self->log->prev->checkpoint);", "(void)0;"),
    Bug(54, "an idle sender passes nothing", WATERMARK,
        "return by_clock(self, clock - self->lateness, by_times);", "return NO_CLAIM;"),
    Bug(54, "a slow wild clock is waited for", CLOSING,
        "at.start <= reached + MOST_CLOCK_SKEW", "reached"),
    Bug(54, "one wild time moves a sender on", WATERMARK,
        "return MAX(MIN(latest[0], latest[1]), MIN(MAX(latest[0], latest[1]), latest[2]));",
        "return MAX(MAX(latest[0], latest[1]), latest[2]);"),
    Bug(55, "a live sender loses its id to a newcomer", ADMISSION,
        "settle_rivalry(member, join->member.incarnation, may_pass, why);", "(void)may_pass;"),
    Bug(55, "a sender that has lost its id takes it back", ADMISSION,
        "else if (is_other && join->member.is_rejoin)", "else if (false)"),
    Bug(56, "a window's digest is not checked", WINDOWS,
        "store_digest(self->store) != self->members->counts.digest + self->digest", "false"),
    Bug(56, "a changed state file is read", STATE,
        "XXH64(bytes, body, 0) != load_be64(bytes + body)", "false"),
    Bug(57, "a pool combines the chunks of different calls", POOL,
        "chunk->terms == cell->terms &&", ""),
    Bug(57, "the hosts combine the chunks of different calls", "src/core/group/pool/fold.c",
        "each->terms != chunks->terms ||", ""),
    Bug(57, "nobody compares what the ranks wait for", STANDINGS,
        "each->hash_of_awaited != own->hash_of_awaited", "false"),
    Bug(58, "a rank does not send again what it has a result for", "src/core/group/rank/carriers.c",
        "butterfly->oldest = butterfly->next = first_chunks[i];",
        "lane->detour.next = butterfly->oldest = butterfly->next = lane->detour.window->oldest;"),
    Bug(58, "an order is lost with the switch", "src/core/group/coordinator/orders.c",
        "if (order.move.has_lost_switch) repeat_unheard(self);", "(void)repeat_unheard;"),
    Bug(58, "the hosts do not combine as the leaves did", "src/core/group/rank/paths/tree.c",
        "formed->has_leaves && rank < ranks", "false"),
    Bug(59, "a resized lease keeps its token", "src/core/switch/lease.c",
        "terms.generation = new_token(lessor);",
        "terms.generation = (uintptr_t)self | lessor->token_marks;"),
    Bug(59, "a sender finishes while it holds rows", "src/core/task/send/route.c",
        "!route->rows.held.first &&", ""),
    Bug(60, "a row that comes back twice is relayed twice", ROW_SENDER,
        "!window_awaits(self->window, load_be32(row + ROW_SEQ_AT))", "false"),
    Bug(60, "a round ends before its misses", ROW_SENDER,
        "self->relay && type == MESSAGE_ROUND_END", "false"),
]
# fmt: on
