name: policies

on:
  pull_request:
  push:
    branches: [main]

permissions:
  contents: read

env:
  # Name the release that your cluster runs.
  ENGINE: github.com/trimtab/trimtab/cmd/engine@latest

jobs:
  test:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-go@v5
        with: {go-version: stable}
      - run: go install "$ENGINE"
      - run: ./pipeline test || { cat build/tests.xml; exit 1; }

  # This job has the cluster's credentials, so it runs main's script and not the pull request's.
  snapshot:
    if: github.event_name == 'pull_request'
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v4
        with: {ref: main}
      - uses: actions/setup-go@v5
        with: {go-version: stable}
      - run: go install "$ENGINE"
      - run: printenv CONFIG >"$KUBECONFIG" && ./pipeline snapshot
        env:
          # Bind this account to the chart's review role.
          CONFIG: ${{ secrets.REVIEW_KUBECONFIG }}
          KUBECONFIG: ${{ runner.temp }}/kubeconfig
      - uses: actions/upload-artifact@v4
        with: {name: snapshot, path: build/snapshot.json, retention-days: 1}

  diff:
    needs: [test, snapshot]
    runs-on: ubuntu-latest
    permissions:
      contents: read
      pull-requests: write
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-go@v5
        with: {go-version: stable}
      - run: go install "$ENGINE"
      - uses: actions/download-artifact@v4
        with: {name: snapshot, path: build}
      - run: ./pipeline diff
      - run: gh pr comment "$PULL_REQUEST" --edit-last --create-if-none --body-file build/diff.md
        env:
          GH_TOKEN: ${{ github.token }}
          PULL_REQUEST: ${{ github.event.pull_request.number }}

  deliver:
    if: github.event_name == 'push'
    needs: test
    runs-on: ubuntu-latest
    # Keep DELIVER_KUBECONFIG in this environment, and allow only main to use it.
    environment: production
    concurrency: deliver
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-go@v5
        with: {go-version: stable}
      - run: go install "$ENGINE"
      - run: printenv CONFIG >"$KUBECONFIG" && ./pipeline deliver
        env:
          CONFIG: ${{ secrets.DELIVER_KUBECONFIG }}
          KUBECONFIG: ${{ runner.temp }}/kubeconfig
