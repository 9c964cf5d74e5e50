/* Works out what has become of each log, after a rotation or a restart. */
#ifndef ASK_CLI_INPUT_SURVEY_H
#define ASK_CLI_INPUT_SURVEY_H

#include "cli/input/trail.h"

enum survey_result {
  SURVEY_DONE,
  SURVEY_DISTURBED, /* Files were rotated meanwhile, so nothing has been changed. */
  SURVEY_FAILED
};

/* Finds each log's file, adds logs for the files that are new, and opens those with more to read.
 * It reports the gaps. No chunk may be in use. */
enum survey_result survey_trails(struct trail_set *set, const struct tools *tools,
                                 struct failure *failure);

#endif
