package tests

import (
	"testing"

	"github.com/stretchr/testify/require"

	"hyperdrone/rltools"
	"hyperdrone/rltools/esp32"
	"hyperdrone/rltools/flight"
)

func TestAFlightPolicyExportsForItsVehicleOnly(t *testing.T) {
	export := func(preset, vehicle string) (*esp32.Report, error) {
		airframe, err := flight.Preset(preset)
		require.NoError(t, err)
		trainer, err := flight.NewTrainer(airframe, flight.DefaultTrainOptions())
		require.NoError(t, err)
		policy, err := trainer.Policy()
		require.NoError(t, err)
		return esp32.Export(t.TempDir(), policy, esp32.Options{Vehicle: vehicle})
	}
	report, err := export("crazyflie", "crazyflie")
	require.NoError(t, err)
	require.Equal(t, "cortex-m4f", report.Target)
	require.Contains(t, report.Files, "src/policy_controller.c")

	report, err = export("x500", "generic")
	require.NoError(t, err)
	require.Equal(t, "esp32", report.Target)
	require.Contains(t, report.Files, "src/policy_flight.h")

	_, err = export("x500", "crazyflie")
	require.ErrorIs(t, err, rltools.ErrArgument)
}
