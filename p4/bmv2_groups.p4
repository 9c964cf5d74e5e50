/* libask's switch for groups, on BMv2's simple_switch: p4c-bm2-ss bmv2_groups.p4 -o ask.json */
#include "common/v1model.p4"
#include "groups/headers.p4"

#define MULTICAST(group) standard.mcast_grp = group
#define ADDRESS_IN_EGRESS() meta.is_for_members = true; meta.is_changed = true
#include "groups/ingress.p4"

parser AskParser(packet_in packet, out headers_t hdr, inout metadata_t meta,
                 inout standard_metadata_t standard) {
    state start {
        transition ethernet;
    }
#include "groups/parser.p4"
}

control AskEgress(inout headers_t hdr, inout metadata_t meta, inout standard_metadata_t standard) {
    Replicas() replicas;

    apply {
        if (meta.is_for_members) {
            replicas.apply(hdr, standard.egress_port, standard.egress_rid);
            if (hdr.frame.offered == 0) {
                mark_to_drop(standard);
            }
        } else if (IS_FLOODED_BACK) {
            mark_to_drop(standard);
        }
    }
}

control Checksums(inout headers_t hdr, inout metadata_t meta) {
    apply {
        update_checksum(meta.is_changed, { IPV4_FIELDS(hdr) }, hdr.ipv4.checksum, HashAlgorithm.csum16);
        update_checksum_with_payload(meta.is_changed, { CHUNK_FIELDS(hdr) }, hdr.udp.checksum,
                                     HashAlgorithm.csum16);
        AVOID_ZERO_CHECKSUM(meta.is_changed);
    }
}

ASK_SWITCH
