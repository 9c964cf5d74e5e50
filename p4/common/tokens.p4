/* Whether a frame bears its token, and how the controller replaces one. */

typedef bit<(TOKEN_INDEX_BITS + 1)> token_index_t;
#define TOKEN_SLOT frame.type[TYPE_LEASE_BIT:TYPE_LEASE_BIT] ++ frame.index[TOKEN_INDEX_BITS - 1:0]
#define EXCHANGE_IN(pipe) \
    (true, WIRE_MAGIC, WIRE_VERSION, FRAME_EXCHANGE_CHANNEL &&& (0xFF ^ 1 << TYPE_LEASE_BIT), \
     0 &&& FLAG_STAMPED, 1, pipe, pipe)

/* Half of each token. It shares the first stage with the classifier, so it has to know an exchange
 * by itself. */
control TokenHalf(in frame_h frame, in row_h row, in lane_h last_lane, in bit<1> may_control,
                  in pipe_t pipe, in word_t given, in word_t replacement, inout word_t held,
                  inout bit<1> matches) {
    REGISTER(halves, word_t, token_index_t, 2 << TOKEN_INDEX_BITS)
    STEP(compare, halves, word_t, token_index_t, bit<1>, {
        result = 0;
        if (cell == given) {
            result = 1;
        }
    })
    STEP(compare_and_swap, halves, word_t, token_index_t, word_t, {
        result = cell;
        if (cell == given) {
            cell = replacement;
        }
    })

    action check() { RUN(compare, TOKEN_SLOT, matches); }
    action exchange() { RUN(compare_and_swap, TOKEN_SLOT, held); }
    table run {
        key = {
            last_lane.isValid(): ternary;
            frame.magic: ternary;
            frame.version: ternary;
            frame.type: ternary;
            frame.flags: ternary;
            may_control: ternary;
            pipe: ternary;
            row.seq[PIPE_BITS - 1:0]: ternary;
        }
        actions = { check; exchange; @defaultonly NoAction; }
        const entries = {
            EXCHANGE_IN(0): exchange();
            EXCHANGE_IN(1): exchange();
            EXCHANGE_IN(2): exchange();
            EXCHANGE_IN(3): exchange();
            (_, WIRE_MAGIC, _, _, _, _, _, _): check();
        }
        const default_action = NoAction();
    }

    apply { run.apply(); }
}
