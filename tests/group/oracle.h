/* Elements as plain numbers, by arithmetic that shares nothing with the library's kernels. */
#ifndef ASK_TESTS_GROUP_ORACLE_H
#define ASK_TESTS_GROUP_ORACLE_H

#include "support/random.h"

#include <ask/allreduce.h>

double half_to_double(uint16_t half, ask_type type);
/* To the nearest, and in a tie to the even one. */
uint16_t half_of_double(double value, ask_type type);
void put_float(void *element, ask_type type, double value);
double get_float(const void *element, ask_type type);

/* Any integer; or a float from few, whose sums and products are exact in any order. */
void element_draw(void *element, ask_type type, struct random *random);
/* An integer of which `ranks` have a sum that fits. */
void element_draw_small(void *element, ask_type type, uint32_t ranks, struct random *random);
/* Whether it is an integer sum or product that does not fit. */
bool element_overflows(const void *const *elements, size_t count, ask_type type,
                       ask_reduction reduction);
/* Whether `result` is their reduction, wrapped, with `ranks` for an average's divisor. */
bool element_is_right(const void *result, const void *const *elements, size_t count, uint32_t ranks,
                      ask_type type, ask_reduction reduction);

#endif
