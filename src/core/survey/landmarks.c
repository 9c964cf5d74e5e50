#include "core/survey/landmarks.h"

#include "core/net/echo.h"

#include <stdio.h>

#define LONGEST_SILENCE (30 * SECOND)

struct landmark {
  const struct landmarks *role;
  struct session session;
  struct echo echo;
};

static void describe(const struct landmarks *self, const struct link *link,
                     struct message_landmark *out) {
  if ((out->is_switch = link->listener && link->listener == self->controller->listener)) {
    snprintf(out->backend, sizeof out->backend, "%s", self->controller->backend->name);
    return;
  }
  for (const struct receiver *each = self->receivers->all; each; each = each->next) {
    const struct link *to_switch = each->lease.session.link;
    if (each->listener == link->listener && to_switch && !link_is_local(to_switch))
      out->switch_address = to_switch->peer;
  }
}

static void end(struct landmark *self, const struct failure *why) {
  session_end(&self->session, why);
  echo_stop(&self->echo);
  free(self);
}

static void on_message(struct session *session, const struct message *message) {
  struct landmark *self = CONTAINER_OF(session, struct landmark, session);
  if (message->type != MESSAGE_SURVEY) {
    end(self, &(struct failure){0});
    return;
  }
  struct node *node = session->link->node;
  if (message->survey_token != self->echo.sink.generation) {
    echo_stop(&self->echo);
    if (node_has_sink(node, SINKS_OF_RECEIVERS, message->survey_token) ||
        !echo_start(&self->echo, node, message->survey_token)) {
      end(self, &(struct failure){ASK_ERROR_REFUSED, "it cannot echo that token"});
      return;
    }
  }
  struct message answer = {.type = MESSAGE_LANDMARK};
  describe(self->role, session->link, &answer.landmark);
  session_send(session, &answer);
}

static bool on_session(struct role *role, struct link *link, const struct message *opening) {
  if (opening->type != MESSAGE_SURVEY)
    return false;
  struct landmark *self = malloc(sizeof *self);
  if (self)
    *self = (struct landmark){CONTAINER_OF(role, struct landmarks, role),
                              {.timeout = LONGEST_SILENCE, .on_message = on_message},
                              .echo.node = link->node};
  if (self && session_accept(&self->session, link, opening->session)) {
    on_message(&self->session, opening);
  } else {
    free(self);
    link_refuse(link, opening->session, &(struct failure){ASK_ERROR_MEMORY, "out of memory"},
                false);
  }
  return true;
}

void landmarks_init(struct landmarks *self, const struct controller *controller,
                    const struct receivers *receivers) {
  *self = (struct landmarks){{.on_session = on_session}, controller, receivers};
  node_add_role(controller->node, &self->role);
}
