/* Which bucket of a histogram a number falls in. A bucket stands for a short decimal, which is
 * within 1% of all that it takes. Only integers decide the edges, so that all machines agree. */
#ifndef ASK_COLUMNS_BUCKETS_H
#define ASK_COLUMNS_BUCKETS_H

#include "core/columns/vector.h"

/* For a vector of numbers, of any form. */
void buckets_of_vector(uint32_t *buckets, const struct vector *vector);
/* Returns false for a bucket that stands for no one number. */
bool bucket_number(uint32_t bucket, double *number);

#endif
