package cuda

import (
	"math"

	"hyperdrone/internal/backend"
)

// epsilonArg keeps a positive epsilon from rounding to zero in float32.
func epsilonArg(epsilon float64) arg {
	if epsilon > 0 {
		epsilon = max(epsilon, math.SmallestNonzeroFloat32)
	}
	return number(epsilon)
}

func (d *device) Normalize(op backend.Normalize, y, pre backend.Buffer) {
	epsilon, f := epsilonArg(op.Epsilon), num(op.Activation)
	if op.Statistics == backend.PerSample {
		lanes := lanesOf(op.Channels, y, pre, op.X, op.Gamma, op.Beta)
		d.eachRow("normalize_samples", d.teamsFor(op.Samples, op.Positions*op.Channels, lanes), num(lanes), num(op.Channels),
			ptr(y), ptr(pre), ptr(op.X), ptr(op.Mean), ptr(op.Variance), ptr(op.Gamma), ptr(op.Beta), epsilon, f)
		return
	}
	c := d.columnTilesFor(op.Samples*op.Positions, op.Channels, lanesOf(op.Channels, y, pre, op.X, op.Mean, op.Beta))
	if op.Statistics == backend.PerChannel {
		d.sumColumns("measure_channels", c, d.scratch(c.room()), ptr(op.Mean), ptr(op.Variance), ptr(op.X))
	}
	d.eachColumn("normalize_channels", c, ptr(y), ptr(pre), ptr(op.X), ptr(op.Mean), ptr(op.Variance), ptr(op.Gamma), ptr(op.Beta), epsilon, f)
}

func (d *device) NormalizeBackward(op backend.NormalizeBackward) {
	if op.Statistics == backend.PerSample {
		d.samplesBackward(&op)
	} else {
		d.channelsBackward(&op)
	}
}

func learns(op *backend.NormalizeBackward) bool { return !op.DGamma.Empty() || !op.DBeta.Empty() }

// normalizedArgs returns args and then the parameters with which all the gradients' kernels end.
func normalizedArgs(room *[maxArgs]arg, op *backend.NormalizeBackward, args ...arg) []arg {
	return append(append(room[:0], args...), ptr(op.DY), ptr(op.Saved), ptr(op.X), ptr(op.Mean), ptr(op.Variance),
		epsilonArg(op.Epsilon), num(op.Activation))
}

func (d *device) samplesBackward(op *backend.NormalizeBackward) {
	var room [maxArgs]arg
	lanes := lanesOf(op.Channels, op.DX, op.DY, op.Saved, op.X, op.Gamma)
	if learns(op) {
		c := d.columnTilesFor(op.Samples*op.Positions, op.Channels, lanes)
		d.sumColumns("sum_sample_gradients", c, d.scratch(c.room()), normalizedArgs(&room, op, num(op.Positions), ptr(op.DGamma), ptr(op.DBeta))...)
	}
	if !op.DX.Empty() {
		d.eachRow("samples_backward", d.teamsFor(op.Samples, op.Positions*op.Channels, lanes),
			normalizedArgs(&room, op, num(lanes), num(op.Channels), ptr(op.DX), ptr(op.Gamma))...)
	}
}

func (d *device) channelsBackward(op *backend.NormalizeBackward) {
	var room [maxArgs]arg
	c := d.columnTilesFor(op.Samples*op.Positions, op.Channels, lanesOf(op.Channels, op.DX, op.DY, op.Saved, op.X, op.Mean))
	driftSize := 0
	if op.Statistics == backend.PerChannel && !op.DX.Empty() {
		driftSize = 2 * op.Channels
	}
	scratch := d.scratch(c.room() + driftSize)
	drift := scratch.Slice(c.room(), driftSize)
	if learns(op) || driftSize > 0 {
		d.sumColumns("sum_channel_gradients", c, scratch, normalizedArgs(&room, op, ptr(op.DGamma), ptr(op.DBeta), ptr(drift))...)
	}
	if !op.DX.Empty() {
		d.eachColumn("channels_backward", c, normalizedArgs(&room, op, ptr(op.DX), ptr(op.Gamma), ptr(drift))...)
	}
}

func (d *device) MoveStatistics(op backend.MoveStatistics) {
	d.sweep("move_statistics", op.Mean.Len(), ptr(op.RunningMean), ptr(op.RunningVariance), ptr(op.Mean), ptr(op.Variance),
		number(op.Keep), number(op.MeanShare), number(op.VarianceShare))
}
