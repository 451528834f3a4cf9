# Publishes the image, the chart and the binaries for a tag such as v0.2.0.
# It is checked with actionlint, and has not run yet.
name: release

on:
  push:
    tags: ["v*"]

permissions:
  contents: read

env:
  RUSTUP_TOOLCHAIN: "1.95"

jobs:
  test:
    runs-on: ubuntu-24.04
    steps:
      - uses: actions/checkout@v5
      - name: Check that the tag is the version of the crate and the chart
        run: |
          version=${GITHUB_REF_NAME#v}
          grep -Fx "version = \"$version\"" Cargo.toml
          grep -Fx "version: $version" charts/ca-priority-helper/Chart.yaml
          grep -Fx "appVersion: $version" charts/ca-priority-helper/Chart.yaml
      - uses: mamba-org/setup-micromamba@v2
      - run: rustup toolchain install "$RUSTUP_TOOLCHAIN" --profile default
      - run: make test

  e2e:
    runs-on: ubuntu-24.04
    steps:
      - uses: actions/checkout@v5
        with:
          # The test of an upgrade builds the last release.
          fetch-depth: 0
      - uses: mamba-org/setup-micromamba@v2
      - run: rustup toolchain install "$RUSTUP_TOOLCHAIN" --profile minimal
      - run: make e2e

  binaries:
    needs: [test, e2e]
    strategy:
      matrix:
        # An older Ubuntu, so that the binaries run with an older glibc too.
        include:
          - {runner: ubuntu-22.04, platform: linux-amd64}
          - {runner: ubuntu-22.04-arm, platform: linux-arm64}
    runs-on: ${{ matrix.runner }}
    steps:
      - uses: actions/checkout@v5
      - run: rustup toolchain install "$RUSTUP_TOOLCHAIN" --profile minimal
      - run: cargo build --release --locked
      - run: tar -czf "ca-priority-helper-$GITHUB_REF_NAME-$PLATFORM.tar.gz" LICENSE -C target/release ca-priority-helper
        env:
          PLATFORM: ${{ matrix.platform }}
      - uses: actions/upload-artifact@v4
        with:
          name: binary-${{ matrix.platform }}
          path: "*.tar.gz"

  publish:
    needs: binaries
    runs-on: ubuntu-24.04
    permissions:
      contents: write
      packages: write
    env:
      GH_TOKEN: ${{ github.token }}
      REGISTRY: ghcr.io
    steps:
      - uses: actions/checkout@v5
      - uses: actions/download-artifact@v5
        with:
          pattern: binary-*
          merge-multiple: true
          path: dist
      - uses: docker/setup-buildx-action@v3
      - uses: azure/setup-helm@v4
      - name: Push the image and the chart
        run: |
          image=$REGISTRY/${GITHUB_REPOSITORY,,}
          docker login "$REGISTRY" -u "$GITHUB_ACTOR" --password-stdin <<<"$GH_TOKEN"
          helm registry login "$REGISTRY" -u "$GITHUB_ACTOR" --password-stdin <<<"$GH_TOKEN"
          docker buildx build --platform linux/amd64,linux/arm64 --push -t "$image:${GITHUB_REF_NAME#v}" .
          sed -i -e '/No image is published/d' -e "s|^  repository: .*|  repository: $image|" charts/ca-priority-helper/values.yaml
          helm package charts/ca-priority-helper --destination dist
          helm push dist/*.tgz "oci://$REGISTRY/${GITHUB_REPOSITORY_OWNER,,}/charts"
      - name: Make the release
        working-directory: dist
        run: |
          sha256sum -- *.tar.gz *.tgz >SHA256SUMS
          gh release create "$GITHUB_REF_NAME" --verify-tag --generate-notes ./*
