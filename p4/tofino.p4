/* libask's switch for tasks, on Tofino 1 and 2. docs/guides/p4.md says how to compile it. */
#include "common/tna.p4"
#include "tasks/headers.p4"

#define SHORTEN_IN_EGRESS() traffic.bypass_egress = 0
#include "tasks/ingress.p4"

/* The parser takes the fields that may change out of the UDP checksum, and the deparser adds them. */
#define TAKE_FROM_CHECKSUM(...) udp_checksum.subtract({ __VA_ARGS__ })
#define KEEP_REST_OF_CHECKSUM() udp_checksum.subtract_all_and_deposit(meta.rest_of_checksum)

IN_A_BYTE_OF_ITS_OWN("hdr.bitmap.lane0")
IN_A_BYTE_OF_ITS_OWN("hdr.bitmap.lane1")
IN_A_BYTE_OF_ITS_OWN("hdr.bitmap.lane2")
IN_A_BYTE_OF_ITS_OWN("hdr.bitmap.lane3")
IN_A_BYTE_OF_ITS_OWN("meta.misses2")
IN_A_BYTE_OF_ITS_OWN("meta.misses3")
IN_A_BYTE_OF_ITS_OWN("meta.high_matches")
IN_A_BYTE_OF_ITS_OWN("meta.low_matches")
@pa_auto_init_metadata
parser AskIngressParser(packet_in packet, out headers_t hdr, out metadata_t meta,
                     out ingress_intrinsic_metadata_t arrival) {
    Checksum() udp_checksum;

    START_STATE
#include "tasks/parser.p4"
}

control AskIngressDeparser(packet_out packet, inout headers_t hdr, in metadata_t meta,
                        in ingress_intrinsic_metadata_for_deparser_t deparsing) {
    Checksum() udp_checksum;

    apply {
        if (meta.is_changed) {
            hdr.udp.checksum = udp_checksum.update(
                { FRAME_FIELDS(hdr), BITMAP_FIELDS(hdr), meta.rest_of_checksum }, true);
        }
        packet.emit(hdr);
    }
}

/* Only the switch's own ACKs enter the egress pipeline. */
struct ack_t {
    ethernet_h ethernet;
    ipv4_h ipv4;
    udp_h udp;
    frame_h frame;
    row_h row;
}

struct nothing_t {}

parser AskEgressParser(packet_in packet, out ack_t hdr, out nothing_t meta,
                       out egress_intrinsic_metadata_t departure) {
    state start {
        packet.extract(departure);
        packet.extract(hdr.ethernet);
        packet.extract(hdr.ipv4);
        packet.extract(hdr.udp);
        packet.extract(hdr.frame);
        packet.extract(hdr.row);
        packet.advance(8 * (ROW_HEADER_SIZE - ACK_SIZE));
        transition accept;
    }
}

control AskEgress(inout ack_t hdr, inout nothing_t meta, in egress_intrinsic_metadata_t departure,
                  in egress_intrinsic_metadata_from_parser_t parsing,
                  inout egress_intrinsic_metadata_for_deparser_t deparsing,
                  inout egress_intrinsic_metadata_for_output_port_t output) {
    apply { SET_LENGTHS_OF_ACK(hdr); }
}

control AskEgressDeparser(packet_out packet, inout ack_t hdr, in nothing_t meta,
                          in egress_intrinsic_metadata_for_deparser_t deparsing) {
    Checksum() ipv4_checksum;
    Checksum() udp_checksum;

    apply {
        hdr.ipv4.checksum = ipv4_checksum.update({ IPV4_FIELDS(hdr) });
        hdr.udp.checksum = udp_checksum.update({ UDP_FIELDS(hdr), FRAME_FIELDS(hdr) }, true);
        packet.emit(hdr);
    }
}

ASK_SWITCH
