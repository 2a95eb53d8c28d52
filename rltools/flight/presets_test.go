package flight_test

import (
	"bytes"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"hyperdrone/rltools"
	"hyperdrone/rltools/checkpoint"
	"hyperdrone/rltools/flight"
	"hyperdrone/rltools/layers"
	"hyperdrone/rltools/model"
)

func TestPresetsHaveRAPTORsRotorsAndTheirPublishedThrust(t *testing.T) {
	thrustToWeight := map[string]float64{"crazyflie": 1.69, "crazyflie-brushless": 2.08, "x500": 3.25, "racer": 4.61, "any": 2.58}
	for _, name := range flight.Presets() {
		a, err := flight.Preset(name)
		require.NoError(t, err, name)
		assert.Equal(t, name, a.Name)
		assert.Equal(t, name == "any", a.Any)
		assert.InDelta(t, thrustToWeight[name], a.ThrustToWeight(), 0.005, name)
		x, y := max(a.Rotors[3][0], 0), max(a.Rotors[3][1], 0)
		assert.Equal(t, [4][2]float64{{x, -y}, {-x, -y}, {-x, y}, {x, y}}, a.Rotors, name)
		assert.Equal(t, [4]float64{-1, 1, -1, 1}, a.Spin, name)
		assert.Equal(t, a, parsedAirframe(t, a.TOML()))
		assert.NoError(t, a.Exact().Check())
	}
	_, err := flight.Preset("../presets/x500")
	assert.ErrorIs(t, err, rltools.ErrArgument)
}

func TestAPolicysFileCarriesItsAirframeAndClamps(t *testing.T) {
	a, err := flight.Preset("crazyflie")
	require.NoError(t, err)
	m, err := model.New(layers.Dense{Units: flight.Actions}, [][]int{{flight.Observations}}, model.Config{})
	require.NoError(t, err)
	given := flight.Metadata(a)
	require.NoError(t, m.SetMetadata(given))
	clear(given.Notes)
	clear(m.Metadata().Notes)

	var file bytes.Buffer
	require.NoError(t, checkpoint.Write(&file, m))
	loaded, err := checkpoint.Read(bytes.NewReader(file.Bytes()), int64(file.Len()), checkpoint.LoadOptions{})
	require.NoError(t, err)
	got := loaded.Model.Metadata()
	assert.Equal(t, flight.Metadata(a), got)
	assert.Equal(t, a, parsedAirframe(t, got.Notes["airframe"]))
	assert.Equal(t, [][2]float64{{-0.5, 0.5}, {-1, 1}, {-1, 1}}, [][2]float64{got.Inputs[0].Range, got.Inputs[2].Range, got.Outputs[0].Range})
	assert.Equal(t, 100.0, got.ControlRate)

	got.Outputs[0].Range = [2]float64{1, -1}
	assert.ErrorContains(t, m.SetMetadata(got), `"motors": expected a range from low to high`)
	assert.ErrorContains(t, m.SetMetadata(rltools.Metadata{Notes: map[string]string{"a": "\xff"}}), "UTF-8")
}
