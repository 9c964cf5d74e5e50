/* Where results go. Only a vendor's runtime can make multicast groups, so they are fixed: group
 * SEAT_GROUPS + n makes n + 1 copies for every port. A member claims one of its own port's copies,
 * its seat, and the egress addresses that copy to it and drops those that nobody has claimed. */

#define SEAT_GROUPS (1 << SEAT_BITS)
#define LOCAL_PORT_BITS 7
#define ALL_SEATS (DEVICE_POOLS << (LOCAL_PORT_BITS + SEAT_BITS))

typedef bit<(POOL_BITS)> pool_t;
typedef bit<(SEAT_BITS)> seat_t;
typedef bit<(POOL_BITS + LOCAL_PORT_BITS + SEAT_BITS)> seat_index_t;

/* In the ingress: the highest seat that any of a pool's members has asked for. */
control LastSeat(in frame_h frame, inout metadata_t meta) {
    REGISTER(seats, bit<8>, pool_t, DEVICE_POOLS)
    WRITE(raise, seats, bit<8>, pool_t, {
        if (cell < frame.epoch[7:0]) {
            cell = frame.epoch[7:0];
        }
    })
    WRITE(zero, seats, bit<8>, pool_t, { cell = 0; })
    STEP(get, seats, bit<8>, pool_t, bit<8>, { result = cell; })

    action note() { RUN_WRITE(raise, POOL(frame)); }
    action reset() { RUN_WRITE(zero, POOL(frame)); }
    action read() { RUN(get, POOL(frame), meta.last_seat); }
    table run {
        key = { meta.type: ternary; }
        actions = { note; reset; read; @defaultonly NoAction; }
        const entries = {
            FRAME_SEAT: note();
            FRAME_BLANK_POOL: reset();
            FRAME_CHUNK: read();
        }
        const default_action = NoAction();
    }

    apply { run.apply(); }
}

#define SEAT_INDEX POOL(hdr.frame) ++ port[LOCAL_PORT_BITS - 1:0] ++ seat
#define IS_SEATED(hdr) hdr.row.seq
#define SEAT_TABLE(name, on_seat, is_seated, on_copy) \
    table name { \
        key = { \
            hdr.frame.type: ternary; \
            LABEL_FLAGS(hdr): ternary; \
            IS_SEATED(hdr)[0:0]: ternary; \
        } \
        actions = { on_seat; on_copy; @defaultonly NoAction; } \
        const entries = { \
            (FRAME_SEAT, _, is_seated): on_seat(); \
            (FRAME_RESULT, 0, _): on_copy(); \
        } \
        const default_action = NoAction(); \
    }
#define ADDRESS_PART(name, part_t, field) \
    REGISTER(name##s, part_t, seat_index_t, ALL_SEATS) \
    WRITE(put_##name, name##s, part_t, seat_index_t, { cell = field; }) \
    STEP(get_##name, name##s, part_t, seat_index_t, part_t, { result = cell; }) \
    action learn_##name() { RUN_WRITE(put_##name, SEAT_INDEX); } \
    action use_##name() { RUN(get_##name, SEAT_INDEX, field); } \
    SEAT_TABLE(name, learn_##name, 1, use_##name)

/* In the egress, on frames that are turned round already. A seat's or a query's `offered` is the low
 * half of the token that its member answers to. Afterwards that of any frame is, or 0 for nobody's. */
control Seats(inout headers_t hdr, in port_t port, in bit<16> copy) {
    seat_t seat;

    /* A seat of an earlier pool's token is free. */
    REGISTER(holders, cell_t, seat_index_t, ALL_SEATS)
    STEP(take, holders, cell_t, seat_index_t, word_t, {
        result = 0;
        if (KEY(cell) != hdr.frame.token_low || VALUE(cell) == hdr.frame.offered) {
            KEY(cell) = hdr.frame.token_low;
            VALUE(cell) = hdr.frame.offered;
            result = 1;
        }
    })
    STEP(find, holders, cell_t, seat_index_t, word_t, {
        result = 0;
        if (KEY(cell) == hdr.frame.token_low) {
            result = VALUE(cell);
        }
    })
    action claim() { RUN(take, SEAT_INDEX, IS_SEATED(hdr)); }
    action look_up() { RUN(find, SEAT_INDEX, hdr.frame.offered); }
    SEAT_TABLE(holder, claim, _, look_up)

    ADDRESS_PART(mac_high, bit<16>, hdr.ethernet.destination[47:32])
    ADDRESS_PART(mac_low, word_t, hdr.ethernet.destination[31:0])
    ADDRESS_PART(ip, word_t, hdr.ipv4.destination)
    ADDRESS_PART(udp_port, bit<16>, hdr.udp.destination)

    apply {
        if (hdr.frame.type == FRAME_SEAT) {
            seat = SEAT(hdr.frame);
        } else {
            seat = copy[SEAT_BITS - 1:0];
        }
        holder.apply();
        mac_high.apply();
        mac_low.apply();
        ip.apply();
        udp_port.apply();
        hdr.frame.token_low = hdr.frame.offered;
    }
}
