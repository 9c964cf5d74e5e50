/* libask's switch for groups, on Tofino 1 and 2. docs/guides/p4.md says how to compile it. */
#include "common/tna.p4"
#include "groups/headers.p4"

/* Only copies with the packet's replication id are pruned, and no replica has this one. */
#define MULTICAST(group) traffic.mcast_grp_a = group; traffic.rid = 0xFFFF
#define ADDRESS_IN_EGRESS() traffic.bypass_egress = 0; meta.is_for_members = true
#include "groups/ingress.p4"

IN_A_BYTE_OF_ITS_OWN("meta.high_matches")
IN_A_BYTE_OF_ITS_OWN("meta.low_matches")
@pa_auto_init_metadata
parser AskIngressParser(packet_in packet, out headers_t hdr, out metadata_t meta,
                        out ingress_intrinsic_metadata_t arrival) {
    START_STATE
#include "groups/parser.p4"
}

control AskIngressDeparser(packet_out packet, inout headers_t hdr, in metadata_t meta,
                           in ingress_intrinsic_metadata_for_deparser_t deparsing) {
    Checksum() udp_checksum;

    apply {
        if (meta.is_for_members) {
            hdr.udp.checksum = udp_checksum.update({ CHUNK_FIELDS(hdr) }, true);
        }
        packet.emit(hdr);
    }
}

/* Only frames to members enter the egress pipeline. Its parser cannot reach the words, so it takes
 * what addressing changes out of the UDP checksum, and the deparser adds it. */
struct rest_t {
    bit<16> of_checksum;
}

parser AskEgressParser(packet_in packet, out headers_t hdr, out rest_t rest,
                       out egress_intrinsic_metadata_t departure) {
    Checksum() udp_checksum;

    state start {
        packet.extract(departure);
        packet.extract(hdr.ethernet);
        packet.extract(hdr.ipv4);
        udp_checksum.subtract({ hdr.ipv4.destination });
        packet.extract(hdr.udp);
        udp_checksum.subtract({ hdr.udp.destination, hdr.udp.checksum });
        packet.extract(hdr.frame);
        udp_checksum.subtract({ hdr.frame.token_low, hdr.frame.offered });
        packet.extract(hdr.row);
        udp_checksum.subtract({ IS_CLAIMED(hdr) });
        packet.extract(hdr.bitmap);
        udp_checksum.subtract_all_and_deposit(rest.of_checksum);
        transition accept;
    }
}

control AskEgress(inout headers_t hdr, inout rest_t rest, in egress_intrinsic_metadata_t departure,
                  in egress_intrinsic_metadata_from_parser_t parsing,
                  inout egress_intrinsic_metadata_for_deparser_t deparsing,
                  inout egress_intrinsic_metadata_for_output_port_t output) {
    Replicas() replicas;

    apply {
        replicas.apply(hdr, departure.egress_port, departure.egress_rid);
        if (hdr.frame.offered == 0) {
            DROP();
        }
    }
}

control AskEgressDeparser(packet_out packet, inout headers_t hdr, in rest_t rest,
                          in egress_intrinsic_metadata_for_deparser_t deparsing) {
    Checksum() ipv4_checksum;
    Checksum() udp_checksum;

    apply {
        hdr.ipv4.checksum = ipv4_checksum.update({ IPV4_FIELDS(hdr) });
        hdr.udp.checksum = udp_checksum.update(
            { hdr.ipv4.destination, hdr.udp.destination, hdr.frame.token_low, hdr.frame.offered,
              IS_CLAIMED(hdr), rest.of_checksum }, true);
        packet.emit(hdr);
    }
}

ASK_SWITCH
