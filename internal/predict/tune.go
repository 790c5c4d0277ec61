package predict

// Tuning overrides constants.
var Tuning = map[string]float64{}

// T returns a constant.
func T(name string, value float64) float64 {
	if v, ok := Tuning[name]; ok {
		return v
	}
	return value
}
