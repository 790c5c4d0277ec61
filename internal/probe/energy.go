package probe

import (
	"bytes"
	"path/filepath"
)

// energy adds up the RAPL counters of processor packages and their memory, which wrap every few minutes.
type energy struct {
	zones       []zone
	microjoules float64
}

type zone struct {
	path        string
	wraps, last float64
}

func findEnergy(sys string) *energy {
	var found energy
	dirs, _ := filepath.Glob(sys + "/class/powercap/intel-rapl:*")
	for _, dir := range dirs {
		// Other zones are parts of a package, or contain it.
		name := ReadText(dir + "/name")
		counted := bytes.HasPrefix(name, []byte("package")) || bytes.HasPrefix(name, []byte("dram"))
		wraps, _ := ReadText(dir + "/max_energy_range_uj").Number()
		if now, readable := ReadText(dir + "/energy_uj").Number(); counted && readable {
			found.zones = append(found.zones, zone{dir + "/energy_uj", wraps, now})
		}
	}
	return &found
}

func (e *energy) joules(files *Files) (joules float64, known bool) {
	for i := range e.zones {
		zone := &e.zones[i]
		now, readable := files.Read(zone.path).Number()
		if !readable {
			return 0, false
		}
		step := now - zone.last
		if step < 0 {
			step += zone.wraps
		}
		// A wrap lands near zero from near the top. A longer step is a reset, as after a suspend.
		if now >= zone.last || 0 < step && step < zone.wraps/2 {
			e.microjoules += step
		}
		zone.last = now
	}
	return e.microjoules / 1e6, len(e.zones) > 0
}
