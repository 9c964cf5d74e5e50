/* The programs' macros on v1model. */
#include <core.p4>
#include <v1model.p4>

typedef bit<9> port_t;
#include "headers.p4"

#define TARGET TARGET_BMV2

/* A register's step reads one cell, runs its body on `cell` and `result`, and writes it back. */
typedef bit<64> cell_t;
#define KEY(cell) cell[63:32]
#define VALUE(cell) cell[31:0]
#define REGISTER(name, content_t, index_t, size) register<content_t>(size) name;
#define ON_CELL(cells, content_t, body) \
    content_t cell; \
    cells.read(cell, (bit<32>)index); \
    body \
    cells.write((bit<32>)index, cell);
#define STEP(name, cells, content_t, index_t, result_t, body) \
    action name(in index_t index, out result_t result) { ON_CELL(cells, content_t, body) }
#define WRITE(name, cells, content_t, index_t, body) \
    action name(in index_t index) { ON_CELL(cells, content_t, body) }
#define RUN(step, index, result) step(index, result)
#define RUN_WRITE(step, index) step(index)

#define INTRINSIC_PARAMETERS inout standard_metadata_t standard
#define INGRESS_PORT standard.ingress_port
#define EGRESS_PORT standard.egress_spec
#define IS_UNICAST standard.mcast_grp == 0
#define SEND_TO(port) standard.egress_spec = port; standard.mcast_grp = 0
#define FLOOD(group) standard.mcast_grp = group
#define DROP() mark_to_drop(standard)

#define TARGET_TABLES "bmv2_tables.p4"
#define ON_ARRIVAL() controller_ports.apply(); meta.return_port = standard.ingress_port
#define FIND_HOME_PIPE()
#define IS_IN_OTHER_PIPE false
#define STEER()
#define PLAN_CHECKSUM()
#define IS_FLOODED_BACK standard.mcast_grp != 0 && standard.egress_port == standard.ingress_port

/* 0 would mean no checksum. That of a zero is all ones, which UDP sends instead. */
#define AVOID_ZERO_CHECKSUM(is_new) \
    update_checksum((is_new) && hdr.udp.checksum == 0, { 16w0 }, hdr.udp.checksum, HashAlgorithm.csum16)

#define ASK_SWITCH \
    control NoVerification(inout headers_t hdr, inout metadata_t meta) { apply {} } \
    control AskDeparser(packet_out packet, in headers_t hdr) { apply { packet.emit(hdr); } } \
    V1Switch(AskParser(), NoVerification(), AskIngress(), AskEgress(), Checksums(), AskDeparser()) main;
