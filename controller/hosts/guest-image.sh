#!/bin/bash
# Makes what guests boot from: DIR/guest-kernel, DIR/guest-modules and DIR/guest-initramfs.
# DIR/guest-kvm is there if KVM works.
# Usage: guest-image.sh DIR INIT, where INIT is the text of guest-init.sh.
set -euo pipefail
PATH=$PATH:/usr/sbin:/sbin
modules=(virtio_pci virtio_net virtio_console 9pnet_virtio 9p overlay qemu_fw_cfg crc32_generic
    rdma_rxe rdma_ucm)
cache=${XDG_CACHE_HOME:-$HOME/.cache}/weft
root=${WEFT_GUEST_KERNEL:-$cache/kernel}
work=

fail() {
    echo "weft: $*" >&2
    exit 1
}

# Unpacked and not installed, so that this machine's own boot stays as it is.
fetch_kernel() {
    local package

    package=$(apt-cache depends linux-image-amd64 | awk '/: linux-image-[0-9]/ { print $2; exit }')
    [[ -n $package ]] || return
    echo "weft: fetching $package into $root, once" >&2
    work=$(mktemp -d "$cache/fetch.XXXXXX")
    (cd "$work" && apt-get -qq download "$package" 2>/dev/null) &&
        dpkg-deb -x "$work"/*.deb "$work/root" || return
    [[ -e $work/root/lib ]] || ln -s usr/lib "$work/root/lib"
    depmod -b "$work/root" "${package#linux-image-}" && mv "$work/root" "$root" && rm -r "$work"
}

trap 'rm -rf "$work"' EXIT
for tool in busybox:busybox-static modprobe:kmod; do
    command -v "${tool%:*}" >/dev/null || fail "guests need ${tool%:*}: apt-get install ${tool#*:}"
done
! ldd "$(command -v busybox)" &>/dev/null ||
    fail "guests need a static busybox: apt-get install busybox-static"
mkdir -p "$cache"
exec 9>"$cache/lock"
flock 9
[[ -n ${WEFT_GUEST_KERNEL:-} || -d $root ]] || fetch_kernel ||
    fail "cannot fetch Debian's kernel: run 'apt-get update', or set WEFT_GUEST_KERNEL"

kernel=$(printf '%s\n' "$(realpath "$root")"/boot/vmlinuz-* | sort -V | tail -n 1)
[[ -r $kernel ]] || fail "cannot read a kernel at $root/boot/vmlinuz-VERSION"
version=${kernel##*/vmlinuz-}
work=$(mktemp -d)
mkdir "$work/modules"
cp "$(command -v busybox)" "$work/busybox"
printf '%s' "$2" >"$work/init"
chmod +x "$work/init"
modprobe -C /dev/null -d "$root" -S "$version" --show-depends -a "${modules[@]}" |
    sed -n 's/^insmod \(.*\.ko[.a-z]*\) *$/\1/p' | awk '!seen[$0]++' | while read -r module; do
    cp "$module" "$work/modules"
    echo "${module##*/}" >>"$work/modules/order"
done
(cd "$work" && find . | busybox cpio -o -H newc 2>/dev/null) >"$1/guest-initramfs"
ln -sfn "$kernel" "$1/guest-kernel"
ln -sfn "$(realpath "$root/lib/modules")" "$1/guest-modules"

# Inside another virtual machine, KVM may open and then never boot anything. A kernel with no root
# stops within a second or two. The verdict stands until this machine restarts.
rm -f "$1/guest-kvm"
[[ -w /dev/kvm ]] || exit 0
verdict=$cache/kvm-$(</proc/sys/kernel/random/boot_id)
if [[ ! -s $verdict ]]; then
    rm -f "$cache"/kvm-*
    if timeout 5 qemu-system-x86_64 -accel kvm -cpu host -m 256M -nodefaults -display none \
        -no-reboot -kernel "$kernel" -append panic=-1 </dev/null &>/dev/null; then
        echo works >"$verdict"
    else
        echo fails >"$verdict"
    fi
fi
[[ $(<"$verdict") != works ]] || touch "$1/guest-kvm"
