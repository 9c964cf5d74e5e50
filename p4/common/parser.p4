/* The parser's states from Ethernet to IPv4. Each program has its own `udp`. */

state ethernet {
    packet.extract(hdr.ethernet);
    transition select(hdr.ethernet.ethertype) {
        ETHERTYPE_ARP: arp;
        ETHERTYPE_IPV4: ipv4;
        default: accept;
    }
}

state arp {
    packet.extract(hdr.arp);
    transition accept;
}

/* Options and fragments are for others. */
state ipv4 {
    packet.extract(hdr.ipv4);
    transition select(hdr.ipv4.version_and_size, hdr.ipv4.fragment, hdr.ipv4.protocol) {
        (0x45, 0 &&& 0x3FFF, PROTOCOL_UDP): udp;
        default: accept;
    }
}
