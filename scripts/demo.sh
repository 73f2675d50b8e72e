#!/usr/bin/env bash
# Real processes all-reduce ResNet-50's gradient across four fabrics, and then run a few jobs.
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

cat <<'EOF'

Six jobs now share twelve hosts, and the panel is re-patched as they come and go. One is a GPT-2 XL
pipeline that swaps activations between its stages.

EOF
"$build/weft" run "$(dirname "$0")/../examples/demo.yaml" --hosts 12 --panel mems-3d \
    --policy gadget-sticky --engine live --shrink 100 --dilation 400
