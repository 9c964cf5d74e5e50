# Makes libask(3) and a page for each function from the public headers. A page has the summary
# in libask.map, the comment above the function, and the types that it leads to.

function without_comments(code,    start) {
  while ((start = index(code, "/*")))
    code = substr(code, 1, start - 1) substr(code, index(code, "*/") + 2)
  return code
}

function text_of(comment) {
  gsub(/^\/\* |[ \n]*\*\/\n$/, "", comment)
  gsub(/\n \* ?/, "\n", comment)
  return comment
}

function declare(    bare, name) {
  bare = without_comments(code)
  if (bare ~ /^ASK_API|^typedef [^{]*\(/)
    match(bare, /ask_[a-z0-9_]+\(/)
  else
    match(bare, /ask_[a-z0-9_]+./)
  name = substr(bare, RSTART, RLENGTH - 1)
  if (sub(/^ASK_API /, "", code)) {
    functions[++function_count] = name
    header_of[name] = header
    topic_of[name] = topic
    comment_of[name] = text_of(comment)
    members[topic] = members[topic] " " name
  } else {
    types[name] = types[name] comment code
  }
  code_of[name] = code_of[name] code
  code = comment = ""
}

# Comments hang below or beside their code, and fold to the page's width.
function put_code(text,    lines, count, i, line, indent, note) {
  count = split(text, lines, "\n")
  put(".nf")
  for (i = 1; i < count; i++) {
    line = lines[i]
    if (!match(line, / *\/\*/)) {
      gsub(/  +/, "  ", line)
      put(escaped(line))
      continue
    }
    indent = RSTART > 1 ? 6 : RLENGTH - 2
    note = substr(line, RSTART + RLENGTH - 2)
    if (RSTART > 1)
      put(escaped(substr(line, 1, RSTART - 1)))
    while (note !~ /\*\/$/)
      note = note " " substr(lines[++i], match(lines[i], /[^ *]|\*\//))
    put(".in +" indent "n\n.fi")
    put_prose(note)
    put(".nf\n.in")
  }
  put(".fi")
}

function put_types(code, shown,    words, count, i, word) {
  count = split(without_comments(code), words, /[^a-z0-9_]+/)
  for (i = 1; i <= count; i++) {
    word = words[i]
    if (!(word in types) || word in shown)
      continue
    put(shown[""]++ ? ".PP" : ".SH TYPES")
    shown[word] = 1
    put_code(types[word])
    put_types(code_of[word], shown)
  }
}

function write_function(name,    shown, prototype, others) {
  begin_page(name, name in summary_of ? summary_of[name] : "what a module of libask's exports")
  put(".SH SYNOPSIS\n.B #include <" header_of[name] ">\n.PP")
  prototype = code_of[name]
  gsub(/\n */, " ", prototype)
  sub(/ $/, "", prototype)
  sub(/ask_[a-z0-9_]+\(/, "`" name "`(", prototype)
  put_prose(prototype)
  put(".SH DESCRIPTION")
  put_prose(comment_of[name])
  put_types(code_of[name], shown)
  put(".SH SEE ALSO")
  others = members[topic_of[name]] " "
  sub(" " name " ", " ", others)
  put_references("libask" others, 3)
}

function write_overview(    i) {
  begin_page("libask", "in-network aggregation of key-value streams")
  put(".SH SYNOPSIS\ncc program.c $(pkg\\-config \\-\\-cflags \\-\\-libs ask)\n.SH DESCRIPTION")
  put_prose(introductions["ask/ask.h"])
  put(".SH ERRORS")
  put_code(types["ask_status"])
  put(".SH CONSTANTS")
  put_code(constants)
  put(".SH FUNCTIONS")
  for (i = 1; i <= function_count; i++)
    if (topic_of[functions[i]] != topic_of[functions[i - 1]]) {
      put(".TP\n<" header_of[functions[i]] ">: " topic_of[functions[i]])
      put_references(members[topic_of[functions[i]]], 3)
    }
  put(".SH SEE ALSO")
  put_references("ask", 1)
}

FILENAME ~ /\.map$/ {
  if (split($0, parts, /; +# /) == 2)
    summary_of[substr($1, 1, length($1) - 1)] = parts[2]
  next
}
FNR == 1 {
  topic = FILENAME
  gsub(/.*\/|\.h$/, "", topic)
  header = "ask/" topic ".h"
  topic = topic == "ask" ? "names" : topic " interface"
}
/^\/\* ----/ {
  topic = tolower($0)
  gsub(/^[^a-z]+|[^a-z]+$/, "", topic)
  next
}
/^#ifndef/ { introductions[header] = text_of(comment) }
/^#define ASK_[A-Z_]+ / && $2 != "ASK_API" { constants = constants $0 "\n" }
code != "" || /^(ASK_API|typedef|struct) / {
  code = code $0 "\n"
  bare = without_comments(code "*/")
  if (bare ~ /[{]/ ? bare ~ /[}][^;]*;/ : bare ~ /;/)
    declare()
  next
}
/^(\/| )\*/ {
  comment = comment $0 "\n"
  next
}
{ comment = "" }

END {
  write_overview()
  for (i = 1; i <= function_count; i++)
    write_function(functions[i])
}
