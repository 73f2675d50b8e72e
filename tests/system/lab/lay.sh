#!/bin/bash
# The lab's hook: lays a veth pair for each line of the patch list.
set -eu

for n in 0 1 2; do
    for port in 0 1; do
        ip -n "n$n" link delete "eth$port" 2>/dev/null || true
    done
done

# Arguments: the host and port of this end, and of the far one.
set_up() {
    ip -n "n$1" link set "eth$2" mtu "$WEFT_MTU" up
    ip -n "n$1" address add "10.1.$1.$2" peer "10.1.$3.$4" dev "eth$2"
}

while read -r from _ to _; do
    IFS=. read -r a p <<<"${from#h}"
    IFS=. read -r b q <<<"${to#h}"
    ip link add "eth$p" netns "n$a" type veth peer "eth$q" netns "n$b"
    set_up "$a" "$p" "$b" "$q"
    set_up "$b" "$q" "$a" "$p"
done
