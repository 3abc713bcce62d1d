#!/bin/bash
# up.sh DIR PORT: boots the guest, with SSH on 127.0.0.1:PORT and no other way in or out. Its disk changes are thrown away.
# Then: ssh -F DIR/ssh guest (root), or tester@guest. Settings: CPUS, MEMORY in MB. Needs qemu-system-x86.
set -eu
cd "$1"; port=$2
cat > ssh <<END
Host guest
HostName 127.0.0.1
Port $port
User root
IdentityFile "$PWD/user"
IdentitiesOnly yes
IdentityAgent none
HostKeyAlias guest
UserKnownHostsFile "$PWD/known_hosts"
BatchMode yes
ControlMaster auto
ControlPath "$PWD/%r.ssh"
ControlPersist yes
END
TMPDIR=$PWD qemu-system-x86_64 -accel tcg -smp "${CPUS:-2}" -m "${MEMORY:-3072}" -nodefaults -display none -no-reboot \
  -kernel kernel -append 'root=/dev/nvme0n1 rootwait rw console=ttyS0 quiet panic=-1 apparmor=0' -serial file:console.log \
  -drive file=disk,format=raw,if=none,id=disk,snapshot=on -device nvme,drive=disk,serial=disk \
  -netdev "user,id=net,restrict=on,hostfwd=tcp:127.0.0.1:$port-:22" -device virtio-net-pci,netdev=net,romfile= \
  -daemonize -pidfile qemu.pid
until ssh -F ssh -o ConnectTimeout=2 guest true </dev/null 2>/dev/null; do
  [ $SECONDS -lt 180 ] && [ -e qemu.pid ] || { echo "The guest did not come up: see $PWD/console.log" >&2; exit 1; }
  sleep .3
done
