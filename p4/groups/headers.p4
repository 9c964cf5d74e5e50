/* A chunk's label lies where a row's header does, and its words where the first two lanes do. So the
 * controller's frames are parsed as chunks. */

#define MEMBER(hdr) hdr.row.epoch[MEMBER_BITS - 1:0]
#define LABEL_FLAGS(hdr) hdr.bitmap.lane0
#define POOL(frame) frame.index[POOL_BITS - 1:0]
#define REPLICA(frame) frame.epoch[REPLICA_BITS - 1:0]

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
}

enum bit<2> job_t { NONE = 0, WRITE = 1, ADD = 2, READ = 3 }
enum bit<2> outcome_t { NOTHING = 0, WHOLE = 1, MISSING = 2 }

struct metadata_t {
    COMMON_METADATA
    word_t laps_ahead; /* Of the frame, over its cell. */
    word_t awaited;    /* A bit for each member that the cell lacked before this frame. */
    bit<8> last_replica;
    job_t job;
    outcome_t outcome;
    bool is_for_members;
}

#define CHUNK_FIELDS(hdr) \
    UDP_FIELDS(hdr), FRAME_FIELDS(hdr), BITMAP_FIELDS(hdr), LANE_FIELDS(hdr.lane0), \
    LANE_FIELDS(hdr.lane1)
