std = "min"
max_line_length = 100
read_globals = {
  "DissectorTable", "Int64", "Pref", "Proto", "ProtoExpert", "ProtoField", "UInt64", "base", "expert",
}
