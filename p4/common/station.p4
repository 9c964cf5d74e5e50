/* What both programs have in their ingress control: a layer-2 switch, which has an address of its
 * own, describes itself and checks tokens. */

#define FLOOD_GROUP 1
#define SWAP_FIELDS(type, a, b) { type held = a; a = b; b = held; }

action to_port(port_t port) { SEND_TO(port); }
action flood() { FLOOD(FLOOD_GROUP); }
table stations {
    key = { hdr.ethernet.destination: exact; }
    actions = { to_port; @defaultonly flood; }
    const default_action = flood();
    size = 4096;
}

action to_switch(bit<3> pipes) { meta.pipes = pipes; }
table own_address {
    key = { hdr.ipv4.destination: exact; }
    actions = { to_switch; @defaultonly NoAction; }
    const default_action = NoAction();
    size = 4;
}

action answer_arp(mac_t mac) {
    hdr.ethernet.destination = hdr.ethernet.source;
    hdr.ethernet.source = mac;
    hdr.arp.operation = ARP_REPLY;
    hdr.arp.target_mac = hdr.arp.sender_mac;
    hdr.arp.sender_mac = mac;
    SWAP_FIELDS(word_t, hdr.arp.sender_ip, hdr.arp.target_ip)
    SEND_TO(INGRESS_PORT);
}
table own_arp {
    key = { hdr.arp.target_ip: exact; }
    actions = { answer_arp; @defaultonly NoAction; }
    const default_action = NoAction();
    size = 4;
}

#define SLOT_VALUE_(slot) hdr.lane0.value##slot
#define SLOT_VALUE(slot) SLOT_VALUE_(slot)
action describe(word_t pipes, word_t may_control) {
    hdr.frame.version = WIRE_VERSION;
    SLOT_VALUE(DESCRIBE_VERSION) = PROGRAM_VERSION;
    SLOT_VALUE(DESCRIBE_TARGET) = TARGET;
    SLOT_VALUE(DESCRIBE_PIPES) = pipes;
    SLOT_VALUE(DESCRIBE_MAY_CONTROL) = may_control;
    SLOT_VALUE(DESCRIBE_LAYOUT) = OWN_LAYOUT;
    SLOT_VALUE(DESCRIBE_CELLS) = OWN_CELLS;
    SLOT_VALUE(DESCRIBE_CHANNELS) = OWN_CHANNELS;
    SLOT_VALUE(DESCRIBE_LEASES) = OWN_LEASES;
}
#define DESCRIPTION(pipes) \
    (FRAME_DESCRIBE, pipes, 0): describe(pipes, 0); \
    (FRAME_DESCRIBE, pipes, 1): describe(pipes, 1)
table description {
    key = {
        meta.type: ternary;
        meta.pipes: ternary;
        meta.may_control: ternary;
    }
    actions = { describe; @defaultonly NoAction; }
    const entries = { DESCRIPTION(1); DESCRIPTION(2); DESCRIPTION(3); DESCRIPTION(4); }
    const default_action = NoAction();
}

#define TURN_ADDRESSES_ROUND() \
    SWAP_FIELDS(mac_t, hdr.ethernet.source, hdr.ethernet.destination) \
    SWAP_FIELDS(word_t, hdr.ipv4.source, hdr.ipv4.destination) \
    SWAP_FIELDS(bit<16>, hdr.udp.source, hdr.udp.destination)
action turn_round() {
    TURN_ADDRESSES_ROUND()
    SEND_TO(meta.return_port);
}

#include TARGET_TABLES

TokenHalf() high_half;
TokenHalf() low_half;

/* The first stage. A management frame has `last_lane`. */
#define ARRIVE(last_lane) \
    stations.apply(); \
    ON_ARRIVAL(); \
    classifier.apply(hdr, meta); \
    FIND_HOME_PIPE(); \
    high_half.apply(hdr.frame, hdr.row, last_lane, meta.may_control, meta.pipe, \
                    hdr.frame.token_high, hdr.lane0.key0, hdr.lane0.value0, meta.high_matches); \
    low_half.apply(hdr.frame, hdr.row, last_lane, meta.may_control, meta.pipe, \
                   hdr.frame.token_low, hdr.lane0.key1, hdr.lane0.value1, meta.low_matches); \
    if (hdr.ipv4.isValid()) { \
        own_address.apply(); \
    } \
    description.apply();

#define ROUTE_OR(judge) \
    /* The hosts of one port have heard each other already. */ \
    if (meta.type == 0 && IS_UNICAST && EGRESS_PORT == INGRESS_PORT) { \
        DROP(); \
    } else if (hdr.arp.isValid()) { \
        if (hdr.arp.operation == ARP_REQUEST) { \
            own_arp.apply(); \
        } \
    } else if (IS_IN_OTHER_PIPE) { \
        STEER(); \
    } else { \
        judge; \
    } \
    PLAN_CHECKSUM();
