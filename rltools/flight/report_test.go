package flight

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestADroneThatSpinsInPlaceFails(t *testing.T) {
	a, err := Preset("x500")
	require.NoError(t, err)
	a = a.Exact()
	for yawRate, passes := range map[float64]bool{1: true, 3: false} {
		test, err := NewTest(a, TestOptions{Flights: 1, SkipLimits: true})
		require.NoError(t, err)
		// The first drone starts level at its target, where the hover's command keeps it.
		drone, timing, hover := newSampler(0, 0).drone(a)
		drone.Reach = reach
		target := test.fleet.Target(0)
		body := newSampler(0, 0).start(target, hover, 0)
		body.Rates[2] = yawRate
		test.fleet.Start(0, drone, body, target, timing)
		actions := make([]float32, test.Drones()*Actions)
		for i := range actions {
			actions[i] = float32(2*hover - 1)
		}
		for !test.Done() {
			require.NoError(t, test.Step(actions))
		}
		report := test.Report()
		assert.Less(t, report.Cases[0].Error, mostError)
		assert.Equal(t, 1, report.Cases[0].Survived)
		assert.Equal(t, passes, report.Cases[0].Passed)
		if !passes {
			assert.Contains(t, report.String(), "FAILED, 1 spinning")
		}
	}
}
