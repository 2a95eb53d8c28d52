package flight

import (
	"os"
	"strconv"
	"strings"
)

var knobs = map[string]float64{}

func init() {
	for _, kv := range strings.Fields(os.Getenv("KNOBS")) {
		k, v, _ := strings.Cut(kv, "=")
		knobs[k], _ = strconv.ParseFloat(v, 64)
	}
}

// K is for tuning, and goes once that is done.
func K(name string, d float64) float64 {
	if v, ok := knobs[name]; ok {
		return v
	}
	return d
}
