/* The parser's states from UDP on. They take as much of a frame as a datagram has room for,
 * whatever it holds, and leave it to the pipeline to say whether it is one. */
#include "../common/parser.p4"

#define PAGE_OF(key) key[15:8]
#define COPY_PAIR_PAGES(pages, lane) \
    pages.of0 = PAGE_OF(lane.key0); pages.of2 = PAGE_OF(lane.key2); \
    pages.of4 = PAGE_OF(lane.key4); pages.of6 = PAGE_OF(lane.key6)
#define COPY_PAGES(pages, lane) \
    COPY_PAIR_PAGES(pages, lane); \
    pages.of1 = PAGE_OF(lane.key1); pages.of3 = PAGE_OF(lane.key3); \
    pages.of5 = PAGE_OF(lane.key5); pages.of7 = PAGE_OF(lane.key7)

state udp {
    packet.extract(hdr.udp);
    TAKE_FROM_CHECKSUM(hdr.udp.checksum);
    transition select(hdr.udp.length) {
        0 .. (UDP_SIZE + HEADER_SIZE + ACK_SIZE - 1): accept;
        0 .. (UDP_SIZE + HEADER_SIZE + FULL_ROW_SIZE - 1): short_frame;
        default: long_frame;
    }
}

state short_frame {
    packet.extract(hdr.frame);
    packet.extract(hdr.row);
    TAKE_FROM_CHECKSUM(FRAME_FIELDS(hdr));
    KEEP_REST_OF_CHECKSUM();
    transition accept;
}

state long_frame {
    packet.extract(hdr.frame);
    meta.pages0.note = hdr.frame.token_low[7:0];
    meta.pages1.note = hdr.frame.token_low[7:0];
    meta.pages2.note = hdr.frame.token_low[7:0];
    meta.pages3.note = hdr.frame.token_low[7:0];
    packet.extract(hdr.row);
    packet.extract(hdr.bitmap);
    TAKE_FROM_CHECKSUM(FRAME_FIELDS(hdr), BITMAP_FIELDS(hdr));
    packet.extract(hdr.lane0);
    COPY_PAGES(meta.pages0, hdr.lane0);
    packet.extract(hdr.lane1);
    COPY_PAGES(meta.pages1, hdr.lane1);
    packet.extract(hdr.lane2);
    COPY_PAIR_PAGES(meta.pages2, hdr.lane2);
    packet.extract(hdr.lane3);
    COPY_PAIR_PAGES(meta.pages3, hdr.lane3);
    KEEP_REST_OF_CHECKSUM();
    transition accept;
}
