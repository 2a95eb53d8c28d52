package tests

import (
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"

	"hyperdrone/rltools/esp32"
	"hyperdrone/rltools/flight"
	"hyperdrone/rltools/rl"
)

func TestAnAgentOnQuadrotorsResumesFliesAndExports(t *testing.T) {
	airframe, err := flight.Preset("crazyflie")
	require.NoError(t, err)
	drones := func() *flight.Quadrotors {
		q, err := flight.NewQuadrotors(airframe, 10, flight.DefaultOptions())
		require.NoError(t, err)
		return q
	}
	ppo, sac := rl.DefaultPPOOptions(), rl.DefaultSACOptions()
	ppo.Hidden, ppo.Rollout, ppo.Epochs = []int{16}, 32, 2
	sac.Hidden, sac.BufferSize, sac.Warmup, sac.Updates, sac.BatchSize = []int{16}, 2000, 100, 0.05, 16
	for name, newAgent := range map[string]func() (*rl.Agent, error){
		"ppo": func() (*rl.Agent, error) { return rl.NewPPO(drones(), ppo) },
		"sac": func() (*rl.Agent, error) { return rl.NewSAC(drones(), sac) },
	} {
		t.Run(name, func(t *testing.T) {
			agent, err := newAgent()
			require.NoError(t, err)
			require.NoError(t, agent.Learn(770))
			file := filepath.Join(t.TempDir(), "agent.zip")
			require.NoError(t, agent.Save(file, nil))
			resumed, err := rl.Load(file, drones())
			require.NoError(t, err)
			require.NoError(t, agent.Learn(1500))
			require.NoError(t, resumed.Learn(1500))
			require.Positive(t, resumed.Report()["episodes"])

			want, err := agent.Policy()
			require.NoError(t, err)
			policy, err := resumed.Policy()
			require.NoError(t, err)
			wanted, _ := want.Flat()
			got, _ := policy.Flat()
			require.Equal(t, wanted.Float32(), got.Float32())

			require.Equal(t, flight.Metadata(airframe).Inputs, policy.Metadata().Inputs)
			report, err := flight.Evaluate(policy, airframe, flight.TestOptions{Flights: 1, SkipLimits: true})
			require.NoError(t, err)
			require.NotEmpty(t, report.Cases)
			export, err := esp32.Export(t.TempDir(), policy, esp32.Options{Vehicle: "crazyflie"})
			require.NoError(t, err)
			require.Contains(t, export.Files, "src/policy_controller.c")
		})
	}
}
