#!/busybox sh
# A guest's first process. It makes a root from the machine's own files, and starts the agent.
# shellcheck shell=dash
set -e
/busybox mkdir -p /bin /dev /proc /sys /new
/busybox --install -s /bin
mount -t devtmpfs dev /dev
mount -t proc proc /proc
mount -t sysfs sys /sys
while read -r module; do
    insmod "/modules/$module"
done </modules/order

setting() {
    cat "/sys/firmware/qemu_fw_cfg/by_name/opt/weft/$1/raw" 2>/dev/null
}

attach() {
    mkdir -p "$2"
    mount -t 9p -o "trans=virtio,version=9p2000.L,msize=512000,noxattr,$3" "$1" "$2"
}

# What the guest writes stays in its memory.
overlay() {
    mkdir -p "/$1/changes" "/$1/work"
    mount -t overlay -o "lowerdir=/$1/files,upperdir=/$1/changes,workdir=/$1/work" "$1" "$2"
}

attach root /root/files ro,cache=mmap
overlay root /new
# Installed programs seldom change, and start much sooner from a cache.
attach usr /usr/files ro,cache=loose
overlay usr /new/usr
if share=$(setting share); then
    attach share "/new$share" cache=mmap
fi

dir=$(setting dir)
agent=$(setting agent)
rm -f /new/etc/hosts
cp "/new$dir/etc-hosts" /new/etc/hosts
mkdir -p /new/lib/modules
mount -o bind "/new$(readlink "/new$dir/guest-modules")" /new/lib/modules
hostname "$(setting name)"
for interface in /sys/class/net/eth*; do
    ip link set "${interface##*/}" name "weft$((0x$(cut -d : -f 6 "$interface/address")))"
done
mkdir /dev/pts /dev/shm /dev/hugepages
mount -t devpts pts /dev/pts
mount -t tmpfs shm /dev/shm
mount -t hugetlbfs huge /dev/hugepages
ln -s /proc/self/fd /dev/fd
ln -s fd/0 /dev/stdin
ln -s fd/1 /dev/stdout
ln -s fd/2 /dev/stderr
for folder in dev proc sys; do
    mount -o move "/$folder" "/new/$folder"
done
exec chroot /new "$agent" serve </new/dev/null
