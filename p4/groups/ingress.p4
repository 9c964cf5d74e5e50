/* The pipeline of groups, and where packets go. On Tofino 1 the stages are:
 *   0 tokens   1 laps   2 awaited members   3 the plan   4 to 11 sums */
#include "../common/tokens.p4"
#include "cells.p4"
#include "replicas.p4"

#define FRAME_FROM(may_control, type, size) \
    (true, WIRE_MAGIC, WIRE_VERSION, type, 0 &&& FLAG_STAMPED, WIRE_SHAPE, _, _, size, may_control)
#define OF_POOL(may_control, type, size) \
    (true, WIRE_MAGIC, WIRE_VERSION, type, 0 &&& FLAG_STAMPED, WIRE_SHAPE, \
     0 &&& (0xFFFFFFFF ^ (POOL_CELLS - 1) << WORDS_CELL_SHIFT ^ (DEVICE_POOLS - 1)), _, size, may_control)

control Classifier(in headers_t hdr, inout metadata_t meta) {
    action take() { meta.type = hdr.frame.type; }
    action leave() {}
    table classify {
        key = {
            hdr.frame.isValid(): ternary;
            hdr.frame.magic: ternary;
            hdr.frame.version: ternary;
            hdr.frame.type: ternary;
            hdr.frame.flags: ternary;
            hdr.frame.shape: ternary;
            hdr.frame.index: ternary;
            REGION(hdr.frame.token_low): ternary;
            hdr.frame.size: ternary;
            meta.may_control: ternary;
        }
        actions = { take; leave; }
        const entries = {
            (true, WIRE_MAGIC, _, FRAME_DESCRIBE, 0 &&& FLAG_STAMPED, _, _, _, _, _): take();
            FRAME_FROM(1, FRAME_EXCHANGE_CHANNEL, _): take();
            FRAME_FROM(1, FRAME_EXCHANGE_LEASE, _): take();
            /* A token without a region is that of a free slot. */
            (_, _, _, _, _, _, _, 0, _, _): leave();
            OF_POOL(1, FRAME_BLANK_POOL, _): take();
            OF_POOL(_, FRAME_CHUNK, WORDS_FRAME_SIZE): take();
            OF_POOL(_, FRAME_QUERY, WORDS_FRAME_SIZE): take();
            OF_POOL(_, FRAME_REPLICA, WORDS_FRAME_SIZE): take();
        }
        const default_action = leave();
    }

    apply { classify.apply(); }
}

#define OWN_LAYOUT POOLS_LAYOUT
#define OWN_CELLS POOL_CELLS
#define OWN_CHANNELS DEVICE_POOLS
#define OWN_LEASES 0

control AskIngress(inout headers_t hdr, inout metadata_t meta, INTRINSIC_PARAMETERS) {
#include "../common/station.p4"

    action stamp() {
        hdr.frame.flags = FLAG_STAMPED | FLAG_UNCHECKED;
        hdr.frame.checksum = 0;
    }
    action answer_controller() {
        stamp();
        turn_round();
        meta.is_changed = true;
    }
    action answer_member(bit<8> type, bit<8> label_flags) {
        stamp();
        turn_round();
        hdr.frame.type = type;
        LABEL_FLAGS(hdr) = label_flags;
        ADDRESS_IN_EGRESS();
    }
    action announce() {
        stamp();
        TURN_ADDRESSES_ROUND()
        hdr.frame.type = FRAME_RESULT;
        LABEL_FLAGS(hdr) = 0;
        MULTICAST((bit<(16 - REPLICA_BITS)>)(REPLICA_GROUPS >> REPLICA_BITS) ++
                  meta.last_replica[REPLICA_BITS - 1:0]);
        ADDRESS_IN_EGRESS();
    }
    action drop() { DROP(); }
    action pass() {}
    table verdict {
        key = {
            meta.type: ternary;
            meta.high_matches: ternary;
            meta.low_matches: ternary;
            meta.outcome: ternary;
            meta.pipes: ternary;
        }
        actions = { answer_controller; answer_member; announce; drop; pass; }
        const entries = {
            (0, _, _, _, 0): pass();
            (FRAME_DESCRIBE, _, _, _, 0): pass();
            (FRAME_DESCRIBE, _, _, _, _): answer_controller();
            (FRAME_EXCHANGE_CHANNEL, _, _, _, _): answer_controller();
            (FRAME_EXCHANGE_LEASE, _, _, _, _): answer_controller();
            (FRAME_BLANK_POOL, 1, 1, _, _): answer_controller();
            (FRAME_REPLICA, 1, 1, _, _): answer_member(FRAME_REPLICA, 0);
            (FRAME_QUERY, 1, 1, outcome_t.MISSING, _): answer_member(FRAME_MISSING, 0);
            (FRAME_QUERY, 1, 1, outcome_t.WHOLE, _): answer_member(FRAME_RESULT, LABEL_AGAIN);
            (FRAME_CHUNK, 1, 1, outcome_t.WHOLE, _): announce();
            (_, 1, 1, _, _): drop();
            /* Such as the chunks of another switch's group. */
            (_, _, _, _, 0): pass();
        }
        const default_action = drop();
    }

    Classifier() classifier;
    Progress() progress;
    LastReplica() last_replica;
    Plan() plan;
    Sums() lane0;
    Sums() lane1;

    apply {
        ARRIVE(hdr.lane1)
        if (meta.high_matches == 1 && meta.low_matches == 1) {
            progress.apply(hdr.frame, meta);
            last_replica.apply(hdr.frame, meta);
            plan.apply(hdr, meta);
        }
        if (meta.job != job_t.NONE) {
            lane0.apply(hdr.frame, meta.job, hdr.lane0);
            lane1.apply(hdr.frame, meta.job, hdr.lane1);
        }
        ROUTE_OR(verdict.apply())
    }
}
