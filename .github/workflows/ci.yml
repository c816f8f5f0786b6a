name: CI

on:
  push:
    branches: ["**"]
  pull_request:
  # The release workflow checks a tag before it publishes.
  workflow_call:

permissions:
  contents: read

jobs:
  check:
    runs-on: ubuntu-24.04
    # A new runner has no caches, so it first builds etcd and csi-provisioner.
    timeout-minutes: 90
    container:
      # .ci/run needs Debian 12 and root.
      image: golang:1.26-bookworm
      # make node-test runs a kubelet in namespaces of its own. The tests that kill processes need an init that reaps them.
      options: --privileged --init
    steps:
      - uses: actions/checkout@08c6903cd8c0fde910a37f88322edcfb5dd907a8 # v5.0.0
        with:
          # make node-test upgrades from an earlier commit.
          fetch-depth: 0
          persist-credentials: false
      - name: Let root use the runner's checkout
        run: git config --global --add safe.directory "$GITHUB_WORKSPACE"
      - uses: mamba-org/setup-micromamba@v2
        with:
          init-shell: none
      - run: .ci/run
