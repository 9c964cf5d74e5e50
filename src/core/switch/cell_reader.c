#include "core/switch/cell_reader.h"

#include "core/switch/drain.h"
#include "core/wire/messages/tuple_list.h"

struct cell_reader {
  struct actor actor;
  struct node *node;
  struct session *session;
  struct sink sink;
  struct probe path;
  uint64_t shortest_stall;
  bool is_reading;
  struct drain drain;
  struct tuple_list cells;
};

static void send_cells(struct cell_reader *self, bool is_last) {
  session_send(self->session,
               &(struct message){MESSAGE_CELLS,
                                 .tuples = {tuple_list_take(&self->cells), .is_last = is_last}});
}

static void on_cells(struct drain *drain, const struct short_tuple *cells, size_t count) {
  struct cell_reader *self = CONTAINER_OF(drain, struct cell_reader, drain);
  if (tuple_list_add(&self->cells, cells, count))
    send_cells(self, false);
}

static void on_frame(struct sink *sink, const struct frame *frame, const ask_address *from) {
  struct cell_reader *self = CONTAINER_OF(sink, struct cell_reader, sink);
  if (from->kind == ADDRESS_LOCAL && self->is_reading)
    drain_on_reply(&self->drain, frame);
  actor_wake(&self->actor);
}

static void run_reader(struct actor *actor) {
  struct cell_reader *self = CONTAINER_OF(actor, struct cell_reader, actor);
  if (!self->is_reading || !session_has_room(self->session, actor))
    return;
  drain_step(&self->drain, actor);
  if (self->drain.is_malformed || drain_has_stalled(&self->drain, actor, self->shortest_stall))
    session_send(self->session, &(struct message){.type = MESSAGE_STALLED});
  else if (drain_idle(&self->drain))
    send_cells(self, true);
  else
    return;
  self->is_reading = false;
}

struct cell_reader *cell_reader_open(struct session *session, const struct message_terms *terms) {
  struct node *node = session->link->node;
  struct cell_reader *self = calloc(1, sizeof *self);
  if (!self)
    return NULL;
  self->node = node;
  self->session = session;
  self->sink = (struct sink){terms->generation, .on_frame = on_frame};
  if (!node_prepare_local_frames(node) || !node_add_sink(node, SINKS_OF_RECEIVERS, &self->sink)) {
    free(self);
    return NULL;
  }
  self->path = (struct probe){{.generation = terms->generation, .index = terms->index},
                              LOCAL_ADDRESS,
                              .frame_limit = HEADER_SIZE + FULL_ROW_SIZE,
                              .longest_pause = longest_retry_pause(session->timeout)};
  self->shortest_stall =
      shortest_stall(session->timeout, switch_may_be_slow(terms->on_path, terms->layout));
  drain_init(&self->drain, node, &self->path, terms, ASK_OP_SUM, on_cells);
  actor_start(&self->actor, &node->schedule, run_reader);
  return self;
}

void cell_reader_begin(struct cell_reader *self, const struct message_round *request) {
  if (!drain_idle(&self->drain))
    return;
  MARK("controller: reads a receiver's cells");
  self->is_reading = true;
  self->drain.epoch = request->number + 1;
  drain_begin(&self->drain, NULL, FRAME_READ, request->is_last ? FRAME_READ : FRAME_CLEAR);
  actor_wake(&self->actor);
}

void cell_reader_close(struct cell_reader *self) {
  if (!self)
    return;
  actor_stop(&self->actor);
  self->session->waiter = NULL; /* The session may outlast the cells. */
  node_remove_sink(self->node, SINKS_OF_RECEIVERS, &self->sink);
  free(self);
}
