/* The role in which any node answers a survey: it says what listens here, and echoes probes. */
#ifndef ASK_SURVEY_LANDMARKS_H
#define ASK_SURVEY_LANDMARKS_H

#include "core/switch/controller.h"
#include "core/task/receive/receivers.h"

/* Each of its sessions ends with its link. */
struct landmarks {
  struct role role;
  const struct controller *controller;
  const struct receivers *receivers;
};

void landmarks_init(struct landmarks *self, const struct controller *controller,
                    const struct receivers *receivers);

#endif
