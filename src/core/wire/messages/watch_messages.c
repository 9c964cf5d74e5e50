#include "core/wire/messages/watch_messages.h"

#include "core/wire/messages/fields.h"

void code_report(struct codec *codec, struct message_report *report) {
  CODE(report->partition);
  CODE(report->senders);
  CODE(report->joined);
  CODE(report->finished);
  code_small(codec, &report->tuples_sent);
  code_small(codec, &report->tuples_arrived);
  code_small(codec, &report->rate);
  code_small(codec, &report->swaps);
  code_small(codec, &report->resends);
  code_address(codec, &report->slowest);
  CODE(report->slowest_rank);
  code_small(codec, &report->slowest_rate);
  code_small(codec, &report->window);
  code_small(codec, &report->windows);
  code_small(codec, &report->leaves);
  code_small(codec, &report->cells_in_use);
  code_small(codec, &report->is_idle);
}

static void code_offer(struct codec *codec, ask_capabilities *offer) {
  CODE(offer->cells);
  CODE(offer->channels);
  CODE(offer->leases);
  CODE(offer->operators);
  CODE(offer->smallest_lease);
  CODE(offer->largest_lease);
  CODE(offer->layout.singles);
  CODE(offer->layout.pairs);
  CODE(offer->layout.quads);
  CODE(offer->layout.cell_bits);
  for (size_t i = 0; i < COUNT_OF(offer->pool_reductions); i++)
    CODE(offer->pool_reductions[i]);
  code_flag(codec, &offer->any_layout);
  code_flag(codec, &offer->on_path);
  code_flag(codec, &offer->full_pools);
  code_flag(codec, &offer->pools_of_words);
  code_flag(codec, &offer->seals_frames);
}

void code_summary(struct codec *codec, struct message_summary *summary) {
  CODE_TEXT(summary->backend);
  CODE(summary->cells);
  CODE(summary->cells_leased);
  CODE(summary->leases);
  CODE(summary->channels);
  CODE(summary->groups);
  CODE(summary->leases_granted);
  CODE(summary->leases_refused);
  CODE(summary->tuples_sent);
  CODE(summary->tuples_arrived);
  for (size_t i = 0; i < ASK_STATUS_SLOTS; i++)
    CODE(summary->tasks_failed[i]);
  code_flag(codec, &summary->retiring);
  code_offer(codec, &summary->offer);
}

void code_tenant(struct codec *codec, struct message_tenant *tenant) {
  CODE_TEXT(tenant->name);
  CODE(tenant->id);
  code_flag(codec, &tenant->is_group);
  code_address(codec, &tenant->address);
  CODE(tenant->age);
  CODE(tenant->cells);
  CODE(tenant->calls);
  code_report(codec, &tenant->report);
}

void code_progress(struct codec *codec, struct message_progress *progress) {
  code_small(codec, &progress->tuples_acknowledged);
  code_small(codec, &progress->rate);
  code_small(codec, &progress->resends);
  code_small(codec, &progress->tuples_streamed);
  code_small(codec, &progress->tuples_in);
}
