name: CI
on:
  push:
    branches: [main]
  pull_request:
permissions:
  contents: read
jobs:
  ci:
    runs-on: ubuntu-latest
    container: debian:12
    timeout-minutes: 90
    steps:
      - run: apt-get update && apt-get install -y git ca-certificates python3-pip
      - uses: actions/checkout@v4
      - run: git config --global --add safe.directory "$GITHUB_WORKSPACE"
      # The headers and libraries that the nccl back end and its double are built against. No GPU is needed.
      - run: >-
          pip install --break-system-packages
          nvidia-cuda-runtime-cu12 nvidia-cuda-nvcc-cu12 nvidia-nvtx-cu12 nvidia-nccl-cu12
      - run: .ci/run
