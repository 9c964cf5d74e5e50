# A workflow for GitHub Actions. Copy it to .github/workflows, and put in your own program.
name: backends
on: [push, pull_request]

permissions:
  contents: read

jobs:
  every-backend:
    runs-on: ubuntu-24.04
    timeout-minutes: 20
    steps:
      - uses: actions/checkout@v4
        with:
          submodules: true # libask's source is in third_party/libask.

      - name: Install libask, with XDP and DPDK
        working-directory: third_party/libask
        run: |
          scripts/install-packages clang libbpf-dev libdpdk-dev iproute2 nftables ethtool
          scripts/build build/release
          sudo cmake --install build/release
          sudo ldconfig

      - name: Build your program
        run: |
          cmake -S . -B build
          cmake --build build

      # Root may make racks. BMv2 joins in on a runner that has simple_switch and p4c-bm2-ss.
      - name: Run it on every backend
        run: >-
          sudo /usr/local/share/ask/ci/every-backend --require xdp --require dpdk
          -- build/your-program tests/input.txt
