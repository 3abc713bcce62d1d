#!/bin/bash
# build.sh DIR: makes a Debian guest in DIR, a folder of its own: kernel, disk, SSH keys.
# Packages come from this machine's apt sources and are only unpacked, so no root is needed and no install script runs.
# Needs Debian 12 with current apt lists, fakeroot, e2fsprogs and openssh-client.
set -euo pipefail
[ -n "${FAKEROOTKEY:-}" ] || exec fakeroot "$0" "$@"
here=$(dirname "$(realpath "$0")"); mkdir -p "$1"; cd "$1"; chmod 700 .; umask 022; PATH=$PATH:/usr/sbin
rm -rf root image apt host host.pub user user.pub; mkdir -p apt/archives/partial root/usr/{bin,sbin,lib,lib64}
apt-get -qq --download-only --no-install-recommends -o Dir::State::status=/dev/null -o Dir::Cache="$PWD/apt" \
  -o Debug::NoLocking=1 -o APT::Sandbox::User=root install '?essential' usr-is-merged mawk \
  systemd-sysv libpam-systemd dbus-user-session openssh-server kmod iproute2 procps busybox-static \
  docker.io containernetworking-plugins supervisor perl nodejs ruby-sidekiq celery python3-celery python3-redis tini
kernel=$(apt-cache depends linux-image-cloud-amd64 | awk '/Depends:/ {print $2; exit}')
(cd apt/archives; apt-get -qq -o APT::Sandbox::User=root download "$kernel")
ln -s usr/{bin,sbin,lib,lib64} root/
for deb in apt/archives/*.deb; do
  dpkg-deb --fsys-tarfile "$deb" | tar -x -C root --keep-directory-symlink --exclude=./usr/share/{doc,man,locale,info}
done
mv root/boot/vmlinuz-* kernel
for key in host user; do ssh-keygen -q -t ed25519 -N '' -C '' -f $key; done
echo "guest $(cat host.pub)" > known_hosts

# What the install scripts would have done.
cd root; lib=usr/lib/x86_64-linux-gnu
LD_PRELOAD= $lib/ld-linux-x86-64.so.2 --library-path $lib --argv0 depmod bin/kmod -b . "${kernel#linux-image-}"
cp usr/share/base-passwd/group.master etc/group; cp usr/share/base-passwd/passwd.master etc/passwd
printf '%s\n' 'u sshd - - /run/sshd' 'u tester 1000 - /home/tester /bin/bash' 'g docker' > usr/lib/sysusers.d/rig.conf
printf '%s\n' 'd /home/tester 700 tester tester' > usr/lib/tmpfiles.d/rig.conf
for part in auth account password session{,-noninteractive}; do echo "${part%-*} required pam_unix.so" > etc/pam.d/common-$part; done
echo 'session optional pam_systemd.so' >> etc/pam.d/common-session
ln -s mawk usr/bin/awk; ln -s iptables-nft usr/sbin/iptables; rmdir var/run; ln -s /run var/run; mkdir -p var/log/journal; touch etc/default/locale etc/environment etc/resolv.conf
LD_PRELOAD= /usr/bin/python3 -m compileall -qq -j 0 -s . -p / ./usr/lib/python3 ./usr/lib/python3.11 || true
echo guest > etc/hostname; echo '127.0.0.1 localhost guest' > etc/hosts; od -An -N16 -tx1 /dev/urandom | tr -d ' ' > etc/machine-id

# Network and SSH: root and tester share one key.
cp ../host etc/ssh/host; cp ../user.pub etc/ssh/user.pub
printf '%s\n' 'HostKey /etc/ssh/host' 'AuthorizedKeysFile /etc/ssh/user.pub' 'AuthenticationMethods publickey' 'UsePAM yes' \
  'MaxSessions 100' 'GatewayPorts clientspecified' > etc/ssh/sshd_config
units=etc/systemd/system; mkdir -p $units/{multi-user.target.wants,ssh.service.d}
ln -s /lib/systemd/system/ssh.service $units/multi-user.target.wants/
for unit in getty.target ldconfig.service systemd-firstboot.service timers.target; do ln -s /dev/null $units/$unit; done
cat > $units/ssh.service.d/network.conf <<END
[Unit]
After=systemd-user-sessions.service systemd-logind.service
[Service]
ExecStartPre=sh -c 'modprobe -a virtio_pci virtio_net && ip address replace 10.0.2.15/24 dev eth0 && ip link set eth0 up'
END

mkdir -p etc/cni/net.d etc/containerd
echo '{"cniVersion":"0.4.0","name":"pods","plugins":[{"type":"ptp","ipam":{"type":"host-local","subnet":"192.0.2.0/24","routes":[{"dst":"0.0.0.0/0"}]}}]}' > etc/cni/net.d/pods.conflist
printf '%s\n' 'version = 2' '[plugins."io.containerd.grpc.v1.cri"]' 'sandbox_image = "local/worker:1"' 'cni.bin_dir = "/usr/lib/cni"' > etc/containerd/config.toml

# The worker, and the image local/worker:1 that holds it. The image's own command makes it a pause image too.
# With the guest's /usr mounted in it, the image also runs Perl, Ruby, Python and Node.
install "$here/worker.sh" usr/bin/worker
mkdir -p ../image/fs/bin; cd ../image; cp ../root/bin/{busybox,worker} fs/bin/; ln -s usr/{lib,lib64} fs/; mkdir -m 1777 fs/tmp
for name in $(LD_PRELOAD= fs/bin/busybox --list | grep -vx busybox); do ln -s busybox "fs/bin/$name"; done
tar -C fs -cf layer.tar .
echo '{"architecture":"amd64","os":"linux","config":{"Env":["PATH=/bin:/usr/bin"],"Cmd":["sh","-c","trap exit TERM; sleep 86400 & wait"]},
"rootfs":{"type":"layers","diff_ids":["sha256:'"$(sha256sum < layer.tar | cut -d' ' -f1)"'"]}}' > config.json
echo '[{"Config":"config.json","RepoTags":["local/worker:1"],"Layers":["layer.tar"]}]' > manifest.json
tar -cf ../root/worker.tar manifest.json config.json layer.tar; cd ..

rm -f disk; mke2fs -q -t ext4 -d root disk 3G >/dev/null; rm -rf root image apt
