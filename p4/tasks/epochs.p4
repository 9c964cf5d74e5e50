/* Each region's epoch, and from it the copy that a frame may touch. */

typedef bit<(REGION_BITS)> region_t;

control Epochs(in frame_h frame, in row_h row, inout metadata_t meta) {
    REGISTER(epochs, word_t, region_t, 1 << REGION_BITS)
    STEP(get, epochs, word_t, region_t, word_t, { result = cell; })
    STEP(step_once, epochs, word_t, region_t, word_t, {
        if (cell + 1 == frame.epoch) {
            cell = frame.epoch;
        }
        result = cell;
    })
    WRITE(zero, epochs, word_t, region_t, { cell = 0; })

    action read() { RUN(get, REGION(frame.token_low), meta.epoch); }
    action swap() { RUN(step_once, REGION(frame.token_low), meta.epoch); }
    action reset() { RUN_WRITE(zero, REGION(frame.token_low)); }
    table epoch {
        key = { meta.type: ternary; }
        actions = { read; swap; reset; @defaultonly NoAction; }
        const entries = {
            FRAME_SWAP: swap();
            FRAME_BLANK: reset();
            _: read();
        }
        const default_action = NoAction();
    }

    action assign(bit<3> job, bit<1> copy) {
        meta.work.job = (job_t)job;
        meta.work.copy = copy;
    }
#define ON_IDLE_COPY(type, job) \
    (type, _, 0, _): assign(job, 1); \
    (type, _, 1, _): assign(job, 0)
    table plan {
        key = {
            meta.type: ternary;
            meta.is_stale: ternary;
            meta.epoch[0:0]: ternary;
            frame.epoch[0:0]: ternary;
        }
        actions = { assign; @defaultonly NoAction; }
        const entries = {
            (FRAME_FULL_ROW, 0, 0, _): assign(job_t.OFFER, 0);
            (FRAME_FULL_ROW, 0, 1, _): assign(job_t.OFFER, 1);
            ON_IDLE_COPY(FRAME_SEED, job_t.OFFER);
            ON_IDLE_COPY(FRAME_READ, job_t.READ_KEYS);
            ON_IDLE_COPY(FRAME_READ_VALUES, job_t.READ_VALUES);
            ON_IDLE_COPY(FRAME_CLEAR, job_t.CLEAR);
            (FRAME_BLANK, _, _, 0): assign(job_t.BLANK, 0);
            (FRAME_BLANK, _, _, 1): assign(job_t.BLANK, 1);
        }
        const default_action = NoAction();
    }

    apply {
        epoch.apply();
        plan.apply();
        if (meta.type != FRAME_FULL_ROW) {
            if (frame.epoch == meta.epoch) {
                meta.work.is_current = 1;
            }
        } else if (row.epoch == meta.epoch) {
            meta.work.is_current = 1;
        }
    }
}
