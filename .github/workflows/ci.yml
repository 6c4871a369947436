name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  lint:
    runs-on: ubuntu-24.04
    # Formatters differ between versions; the project's are Debian 12's.
    container: debian:12
    timeout-minutes: 20
    steps:
      - run: apt-get update && apt-get install -y --no-install-recommends ca-certificates git make
      - uses: actions/checkout@v4
      - run: make lint

  test:
    runs-on: ubuntu-24.04
    timeout-minutes: 20
    strategy:
      fail-fast: false
      matrix:
        postgresql: [15, 16, 17, 18]
    steps:
      - uses: actions/checkout@v4
      - uses: mamba-org/setup-micromamba@v2
        with:
          environment-name: postgresql
          create-args: -c conda-forge postgresql=${{ matrix.postgresql }}
      - run: make test PG_CONFIG="$MAMBA_ROOT_PREFIX/envs/postgresql/bin/pg_config"
      - if: failure()
        uses: actions/upload-artifact@v4
        with:
          name: results-${{ matrix.postgresql }}
          path: test/out
