package esp32

import "hyperdrone/rltools/layers"

func (e *emitter) standardize(layer layers.Standardize) {
	r := inputRange{mean: e.parameter("mean"), precision: e.parameter("precision")}
	for i, precision := range r.precision {
		if precision == 0 {
			r.precision[i] = 1 // only subtract
		}
	}
	r.meanName, r.precisionName = e.vector("mean"), e.constant("precision", "", r.precision)
	e.eachPosition(func(y, x string) { e.run("standardize", y, x, r.meanName, r.precisionName, len(r.mean)) })
	if limit := float32(layer.Clip); layer.Clip > 0 && finite(limit) {
		e.check("clip", e.out, e.out.size, literal(limit))
	}
	if id := e.node.Inputs[0].ID; id < len(e.graph.Inputs) {
		e.ranges[id] = r
	}
}
