#include "core/lease.h"

enum { FEWEST_SHARED_CELLS = 64 };

struct holdings {
  uint32_t cells, leases, channels;
};

static uint32_t three_quarters(uint32_t whole) {
  return whole - whole / 4;
}

/* What a tenant may still take. Another process leaves a quarter of everything to the rest, however
 * many tasks it has. */
static struct holdings room_for(const struct controller *controller, const struct link *link) {
  if (link_is_local(link))
    return (struct holdings){UINT32_MAX, UINT32_MAX, UINT32_MAX};
  struct holdings room = {three_quarters(controller->capabilities.cells),
                          three_quarters(controller->lease_indexes.limit),
                          three_quarters(controller->channel_indexes.limit)};
  for (const struct session *session = link->sessions; session; session = session->hh.next) {
    if (session->on_message != lease_on_message)
      continue;
    const struct lease *lease = CONTAINER_OF(session, struct lease, session);
    room.cells -= MIN(room.cells, lease->terms.cells);
    room.leases--;
    room.channels -= lease->channel_count;
  }
  return room;
}

/* Once half of the cells are out, a lease gets an eighth of the rest, so that many more fit. */
static uint32_t fair_share(const struct controller *controller, const struct link *link) {
  uint32_t total = controller->capabilities.cells, unused = total - controller->cells_leased;
  uint32_t room = room_for(controller, link).cells;
  uint32_t share = unused > total / 2 ? total / 2 : MAX(MIN(unused, room) / 8, FEWEST_SHARED_CELLS);
  return link_is_local(link) ? share : MIN(MIN(share, room), controller->lease_cells);
}

/* Regions are aligned to their size, so that a P4 target finds a cell with no addition. */
static bool find_region(const struct controller *controller, ask_lease *terms, uint32_t wanted) {
  uint32_t fewest = MAX(MIN(wanted, FEWEST_SHARED_CELLS), controller->capabilities.smallest_lease);
  for (uint32_t cells = (uint32_t)floor_power_of_two(wanted); cells && cells >= fewest;
       cells /= 2) {
    uint32_t first = 0;
    const struct lease *other;
    DL_FOREACH (controller->leases, other) {
      if (first + cells <= other->terms.first_cell)
        break;
      first = MAX(first, roundup(other->terms.first_cell + other->terms.cells, cells));
    }
    if (first + cells <= controller->capabilities.cells) {
      terms->first_cell = first;
      terms->cells = cells;
      return true;
    }
  }
  return false;
}

const char *lease_find_region(struct lease *lease, const struct link *link, uint32_t wanted) {
  const struct controller *controller = lease->controller;
  const ask_capabilities *offer = &controller->capabilities;
  struct holdings room = room_for(controller, link);
  if (room.cells < MAX(MIN(offer->smallest_lease, three_quarters(offer->cells)), 1) || !room.leases)
    return "this process holds its share of the switch already";
  wanted = MIN(wanted, fair_share(controller, link));
  wanted = MIN(MAX(wanted, offer->smallest_lease),
               offer->largest_lease ? offer->largest_lease : MAX_CELLS);
  return find_region(controller, &lease->terms, wanted) ? NULL : "no cells are free";
}

bool lease_may_have_channel(const struct lease *lease) {
  const struct index_pool *pool = &lease->controller->channel_indexes;
  return lease->channel_count <= pool->limit - pool->in_use &&
         room_for(lease->controller, lease->session.link).channels;
}
