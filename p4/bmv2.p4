/* libask's switch for tasks, on BMv2's simple_switch: p4c-bm2-ss bmv2.p4 -o ask.json */
#include "common/v1model.p4"
#include "tasks/headers.p4"

#define SHORTEN_IN_EGRESS() meta.is_ack = true
#include "tasks/ingress.p4"

#define TAKE_FROM_CHECKSUM(...)
#define KEEP_REST_OF_CHECKSUM()
parser AskParser(packet_in packet, out headers_t hdr, inout metadata_t meta,
              inout standard_metadata_t standard) {
    state start {
        transition ethernet;
    }
#include "tasks/parser.p4"
}

control AskEgress(inout headers_t hdr, inout metadata_t meta, inout standard_metadata_t standard) {
    apply {
        if (IS_FLOODED_BACK) {
            mark_to_drop(standard);
        }
        if (meta.is_ack) {
            SET_LENGTHS_OF_ACK(hdr);
            hdr.bitmap.setInvalid();
            meta.is_changed = false;
        }
    }
}

#define SLOT_FIELDS(hdr) \
    LANE_FIELDS(hdr.lane0), LANE_FIELDS(hdr.lane1), LANE_FIELDS(hdr.lane2), LANE_FIELDS(hdr.lane3)

control Checksums(inout headers_t hdr, inout metadata_t meta) {
    apply {
        update_checksum(meta.is_ack, { IPV4_FIELDS(hdr) }, hdr.ipv4.checksum, HashAlgorithm.csum16);
        update_checksum(meta.is_ack, { UDP_FIELDS(hdr), FRAME_FIELDS(hdr) }, hdr.udp.checksum,
                        HashAlgorithm.csum16);
        update_checksum_with_payload(meta.is_changed,
                                     { UDP_FIELDS(hdr), FRAME_FIELDS(hdr), BITMAP_FIELDS(hdr),
                                       SLOT_FIELDS(hdr) },
                                     hdr.udp.checksum, HashAlgorithm.csum16);
        AVOID_ZERO_CHECKSUM(meta.is_ack || meta.is_changed);
    }
}

ASK_SWITCH
