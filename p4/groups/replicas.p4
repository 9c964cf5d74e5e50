/* Where results go. Only a vendor's runtime can make multicast groups, so they are fixed: group
 * REPLICA_GROUPS + n makes n + 1 replicas of a frame for every port. Each member claims one of its
 * own port's replicas. The egress addresses a replica to its holder, or drops it if it has none. */

#define REPLICA_GROUPS (1 << REPLICA_BITS)
#define LOCAL_PORT_BITS 7
#define ALL_REPLICAS (DEVICE_POOLS << (LOCAL_PORT_BITS + REPLICA_BITS))

typedef bit<(POOL_BITS)> pool_t;
typedef bit<(REPLICA_BITS)> replica_t;
typedef bit<(POOL_BITS + LOCAL_PORT_BITS + REPLICA_BITS)> replica_index_t;

/* In the ingress: the highest replica that any of a pool's members has asked for. */
control LastReplica(in frame_h frame, inout metadata_t meta) {
    REGISTER(replicas, bit<8>, pool_t, DEVICE_POOLS)
    WRITE(raise, replicas, bit<8>, pool_t, {
        if (cell < frame.epoch[7:0]) {
            cell = frame.epoch[7:0];
        }
    })
    WRITE(zero, replicas, bit<8>, pool_t, { cell = 0; })
    STEP(get, replicas, bit<8>, pool_t, bit<8>, { result = cell; })

    action note() { RUN_WRITE(raise, POOL(frame)); }
    action reset() { RUN_WRITE(zero, POOL(frame)); }
    action read() { RUN(get, POOL(frame), meta.last_replica); }
    table run {
        key = { meta.type: ternary; }
        actions = { note; reset; read; @defaultonly NoAction; }
        const entries = {
            FRAME_REPLICA: note();
            FRAME_BLANK_POOL: reset();
            FRAME_CHUNK: read();
        }
        const default_action = NoAction();
    }

    apply { run.apply(); }
}

#define REPLICA_INDEX POOL(hdr.frame) ++ port[LOCAL_PORT_BITS - 1:0] ++ replica
#define IS_CLAIMED(hdr) hdr.row.seq
#define REPLICA_TABLE(name, on_claim, is_claimed, on_copy) \
    table name { \
        key = { \
            hdr.frame.type: ternary; \
            LABEL_FLAGS(hdr): ternary; \
            IS_CLAIMED(hdr)[0:0]: ternary; \
        } \
        actions = { on_claim; on_copy; @defaultonly NoAction; } \
        const entries = { \
            (FRAME_REPLICA, _, is_claimed): on_claim(); \
            (FRAME_RESULT, 0, _): on_copy(); \
        } \
        const default_action = NoAction(); \
    }
#define ADDRESS_PART(name, part_t, field) \
    REGISTER(name##s, part_t, replica_index_t, ALL_REPLICAS) \
    WRITE(put_##name, name##s, part_t, replica_index_t, { cell = field; }) \
    STEP(get_##name, name##s, part_t, replica_index_t, part_t, { result = cell; }) \
    action learn_##name() { RUN_WRITE(put_##name, REPLICA_INDEX); } \
    action use_##name() { RUN(get_##name, REPLICA_INDEX, field); } \
    REPLICA_TABLE(name, learn_##name, 1, use_##name)

/* In the egress, on frames that are turned round already. In a claim (FRAME_REPLICA) or a query,
 * `offered` is the low half of the token that the member answers to. A result gets its holder's
 * there, or 0 if nobody holds that replica. */
control Replicas(inout headers_t hdr, in port_t port, in bit<16> copy) {
    replica_t replica;

    /* A replica that is held under an earlier pool's token is free. */
    REGISTER(holders, cell_t, replica_index_t, ALL_REPLICAS)
    STEP(take, holders, cell_t, replica_index_t, word_t, {
        result = 0;
        if (KEY(cell) != hdr.frame.token_low || VALUE(cell) == hdr.frame.offered) {
            KEY(cell) = hdr.frame.token_low;
            VALUE(cell) = hdr.frame.offered;
            result = 1;
        }
    })
    STEP(find, holders, cell_t, replica_index_t, word_t, {
        result = 0;
        if (KEY(cell) == hdr.frame.token_low) {
            result = VALUE(cell);
        }
    })
    action claim() { RUN(take, REPLICA_INDEX, IS_CLAIMED(hdr)); }
    action look_up() { RUN(find, REPLICA_INDEX, hdr.frame.offered); }
    REPLICA_TABLE(holder, claim, _, look_up)

    ADDRESS_PART(mac_high, bit<16>, hdr.ethernet.destination[47:32])
    ADDRESS_PART(mac_low, word_t, hdr.ethernet.destination[31:0])
    ADDRESS_PART(ip, word_t, hdr.ipv4.destination)
    ADDRESS_PART(udp_port, bit<16>, hdr.udp.destination)

    apply {
        if (hdr.frame.type == FRAME_REPLICA) {
            replica = REPLICA(hdr.frame);
        } else {
            replica = copy[REPLICA_BITS - 1:0];
        }
        holder.apply();
        mac_high.apply();
        mac_low.apply();
        ip.apply();
        udp_port.apply();
        hdr.frame.token_low = hdr.frame.offered;
    }
}
