name: Release

on:
  push:
    tags: ["v*"]

permissions:
  contents: read

defaults:
  run:
    shell: bash

jobs:
  build:
    runs-on: ubuntu-24.04
    # Debian 12 sets the oldest glibc that the binaries run on, and gives the image its libraries.
    container: rust:1.95-bookworm
    timeout-minutes: 90
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - name: Check that the tag is the version
        run: |
          source deploy/common.sh
          [[ $GITHUB_REF_NAME == "v$version" ]] || fail "the tag is not the crate's version" "push the tag v$version"
          deploy/dist/notes
      - uses: mamba-org/setup-micromamba@v2
        with:
          environment-name: release
          create-args: --channel conda-forge kubernetes-helm=4.2.0 syft=1.44.0
      - name: Install the tools
        run: |
          echo "$MAMBA_ROOT_PREFIX/envs/release/bin" >> "$GITHUB_PATH"
          git config --global --add safe.directory "$GITHUB_WORKSPACE"
          dpkg --add-architecture arm64
          apt-get update
          apt-get install --yes --no-install-recommends ca-certificates jq gcc-aarch64-linux-gnu libc6-dev-arm64-cross \
            {libc6,libgcc-s1}:{amd64,arm64}
          rustup target add aarch64-unknown-linux-gnu
          rustup component add llvm-tools
      - run: SOURCE_URL=$GITHUB_SERVER_URL/$GITHUB_REPOSITORY deploy/release "ghcr.io/${GITHUB_REPOSITORY,,}"
      - uses: actions/upload-artifact@v4
        with:
          name: dist
          path: target/dist
          if-no-files-found: error

  verify:
    needs: build
    runs-on: ubuntu-24.04
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - uses: actions/download-artifact@v4
        with:
          name: dist
          path: target/dist
      - uses: mamba-org/setup-micromamba@v2
        with:
          environment-name: release
          create-args: --channel conda-forge kubernetes-helm=4.2.0
      - name: Install the tools
        run: |
          echo "$MAMBA_ROOT_PREFIX/envs/release/bin" >> "$GITHUB_PATH"
          sudo apt-get update
          sudo apt-get install --yes --no-install-recommends docker-registry qemu-user-static skopeo
          rustup toolchain install 1.95 --profile minimal
          rustup default 1.95
      - run: deploy/verify-release

  # Only this job may write, and it compiles nothing.
  publish:
    needs: verify
    runs-on: ubuntu-24.04
    timeout-minutes: 20
    permissions:
      contents: write
      packages: write
      id-token: write
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - uses: actions/download-artifact@v4
        with:
          name: dist
          path: target/dist
      - uses: mamba-org/setup-micromamba@v2
        with:
          environment-name: release
          create-args: --channel conda-forge kubernetes-helm=4.2.0 cosign=3.0.4
      - run: echo "$MAMBA_ROOT_PREFIX/envs/release/bin" >> "$GITHUB_PATH"
      - name: Push and sign the image and the chart
        env:
          GH_TOKEN: ${{ github.token }}
        run: |
          # skopeo and helm read Docker's file of logins, as cosign does.
          cosign login ghcr.io --username "$GITHUB_ACTOR" --password-stdin <<< "$GH_TOKEN"
          deploy/dist/push "ghcr.io/${GITHUB_REPOSITORY,,}" | tee pushed
          xargs cosign sign --yes < pushed
      - name: Sign the checksums, and make the GitHub release
        env:
          GH_TOKEN: ${{ github.token }}
        run: |
          cosign sign-blob --yes --bundle target/dist/SHA256SUMS.sigstore.json target/dist/SHA256SUMS
          deploy/dist/notes > notes.md
          gh release create "$GITHUB_REF_NAME" --verify-tag --notes-file notes.md target/dist/*
