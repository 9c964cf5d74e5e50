/* The parser's states from UDP on. */
#include "../common/parser.p4"

state udp {
    packet.extract(hdr.udp);
    transition select(hdr.udp.length) {
        0 .. (UDP_SIZE + WORDS_FRAME_SIZE - 1): accept;
        default: long_frame;
    }
}

state long_frame {
    packet.extract(hdr.frame);
    packet.extract(hdr.row);
    packet.extract(hdr.bitmap);
    packet.extract(hdr.lane0);
    packet.extract(hdr.lane1);
    transition accept;
}
