#!/usr/bin/env bash
# soft_roce.sh BUILD: tests the RoCE plugin on Soft-RoCE, in a QEMU guest that sees this machine's
# files. Needs no KVM, and no RDMA here. On Debian, it needs the packages
#   qemu-system-x86 ibverbs-providers libibverbs-dev iproute2 kmod cpio
set -euo pipefail
source=$(realpath "$(dirname "$0")/../..")
build=$(realpath "$1")

c++ -std=c++20 -fsyntax-only -I"$source/plugins" "$source/tests/net/verbs_layout.cpp"

mkdir -p "$build/guest"
cd "$build/guest"

make_guest() {
  local kernel version
  kernel=$(apt-cache depends linux-image-amd64 | awk '/Depends: linux-image/ { print $2; exit }')
  rm -rf unpacked initrd ./*.deb
  apt-get download -qq -o APT::Sandbox::User=root "$kernel" busybox-static
  mkdir -p unpacked initrd
  dpkg-deb -x busybox-static_*.deb unpacked
  dpkg-deb -x linux-image-*.deb unpacked
  version=$(ls unpacked/lib/modules)
  depmod -b unpacked "$version"
  # rdma_rxe needs crc32_generic, but does not say so.
  modprobe -d "$PWD/unpacked" -S "$version" --show-depends -a \
    virtio_pci 9pnet_virtio 9p dummy veth sch_ingress cls_u32 act_gact crc32_generic rdma_rxe ib_uverbs |
    awk '$1 == "insmod" && !seen[$2]++ { print $2 }' | while read -r module; do
    cp "$module" initrd
    basename "$module"
  done >initrd/modules
  cp unpacked/bin/busybox initrd
  cp "unpacked/boot/vmlinuz-$version" vmlinuz
  rm -rf unpacked ./*.deb
}
[ vmlinuz -nt "$source/tests/net/soft_roce.sh" ] || make_guest

cat >initrd/init <<'END'
#!/busybox sh
/busybox mkdir /bin /proc /host
/busybox mount -t proc proc /proc
/busybox --install -s /bin
for module in $(cat /modules); do insmod "/$module"; done
options=trans=virtio,version=9p2000.L,msize=512000
mount -t 9p -o $options,ro,cache=loose host /host
mount -t proc proc /host/proc
mount -t sysfs sysfs /host/sys
mount -t devtmpfs dev /host/dev
mkdir -p /host/dev/shm
mount -t tmpfs run /host/run
mkdir /host/run/out
mount -t 9p -o $options out /host/run/out
chroot /host /bin/bash -e /run/out/job
echo $? >/host/run/out/status
poweroff -f
END
chmod +x initrd/init
(cd initrd && find . | cpio --quiet -o -H newc) >initrd.cpio

rm -rf out
mkdir out
cat >out/job <<END
export PATH=/usr/sbin:/usr/bin:/sbin:/bin
ulimit -l unlimited
ip link set lo up
ip link add d0 type dummy
ip link set d0 mtu 9000 up
ip address add 192.0.2.1/24 dev d0
rdma link add rxe0 type rxe netdev d0
cd ${build@Q}
src/net/sparsel-conformance src/net/sparsel_plugins/libsparsel_roce.so 192.0.2.1
SPARSEL_NET_PROTOCOL=roce SPARSEL_NET_IFNAME=d0 SPARSEL_TEST_CALLS=100 tests/net/net_tests \
  --gtest_brief=1 --gtest_color=no \
  --gtest_filter='Collectives.Survive*:Messages.*Order:Messages.*Collectives:KilledPeer.IsNamedByRanks*'

# Two devices on a cable, which drops RoCE packets unless their traffic class is 104.
ip link add v1 type veth peer name v2
for end in 1 2; do
  echo 1 >/proc/sys/net/ipv4/conf/v\$end/accept_local
  ip link set v\$end up
  ip address add 198.51.100.\$end/24 dev v\$end
  rdma link add rxe\$end type rxe netdev v\$end
  tc qdisc add dev v\$end ingress
  filter="tc filter add dev v\$end ingress protocol ip"
  \$filter priority 1 u32 match ip dsfield 104 0xfc action pass
  \$filter priority 2 u32 match ip protocol 17 0xff match ip dport 4791 0xffff action drop
done
leads_to() {
  env SPARSEL_TEST_ROUTE=\$1 SPARSEL_NET_PROTOCOL=roce,tcp SPARSEL_TEST_NETWORK=198.51.100. \
    "\${@:2}" tests/net/net_tests --gtest_brief=1 --gtest_color=no --gtest_filter='Fabric.*'
}
leads_to tcp
leads_to roce SPARSEL_IB_TC=104 SPARSEL_IB_SL=3 SPARSEL_IB_TIMEOUT=18 SPARSEL_IB_RETRY_CNT=5
leads_to roce SPARSEL_IB_TC=104 SPARSEL_IB_GID_INDEX=1
SPARSEL_IB_GID_INDEX=9 src/net/sparsel-conformance src/net/sparsel_plugins/libsparsel_roce.so \
  192.0.2.1 2>&1 | grep 'SPARSEL_IB_GID_INDEX is 9, but the port'
END

timeout 600 qemu-system-x86_64 -accel tcg,thread=multi -cpu max -smp 2 -m 1024 \
  -nic none -display none -monitor none -serial stdio -no-reboot \
  -kernel vmlinuz -initrd initrd.cpio -append "console=ttyS0 quiet panic=-1 mitigations=off" \
  -virtfs local,path=/,mount_tag=host,security_model=none,readonly=on,multidevs=remap \
  -virtfs local,path=out,mount_tag=out,security_model=none </dev/null
exit "$(cat out/status)"
