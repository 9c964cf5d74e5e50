-- A Wireshark dissector for libask's frames, which docs/internals/protocol.md and
-- src/backends/p4/management.h describe. Copy it to the folder for Lua plugins that
-- `tshark -G folders` gives, or name it:
--   tshark -X lua_script:ask.lua -r run.pcapng -Y ask
-- Do not run Wireshark as root, since newer versions then load no such script.
--
-- Some filters:
--   ask.type == "swap"                 frames of one of the TYPES below; "missing" is a lost chunk
--   ask.flags.stamped == 1             what has crossed a switch, or is its answer
--   ask.flags.absorbed == 1            the ACKs of rows that the switch kept whole
--   ask.key == "the"                   write other bytes than printable ASCII as r"caf\xc3\xa9"
--   ask.bad_checksum or ask.malformed  damaged frames
--   ask.truncated                      frames that the snapshot length cut
-- With segmentation offload, one packet may hold many frames, and a filter matches the packet.
--
-- Frames are known by their header, on any UDP port. If another protocol claims the port, give
-- `-o udp.try_heuristic_first:TRUE` or `-d udp.port==PORT,ask`.
-- No frame names its layout. Give any but `wide` and `paper` as in `-o ask.layout:32/0/0`, or its
-- rows are misread or marked ask.other_layout.
local ask = Proto("ask", "libask")
ask.prefs.layout = Pref.string("Layout", "8/4/4", "SINGLES/PAIRS/QUADS of packed rows")

local MAGIC, VERSION, HEADER_SIZE, LARGEST_FRAME = 0xA5C1, 2, 32, 16384
local SLOTS, FULL_ROW_SIZE, WORDS_FRAME_SIZE, OFFERED_AT, MEMBER_AT = 32, 268, 172, 24, 38
local PROBE, PROBE_ACK, SEED, READ, READ_VALUES = 4, 7, 9, 11, 13
local CHUNK, REPLICA, DESCRIBE, BLANK_POOL = 16, 20, 0x80, 0x83
local STAMPED_BIT, SPARSE_BIT, WIDE_BIT, DISCARDED_BIT = 0, 0, 1, 8
local SEALED_BIT, SEAL_SIZE = 7, 28
local KEY_MARK, PASSES_BIT = 0xC0, 31

local TYPES = {
  [1] = "rows", [2] = "full row", [4] = "probe", [5] = "ACK of rows", [7] = "ACK of a probe",
  [8] = "attach", [9] = "seed", [10] = "swap", [11] = "read", [12] = "clear", [13] = "read values",
  [16] = "chunk", [17] = "query", [18] = "result", [19] = "missing", [20] = "replica",
  [0x80] = "describe", [0x81] = "exchange channel", [0x82] = "reset window",
  [0x83] = "blank pool", [0x89] = "exchange lease", [0x8A] = "blank",
}
local FLAGS = { "stamped", "unchecked", "congested", "absorbed", "crossed", "returned" }
local LABEL_FLAGS = { "sparse", "wide", "wanted", "again", "quiet" }
local DESCRIPTION = {
  "version", "target", "pipes", "may_control", "layout", "cells", "channels", "leases",
}
local ELEMENTS = {
  "i8", "u8", "i16", "u16", "i32", "u32", "i64", "u64", "f16", "bf16", "f32", "f64",
}
local ELEMENT_SIZES = { 1, 1, 2, 2, 4, 4, 8, 8, 2, 2, 4, 8 }
local REDUCTIONS = { "sum", "product", "min", "max", "average", "and", "or", "xor" }
local ALGORITHMS = { [0] = "default", "shared buffer", "several buffers", "tree" }

---- Fields ----

local fields = {}
local function field(kind, name, label, ...)
  fields[name] = ProtoField[kind]("ask." .. name, label, ...)
end

field("uint16", "magic", "Magic", base.HEX)
field("uint8", "version", "Version")
field("uint8", "type", "Type", base.DEC, TYPES)
field("uint8", "flags", "Flags", base.HEX)
field("uint8", "value_type", "Value type", base.DEC, { [0] = "int64" }, 0xF0)
field("uint8", "columns", "Columns", base.DEC, nil, 0x0F)
field("uint16", "size", "Size")
field("uint64", "generation", "Generation", base.HEX)
field("uint32", "index", "Index")
field("uint32", "epoch", "Epoch")
field("uint32", "offered", "Tuples offered")
field("uint32", "terms", "Hash of the call")
field("uint32", "sent_at", "Sent at (microseconds)")
field("uint32", "checksum", "Checksum", base.HEX)
field("bytes", "padding", "Padding")

field("bool", "flags.sealed", "sealed", 8, nil, 0x80)
field("uint32", "seal.counter", "Counter")
field("bytes", "seal.ciphertext", "Encrypted body")
field("uint64", "seal.id", "Sealer", base.HEX)
field("uint32", "seal.cipher", "Cipher", base.DEC, { [0] = "ChaCha20-Poly1305", "AES-256-GCM" },
  0x80000000)
field("bool", "seal.has_aes", "The sealer has AES", 32, nil, 0x40000000)
field("uint32", "seal.phase", "Phase", base.DEC, nil, 0x3FFFFFFF)
field("bytes", "seal.tag", "Tag")

field("string", "layout", "Layout")
field("none", "row", "Row")
field("uint32", "row.seq", "Seq")
field("uint32", "row.epoch", "Epoch")
field("uint32", "row.bitmap", "Bitmap", base.HEX)
field("uint8", "row.tuples", "Tuples")
field("none", "group", "Group")
field("uint8", "slot", "Slot")
field("string", "key", "Key")
field("int64", "value", "Value")
field("uint32", "cell", "Cell")
field("uint32", "ack.seq", "First seq")
field("uint32", "ack.mask", "Mask", base.HEX)
field("uint32", "probe.size", "Size probed")
field("uint32", "range.first", "First index")
field("uint32", "range.end", "End index")
field("uint32", "range.limit", "Largest reply")
field("uint32", "range.value_size", "Size of a value", base.DEC, nil, 0xFF)
field("uint64", "discarded", "Digest of the values discarded", base.HEX)

field("uint32", "lap", "Lap")
field("uint8", "pool", "Pool")
field("uint32", "others", "Other members", base.HEX)
field("uint32", "own_token", "Low half of the member's token", base.HEX)
field("uint32", "replica", "Replica")
field("bool", "replica.granted", "Granted")
field("uint32", "label.operation", "Operation", base.HEX)
field("uint8", "label.type", "Element type", base.DEC, ELEMENTS)
field("uint8", "label.reduction", "Reduction", base.DEC, REDUCTIONS)
field("uint16", "label.count", "Elements")
field("uint16", "label.member", "Member")
field("uint8", "label.algorithm", "Algorithm", base.DEC, ALGORITHMS)
field("uint8", "label.flags", "Flags", base.HEX)
field("bytes", "elements", "Elements")
field("uint16", "offset", "Offset")
field("uint32", "word", "Word")

field("uint32", "exchange.pipe", "Pipe")
field("uint64", "exchange.wanted", "New token", base.HEX)
field("uint64", "exchange.found", "Token found", base.HEX)
for _, name in ipairs(DESCRIPTION) do
  field("uint32", "device." .. name, name, name == "layout" and base.HEX or base.DEC,
    name == "target" and { "BMv2", "Tofino 1", "Tofino 2" } or nil)
end
for prefix, names in pairs({ flags = FLAGS, ["label.flags"] = LABEL_FLAGS }) do
  for at, name in ipairs(names) do
    field("bool", prefix .. "." .. name, name, 8, nil, math.floor(2 ^ (at - 1)))
  end
end
ask.fields = fields

local function problem(name, text, group, severity)
  return ProtoExpert.new("ask." .. name, text, expert.group[group], expert.severity[severity])
end

local TRUNCATED = problem("truncated", "The capture lacks the frame's end", "UNDECODED", "NOTE")
local MALFORMED = problem("malformed", "The frame's sizes disagree", "MALFORMED", "ERROR")
local BAD_CHECKSUM = problem("bad_checksum", "The checksum is wrong", "CHECKSUM", "ERROR")
local OTHER_LAYOUT = problem("other_layout", "The rows do not fit: set the preference ask.layout",
  "UNDECODED", "WARN")
ask.experts = { TRUNCATED, MALFORMED, BAD_CHECKSUM, OTHER_LAYOUT }

---- Reading. A problem is thrown, and ends only its own frame. ----

local function has_bit(bits, number)
  return math.floor(bits / 2 ^ number) % 2 == 1
end

local function peek(frame, at, size)
  if at + size > frame.stop then error(MALFORMED) end
  if at + size > frame.tvb:len() then error(TRUNCATED) end
  return frame.tvb(at, size)
end

local function take(frame, size)
  frame.at = frame.at + size
  return peek(frame, frame.at - size, size)
end

local function add(frame, tree, name, size)
  local range = take(frame, size)
  return range, tree:add(fields[name], range)
end

local function add_word(frame, tree, name)
  return add(frame, tree, name, 4):uint()
end

local function add_bytes(frame, tree, name, size)
  if size > 0 then add(frame, tree, name, size) end
end

local function add_flags(frame, tree, name, names)
  local range, item = add(frame, tree, name, 1)
  for at, flag in ipairs(names) do
    item:add(fields[name .. "." .. flag], range)
    if has_bit(range:uint(), at - 1) then item:append_text(", " .. flag) end
  end
  return range:uint(), item, range
end

---- Keys and checksums ----

local hex = UInt64.fromhex
local SCRAMBLE_OFFSET = hex("632BE59BD9B4E019")
local UNSCRAMBLE32 = { hex("A5CB9243"), hex("0E8B2F51") }
local UNSCRAMBLE64 = { hex("CFEE444D8B59A89B"), hex("F1DE83E19937733D") }
local MIX = { hex("9E3779B97F4A7C15"), hex("D6E8FEB86659FD93") }

local function fold(x, bits)
  return x:bxor(x:rshift(bits))
end

local function unscramble32(x)
  x = UInt64((fold(x, 16) * UNSCRAMBLE32[1]):lower())
  return fold(x, 16) * UNSCRAMBLE32[2] - SCRAMBLE_OFFSET
end

local function unscramble64(x)
  return fold(x * UNSCRAMBLE64[1], 32) * UNSCRAMBLE64[2] - SCRAMBLE_OFFSET
end

local function escape(byte)
  return ("\\x%02x"):format(byte:byte())
end

local function key_of(parts)
  local padded
  if #parts == 1 then
    padded = unscramble32(UInt64(parts[1])):encode(true):sub(1, 4)
  elseif #parts == 2 then
    padded = unscramble64(UInt64(parts[2], parts[1])):encode(true)
  else
    local tail = UInt64(parts[4], parts[3])
    padded = unscramble64(UInt64(parts[2], parts[1])):bxor(tail):encode(true)
      .. unscramble64(tail):encode(true)
  end
  local size = padded:byte(-1) - KEY_MARK
  return (padded:sub(1, size >= 0 and size or #padded):gsub("[%z\1-\31\\\127-\255]", escape))
end

local function checksum_of(bytes)
  local sum, sum_of_sums = 0, UInt64(0)
  for at = 1, #bytes, 4 do
    if at ~= HEADER_SIZE - 3 then
      local a, b, c, d = bytes:byte(at, at + 3)
      sum = sum + a + 0x100 * b + 0x10000 * c + 0x1000000 * d
      sum_of_sums = sum_of_sums + sum
    end
  end
  return (fold(UInt64(sum) * MIX[1] + sum_of_sums, 32) * MIX[2]):higher()
end

---- Rows ----

-- Gives the width of each group, by its first slot. An invalid layout has no groups.
local function layout_of(name)
  local layout, slot = { name = name, widths = {} }, 0
  for kind, count in ipairs({ name:match("^(%d%d?)/(%d%d?)/(%d%d?)$") }) do
    for _ = 1, tonumber(count) do
      layout.widths[slot] = ({ 1, 2, 4 })[kind]
      slot = slot + layout.widths[slot]
    end
  end
  return slot == SLOTS and layout or { name = name, widths = {} }
end

local PAPER = layout_of("16/8/0")

local function slots_of(bitmap)
  local slots = {}
  for slot = 0, SLOTS - 1 do
    if has_bit(bitmap, slot) then slots[#slots + 1] = slot end
  end
  return slots
end

-- The bits above a packed row's epoch may give it a layout of its own, and shorter values.
local function form_at(frame, at, layout, value_size)
  local bits = frame.tvb(at + 4, 4):bitfield(1, 4)
  local uniform = ({ "32/0/0", "0/16/0", "0/0/8" })[bits % 4]
  return uniform and layout_of(uniform) or layout, bits >= 8 and 1 or bits >= 4 and 2 or value_size
end

local function rows_fit(frame, layout, bitmap_at, value_size)
  local at = frame.at
  while at + bitmap_at + 4 <= frame.stop do
    if at + bitmap_at + 4 > frame.tvb:len() then return true end
    local bitmap = frame.tvb(at + bitmap_at, 4):uint()
    local own, size = layout, value_size
    if bitmap_at > 0 then own, size = form_at(frame, at, layout, value_size) end
    at = at + bitmap_at + 4
    for _, slot in ipairs(slots_of(bitmap)) do
      if not own.widths[slot] then return false end
      at = at + 4 * own.widths[slot] + size
    end
  end
  return at <= frame.stop and frame.stop - at < 4
end

-- No frame names its layout. Rows for min and max are packed in the paper's too.
local function add_layout(frame, tree, bitmap_at, value_size)
  for _, layout in ipairs({ layout_of(ask.prefs.layout), PAPER }) do
    if rows_fit(frame, layout, bitmap_at, value_size) then
      tree:add(fields.layout, layout.name):set_generated()
      return layout
    end
  end
  error(OTHER_LAYOUT)
end

-- The key's parts lie `stride` bytes apart in `key`. `value` may be nil.
local function add_group(frame, row, slot, key, stride, value)
  local parts = {}
  for at = 0, key:len() - 4, stride do
    parts[#parts + 1] = key:range(at, 4):uint()
  end
  local text = key_of(parts)
  local group = row:add(fields.group, key):set_text(("Slot %d: %s"):format(slot, text))
  group:add(fields.slot, slot):set_generated()
  group:add(fields.key, key, text)
  if value then
    local number = value:len() <= 4 and Int64(value:int()) or value:int64()
    group:append_text(" = " .. tostring(number)):add(fields.value, value, number)
  end
  frame.tuples = (frame.tuples or 0) + 1
end

local function add_bitmap(frame, row)
  local slots = slots_of(add_word(frame, row, "row.bitmap"))
  row:add(fields["row.tuples"], #slots):set_generated()
  return slots
end

local function add_row_header(frame, row)
  row:append_text(" " .. add_word(frame, row, "row.seq"))
  local epoch, item = add(frame, row, "row.epoch", 4)
  if has_bit(epoch:uint(), PASSES_BIT) then
    item:append_text((" (passes the switch, in round %d)"):format(epoch:uint() % 0x8000000))
  end
end

local function add_ack(frame, tree)
  add_word(frame, tree, "ack.seq")
  add_word(frame, tree, "ack.mask")
end

-- In a read's reply, a row has no seq and no epoch.
local function add_packed_rows(frame, tree, bitmap_at, value_size)
  local layout = add_layout(frame, tree, bitmap_at, value_size)
  while frame.at + 4 <= frame.stop do
    local start = frame.at
    if frame.type ~= SEED and bitmap_at > 0 and peek(frame, start + bitmap_at, 4):uint() == 0 then
      add_ack(frame, tree)
      take(frame, 4)
    else
      local row = tree:add(fields.row, peek(frame, start, 4))
      local own, size = layout, value_size
      if bitmap_at > 0 then
        add_row_header(frame, row)
        own, size = form_at(frame, start, layout, value_size)
      end
      for _, slot in ipairs(add_bitmap(frame, row)) do
        local key = take(frame, 4 * own.widths[slot])
        add_group(frame, row, slot, key, 4, take(frame, size))
      end
      row:set_len(frame.at - start)
    end
  end
  frame.at = frame.stop
end

local function add_full_row(frame, tree)
  local start = frame.at
  local row = tree:add(fields.row, peek(frame, start, 4))
  add_row_header(frame, row)
  local slots = add_bitmap(frame, row)
  local function words(slot, skip, width)
    return peek(frame, frame.at + 8 * slot + skip, 8 * width - 4)
  end
  if frame.type == READ and frame.is_stamped then
    for slot = 0, SLOTS - 1 do
      if PAPER.widths[slot] and words(slot, 4, 1):uint() ~= 0 then
        add_group(frame, row, slot, words(slot, 4, PAPER.widths[slot]), 8)
      end
    end
  elseif frame.type ~= READ then
    local has_values = frame.type ~= READ_VALUES or frame.is_stamped
    for _, slot in ipairs(slots) do
      local width = PAPER.widths[slot] or error(OTHER_LAYOUT)
      local value = has_values and words(slot + width - 1, 4, 1) or nil
      add_group(frame, row, slot, words(slot, 0, width), 8, value)
    end
  end
  take(frame, 8 * SLOTS)
  row:set_len(frame.at - start)
end

---- Bodies ----

local function add_rows(frame, tree)
  add_packed_rows(frame, tree, 8, 4)
end

local function add_probe(frame, tree)
  add_word(frame, tree, "probe.size")
end

local function add_acks(frame, tree)
  repeat add_ack(frame, tree) until frame.at == frame.stop
end

local function add_request(frame, tree)
  -- A range cannot end at 0, which is the epoch of a full row here.
  if frame.stop - frame.at == FULL_ROW_SIZE and peek(frame, frame.at + 4, 4):uint() == 0 then
    return add_full_row(frame, tree)
  end
  add_word(frame, tree, "range.first")
  add_word(frame, tree, "range.end")
  if frame.type == READ and frame.is_stamped then
    local value_size = add_word(frame, tree, "range.value_size")
    if has_bit(value_size, DISCARDED_BIT) then
      value_size = value_size - math.floor(2 ^ DISCARDED_BIT)
      add(frame, tree, "discarded", 8)
    end
    if value_size ~= 4 and value_size ~= 8 then error(MALFORMED) end
    add_packed_rows(frame, tree, 0, value_size)
  else
    add_word(frame, tree, "range.limit")
    if frame.type == SEED and not frame.is_stamped then add_rows(frame, tree) end
  end
end

local function add_chunk(frame, tree)
  local range, item = add(frame, tree, "label.operation", 4)
  -- The second byte is 1 if the elements end in a digest.
  local element_size = range:range(0, 2):uint() <= 1 and ELEMENT_SIZES[range:range(2, 1):uint()]
  if element_size then
    item:add(fields["label.type"], range:range(2, 1))
    item:add(fields["label.reduction"], range:range(3, 1))
  else
    item:append_text(range:uint() == 0 and " (one member's bytes)" or " (a kernel)")
  end
  local count = add(frame, tree, "label.count", 2):uint()
  add(frame, tree, "label.member", 2)
  take(frame, 2)
  add(frame, tree, "label.algorithm", 1)
  local flags = add_flags(frame, tree, "label.flags", LABEL_FLAGS)
  if frame.has_words then
    while frame.at < frame.stop do add_word(frame, tree, "word") end
  elseif element_size and frame.at < frame.stop then
    local is_widened = has_bit(flags, WIDE_BIT) and ELEMENTS[range:range(2, 1):uint()]:find("f16")
    add_bytes(frame, tree, "elements", count * (is_widened and 4 or element_size))
    for _ = 1, has_bit(flags, SPARSE_BIT) and count or 0 do
      tree:add_le(fields.offset, take(frame, 2))
    end
  else
    add_bytes(frame, tree, "elements", frame.stop - frame.at)
  end
end

local function add_replica(frame, tree)
  local answer = take(frame, 4)
  if frame.is_stamped then tree:add(fields["replica.granted"], answer, answer:uint() ~= 0) end
end

-- Of the full row that is a management frame's body. Its values lie 4 bytes after its keys.
local function slot_word(frame, slot, skip)
  return peek(frame, frame.stop - 8 * (SLOTS - slot) + skip, 4)
end

local function add_description(frame, tree)
  for at, name in ipairs(frame.is_stamped and DESCRIPTION or {}) do
    tree:add(fields["device." .. name], slot_word(frame, at - 1, 4))
  end
end

local function add_exchange(frame, tree)
  add_word(frame, tree, "exchange.pipe")
  for at, name in ipairs({ "exchange.wanted", frame.is_stamped and "exchange.found" or nil }) do
    local high, low = slot_word(frame, 0, 4 * (at - 1)), slot_word(frame, 1, 4 * (at - 1))
    tree:add(fields[name], frame.tvb(high:offset(), 12), UInt64(low:uint(), high:uint()))
  end
end

local function add_reset(frame, tree)
  add_word(frame, tree, "row.seq")
end

local function add_blank(frame, tree)
  tree:add(fields.cell, slot_word(frame, 0, 0))
end

local BODIES = {
  add_rows, add_full_row, nil, add_probe, add_acks, nil, add_probe,
  add_probe, add_request, add_request, add_request, add_request, add_full_row,
  [16] = add_chunk, [17] = add_chunk, [18] = add_chunk, [19] = add_chunk, [20] = add_replica,
  [0x80] = add_description, [0x81] = add_exchange, [0x82] = add_reset,
  [0x83] = function() end, [0x89] = add_exchange, [0x8A] = add_blank,
}

---- Frames ----

-- The tokens of the pools of words in which a member has asked for a replica.
local claimed = {}
function ask.init()
  claimed = {}
end

-- Other pools have a hash of the call there in a chunk, and else 0. A device's only member has 0
-- too, but its replica gives it away.
local function is_of_words(frame, token)
  if frame.type == REPLICA then claimed[token] = true end
  if frame.stop - frame.start ~= WORDS_FRAME_SIZE then return false end
  local word = peek(frame, frame.start + OFFERED_AT, 4):uint()
  if claimed[token] or frame.type ~= CHUNK then return claimed[token] or word ~= 0 end
  local all = word + 2 ^ peek(frame, frame.start + MEMBER_AT, 2):uint() + 1
  while all % 2 == 0 do all = all / 2 end
  return word ~= 0 and all == 1
end

local function add_place_in_pool(frame, tree)
  if frame.has_words or frame.type == BLANK_POOL then
    add(frame, tree, "cell", 3)
    add(frame, tree, "pool", 1)
  else
    add_word(frame, tree, "cell")
  end
  add_word(frame, tree, frame.type == REPLICA and "replica" or "lap")
  if frame.has_words and not frame.is_stamped then
    add_word(frame, tree, frame.type == CHUNK and "others" or "own_token")
  elseif frame.type == CHUNK and not frame.has_words then
    add_word(frame, tree, "terms")
  else
    take(frame, 4)
  end
end

-- It stands where the checksum and the body would.
local function add_sealed(frame, tree)
  add_word(frame, tree, "seal.counter")
  if frame.stop - frame.at < SEAL_SIZE then error(MALFORMED) end
  add_bytes(frame, tree, "seal.ciphertext", frame.stop - frame.at - SEAL_SIZE)
  add(frame, tree, "seal.id", 8)
  local word = add(frame, tree, "seal.cipher", 4)
  tree:add(fields["seal.has_aes"], word)
  tree:add(fields["seal.phase"], word)
  add(frame, tree, "seal.tag", 16)
end

local function add_frame(frame, tree)
  add(frame, tree, "magic", 2)
  add(frame, tree, "version", 1)
  add(frame, tree, "type", 1)
  local flags, flags_item, flags_range = add_flags(frame, tree, "flags", FLAGS)
  frame.is_stamped, frame.is_sealed = has_bit(flags, STAMPED_BIT), has_bit(flags, SEALED_BIT)
  flags_item:add(fields["flags.sealed"], flags_range)
  tree:add(fields.columns, (add(frame, tree, "value_type", 1)))
  add(frame, tree, "size", 2)
  local generation = add(frame, tree, "generation", 8)
  if frame.type >= CHUNK and frame.type <= REPLICA then
    -- A device changes only the low half of a token.
    frame.has_words = is_of_words(frame, generation:range(0, 4):uint())
    add_place_in_pool(frame, tree)
  elseif frame.type == BLANK_POOL then
    add_place_in_pool(frame, tree)
  else
    add_word(frame, tree, "index")
    add_word(frame, tree, "epoch")
    local is_timed = frame.type == PROBE or (frame.type >= PROBE_ACK and frame.type <= READ_VALUES)
    add_word(frame, tree, is_timed and "sent_at" or "offered")
  end
  if frame.is_sealed then return add_sealed(frame, tree) end
  local checksum, item = add(frame, tree, "checksum", 4)
  if frame.type >= DESCRIBE and frame.stop - frame.at ~= FULL_ROW_SIZE then error(MALFORMED) end
  if checksum:uint() == 0 then
    item:append_text(" (none)")
  elseif frame.stop <= frame.tvb:len() then
    local expected = checksum_of(frame.tvb:raw(frame.start, frame.stop - frame.start))
    if checksum:uint() ~= expected then item:add_proto_expert_info(BAD_CHECKSUM) end
  end
  BODIES[frame.type](frame, tree)
  peek(frame, frame.stop - 1, 1)
end

local function frame_at(tvb, at)
  if at + 8 > tvb:len() or tvb(at, 2):uint() ~= MAGIC then return nil end
  local version, kind, size = tvb(at + 2, 1):uint(), tvb(at + 3, 1):uint(), tvb(at + 6, 2):uint()
  local is_known = TYPES[kind] and (version == VERSION or kind == DESCRIBE)
  if is_known and size >= HEADER_SIZE and size <= LARGEST_FRAME and size % 4 == 0 then
    return { tvb = tvb, type = kind, start = at, at = at, stop = at + size }
  end
end

-- Returns its summary, and its item in the tree.
local function dissect_frame(frame, root)
  local size = math.min(frame.stop, frame.tvb:len()) - frame.at
  local tree = root:add(ask, frame.tvb(frame.at, size))
  local is_whole, thrown = pcall(add_frame, frame, tree)
  if type(thrown) == "string" then error(thrown, 0) end
  if frame.stop > frame.tvb:reported_len() then thrown = MALFORMED end
  if thrown then tree:add_proto_expert_info(thrown) end
  local summary = TYPES[frame.type] .. (frame.is_stamped and ", stamped" or "")
  if frame.is_sealed then summary = summary .. ", sealed" end
  if is_whole and frame.tuples then summary = summary .. ", tuples: " .. frame.tuples end
  return summary, tree:append_text(": " .. summary)
end

-- With segmentation offload, a captured datagram is a batch of frames, padded with zeros.
local function dissect(tvb, pinfo, root)
  local frame, summaries = frame_at(tvb, 0), {}
  if not frame then return false end
  pinfo.cols.protocol = "ASK"
  while frame do
    local summary, tree = dissect_frame(frame, root)
    summaries[#summaries + 1] = summary
    local at = frame.stop
    while at + 4 <= tvb:len() and tvb(at, 4):uint() == 0 do at = at + 4 end
    local following = frame_at(tvb, at)
    local padding = (following and at or tvb:len()) - frame.stop
    if padding > 0 then tree:add(fields.padding, tvb(frame.stop, padding)) end
    frame = following
  end
  pinfo.cols.info = summaries[1] .. (#summaries > 1 and (" (1 of %d)"):format(#summaries) or "")
  return true
end

function ask.dissector(tvb, pinfo, root)
  return dissect(tvb, pinfo, root) and tvb:len() or 0
end

ask:register_heuristic("udp", dissect)
DissectorTable.get("udp.port"):add_for_decode_as(ask)
