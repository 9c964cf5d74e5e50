/* The headers of both programs. */
#include "../device.h"
#include "../frames.h"

const bit<16> ETHERTYPE_IPV4 = 0x0800;
const bit<16> ETHERTYPE_ARP = 0x0806;
const bit<8> PROTOCOL_UDP = 17;
const bit<16> ARP_REQUEST = 1;
const bit<16> ARP_REPLY = 2;
#define IPV4_SIZE 20
#define UDP_SIZE 8

typedef bit<48> mac_t;
typedef bit<32> word_t;
typedef bit<(PIPE_BITS)> pipe_t;

header ethernet_h {
    mac_t destination;
    mac_t source;
    bit<16> ethertype;
}

header arp_h {
    bit<48> formats;
    bit<16> operation;
    mac_t sender_mac;
    word_t sender_ip;
    mac_t target_mac;
    word_t target_ip;
}

header ipv4_h {
    bit<8> version_and_size;
    bit<6> dscp;
    bit<2> ecn;
    bit<16> length;
    bit<16> identification;
    bit<16> fragment;
    bit<8> ttl;
    bit<8> protocol;
    bit<16> checksum;
    word_t source;
    word_t destination;
}

header udp_h {
    bit<16> source;
    bit<16> destination;
    bit<16> length;
    bit<16> checksum;
}

header frame_h {
    bit<16> magic;
    bit<8> version;
    bit<8> type;
    bit<8> flags;
    bit<8> shape;
    bit<16> size;
    word_t token_high;
    word_t token_low;
    word_t index;
    word_t epoch;
    word_t offered;
    word_t checksum;
}

/* As large as the body of an ACK, whose mask takes the place of the epoch. */
header row_h {
    word_t seq;
    word_t epoch;
}

/* A lane is eight slots, with a byte of the bitmap. Its arrays lie in eight successive stages, so
 * the four tables of a stage never write to the same container. */
header bitmap_h {
    bit<8> lane3;
    bit<8> lane2;
    bit<8> lane1;
    bit<8> lane0;
}

header lane_h {
    word_t key0; word_t value0;
    word_t key1; word_t value1;
    word_t key2; word_t value2;
    word_t key3; word_t value3;
    word_t key4; word_t value4;
    word_t key5; word_t value5;
    word_t key6; word_t value6;
    word_t key7; word_t value7;
}

#define COMMON_METADATA \
    bit<1> may_control; \
    pipe_t pipe; \
    pipe_t home_pipe; \
    bit<1> has_home; \
    port_t return_port; \
    bit<9> exclusion_id; \
    bit<3> pipes; /* 0 unless the packet is addressed to the switch itself. */ \
    bit<8> type; /* 0 unless it is a frame for this pipeline. */ \
    bit<1> high_matches; \
    bit<1> low_matches; \
    bool is_changed;

#define REGION(note) note[REGION_BITS - 1:0]
#define PIPE(note) note[REGION_BITS + PIPE_BITS - 1:REGION_BITS]

/* What the checksums cover. */
#define IPV4_FIELDS(hdr) \
    hdr.ipv4.version_and_size, hdr.ipv4.dscp, hdr.ipv4.ecn, hdr.ipv4.length, \
    hdr.ipv4.identification, hdr.ipv4.fragment, hdr.ipv4.ttl, hdr.ipv4.protocol, \
    hdr.ipv4.source, hdr.ipv4.destination
#define UDP_FIELDS(hdr) \
    hdr.ipv4.source, hdr.ipv4.destination, 8w0, hdr.ipv4.protocol, hdr.udp.length, \
    hdr.udp.source, hdr.udp.destination, hdr.udp.length
#define FRAME_FIELDS(hdr) \
    hdr.frame.magic, hdr.frame.version, hdr.frame.type, hdr.frame.flags, hdr.frame.shape, \
    hdr.frame.size, hdr.frame.token_high, hdr.frame.token_low, hdr.frame.index, hdr.frame.epoch, \
    hdr.frame.offered, hdr.frame.checksum, hdr.row.seq, hdr.row.epoch
#define BITMAP_FIELDS(hdr) hdr.bitmap.lane3, hdr.bitmap.lane2, hdr.bitmap.lane1, hdr.bitmap.lane0
#define LANE_FIELDS(lane) \
    lane.key0, lane.value0, lane.key1, lane.value1, lane.key2, lane.value2, lane.key3, lane.value3, \
    lane.key4, lane.value4, lane.key5, lane.value5, lane.key6, lane.value6, lane.key7, lane.value7
