/* What the pipeline sees of a packet, and what it works out on the way. */

struct headers_t {
    ethernet_h ethernet;
    arp_h arp;
    ipv4_h ipv4;
    udp_h udp;
    frame_h frame;
    row_h row;
    bitmap_h bitmap;
    lane_h lane0;
    lane_h lane1;
    lane_h lane2;
    lane_h lane3;
}

/* The high bytes of a lane's cell indexes. They start as copies of the keys' second bytes, and then
 * take their top bits from the region. Each lane has its own copy of the token's note, because an
 * instruction reaches only the containers of its own group. */
struct pages_t {
    bit<8> note;
    bit<8> of0; bit<8> of1; bit<8> of2; bit<8> of3;
    bit<8> of4; bit<8> of5; bit<8> of6; bit<8> of7;
}

enum bit<3> job_t { NONE = 0, OFFER = 1, READ_KEYS = 2, READ_VALUES = 3, CLEAR = 4, BLANK = 5 }

/* What the arrays are to do with a frame. */
struct work_t {
    job_t job;
    bit<1> copy;
    bit<1> is_current; /* The frame names the lease's epoch. */
    bit<1> is_repeat;
}

struct metadata_t {
    COMMON_METADATA
    word_t epoch;
    bit<1> is_stale;
    work_t work;
    pages_t pages0;
    pages_t pages1;
    pages_t pages2;
    pages_t pages3;
    bit<8> misses2; /* In the first arrays of pairs. */
    bit<8> misses3;

    bit<1> goes_back;
    bool is_ack;
    bit<16> rest_of_checksum;
}

#define PAGE_BITS (CELL_INDEX_BITS - SMALLEST_REGION_BITS)
#define SET_LENGTHS_OF_ACK(hdr) \
    hdr.ipv4.length = IPV4_SIZE + UDP_SIZE + HEADER_SIZE + ACK_SIZE; \
    hdr.udp.length = UDP_SIZE + HEADER_SIZE + ACK_SIZE
