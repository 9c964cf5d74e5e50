/* io.libask.spark.Columns, whose memory is off the heap, so that libask reads it where it lies. */
#include "handle.h"
#include "io_libask_spark_Columns.h"

#include <sys/param.h>

enum { PARTS = io_libask_spark_Columns_PARTS, MOST_COLUMNS = 2 * ASK_MAX_COLUMNS };

/* In the order of Query.Kind. */
static const char *const formats[] = {ASK_FORMAT_INT64, ASK_FORMAT_DOUBLE, "d:38,0", "z"};

JNIEXPORT jint JNICALL Java_io_libask_spark_Columns_push(JNIEnv *env, UNUSED jclass class,
                                                         jlong handle, jlongArray given,
                                                         jint count) {
  jlong parts[MOST_COLUMNS][PARTS];
  ask_column columns[MOST_COLUMNS];
  jsize width = MIN((*env)->GetArrayLength(env, given) / PARTS, MOST_COLUMNS);
  (*env)->GetLongArrayRegion(env, given, 0, width * PARTS, parts[0]);
  for (jsize i = 0; i < width; i++)
    columns[i] = (ask_column){NULL, formats[parts[i][0]], (const void *)parts[i][1],
                              (const int32_t *)parts[i][2], (const uint8_t *)parts[i][3]};
  ask_rows rows = {sizeof rows, columns, (size_t)width, .count = (size_t)count};
  int64_t taken = ask_push_rows(task_of(handle), &rows);
  return (jint)MIN(taken, 0);
}
