# Runs the tests, then publishes dist/. In the repository's settings, set the source of Pages to "GitHub Actions".
name: Pages

on:
  push:
    branches: [main]
  workflow_dispatch:

permissions:
  contents: read

concurrency:
  group: pages

jobs:
  build:
    runs-on: ubuntu-latest
    container:
      # The tests need Python 3.11 and Debian's chromium, chromium-driver and firefox-esr, which Ubuntu does not package.
      image: python:3.11-bookworm
      # Chromium needs more shared memory than Docker's default of 64 MB.
      options: --shm-size=2g
    env:
      # Firefox does not start as root if another user owns HOME.
      HOME: /root
    steps:
      - uses: actions/checkout@v7
      # The packaging tests run git in the checkout, which the runner's user owns.
      - run: git config --global --add safe.directory "$GITHUB_WORKSPACE"
      - uses: actions/setup-node@v7
        with:
          node-version: 22
      # scripts/setup installs Rust, wasm-opt, wasm-pack and mdbook with micromamba.
      - uses: mamba-org/setup-micromamba@v3
        with:
          init-shell: none
      - uses: actions/cache@v6
        with:
          path: |
            ~/.cache/stillpoint
            ~/.cargo/registry
          key: bookworm-${{ hashFiles('Cargo.lock', 'Cargo.toml', 'scripts/setup', 'tests/requirements.txt') }}
          restore-keys: bookworm-
      - run: scripts/test
      - run: scripts/build
      - uses: actions/upload-pages-artifact@v5
        with:
          path: dist

  deploy:
    needs: build
    runs-on: ubuntu-latest
    permissions:
      pages: write
      id-token: write
    environment:
      name: github-pages
      url: ${{ steps.deployment.outputs.page_url }}
    steps:
      - id: deployment
        uses: actions/deploy-pages@v5
