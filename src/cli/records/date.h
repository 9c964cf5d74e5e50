/* Dates and times in text, in the forms that programs and spreadsheets write. */
#ifndef ASK_CLI_RECORDS_DATE_H
#define ASK_CLI_RECORDS_DATE_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* Of dates such as 1/2/2024. */
enum date_order { DATE_ORDER_UNKNOWN, DATE_ORDER_DMY, DATE_ORDER_MDY };

struct date {
  int64_t seconds; /* Since 1970, in UTC if it has a zone; or since midnight. */
  uint32_t nanoseconds;
  uint8_t places; /* That its seconds were written with. */
  bool has_day, has_clock, has_zone;
};

enum date_result { DATE_OK, DATE_MALFORMED, DATE_AMBIGUOUS, DATE_NO_CENTURY };

/* The text has no spaces around it. */
enum date_result date_read(const uint8_t *bytes, size_t size, enum date_order order,
                           struct date *date);

/* Sets it to that day's midnight, or returns false if there is no such day. */
bool date_set_day(struct date *date, int year, int month, int day);

#endif
