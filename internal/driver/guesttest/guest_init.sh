#!/bin/sh
# The whole of the test guest's user space.
export PATH=/bin
mount -t proc proc /proc
mount -t sysfs sysfs /sys
mount -t devtmpfs devtmpfs /dev
mount -t cgroup2 cgroup2 /sys/fs/cgroup
for module in /modules/*; do insmod "$module"; done
ip link set lo up

if [ -x /test ]; then
	xargs -0 env SNUG_TEST_IN_GUEST=1 /test </arguments
	echo "exit status $?"
	poweroff -f
fi

button=$(grep -l "Power Button" /sys/class/input/event*/device/name | cut -d / -f 5)
(dd if="/dev/input/$button" of=/dev/null bs=24 count=1 2>/dev/null && echo "power button" && poweroff -f) &

# Stand in for cloud-init: show the seed's meta-data, and run its script.
if mount -t iso9660 -o ro "$(findfs LABEL=cidata)" /seed; then
	cat /seed/meta-data
	echo
	grep -q '^#!' /seed/user-data && sh /seed/user-data &
fi

tick=0
while :; do
	tick=$((tick + 1))
	echo "tick $tick" | dd of=/dev/vda conv=sync,fsync 2>/dev/null
	echo "tick $tick"
	sleep 1
done
