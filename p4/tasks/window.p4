/* What keeps a channel's rows from counting twice: `max_seq`, `seen` and the stored bitmaps. */

typedef bit<(TOKEN_INDEX_BITS)> channel_t;
typedef bit<(TOKEN_INDEX_BITS + WINDOW_BITS)> window_index_t;
/* From the index that the token vouches for, so that no sender can reach another's window. */
#define WINDOW_INDEX frame.index[TOKEN_INDEX_BITS - 1:0] ++ row.seq[WINDOW_BITS - 1:0]

control Window(in frame_h frame, in row_h row, inout metadata_t meta) {
    /* A signed difference, compared with a constant, is what Tofino computes across the wrap. */
    REGISTER(max_seqs, word_t, channel_t, DEVICE_CHANNELS)
    STEP(advance, max_seqs, word_t, channel_t, bit<1>, {
        result = 0;
        if ((int<32>)cell - (int<32>)row.seq >= WINDOW_SIZE) {
            result = 1;
        }
        if ((int<32>)row.seq - (int<32>)cell > 0) {
            cell = row.seq;
        }
    })
    WRITE(end_lap, max_seqs, word_t, channel_t, { cell = row.seq | (WINDOW_SIZE - 1); })

    action check_stale() { RUN(advance, frame.index[TOKEN_INDEX_BITS - 1:0], meta.is_stale); }
    action reset() { RUN_WRITE(end_lap, frame.index[TOKEN_INDEX_BITS - 1:0]); }
    table max_seq {
        key = { meta.type: ternary; }
        actions = { check_stale; reset; @defaultonly NoAction; }
        const entries = {
            FRAME_FULL_ROW: check_stale();
            FRAME_RESET_WINDOW: reset();
        }
        const default_action = NoAction();
    }

    /* Even laps set the bit and odd laps clear it, so that nothing has to reset it between laps. */
    REGISTER(bits, bit<1>, window_index_t, DEVICE_CHANNELS * WINDOW_SIZE)
    STEP(set_bit, bits, bit<1>, window_index_t, bit<1>, { result = cell; cell = 1; })
    STEP(clear_bit, bits, bit<1>, window_index_t, bit<1>, { result = ~cell; cell = 0; })

    action on_even_lap() { RUN(set_bit, WINDOW_INDEX, meta.work.is_repeat); }
    action on_odd_lap() { RUN(clear_bit, WINDOW_INDEX, meta.work.is_repeat); }
    table seen {
        key = {
            meta.type: ternary;
            meta.is_stale: ternary;
            row.seq[WINDOW_BITS:WINDOW_BITS]: ternary;
        }
        actions = { on_even_lap; on_odd_lap; @defaultonly NoAction; }
        const entries = {
            (FRAME_FULL_ROW, 0, 0): on_even_lap();
            (FRAME_FULL_ROW, 0, 1): on_odd_lap();
            (FRAME_RESET_WINDOW, _, _): on_odd_lap();
        }
        const default_action = NoAction();
    }

    apply {
        max_seq.apply();
        seen.apply();
    }
}

/* One lane's byte of the stored bitmaps. */
control StoredBitmaps(in frame_h frame, in row_h row, in bit<1> is_repeat, inout bit<8> bitmap) {
    REGISTER(bytes, bit<8>, window_index_t, DEVICE_CHANNELS * WINDOW_SIZE)
    WRITE(put, bytes, bit<8>, window_index_t, { cell = bitmap; })
    STEP(get, bytes, bit<8>, window_index_t, bit<8>, { cell = cell & bitmap; result = cell; })

    action store() { RUN_WRITE(put, WINDOW_INDEX); }
    action restore() { RUN(get, WINDOW_INDEX, bitmap); }
    table run {
        key = { is_repeat: ternary; }
        actions = { store; restore; @defaultonly NoAction; }
        const entries = {
            0: store();
            1: restore();
        }
        const default_action = NoAction();
    }

    apply { run.apply(); }
}
