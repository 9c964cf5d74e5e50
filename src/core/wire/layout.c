#include "core/wire/layout.h"

#include <stdio.h>

const struct geometry uniform_geometries[WIDTHS] = {
    {{ROW_SLOTS, 0, 0}, {0, ROW_SLOTS, ROW_SLOTS}, {0xFFFFFFFF, 0, 0}, 0xFFFFFFFF},
    {{0, ROW_SLOTS / 2, 0}, {0, 0, ROW_SLOTS}, {0, 0x55555555, 0}, 0x55555555},
    {{0, 0, ROW_SLOTS / 4}, {0, 0, 0}, {0, 0, 0x11111111}, 0x11111111}};

bool layout_valid(ask_layout layout) {
  return layout.singles + 2 * layout.pairs + 4 * layout.quads == ROW_SLOTS &&
         (layout.cell_bits == 64 ? !layout.full_rows : layout.cell_bits == 32);
}

bool layout_parse(ask_layout *layout, const char *text) {
  if (strcmp(text, "wide") == 0 || strcmp(text, "paper") == 0) {
    *layout = text[0] == 'w' ? LAYOUT_WIDE : LAYOUT_PAPER;
    return true;
  }
  *layout = LAYOUT_WIDE;
  char excess;
  return sscanf(text, "%2hhu/%2hhu/%2hhu%c", &layout->singles, &layout->pairs, &layout->quads,
                &excess) == 3 &&
         layout_valid(*layout);
}

struct geometry geometry_of(ask_layout layout) {
  struct geometry geometry = {.groups = {layout.singles, layout.pairs, layout.quads}};
  unsigned slot = 0;
  for (unsigned kind = 0; kind < WIDTHS; kind++) {
    geometry.first_slot[kind] = slot;
    for (unsigned group = 0; group < geometry.groups[kind]; group++, slot += 1U << kind)
      geometry.heads[kind] |= 1U << slot;
    geometry.all_heads |= geometry.heads[kind];
  }
  return geometry;
}
