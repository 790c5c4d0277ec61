package libvirt

import (
	"io/fs"
	"strings"
)

// storageDuty says what storage the machine whose root this is serves to others, if any.
func storageDuty(root fs.FS) string {
	if exports, _ := fs.ReadFile(root, "var/lib/nfs/etab"); strings.TrimSpace(string(exports)) != "" {
		return "serves NFS"
	}
	for _, service := range []struct{ name, pattern string }{
		{"Ceph storage", "var/lib/ceph/osd/*"},
		{"Ceph storage", "var/lib/ceph/mon/*"},
		{"Ceph storage", "var/lib/ceph/*/osd.*"},
		{"Ceph storage", "var/lib/ceph/*/mon.*"},
		{"GlusterFS", "var/lib/glusterd/vols/*"},
		{"iSCSI", "sys/kernel/config/target/iscsi/*/tpgt_*"},
	} {
		if found, _ := fs.Glob(root, service.pattern); found != nil {
			return "serves " + service.name
		}
	}
	return ""
}
