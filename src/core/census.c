/* What a controller tells of itself and its tenants. */
#include "core/group/coordinator.h"
#include "core/group/leaf.h"
#include "core/lease.h"

#include <stdio.h>

struct message_summary controller_summary(const struct controller *controller) {
  const struct node *node = controller->node;
  struct message_summary summary = {.cells = controller->capabilities.cells,
                                    .cells_leased = controller->cells_leased,
                                    .leases = controller->lease_indexes.in_use,
                                    .channels = controller->channel_indexes.in_use,
                                    .groups = node->leaf ? leaf_count_groups(node->leaf) : 0,
                                    .leases_granted = controller->leases_granted,
                                    .leases_refused = controller->leases_refused,
                                    .tuples_sent = controller->tuples_sent,
                                    .tuples_arrived = controller->tuples_arrived,
                                    .retiring = controller->retiring};
  snprintf(summary.backend, sizeof summary.backend, "%s", controller->backend->name);
  for (const struct coordinator *each = node->coordinators; each; each = each->next)
    summary.groups++;
  return summary;
}

static void send_task(struct session *session, const struct lease *lease) {
  uint64_t now = lease->controller->node->now;
  struct message message = {.type = MESSAGE_TENANT,
                            .tenant = {.id = lease->id,
                                       .age = now - lease->session.opened_at,
                                       .cells = lease->terms.cells,
                                       .address = lease->session.link->peer,
                                       .report = lease->report}};
  struct message_report *report = &message.tenant.report;
  report->rate = rate_unless_stale(report->rate, now - lease->reported_at);
  report->slowest_rate = MIN(report->slowest_rate, report->rate);
  memcpy(message.tenant.name, lease->task, sizeof lease->task);
  session_send(session, &message);
}

static void send_group(struct session *session, const struct coordinator *group) {
  struct message message = {
      .type = MESSAGE_TENANT,
      .tenant = {.id = group->id,
                 .is_group = true,
                 .age = group->node->now - group->opened_at,
                 .cells = group->lease.terms.cells,
                 .calls = group->calls,
                 .report = {.senders = group->terms.ranks, .joined = group->entered}}};
  memcpy(message.tenant.name, group->terms.group, sizeof group->terms.group);
  session_send(session, &message);
}

/* The session lasts for its answer only. */
void controller_on_inspect(struct controller *controller, struct link *link,
                           const struct message *message) {
  if (!controller_is_behind(controller, link, message))
    return;
  struct session session = {.link = link, .id = message->session};
  session_send(&session, &(struct message){.type = MESSAGE_SUMMARY,
                                           .summary = controller_summary(controller)});
  for (const struct lease *lease = controller->leases; lease; lease = lease->next)
    send_task(&session, lease);
  for (const struct coordinator *each = controller->node->coordinators; each; each = each->next)
    send_group(&session, each);
  link_refuse(link, message->session, &(struct failure){0}, false);
}
