#include "cli/watch/view.h"

#include <stdlib.h>

bool view_take(struct view *view, const ask_snapshot_options *options, struct failure *failure) {
  view_free(view);
  view->sw.size = sizeof view->sw;
  if (ask_snapshot_open(&view->snapshot, options) ||
      ask_snapshot_describe(view->snapshot, &view->sw))
    return FAIL(failure, "%s", ask_snapshot_error(view->snapshot));
  ask_tenant_info tenant = {.size = sizeof tenant};
  size_t count = 0;
  while (ask_snapshot_tenant(view->snapshot, count, &tenant) > 0)
    count++;
  if (!(view->tenants = calloc(count + 1, sizeof tenant)))
    return FAIL(failure, "out of memory");
  while (ask_snapshot_tenant(view->snapshot, view->count, &tenant) > 0)
    view->tenants[view->count++] = tenant;
  return true;
}

void view_free(struct view *view) {
  ask_snapshot_close(view->snapshot);
  free(view->tenants);
  *view = (struct view){0};
}
