package flight_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"hyperdrone/rltools/flight"
)

func TestPresetsSurviveTheirOwnText(t *testing.T) {
	for _, name := range flight.Presets() {
		a, err := flight.Preset(name)
		require.NoError(t, err, name)
		assert.Equal(t, name, a.Name)
		back, err := flight.Parse([]byte(a.TOML()))
		require.NoError(t, err)
		assert.Equal(t, a, back)
		assert.NoError(t, a.Exact().Check())
	}
}
