#!/usr/bin/env bash
# Real processes all-reduce ResNet-50's gradient across four fabrics, on one re-patched daemon.
set -euo pipefail

build=${1:-build}
resnet50_gradient_bytes=102228128

cat <<'EOF'
Twelve ranks all-reduce ResNet-50's gradient, and then 4 KiB, on:
  ring:12              a ring, with two 25G ports a host
  ring:12@degree=4     the same ring with four ports
  topoopt:12           TopoOpt's testbed: those four ports, wired better
  switch:12@rate=100G  its baseline: one 100G port on a packet switch

EOF
"$build/weft" bench ring:12 ring:12@degree=4 topoopt:12 switch:12@rate=100G --rate 25G \
    --algo ring,multiring,tree --size "$resnet50_gradient_bytes" --size 4K --warmup 1 --iters 3
