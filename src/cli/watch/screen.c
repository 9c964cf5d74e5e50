#include "cli/watch/screen.h"

#include "cli/system.h"

#include <curses.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <unistd.h>

/* The switch's two lines, a blank one and the tasks' heading. */
enum { FIXED_LINES = 4 };

static int count_lines(const char *text) {
  int count = 0;
  for (; *text; text++)
    count += *text == '\n';
  return count;
}

/* Corrects *scrolled to what there is to see. */
static void draw_table(const struct view *view, int *scrolled) {
  char *text = NULL;
  size_t size;
  FILE *out = open_memstream(&text, &size);
  if (out)
    view_write_table(view, out, COLS);
  if (!out || fclose(out) != 0 || !text) {
    addstr("out of memory");
    free(text);
    return;
  }
  int hidden = count_lines(text) - (LINES - 1);
  *scrolled = MAX(MIN(*scrolled, hidden), 0);
  bool is_heading = false;
  char *rest = text;
  for (int index = 0, y = 0; y < LINES - 1 && *rest; index++) {
    const char *line = strsep(&rest, "\n");
    attrset(is_heading ? A_REVERSE : A_NORMAL);
    if (index < FIXED_LINES || index >= FIXED_LINES + *scrolled)
      mvaddstr(y++, 0, line);
    is_heading = !*line;
  }
  attrset(A_NORMAL);
  mvaddnstr(LINES - 1, 0, hidden > 0 ? "q quits, arrows scroll" : "q quits", COLS - 1);
  free(text);
}

static int lines_scrolled_by(int key) {
  int page = MAX(LINES - 1 - FIXED_LINES, 1);
  return (key == KEY_DOWN) - (key == KEY_UP) + page * ((key == KEY_NPAGE) - (key == KEY_PPAGE));
}

bool screen_run(struct view *view, const ask_snapshot_options *options, double interval,
                struct failure *failure) {
  SCREEN *screen = newterm(NULL, stdout, stdin);
  if (!screen)
    return FAIL(failure, "TERM names no terminal that is known here; give --once or --json");
  cbreak();
  noecho();
  keypad(stdscr, TRUE);
  curs_set(0);
  double due = monotonic_seconds() + interval;
  bool is_answered = true;
  /* A terminal that has hung up would answer every getch() at once. */
  for (int key = ERR, scrolled = 0; key != 'q' && isatty(STDIN_FILENO); key = getch()) {
    if (monotonic_seconds() >= due) {
      is_answered = view_take(view, options, failure);
      due = monotonic_seconds() + interval;
    }
    scrolled += lines_scrolled_by(key);
    erase();
    if (is_answered)
      draw_table(view, &scrolled);
    else
      printw("%s\nTrying again; q quits.", failure->text);
    refresh();
    double left = due - monotonic_seconds();
    timeout(1 + (int)(1000 * MAX(MIN(left, 60), 0)));
  }
  endwin();
  delscreen(screen);
  return true;
}
