/* Keeps a lease's cells inside its region, whatever its keys are. */

/* A region of 2^size smallest ones is named by its middle: its start, then a 1, then zeros. Tofino
 * cannot mask and merge in one stage unless the mask is a constant, so each size has an action. */
#define PLACE(page, size) page[PAGE_BITS - 1:size] = pages.note[PAGE_BITS:size + 1]
#define PLACE_PAIRS(size) \
    PLACE(pages.of0, size); PLACE(pages.of2, size); PLACE(pages.of4, size); PLACE(pages.of6, size)
#define PLACE_SINGLES(size) \
    PLACE_PAIRS(size); \
    PLACE(pages.of1, size); PLACE(pages.of3, size); PLACE(pages.of5, size); PLACE(pages.of7, size)
#if PAGE_BITS != 5
#error "PLACE_TABLE needs an action for each size of region"
#endif
#define PLACE_TABLE(place_all) \
    action place0() { place_all(0); } \
    action place1() { place_all(1); } \
    action place2() { place_all(2); } \
    action place3() { place_all(3); } \
    action place4() { place_all(4); } \
    table place { \
        key = { pages.note: ternary; } \
        actions = { place0; place1; place2; place3; place4; @defaultonly NoAction; } \
        const entries = { \
            1 &&& 1: place0(); \
            2 &&& 2: place1(); \
            4 &&& 4: place2(); \
            8 &&& 8: place3(); \
            16 &&& 16: place4(); \
        } \
        const default_action = NoAction(); \
    }

control PlaceSingles(inout pages_t pages) {
    PLACE_TABLE(PLACE_SINGLES)
    apply { place.apply(); }
}

control PlacePairs(inout pages_t pages) {
    PLACE_TABLE(PLACE_PAIRS)
    apply { place.apply(); }
}
