/* The pools' cells: each has a lap, the members that it awaits, and 32 sums. */

typedef bit<(POOL_BITS + POOL_CELL_BITS)> cell_index_t;
#define CELL_INDEX POOL(frame) ++ frame.index[WORDS_CELL_SHIFT + POOL_CELL_BITS - 1:WORDS_CELL_SHIFT]
#define ALL_CELLS (DEVICE_POOLS * POOL_CELLS)

/* A member sends a cell's next lap only once all have had this one's result, so the first chunk of
 * a lap may overwrite the cell. A chunk's `offered` has a bit for each of the other members. */
control Progress(in frame_h frame, inout metadata_t meta) {
    REGISTER(laps, word_t, cell_index_t, ALL_CELLS)
    STEP(step_once, laps, word_t, cell_index_t, word_t, {
        result = frame.epoch - cell;
        if (cell + 1 == frame.epoch) {
            cell = frame.epoch;
        }
    })
    STEP(compare, laps, word_t, cell_index_t, word_t, { result = frame.epoch - cell; })
    WRITE(put, laps, word_t, cell_index_t, { cell = frame.epoch; })

    action advance() { RUN(step_once, CELL_INDEX, meta.laps_ahead); }
    action read_lap() { RUN(compare, CELL_INDEX, meta.laps_ahead); }
    action set_lap() { RUN_WRITE(put, CELL_INDEX); }
    table lap {
        key = { meta.type: ternary; }
        actions = { advance; read_lap; set_lap; @defaultonly NoAction; }
        const entries = {
            FRAME_CHUNK: advance();
            FRAME_QUERY: read_lap();
            FRAME_BLANK_POOL: set_lap();
        }
        const default_action = NoAction();
    }

    REGISTER(members, word_t, cell_index_t, ALL_CELLS)
    WRITE(await_others, members, word_t, cell_index_t, { cell = frame.offered; })
    STEP(strike_off, members, word_t, cell_index_t, word_t, {
        result = cell;
        cell = cell & frame.offered;
    })
    STEP(get, members, word_t, cell_index_t, word_t, { result = cell; })

    action begin() { RUN_WRITE(await_others, CELL_INDEX); }
    action give() { RUN(strike_off, CELL_INDEX, meta.awaited); }
    action look() { RUN(get, CELL_INDEX, meta.awaited); }
    table awaited {
        key = {
            meta.type: ternary;
            meta.laps_ahead: ternary;
        }
        actions = { begin; give; look; @defaultonly NoAction; }
        const entries = {
            (FRAME_CHUNK, 1): begin();
            (FRAME_CHUNK, 0): give();
            (FRAME_QUERY, 0): look();
        }
        const default_action = NoAction();
    }

    apply {
        lap.apply();
        awaited.apply();
    }
}

control Plan(in headers_t hdr, inout metadata_t meta) {
    action assign(bit<2> job, bit<2> outcome) {
        meta.job = (job_t)job;
        meta.outcome = (outcome_t)outcome;
    }
#define ONLY(member) 32w1 << (member)
#define HAS(member) ONLY(member) &&& ONLY(member)
#define MEMBER_1(m) \
    (FRAME_CHUNK, 0, m, ONLY(m), _): assign(job_t.ADD, outcome_t.WHOLE); \
    (FRAME_CHUNK, 0, m, HAS(m), _): assign(job_t.ADD, outcome_t.NOTHING); \
    (FRAME_QUERY, 0, m, HAS(m), _): assign(job_t.NONE, outcome_t.MISSING)
#define MEMBERS_4(m) MEMBER_1(m); MEMBER_1(m + 1); MEMBER_1(m + 2); MEMBER_1(m + 3)
#define MEMBERS_16(m) MEMBERS_4(m); MEMBERS_4(m + 4); MEMBERS_4(m + 8); MEMBERS_4(m + 12)
    table plan {
        key = {
            meta.type: ternary;
            meta.laps_ahead: ternary;
            MEMBER(hdr): ternary;
            meta.awaited: ternary;
            hdr.frame.offered: ternary;
        }
        actions = { assign; @defaultonly NoAction; }
        const entries = {
            (FRAME_BLANK_POOL, _, _, _, _): assign(job_t.WRITE, outcome_t.NOTHING);
            (FRAME_CHUNK, 1, _, _, 0): assign(job_t.WRITE, outcome_t.WHOLE);
            (FRAME_CHUNK, 1, _, _, _): assign(job_t.WRITE, outcome_t.NOTHING);
            (FRAME_QUERY, 1, _, _, _): assign(job_t.NONE, outcome_t.MISSING);
            (FRAME_QUERY, 0, _, 0, _): assign(job_t.READ, outcome_t.WHOLE);
            MEMBERS_16(0);
            MEMBERS_16(16);
        }
        const default_action = NoAction();
    }

    apply { plan.apply(); }
}

control Sum(in frame_h frame, in job_t job, inout word_t word) {
    REGISTER(sums, word_t, cell_index_t, ALL_CELLS)
    WRITE(put, sums, word_t, cell_index_t, { cell = word; })
    STEP(add_up, sums, word_t, cell_index_t, word_t, { cell = cell + word; result = cell; })
    STEP(get, sums, word_t, cell_index_t, word_t, { result = cell; })

    action write() { RUN_WRITE(put, CELL_INDEX); }
    action add() { RUN(add_up, CELL_INDEX, word); }
    action read() { RUN(get, CELL_INDEX, word); }
    table run {
        key = { job: ternary; }
        actions = { write; add; read; @defaultonly NoAction; }
        const entries = {
            job_t.WRITE: write();
            job_t.ADD: add();
            job_t.READ: read();
        }
        const default_action = NoAction();
    }

    apply { run.apply(); }
}

#define DECLARE_SUMS(n) Sum() even##n; Sum() odd##n
#define APPLY_SUMS(n) even##n.apply(frame, job, lane.key##n); odd##n.apply(frame, job, lane.value##n)
#define EIGHT(each) each(0); each(1); each(2); each(3); each(4); each(5); each(6); each(7)

control Sums(in frame_h frame, in job_t job, inout lane_h lane) {
    EIGHT(DECLARE_SUMS);
    apply { EIGHT(APPLY_SUMS); }
}
