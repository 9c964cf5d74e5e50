# Makes ask(1) and a page for each command from --help, with the rarer cases that --help has no
# room for. The argument is the program.

function read_help(command, lines,    shell, count) {
  shell = "\"" ARGV[1] "\" " command " --help"
  while ((shell | getline lines[count + 1]) > 0)
    count++
  if (close(shell) || lines[1] !~ /^Usage: /) {
    print shell " gave no usage" > "/dev/stderr"
    exit 1
  }
  return count
}

function put_usage(line) {
  put(".SH SYNOPSIS")
  sub(/^Usage: /, "`", line)
  sub(/ [^a-z]|$/, "`&", line)
  put_prose(line)
  put(".SH DESCRIPTION")
}

function put_exit_status() {
  put(".SH EXIT STATUS")
  put_item(0, "Success. Any result is whole, and has been written.")
  put_item(1, "Failure. One line on standard error names the cause.")
  put_item(2, "The command line is wrong.")
}

function put_service(command) {
  put(".SH FILES")
  put_prose("These are for the systemd unit `ask-" command ".service`.")
  put_item("/etc/ask/key", "the secret, which `ask keygen` writes. Required.")
  if (command == "recv")
    put_item("/etc/ask/recv.conf", "sets TASK, and may set LISTEN, WINDOW, OUTPUT, OPTIONS and any ASK_ variable")
  if (command == "send")
    put_item("/etc/ask/send.conf", "sets TO, TASK and FILES, and may set ID, OPTIONS and any ASK_ variable")
  if (command != "switch")
    return
  put_item("/etc/ask/switch.conf", "may set LISTEN, OPTIONS and any ASK_ variable")
  put_item("/usr/share/ask/systemd", "drop-ins that pick the xdp or the dpdk backend")
}

function put_reduce_details() {
  put(".SH INPUT")
  put_prose("`ask send` reads its input in the same way.")
  put_item("Files", "A file may grow while it is read. It is an error if it shrinks, if the part just read is rewritten, or if an archive is damaged. A record never continues in the next file.")
  put_item("Lines", "Excel's first line sep=; is accepted. A row of empty cells is no record. A byte-order mark is dropped at the start of any line or field, and ends a word. UTF-16 needs --encoding.")
  put_item("Column names", "A name is looked up in each file, in any ASCII case if none matches exactly. A heading such as 2024 wins over the column with that number, and one with a comma wins over a list of columns.")
  put_item("Headings", "Those of the chosen columns must agree between files and senders, apart from case and surrounding spaces. Give --skip 1 in place of --header to read columns by position, whatever they are called.")
  put_item("Row widths", "Every row must be as wide as the header. If columns are chosen and there is no header, it must be as wide as the first row, or in a stream, as most of the first rows.")
  put_item("Keys", "A key is always its text, even NA. With --agg, an empty key is null. With windows, a key has at most 65,527 bytes.")
  put_item("JSON fields", "A missing field is null. A field that no line has is an error, or in a stream, a warning.")
  put_item("Dates", "A year of two digits must mean 1969 to 2029. A time with a zone is printed in UTC. In a stream, aggregated dates must lie between 1678 and 2261.")
  put_item("Times of --time", "They are rounded down to milliseconds, and must lie in the years 1 to 9999. Without --agg, this column is left out when the key and the value are found by position.")
  put_item("Bad records", "With --follow, or with windows over a pipe, they are skipped. The first ten get a warning each, and later ones at most one in 10 s. Otherwise a bad record is an error, with windows too.")
  put(".SH OUTPUT")
  put_prose("These rules also hold for --stats, for `ask recv`, and for the OUT of `ask allreduce`.")
  put_item("A regular file", "It is replaced in one step, and keeps its mode and access list. Symbolic links are followed, and other hard links keep the old content. The file and its directory must be writable, and the file must not be a mount point.")
  put_item("Standard output, a pipe or a device", "It is written in place. If a write fails, a pipe keeps what it got, and a redirected file is cut back to its old size where that is safe.")
  put_item("Refused paths", "Output cannot go to an input or to the key file, but OUT may replace IN. The file of --stats must be new, be empty, or hold earlier counters.")
  put_item("Escapes", "On a terminal, control bytes are shown as \\xNN. In a stream, so is text that the format cannot hold. JSON has NaN and Infinity as strings.")
}

function put_send_details() {
  put(".SH FOLLOWING FILES")
  put_prose("With --follow, the files are polled at least twice a second. A compressed file cannot be followed. With a header, each new file must begin with one.")
  put_item("A file is renamed or deleted", "The new file is read, and so is the old one until it has been quiet for a minute. A last line that never ends is a bad record, unless it is whole JSON.")
  put_item("A file is rotated several times unseen", "Each rotated file is read, from the oldest on. A file that came and went unseen cannot be noticed.")
  put_item("A file is truncated", "The rest is read from the copy that copytruncate made, and then the file from its start. If there is no copy, the affected windows are incomplete.")
  put_item("A file is replaced by a copy, as by rsync", "Only the new part is read. If the lines are all alike and there is no --time, it may be a new log, so the affected windows are incomplete.")
  put_item("A file is edited", "The sender goes on after the last lines that it read, and the affected windows are incomplete. If it cannot find those, it goes on at the same line, provided that the first 1,024 bytes are unchanged. A file that it cannot recognise is read from its start.")
  put_item("A quote in CSV is not closed within 2 s", "Its line is a bad record, and the following lines are records of their own.")
  put(".SH RESUMING")
  put_prose("With --id, the receiver keeps the sender's position, which holds no data and no file names. With --follow, the default id is the host's name, with a hash of the path if there is only one file. A second live sender with the same id is refused, unless the first does not answer within 3 s.")
  put_item("With --follow or windows", "Files are recognised by inode and content, and only what is new is sent. A pipe is new data each time.")
  put_item("With neither", "The input is read again, even from a pipe, and the part that was sent is skipped. It is an error if that part has changed.")
  put_item("If the list of files changes", "An id keeps its place in about 100 files in all, and then drops the oldest. It refuses a path that it has dropped, and after some hundreds more, any unknown file that is as old as those.")
  put_item("If a file is still being written", "With windows and no --follow, a last line that has not ended is left to the next run if a writer has the file open. For another user's file, or on a network, the sender instead sees whether the file grows within 2 s. Otherwise the line counts, and if it grows later, the next run warns and skips the rest.")
  put_item("If the receiver is away", "The sender holds up to --replay-memory, and then stops reading. With --follow or a pipe it waits without limit, unless it has a --join-timeout. After SIGTERM it waits for --timeout, and then fails.")
}

function put_recv_details() {
  put(".SH WINDOWS")
  put_prose("A window is printed once every sender has passed it, which means that the sender expects no more records for it. Windows come in the order in which they close. A sender passes a window:")
  put_prose("- at the window's end by its clock, if it has no --time;")
  put_prose("- at the end plus the lateness by its clock, if it keeps up with a live log or is idle;")
  put_prose("- at the end plus the lateness by its records' times, if it reads a backlog;")
  put_prose("- when it has read everything, if it reads files without --follow, or a backlog in several files.")
  put_prose("\nFor a window of the present, the receiver waits for stragglers for as long as the lateness again, but between 1 s and 5 s. For an older window, it waits as long as a sender works through a backlog.")
  put_prose("It does not wait for a sender that is caught up and over a minute away from the window, so a wrong clock holds up nothing. A lost sender with an id is expected back for --join-timeout, or else ten times --timeout.")
  put_prose("\nA window is complete at most once. It is incomplete:")
  put_prose("- if a sender has not passed it, is lost, has lost input, or was stopped with input unread;")
  put_prose("- if it is printed before its end, because the receiver is stopping or is near --memory-limit;")
  put_prose("- if it has been printed before, or lies over a minute ahead of the other senders' time.")
  put_prose("\nThe file of --output is appended to, and synced. At the start, a window that the last receiver did not finish is cut off, to be printed again, so nothing else may write to the file. If the file is renamed or deleted, the next window begins a new one.")
  put(".SH STATE FILE")
  put_prose("It holds each sender's id and position, the periods that have been printed, and the totals that are committed but not yet printed. Only its owner can read it. A damaged one is refused.")
  put_prose("\nA run with --senders removes it when the run ends, unless a sender with an id has input left. After a kill, such a run continues if all of its senders have ids, and otherwise starts afresh.")
  put(".SH METRICS")
  put_prose("In a metric's name, each byte other than an ASCII letter or digit becomes _, and a name that is taken gains _2, _3 and so on. A label that would begin with a digit or __ gains the prefix key_. A null key has the label value \\N. Nulls, dates and text have no sample.")
  put_prose("\nWith neither a token nor --insecure, a receiver with windows refuses a request whose Host header names another host, so that no web page can read it through a browser.")
}

function put_switch_details() {
  put(".SH MERGING")
  put_prose("As a leaf, which senders name with --via, the switch merges all data in its memory. As the switch that a receiver names, it depends on the backend:")
  put_item("softswitch", "It merges in memory too. If the receiver gives --layout or --cells, it works as xdp does.")
  put_item("xdp, dpdk", "Tuples that fit the cells are added up there, and the others are merged in memory.")
  put_item("a P4 device, or a backend that the receiver names", "Tuples that fit the cells are added up there, and the others go straight to the receiver.")
  put_prose("\nA leaf passes its totals on when all senders have finished or passed a window, when its memory or a sender's --replay-memory runs short, or when hardly any key repeats. Each time, their keys cross the link once more.")
  put_prose("Receivers get equal shares of --memory-limit. One task's totals may take a quarter of its share, but no more than half of what they may take in the parent, or a sixteenth of the receiver's --memory-limit.")
  put_prose("\nIf a leaf is down, its senders take the next switch on the way to the receiver. If it dies or stalls, they send straight to the receiver, and try the leaf again at growing intervals of up to 32 s.")
}

function put_top_details() {
  put(".SH COLUMNS")
  put_prose("There is a row for each receiver that holds a lease, oldest first. The figures are up to a second old. A narrow terminal loses columns from the right. The names in brackets are those of --json, which has the objects switch, tasks and groups.")
  put_item("TASK (name, id)", "The id tells apart tasks of the same name.")
  put_item("TUPLES/S (tuples_per_second)", "The rate of tuples_sent, which counts tuples that have left the combiners. A sender whose combiner holds everything shows 0 until it finishes.")
  put_item("KEPT (kept)", "1 - tuples_arrived / tuples_sent so far. It falls at the end, when the switch hands over its totals.")
  put_item("CELLS, IN USE (cells, cells_in_use)", "The cells leased in each array, and those of all arrays that held a key when they were last read.")
  put_item("SWAPS, RESENDS (swaps, resends)", "How often the receiver has emptied the cells, and how many rows the senders have sent again.")
  put_item("SLOWEST, ITS RATE, ITS HOST (slowest_rank, slowest_tuples_per_second, slowest_address)", "The unfinished sender with the lowest rate. It may just lack input.")
  put_item("DONE (senders_finished, senders)", "The senders that have finished, of those expected. JSON also has senders_joined.")
  put_item("WINDOW, PASSED (window_seconds, windows)", "The length of a stream's windows, and how many have passed.")
  put_item("LEAVES (leaves)", "The switches that feed the receiver directly, or on a leaf, that feed the leaf.")
  put_item("PARTITION, RECEIVER (partition, address)", "The receiver's partition and host.")
  put_item("JOINED, CALLS (ranks_joined, ranks, calls)", "A group's ranks, and the calls that it has begun.")
}

function put_conform_details() {
  put(".SH NOTES")
  put_prose("It needs two leases, of 256 and 512 cells, and four channels. Each check relies on those before it, so the first that fails is nearest to the cause. A difference shows slots as SLOT:key=value.")
  put_prose("\nEvery answer returns to one address, so it does not check to which host a frame would be sent. Stamped frames and unknown tokens meet a device only on their way to `ask switch`, so prefer --switch from another host.")
}

function put_allreduce_details() {
  put(".SH COUNTERS")
  put_prose("The file of --stats has backend, backend_asked, the seconds of the call itself, and these fields of `ask_group_describe`(3): bytes_sent, resends, chunk_size and slots.")
}

function put_details(command) {
  if (command == "reduce")
    put_reduce_details()
  else if (command == "send")
    put_send_details()
  else if (command == "recv")
    put_recv_details()
  else if (command == "switch")
    put_switch_details()
  else if (command == "top")
    put_top_details()
  else if (command == "conform")
    put_conform_details()
  else if (command == "allreduce")
    put_allreduce_details()
}

function write_command(command, summary,    lines, count, i, line, in_options) {
  count = read_help(command, lines)
  begin_page("ask-" command, summary)
  put_usage(lines[1])
  for (i = 3; i <= count; i++) {
    line = lines[i]
    if (line ~ /^[A-Za-z ]+:$/ && lines[i + 1] ~ /^  --/) {
      if (!in_options++)
        put(".SH OPTIONS")
      put(".SS " substr(line, 1, length(line) - 1))
    } else if (match(line, /^  --[^ ]+( [^ ]+)?/)) {
      put_item(substr(line, 3, RLENGTH - 2), substr(line, RLENGTH + 1))
    } else {
      put_prose(line)
    }
  }
  put_details(command)
  if (command ~ /^(switch|recv|send)$/)
    put_service(command)
  put_exit_status()
  put(".SH SEE ALSO")
  put_references("ask", 1)
}

BEGIN {
  count = read_help("", lines)
  begin_page("ask", "aggregate key-value streams in the network")
  put_usage(lines[1])
  for (i = 3; i <= count; i++) {
    if (match(lines[i], /^  [a-z]+ +/)) {
      split(lines[i], words, " ")
      summaries[words[1]] = substr(lines[i], RLENGTH + 1)
      put(".TP")
      put_references("ask-" words[1], 1)
      put_prose(summaries[words[1]])
    } else if (lines[i] == "Commands:") {
      put(".SH COMMANDS")
    } else if (lines[i] != "") {
      put_prose((i > 3 && lines[i - 1] == "" ? "\n" : "") lines[i])
    }
  }
  put(".SH ENVIRONMENT")
  put_prose("An option wins over the variable that its description names. These have no option:")
  put_item("ASK_LOG", "error, warn (the default), info or debug")
  put_item("ASK_SIMD", "portable, avx2 or avx512 (default: the CPU's best)")
  put_exit_status()
  put(".SH SEE ALSO")
  if (ARGC > 2) {
    put_references("ask-rack ask-setup", 1)
    put(".br")
  }
  put_references("libask", 3)
  for (command in summaries)
    write_command(command, summaries[command])
}
