# A tag such as v1.2.3 drafts a release with a binary and a wheel for each system. Started by hand,
# it only builds them.
name: Release

on:
  push:
    tags: ["v*"]
  workflow_dispatch:

permissions:
  contents: read

defaults:
  run:
    shell: bash

jobs:
  build:
    strategy:
      matrix:
        include:
          - { runner: ubuntu-latest, target: x86_64-unknown-linux-gnu }
          - { runner: ubuntu-24.04-arm, target: aarch64-unknown-linux-gnu }
          - { runner: macos-latest, target: aarch64-apple-darwin }
          - { runner: macos-15-intel, target: x86_64-apple-darwin }
          - { runner: windows-latest, target: x86_64-pc-windows-msvc }
    runs-on: ${{ matrix.runner }}
    timeout-minutes: 60
    env:
      TARGET: ${{ matrix.target }}
      # So that the binary needs no Visual C++ runtime.
      CARGO_TARGET_X86_64_PC_WINDOWS_MSVC_RUSTFLAGS: -C target-feature=+crt-static
    steps:
      - uses: actions/checkout@v6
        with:
          persist-credentials: false
      - uses: actions/setup-python@v6
        with:
          python-version: "3.11"
      # The one abi3 wheel serves every later Python.
      - run: pipx run cibuildwheel==4.4.0 --output-dir wheels
        env:
          CIBW_BUILD: cp310-*
          CIBW_SKIP: "*-musllinux_*"
          CIBW_ARCHS: native
          CIBW_BEFORE_ALL_LINUX: curl -sSf https://sh.rustup.rs | sh -s -- -y --profile minimal
          CIBW_ENVIRONMENT_LINUX: PATH=$HOME/.cargo/bin:$PATH
          MACOSX_DEPLOYMENT_TARGET: "11.0"
      - name: Try the wheel
        run: |
          pip install --no-index wheels/*.whl
          mcp-guardrails-kit triage </dev/null
          python examples/python/desk.py </dev/null
      - name: Check that the tag is the program's version
        if: github.ref_type == 'tag'
        run: test "$(mcp-guardrails-kit --version)" = "mcp-guardrails-kit ${GITHUB_REF_NAME#v}"
      - name: Pack the wheel's binary
        run: |
          mkdir dist pack
          python -m zipfile --extract wheels/*.whl unpacked
          cp wheels/*.whl dist
          install unpacked/*.data/scripts/* pack
          cp LICENSE README.md pack
          cd pack
          if [[ $RUNNER_OS == Windows ]]; then
            python -m zipfile --create "../dist/mcp-guardrails-kit-$TARGET.zip" ./*
          else
            tar -czf "../dist/mcp-guardrails-kit-$TARGET.tar.gz" ./*
          fi
      - uses: actions/upload-artifact@v6
        with:
          name: ${{ matrix.target }}
          path: dist
          if-no-files-found: error

  draft:
    if: github.event_name == 'push'
    needs: build
    runs-on: ubuntu-latest
    permissions:
      contents: write
    steps:
      - uses: actions/download-artifact@v7
        with:
          path: dist
          merge-multiple: true
      - working-directory: dist
        env:
          GH_TOKEN: ${{ github.token }}
          GH_REPO: ${{ github.repository }}
        run: |
          sha256sum -- * >../SHA256SUMS
          gh release create "$GITHUB_REF_NAME" --draft --verify-tag --generate-notes ./* ../SHA256SUMS
