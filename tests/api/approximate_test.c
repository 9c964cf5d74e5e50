/* The approx_ aggregates, against sorting and counting. */
#include "api/harness.h"

#include <ask/table.h>
#include <fenv.h>
#include <float.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

/* A switch would only warn that it has no cells for these. */
static void name_no_switch(void) {
  setenv("ASK_BACKEND", "auto", 1);
}

TestSuite(approximate, .init = name_no_switch, .fini = close_all, .timeout = 120);

static void push(ask_task *task, size_t count, const ask_column *columns, size_t column_count) {
  ask_rows rows = {sizeof rows, columns, column_count, .count = count};
  cr_assert_eq(ask_push_rows(task, &rows), (int64_t)count, "%s", ask_task_error(task));
}

static void push_x(ask_task *task, const char *format, const void *values, size_t count) {
  push(task, count, &(ask_column){"x", format, .values = values}, 1);
}

#define PUSH_X(task, format, type, ...)                                                            \
  push_x(task, format, (type[]){__VA_ARGS__}, sizeof((type[]){__VA_ARGS__}) / sizeof(type))

static const ask_column *only_row(ask_task *task) {
  ask_rows rows = {.size = sizeof rows};
  cr_assert_eq(ask_pull_rows(task, &rows), 1, "%s", ask_task_error(task));
  return rows.columns;
}

static double double_in(const ask_column *column) {
  cr_assert_str_eq(column->format, ASK_FORMAT_DOUBLE);
  return *(const double *)column->values;
}

static int64_t integer_in(const ask_column *column) {
  cr_assert_str_eq(column->format, ASK_FORMAT_INT64);
  return *(const int64_t *)column->values;
}

static void assert_near(double found, double exact) {
  cr_assert(fabs(found - exact) <= fabs(exact) / 100, "%.17g for %.17g", found, exact);
}

static int compare_doubles(const void *one, const void *other) {
  return (*(const double *)one > *(const double *)other) -
         (*(const double *)one < *(const double *)other);
}

static double uniform(struct random *random) {
  return ldexp((double)(random_word(random) >> 11 | 1), -53);
}

enum shape { UNIFORM, NORMAL, LOG_NORMAL, PARETO, FEW, BOTH_SIGNS_OF_INT64, SHAPES };

static double draw(struct random *random, enum shape shape) {
  double u = uniform(random), normal = sqrt(-2 * log(u)) * cos(2 * M_PI * uniform(random));
  const double drawn[] = {u,         normal,        exp(3 * normal),
                          1 / u / u, round(normal), copysign(round(exp2(62.9 * u)), normal)};
  return drawn[shape];
}

Test(approximate, percentiles_are_within_a_hundredth) {
  static const size_t counts[] = {1, 2, 7, 1000, 200000},
                      thousandths[] = {0, 1, 250, 500, 999, 1000};
  static double values[200000];
  struct random random = {1};
  for (enum shape shape = 0; shape < SHAPES; shape++) {
    for (const size_t *count = counts; count < counts + 5; count++) {
      for (size_t i = 0; i < *count; i++)
        values[i] = draw(&random, shape);
      ask_task *task = new_task(TASK(.aggregates = "approx_p0:x,approx_p0.1:x,approx_p25:x,"
                                                   "approx_p50:x,approx_p99.9:x,approx_p100:x"));
      push_x(task, ASK_FORMAT_DOUBLE, values, *count);
      qsort(values, *count, sizeof *values, compare_doubles);
      const ask_column *columns = only_row(task);
      for (size_t i = 0; i < 6; i++)
        assert_near(double_in(&columns[i]), values[i ? (*count * thousandths[i] - 1) / 1000 : 0]);
      close_task(task);
    }
  }
}

/* Each value is a key of its own. */
static void find_medians(double *medians, const char *format, const void *values, size_t count) {
  int32_t *keys = malloc(count * sizeof *keys);
  for (size_t i = 0; i < count; i++)
    keys[i] = (int32_t)i;
  ask_task *task = new_task(TASK(.keys = "k", .aggregates = "approx_p50:x"));
  push(task, count,
       (ask_column[]){{"k", ASK_FORMAT_INT32, .values = keys}, {"x", format, .values = values}}, 2);
  ask_rows rows = {.size = sizeof rows};
  for (int64_t pulled; (pulled = ask_pull_rows(task, &rows)) > 0; count -= (size_t)pulled)
    for (int64_t i = 0; i < pulled; i++)
      medians[((const int64_t *)rows.columns[0].values)[i]] =
          ((const double *)rows.columns[1].values)[i];
  cr_assert_eq(count, 0, "%s", ask_task_error(task));
  close_task(task);
  free(keys);
}

Test(approximate, every_bucket_stands_for_all_that_it_takes) {
  enum { COUNT = 100000 };
  static double doubles[COUNT], medians[COUNT], of_doubles[COUNT];
  static int64_t integers[COUNT];
  static ask_number numbers[COUNT];
  struct random random = {2};
  for (int i = 0; i < COUNT; i++) {
    integers[i] = i - COUNT / 2;
    doubles[i] = (double)integers[i] / 100;
  }
  find_medians(medians, ASK_FORMAT_DECIMAL(2), integers, COUNT);
  find_medians(of_doubles, ASK_FORMAT_DOUBLE, doubles, COUNT);
  for (int i = 0; i < COUNT; i++) {
    assert_near(medians[i], doubles[i]);
    cr_assert_eq(of_doubles[i], medians[i]);
    cr_assert(medians[i] == doubles[i] || llabs(integers[i]) > 100, "two digits are not exact");
  }

  for (int i = 0; i < COUNT; i++)
    doubles[i] = ldexp(1 + uniform(&random), i % 2084 - 1060);
  doubles[0] = DBL_MAX;
  doubles[1] = -DBL_TRUE_MIN;
  find_medians(medians, ASK_FORMAT_DOUBLE, doubles, COUNT);
  for (int i = 0; i < COUNT; i++)
    assert_near(medians[i], doubles[i]);

  for (int i = 0; i < COUNT; i++) {
    __int128 mantissa =
        (__int128)((__uint128_t)random_word(&random) << 64 | random_word(&random)) >> i % 127;
    numbers[i] =
        (ask_number){(uint64_t)mantissa, (int64_t)(mantissa >> 64), .exponent = i % 501 - 250};
    doubles[i] = (double)mantissa * pow(10, numbers[i].exponent);
  }
  find_medians(medians, ASK_FORMAT_NUMBER, numbers, COUNT);
  for (int i = 0; i < COUNT; i++)
    assert_near(medians[i], doubles[i]);
}

Test(approximate, odd_floats_have_their_places) {
  ask_task *task = new_task(TASK(.aggregates = "approx_p0:x,approx_p40:x,approx_p60:x,approx_p70:x,"
                                               "approx_p75:x,approx_distinct:x"));
  PUSH_X(task, ASK_FORMAT_DOUBLE, double, -NAN, INFINITY, 0.0, -0.0, -INFINITY, 0.1, NAN);
  fesetround(FE_DOWNWARD);
  const ask_column *columns = only_row(task);
  fesetround(FE_TONEAREST);
  cr_assert_eq(double_in(&columns[0]), -INFINITY);
  cr_assert(double_in(&columns[1]) == 0 && !signbit(double_in(&columns[1])));
  cr_assert_eq(double_in(&columns[2]), INFINITY);
  cr_assert_eq(double_in(&columns[3]), INFINITY);
  cr_assert(isnan(double_in(&columns[4])));
  cr_assert_eq(integer_in(&columns[5]), 5);
}

Test(approximate, nulls_are_passed_over) {
  for (uint8_t validity = 0; validity <= 2; validity += 2) {
    ask_task *task = new_task(TASK(.aggregates = "approx_p0:x,approx_distinct:x"));
    push(task, 2, &(ask_column){"x", ASK_FORMAT_INT64, (int64_t[]){1, 7}, .validity = &validity},
         1);
    const ask_column *columns = only_row(task);
    cr_assert(validity ? double_in(columns) == 7 : !(*columns->validity & 1));
    cr_assert_eq(integer_in(&columns[1]), validity / 2);
  }
}

Test(approximate, a_percentile_among_folded_buckets_is_an_error) {
  enum { COUNT = 60000 };
  static double values[COUNT];
  for (int i = 0; i < COUNT; i++)
    values[i] = pow(10, i / 100.0 - 300);
  ask_task *task = new_task(TASK(.aggregates = "approx_p95:x"));
  push_x(task, ASK_FORMAT_DOUBLE, values, COUNT);
  assert_near(double_in(only_row(task)), values[COUNT / 100 * 95 - 1]);
  task = new_task(TASK(.aggregates = "approx_p50:x"));
  push_x(task, ASK_FORMAT_DOUBLE, values, COUNT);
  ASSERT_FAILS(
      ask_pull_rows(task, &(ask_rows){.size = sizeof(ask_rows)}), task, ASK_ERROR_OVERFLOW,
      "\"approx_p50_x\" cannot be given within 1%, since a key's values span more than 46");
}

Test(approximate, distinct_counts_are_within_two_hundredths) {
  enum { TRIALS = 100 };
  static const size_t counts[] = {1, 100, 1023, 1024, 3000, 10000, 20000, 100000};
  static int64_t values[100000];
  for (const size_t *count = counts; count < counts + 8; count++) {
    double sum = 0, squares = 0;
    for (size_t trial = 0; trial < TRIALS; trial++) {
      for (size_t i = 0; i < *count; i++)
        values[i] = (int64_t)(trial << 40 | i << trial % 20);
      ask_task *task = new_task(TASK(.aggregates = "approx_distinct:x"));
      push_x(task, ASK_FORMAT_INT64, values, *count);
      push_x(task, ASK_FORMAT_INT64, values, *count / 2);
      double error = (double)integer_in(only_row(task)) / (double)*count - 1;
      sum += error;
      squares += error * error;
      close_task(task);
    }
    double bias = sum / TRIALS, deviation = sqrt(squares / TRIALS);
    cr_assert(fabs(bias) < 0.006 && deviation < (*count < 1024 ? 0.0002 : 0.02),
              "%zu values: a bias of %g, and a deviation of %g", *count, bias, deviation);
  }
}

Test(approximate, equal_values_count_once_in_any_type) {
  ask_task *task = new_task(TASK(.aggregates = "approx_distinct:x"));
  PUSH_X(task, ASK_FORMAT_INT32, int32_t, 0, -1500, 7);
  PUSH_X(task, "L", uint64_t, 7, UINT64_C(10000000000000000000));
  PUSH_X(task, ASK_FORMAT_DECIMAL(3), int64_t, 0, -1500000, 7000, 700);
  PUSH_X(task, ASK_FORMAT_NUMBER, ask_number, {1, .exponent = 19}, {7, .exponent = -1},
         {0, .exponent = 5});
  cr_assert_eq(integer_in(only_row(task)), 5);

  task = new_task(TASK(.aggregates = "approx_distinct:x"));
  PUSH_X(task, ASK_FORMAT_DATE, int32_t, 1, 2);
  PUSH_X(task, "tsm:", int64_t, 86400000, 86400001);
  cr_assert_eq(integer_in(only_row(task)), 3);

  static char text[3 * ASK_MAX_KEY_SIZE];
  memset(text, 'a', sizeof text - 1);
  task = new_task(TASK(.aggregates = "approx_distinct:x"));
  PUSH_X(task, ASK_FORMAT_C_STRING, const char *, "", NULL, text, text + 1);
  PUSH_X(task, ASK_FORMAT_TEXT, ask_text, {NULL, 0}, {text, sizeof text - 2}, {text, 1});
  cr_assert_eq(integer_in(only_row(task)), 4);
}

Test(approximate, names_its_columns) {
  static const char *const expected[][2] = {{"approx_p99.9_ms", "approx_p99.9"},
                                            {"m", "approx_p50"},
                                            {"approx_distinct_user", "approx_distinct"}};
  ask_task *task =
      new_task(TASK(.aggregates = "APPROX_P99.9:ms, m=approx_p50:ms, approx_distinct:user"));
  for (size_t i = 0; i < 3; i++) {
    ask_column_info info = {.size = sizeof info};
    cr_assert_eq(ask_task_column(task, i, &info), 1);
    cr_assert_str_eq(info.name, expected[i][0]);
    cr_assert_str_eq(info.function, expected[i][1]);
  }
}

static const char *of_columns(const char *first, const char *function, int count) {
  static char list[1024];
  char *end = stpcpy(list, first);
  for (int i = 0; i < count; i++)
    end += snprintf(end, 32, ",%s:x%d", function, i);
  return list;
}

Test(approximate, refuses_what_it_cannot_compute) {
  static const char *const wrong[] = {"approx_p:x",
                                      "approx_p100.1:x",
                                      "approx_p-1:x",
                                      "approx_p5.:x",
                                      "approx_p.5:x",
                                      "approx_p1e1:x",
                                      "approx_p50",
                                      "approx_distinct",
                                      "approx_p0.0000000001:x",
                                      "approx_p18446744073709551616:x"};
  for (size_t i = 0; i < sizeof wrong / sizeof *wrong; i++)
    assert_open_fails(TASK(.aggregates = wrong[i]), ASK_ERROR_USAGE, "is no aggregate");
  static const struct {
    const char *first, *function;
    int most;
  } limits[] = {{"count", "approx_p50", 11},
                {"count", "approx_distinct", 15},
                {"max:y", "approx_p50", 5},
                {"max:y", "approx_distinct", 7}};
  for (size_t i = 0; i < 4; i++) {
    new_task(TASK(.aggregates = of_columns(limits[i].first, limits[i].function, limits[i].most)));
    assert_open_fails(
        TASK(.aggregates = of_columns(limits[i].first, limits[i].function, limits[i].most + 1)),
        ASK_ERROR_USAGE, "too many columns have approx_ aggregates");
  }
  ask_task *task = new_task(TASK(.aggregates = "approx_p50:x"));
  ask_rows rows = {sizeof rows, &(ask_column){"x", ASK_FORMAT_DATE, .values = (int32_t[]){1}}, 1,
                   .count = 1};
  ASSERT_FAILS(ask_push_rows(task, &rows), task, ASK_ERROR_USAGE, "a percentile needs numbers");
}
