name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

concurrency:
  group: ci-${{ github.ref }}
  cancel-in-progress: ${{ github.event_name == 'pull_request' }}

jobs:
  ci:
    runs-on: ubuntu-24.04
    # .ci/apt-packages.txt names this release's packages.
    container:
      image: debian:12
      options: --init --privileged # For the tests' network namespaces, and the sanitizers' fixed addresses.
    timeout-minutes: 90
    steps:
      - name: Install git and nvcc
        run: |
          apt-get update -qq
          apt-get install -qq --no-install-recommends ca-certificates git python3-pip
          pip install --quiet --target /opt/cuda 'cuda-toolkit[cccl,crt,cudart,nvcc,nvtx,nvvm]==13.0.*'
          echo /opt/cuda/nvidia/cu13/bin >>"$GITHUB_PATH"
          git config --global --add safe.directory "$GITHUB_WORKSPACE"
      - uses: actions/checkout@v4
        with:
          fetch-depth: 0 # tests/released takes the released headers from history.
          persist-credentials: false
      - run: .ci/run
