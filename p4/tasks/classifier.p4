/* Which packets are frames for this pipeline. */

#define FULL_FRAME (HEADER_SIZE + FULL_ROW_SIZE)
/* The slots that end a pair have no bit of their own. */
#define ONLY_HEADS 0 &&& 0xAA
#define ANY_FRAME(type) \
    (true, WIRE_MAGIC, WIRE_VERSION, type, 0 &&& FLAG_STAMPED, WIRE_SHAPE, 0, _, _, _, _, _, _)
#define FULL_FRAME_FROM(may_control, type) \
    (true, WIRE_MAGIC, WIRE_VERSION, type, 0 &&& FLAG_STAMPED, WIRE_SHAPE, 0, _, true, FULL_FRAME, \
     ONLY_HEADS, ONLY_HEADS, may_control)

control Classifier(in headers_t hdr, inout metadata_t meta) {
    action take() { meta.type = hdr.frame.type; }
    action leave() {}
    table classify {
        key = {
            hdr.frame.isValid(): ternary;
            hdr.frame.magic: ternary;
            hdr.frame.version: ternary;
            hdr.frame.type: ternary;
            hdr.frame.flags: ternary;
            hdr.frame.shape: ternary;
            hdr.frame.index[31:TOKEN_INDEX_BITS]: ternary;
            REGION(hdr.frame.token_low): ternary;
            hdr.lane3.isValid(): ternary;
            hdr.frame.size: ternary;
            hdr.bitmap.lane2: ternary;
            hdr.bitmap.lane3: ternary;
            meta.may_control: ternary;
        }
        actions = { take; leave; }
        const entries = {
            (true, WIRE_MAGIC, _, FRAME_DESCRIBE, 0 &&& FLAG_STAMPED, _, _, _, true, _, _, _, _): take();
            FULL_FRAME_FROM(1, FRAME_EXCHANGE_CHANNEL): take();
            FULL_FRAME_FROM(1, FRAME_EXCHANGE_LEASE): take();
            /* A token without a region is that of a free slot. */
            (_, _, _, _, _, _, _, 0, _, _, _, _, _): leave();
            FULL_FRAME_FROM(1, FRAME_RESET_WINDOW): take();
            FULL_FRAME_FROM(1, FRAME_BLANK): take();
            FULL_FRAME_FROM(_, FRAME_FULL_ROW): take();
            FULL_FRAME_FROM(_, FRAME_SEED): take();
            FULL_FRAME_FROM(_, FRAME_READ): take();
            FULL_FRAME_FROM(_, FRAME_READ_VALUES): take();
            FULL_FRAME_FROM(_, FRAME_CLEAR): take();
            ANY_FRAME(FRAME_PROBE): take();
            ANY_FRAME(FRAME_ROWS_ACK): take();
            ANY_FRAME(FRAME_PROBE_ACK): take();
            ANY_FRAME(FRAME_ATTACH): take();
            ANY_FRAME(FRAME_SWAP): take();
        }
        const default_action = leave();
    }

    apply { classify.apply(); }
}
