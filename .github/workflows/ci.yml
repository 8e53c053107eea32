name: CI
on:
  push:
    branches: [main]
  pull_request:
permissions:
  contents: read
jobs:
  test:
    runs-on: ubuntu-24.04
    timeout-minutes: 90
    # The tests use Debian's runtimes and kernels, and make namespaces and cgroups.
    container:
      image: rust:1-bookworm
      options: --privileged --init
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - run: git config --global --add safe.directory "$PWD"
      - run: rustup component add clippy rustfmt
      - run: .ci/run
      - run: scripts/build-deb
      - uses: actions/upload-artifact@v4
        with:
          name: deb
          path: target/debian/*.deb
