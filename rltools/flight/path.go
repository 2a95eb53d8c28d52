package flight

import (
	"math"

	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/interp"

	"hyperdrone/rltools/flight/internal/sim"
)

// Up to farthest metres from the origin, float32 resolves a tenth of a millimetre.
const farthest, fastest = 1000, 30

// path is the target at each step.
type path []sim.Fix

// newPath samples a spline through rows of a time and a position. No rows give no path.
func newPath(rows [][4]float64) (path, error) {
	if rows == nil {
		return nil, nil
	}
	if len(rows) < 2 {
		return nil, badOption("path: expected at least 2 rows of t, x, y and z, got %d", len(rows))
	}
	var columns [4][]float64
	for i, row := range rows {
		row[0] -= rows[0][0]
		switch {
		case !(floats.Norm(row[1:], 2) <= farthest):
			return nil, badOption("path: row %d: expected a position within %d m of the origin, got %v", i, farthest, row[1:])
		case !(row[0] <= longestFlight):
			return nil, badOption("path: row %d: expected a time in seconds, at most %d after the first, got %v", i, longestFlight, rows[i][0])
		case i > 0 && row[0] <= columns[0][i-1]:
			return nil, badOption("path: row %d: the times must rise, but %v follows %v", i, rows[i][0], rows[i-1][0])
		case i > 0 && floats.Distance(row[1:], rows[i-1][1:], 2) > fastest*(row[0]-columns[0][i-1]):
			return nil, badOption("path: row %d: reaching it takes over %d m/s; expected seconds and metres", i, fastest)
		}
		for j, x := range row {
			columns[j] = append(columns[j], x)
		}
	}
	end := columns[0][len(rows)-1]
	p := make(path, int(math.Ceil(end*Rate))+1)
	for axis := range 3 {
		// Other splines overshoot by metres if the rows are unevenly spaced. This one stays between
		// neighbouring rows.
		var spline interp.FritschButland
		if err := spline.Fit(columns[0], columns[1+axis]); err != nil {
			return nil, badOption("path: %v", err)
		}
		for step := range p {
			t := float64(step) * dt
			if p[step].Position[axis] = spline.Predict(t); step < len(p)-1 {
				p[step].Velocity[axis] = spline.PredictDerivative(t)
			}
		}
	}
	return p, nil
}

func (p path) at(step int) sim.Fix { return p[min(step, len(p)-1)] }

// swing returns the oscillator and the first target for the motion size·sin(pace·t + phase) on each axis.
func swing(size, pace, phase [3]float64) (s sim.Swing, start sim.Fix) {
	for i, w := range pace {
		sin, cos := math.Sincos(w * dt)
		if s.Cos[i], s.SinOver[i], s.SinTimes[i] = cos, dt, w*sin; w != 0 {
			s.SinOver[i] = sin / w
		}
		sin, cos = math.Sincos(phase[i])
		start.Position[i], start.Velocity[i] = size[i]*sin, size[i]*w*cos
	}
	return s, start
}
