# shellcheck shell=bash
# Sourced by the other scripts: where things are, and how to talk to the user.

source_dir=$(dirname "$(dirname "$(realpath "${BASH_SOURCE[0]}")")")
# shellcheck disable=SC2034 # Read by the scripts that source this file.
build_root=$(realpath -m "${BUILD_ROOT:-$source_dir/build}")

say() {
  printf '%s: %s\n' "${0##*/}" "$*" >&2
}

die() {
  say "$@"
  exit 1
}

# Prints the comment at the top of the running script.
show_help() {
  sed -n '2,/^[^#]/s/^# \?//p' "$0"
}

# Prints the first package of 'a|b|...' that apt can fetch, or else the last.
first_offered() {
  local names name
  IFS='|' read -ra names <<<"$1"
  for name in "${names[@]}"; do
    [[ $(apt-cache show "$name" 2>/dev/null) != Package:* ]] || break
  done
  echo "$name"
}

# Clang, with the runtimes of its sanitizers and of libFuzzer, and their symbolizer.
install_clang() {
  "$source_dir/scripts/install-packages" clang llvm
  # Older releases ship the runtimes with the compiler, and have no package of this name.
  compgen -G "$(clang -print-resource-dir)/lib/*/libclang_rt.fuzzer*.a" >/dev/null ||
    "$source_dir/scripts/install-packages" "libclang-rt-$(clang -dumpversion | cut -d. -f1)-dev"
}
