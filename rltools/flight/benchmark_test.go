package flight

import (
	"testing"

	"github.com/stretchr/testify/require"
)

func BenchmarkTraining(b *testing.B) {
	a, err := Preset("any")
	require.NoError(b, err)
	o := DefaultTrainOptions()
	o.Iterations = 1 << 30
	trainer, err := NewTrainer(a, o)
	require.NoError(b, err)
	var p Progress
	for b.Loop() {
		p, err = trainer.Step()
	}
	require.NoError(b, err)
	b.ReportMetric(float64(b.Elapsed().Nanoseconds())/float64(p.Samples), "ns/sample")
}
