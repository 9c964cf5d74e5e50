/* Tofino's own tables, inside the ingress control. Each pipe has its own registers, so a frame that
 * enters by another goes round through the recirculation port of its home pipe. */

action head_for(pipe_t pipe) {
    meta.home_pipe = pipe;
    meta.has_home = 1;
}
action stay() {}
#define HOME(pipe) \
    (FRAME_EXCHANGE_CHANNEL, _, pipe): head_for(pipe); \
    (FRAME_EXCHANGE_LEASE, _, pipe): head_for(pipe)
table homes {
    key = {
        meta.type: ternary;
        PIPE(hdr.frame.token_low): ternary;
        hdr.row.seq[PIPE_BITS - 1:0]: ternary;
    }
    actions = { head_for; stay; }
    const entries = {
        (0, _, _): stay();
        (FRAME_DESCRIBE, _, _): stay();
        HOME(0); HOME(1); HOME(2); HOME(3);
        (_, 0, _): head_for(0);
        (_, 1, _): head_for(1);
        (_, 2, _): head_for(2);
        (_, 3, _): head_for(3);
    }
    const default_action = stay();
}

action to_pipe(port_t port) { SEND_TO(port); }
table pipe_entries {
    key = { meta.home_pipe: exact; }
    actions = { to_pipe; @defaultonly NoAction; }
    const default_action = NoAction();
    size = MOST_PIPES;
}

/* After going round, the ingress port no longer says where a frame came from. */
action return_to(port_t port) { meta.return_port = port; }
action return_to_ingress() { meta.return_port = INGRESS_PORT; }
table return_stations {
    key = { hdr.ethernet.source: exact; }
    actions = { return_to; @defaultonly return_to_ingress; }
    const default_action = return_to_ingress();
    size = 4096;
}

/* A checksum over the slots would take a thirteenth stage, to zero them in an ACK. So the answers
 * that fill in slots go with the 0 that IPv4 allows for none, as does what came with it. */
action omit_checksum() {
    hdr.udp.checksum = 0;
    meta.is_changed = false;
}
table unchecked_frames {
    key = {
        meta.type: ternary;
        hdr.udp.checksum: ternary;
    }
    actions = { omit_checksum; @defaultonly NoAction; }
    const entries = {
        (_, 0): omit_checksum();
        (FRAME_BLANK_POOL, _): omit_checksum();
        (FRAME_READ, _): omit_checksum();
        (FRAME_READ_VALUES, _): omit_checksum();
        (FRAME_DESCRIBE, _): omit_checksum();
        (FRAME_EXCHANGE_CHANNEL, _): omit_checksum();
        (FRAME_EXCHANGE_LEASE, _): omit_checksum();
    }
    const default_action = NoAction();
}
