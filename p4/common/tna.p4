/* The programs' macros on TNA and T2NA. */
#include <core.p4>
#if __TARGET_TOFINO__ == 2
#include <t2na.p4>
#define TARGET TARGET_TOFINO2
#else
#include <tna.p4>
#define TARGET TARGET_TOFINO1
#endif

typedef PortId_t port_t;
#include "headers.p4"

/* A register's step runs its body on `cell` and `result` in one stateful ALU. */
struct cell_t {
    word_t key;
    word_t value;
}
#define KEY(cell) cell.key
#define VALUE(cell) cell.value
#define REGISTER(name, content_t, index_t, size) Register<content_t, index_t>(size) name;
#define STEP(name, cells, content_t, index_t, result_t, body) \
    RegisterAction<content_t, index_t, result_t>(cells) name = { \
        void apply(inout content_t cell, out result_t result) body \
    };
#define WRITE(name, cells, content_t, index_t, body) \
    RegisterAction<content_t, index_t, bit<1>>(cells) name = { \
        void apply(inout content_t cell) body \
    };
#define RUN(step, index, result) result = step.execute(index)
#define RUN_WRITE(step, index) step.execute(index)

#define INTRINSIC_PARAMETERS \
    in ingress_intrinsic_metadata_t arrival, in ingress_intrinsic_metadata_from_parser_t parsing, \
    inout ingress_intrinsic_metadata_for_deparser_t deparsing, \
    inout ingress_intrinsic_metadata_for_tm_t traffic
#define INGRESS_PORT arrival.ingress_port
#define EGRESS_PORT traffic.ucast_egress_port
#define IS_UNICAST traffic.mcast_grp_a == 0
#define SEND_TO(port) traffic.ucast_egress_port = port; traffic.mcast_grp_a = 0
#define FLOOD(group) traffic.mcast_grp_a = group; traffic.level2_exclusion_id = meta.exclusion_id
#define DROP() deparsing.drop_ctl = 1

#define TARGET_TABLES "tofino_tables.p4"
#define ON_ARRIVAL() return_stations.apply(); traffic.bypass_egress = 1
#define FIND_HOME_PIPE() homes.apply()
#define IS_IN_OTHER_PIPE meta.has_home == 1 && meta.home_pipe != meta.pipe
#define STEER() pipe_entries.apply()
#define PLAN_CHECKSUM() if (meta.is_changed) unchecked_frames.apply()

struct port_metadata_t {
    bit<1> may_control;
    bit<9> exclusion_id; /* Keeps a flood from this port. Port numbers are too sparse to serve. */
}

#define START_STATE \
    state start { \
        packet.extract(arrival); \
        meta.pipe = arrival.ingress_port[8:7]; \
        port_metadata_t port = port_metadata_unpack<port_metadata_t>(packet); \
        meta.may_control = port.may_control; \
        meta.exclusion_id = port.exclusion_id; \
        transition ethernet; \
    }

/* Two tables of a stage cannot write to one container. And the assembler refuses a register whose
 * results go to both a 16-bit container and a 32-bit one. */
#define IN_A_BYTE_OF_ITS_OWN(field) @pa_container_size("ingress", field, 8) @pa_solitary("ingress", field)

#define ASK_SWITCH \
    Pipeline(AskIngressParser(), AskIngress(), AskIngressDeparser(), AskEgressParser(), AskEgress(), \
             AskEgressDeparser()) pipe; \
    Switch(pipe) main;
