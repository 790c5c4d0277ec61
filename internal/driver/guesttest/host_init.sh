#!/bin/sh
# Process 1 of a test host. Arguments: directory, name, address, cgroup controllers.
# These settings turn libvirt's confinement off, and are for tests only.
set -e
hostname "$2"
cd "$1"
rm -rf run
mkdir -p etc run lib log cache
[ -f uuid ] || cat /proc/sys/kernel/random/uuid >uuid

cat >etc/libvirtd.conf <<END
host_uuid = "$(cat uuid)"
auth_unix_rw = "none"
auth_unix_ro = "none"
unix_sock_rw_perms = "0700"
unix_sock_ro_perms = "0700"
END
cat >etc/qemu.conf <<END
user = "root"
group = "root"
security_driver = "none"
dynamic_ownership = 0
remember_owner = 0
namespaces = []
stdio_handler = "file"
migration_address = "$3"
migration_host = "$3"
END
echo 'security_driver = "none"' >etc/lxc.conf

mount --bind etc /etc/libvirt
mount --bind run /run
for part in lib log cache; do mount --bind "$part" "/var/$part/libvirt"; done
mount -t tmpfs tmpfs /sys/fs/cgroup
for controller in $4; do
	mkdir "/sys/fs/cgroup/$controller"
	mount -t cgroup -o "$controller" cgroup "/sys/fs/cgroup/$controller"
done
libvirtd &
wait
