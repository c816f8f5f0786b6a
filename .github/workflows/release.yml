name: Release

on:
  push:
    # The tag's name becomes VERSION in make's shell lines, so no other characters may pass.
    tags:
      - v[0-9]+.[0-9]+.[0-9]+
      - v[0-9]+.[0-9]+.[0-9]+-rc.[0-9]+

permissions: {}

jobs:
  check:
    uses: ./.github/workflows/ci.yml
    permissions:
      contents: read

  publish:
    needs: check
    runs-on: ubuntu-24.04
    timeout-minutes: 60
    permissions:
      contents: write # the release page
      packages: write # the image and the chart
    env:
      VERSION: ${{ github.ref_name }}
    steps:
      - uses: actions/checkout@08c6903cd8c0fde910a37f88322edcfb5dd907a8 # v5.0.0
        with:
          persist-credentials: false
      - uses: actions/setup-go@44694675825211faa026b3c33043df3e48a5fa00 # v6.0.0
        with:
          go-version: "1.26"
          check-latest: true
          # What is published must not depend on what another run left in a cache.
          cache: false
      - run: make dist
      - name: Log in to the registry
        env:
          TOKEN: ${{ github.token }}
        run: printenv TOKEN | docker login ghcr.io --username "$GITHUB_REPOSITORY_OWNER" --password-stdin
      - name: Publish the image and the chart
        # A registry allows only lower case in a name.
        run: make publish REGISTRY="ghcr.io/${GITHUB_REPOSITORY_OWNER,,}"
      - name: Publish the binaries, the modules and their checksums
        env:
          GH_TOKEN: ${{ github.token }}
          PRERELEASE: ${{ contains(github.ref_name, '-rc.') }}
        run: gh release create "$VERSION" dist/* --verify-tag --prerelease="$PRERELEASE" --notes "CHANGELOG.md lists the changes and the upgrade steps."
