/* The 32 aggregator arrays. Each holds both copies, and all leases' regions. */

typedef bit<(CELL_INDEX_BITS + 1)> cell_index_t;
#define CELL_INDEX work.copy ++ page[PAGE_BITS - 1:0] ++ head[SMALLEST_REGION_BITS - 1:0]

/* Runs the frame's job on an array. `is_left` is the group's bit. */
#define JOB_TABLE(on_read_values) \
    table run { \
        key = { \
            work.job: ternary; \
            work.is_current: ternary; \
            work.is_repeat: ternary; \
            is_left: ternary; \
        } \
        actions = { offer; read_key; on_read_values; clear; @defaultonly NoAction; } \
        const entries = { \
            (job_t.OFFER, 1, 0, 1): offer(); \
            (job_t.READ_KEYS, 1, _, _): read_key(); \
            (job_t.READ_VALUES, 1, _, _): on_read_values(); \
            (job_t.CLEAR, 1, _, _): clear(); \
            (job_t.BLANK, _, _, _): clear(); \
        } \
        const default_action = NoAction(); \
    }

/* A single array, or the second of a pair. `head` is the group's first key part. */
control ValueArray(in work_t work, in bit<8> page, in word_t head, in word_t part,
                   inout word_t value, inout bit<1> is_left) {
    REGISTER(cells, cell_t, cell_index_t, 2 * DEVICE_CELLS)
    STEP(add, cells, cell_t, cell_index_t, bit<1>, {
        result = 0;
        if (KEY(cell) == 0 || KEY(cell) == part) {
            KEY(cell) = part;
            VALUE(cell) = VALUE(cell) + value;
        } else {
            result = 1;
        }
    })
    STEP(get_key, cells, cell_t, cell_index_t, word_t, { result = KEY(cell); })
    STEP(get_value, cells, cell_t, cell_index_t, word_t, { result = VALUE(cell); })
    WRITE(blank, cells, cell_t, cell_index_t, { KEY(cell) = 0; VALUE(cell) = 0; })

    action offer() { RUN(add, CELL_INDEX, is_left); }
    action read_key() { RUN(get_key, CELL_INDEX, value); }
    action read_value() { RUN(get_value, CELL_INDEX, value); }
    action clear() { RUN_WRITE(blank, CELL_INDEX); }
    JOB_TABLE(read_value)

    apply { run.apply(); }
}

/* The first array of a pair. */
control KeyArray(in work_t work, in bit<8> page, in word_t head, inout word_t value,
                 in bit<1> is_left, inout bit<1> missed) {
    REGISTER(cells, word_t, cell_index_t, 2 * DEVICE_CELLS)
    STEP(claim, cells, word_t, cell_index_t, bit<1>, {
        result = 0;
        if (cell == 0 || cell == head) {
            cell = head;
        } else {
            result = 1;
        }
    })
    STEP(get_key, cells, word_t, cell_index_t, word_t, { result = cell; })
    WRITE(blank, cells, word_t, cell_index_t, { cell = 0; })

    action offer() { RUN(claim, CELL_INDEX, missed); }
    action read_key() { RUN(get_key, CELL_INDEX, value); }
    action has_no_value() {}
    action clear() { RUN_WRITE(blank, CELL_INDEX); }
    JOB_TABLE(has_no_value)

    apply { run.apply(); }
}

#define SINGLE(n) array##n.apply(work, pages.of##n, lane.key##n, lane.key##n, lane.value##n, bitmap[n:n])

control Singles(in work_t work, in pages_t pages, inout lane_h lane, inout bit<8> bitmap) {
    ValueArray() array0; ValueArray() array1; ValueArray() array2; ValueArray() array3;
    ValueArray() array4; ValueArray() array5; ValueArray() array6; ValueArray() array7;

    apply {
        SINGLE(0); SINGLE(1); SINGLE(2); SINGLE(3); SINGLE(4); SINGLE(5); SINGLE(6); SINGLE(7);
    }
}

/* A miss in the first array keeps the second from claiming or adding. */
#define PAIR(n, next) \
    array##n.apply(work, pages.of##n, lane.key##n, lane.value##n, bitmap[n:n], misses[n:n]); \
    if (misses[n:n] == 0) \
        array##next.apply(work, pages.of##n, lane.key##n, lane.key##next, lane.value##next, bitmap[n:n])

control Pairs(in work_t work, in pages_t pages, inout lane_h lane, inout bit<8> bitmap,
              inout bit<8> misses) {
    KeyArray() array0; ValueArray() array1; KeyArray() array2; ValueArray() array3;
    KeyArray() array4; ValueArray() array5; KeyArray() array6; ValueArray() array7;

    apply {
        PAIR(0, 1); PAIR(2, 3); PAIR(4, 5); PAIR(6, 7);
    }
}
