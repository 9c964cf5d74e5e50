# Writes man pages into `folder`. The caller also sets `section`, `version` and `date`.

function put(line) {
  print line > page
}

function escaped(text) {
  gsub(/\\/, "\\e", text)
  gsub(/-/, "\\-", text)
  gsub(/ \*\//, "\\~*/", text)
  return text ~ /^[.']/ ? "\\&" text : text
}

# Lines of running text, in which `this` is bold.
function put_prose(text,    lines, count, i) {
  text = escaped(text)
  while (match(text, /`[^`]*`/))
    text = substr(text, 1, RSTART - 1) "\\fB" substr(text, RSTART + 1, RLENGTH - 2) "\\fR" \
           substr(text, RSTART + RLENGTH)
  count = split(text, lines, "\n")
  for (i = 1; i <= count; i++) {
    sub(/^ +/, "", lines[i])
    if (sub(/^\\- /, "", lines[i]))
      put(".IP \\(bu 2")
    put(lines[i] == "" ? ".PP" : lines[i] ~ /^[.']/ ? "\\&" lines[i] : lines[i])
  }
}

function put_item(term, text) {
  put(".TP\n\\fB" escaped(term) "\\fR")
  put_prose(text)
}

# Takes names with spaces between.
function put_references(list, their_section,    names, count, i) {
  count = split(list, names, " ")
  for (i = 1; i <= count; i++)
    put(".BR " escaped(names[i]) " (" their_section ")" (i < count ? "," : ""))
}

function begin_page(name, summary) {
  if (page)
    close(page)
  page = folder "/" name "." section
  put(".TH " toupper(escaped(name)) " " section " " date " \"libask " version "\"")
  put(".nh\n.ad l\n.SH NAME\n" escaped(name) " \\- " escaped(summary))
}
