package flight_test

import (
	"encoding/json"
	"io/fs"
	"math"
	"math/rand/v2"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/pelletier/go-toml/v2"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"hyperdrone/rltools"
	"hyperdrone/rltools/flight"
)

const droneFile = `mass = 0.0306
inertia = [9.42e-6, 9.64e-6, 1.746e-5]  # kg m²
rotors = [[0.028, -0.028], [-0.028, -0.028], [-0.028, 0.028], [0.028, 0.028]]
spin = [-1, 1, -1, 1]
thrust = [0.00353, 0.01437, 0.09223]
torque = 4.665e-3
lag = [0.055, 0.249]
`

// droneFileWith puts lines at the end of droneFile, in place of those that have their keys.
func droneFileWith(changes string) string {
	lines := slices.DeleteFunc(strings.Split(droneFile, "\n"), func(line string) bool {
		key, _, _ := strings.Cut(line, "=")
		top, _, _ := strings.Cut("\n"+changes, "[ranges]")
		return strings.Contains(top, "\n"+key+"=")
	})
	return strings.Join(lines, "\n") + changes
}

func parsedAirframe(t *testing.T, text string) flight.Airframe {
	t.Helper()
	a, err := flight.Parse([]byte(text))
	require.NoError(t, err, text)
	return a
}

func TestSevenKeysMakeAnAirframe(t *testing.T) {
	a := parsedAirframe(t, droneFile)
	assert.Equal(t, flight.Airframe{
		Mass: 0.0306, Inertia: [3]float64{9.42e-6, 9.64e-6, 1.746e-5},
		Rotors: [4][2]float64{{0.028, -0.028}, {-0.028, -0.028}, {-0.028, 0.028}, {0.028, 0.028}},
		Spin:   [4]float64{-1, 1, -1, 1}, Thrust: [3]float64{0.00353, 0.01437, 0.09223},
		Torque: 4.665e-3, Lag: [2]float64{0.055, 0.249}, Ranges: flight.DefaultRanges(),
	}, a)
	for _, text := range []string{
		"\uFEFF" + strings.ReplaceAll(droneFile, "\n", "\r\n"),
		strings.ToUpper(droneFile),
		strings.TrimSpace(strings.ReplaceAll(droneFile, " ", "\t")),
		droneFileWith("spin = [\n-1.0, +1,\n-1, 1e0,\n]\n[Ranges]"),
	} {
		assert.Equal(t, a, parsedAirframe(t, text))
	}
}

func TestABaseGivesWhatAnAirframeLeavesOut(t *testing.T) {
	want, err := flight.Preset("crazyflie")
	require.NoError(t, err)
	want.Name, want.Mass, want.Lag, want.Delay = "mine", 0.032, [2]float64{0.1, 0.1}, 0.01
	want.Ranges.Mass, want.Ranges.Wind = flight.Range{1, 1}, flight.Range{0.5, 2}
	assert.Equal(t, want, parsedAirframe(t, "name = 'mine'\nmass = 0.032\nlag = 0.1\ndelay = 0.01\nBase = 'CrazyFlie'\n[ranges]\nMASS = 1\nwind = [0.5, 2]"))
}

// Each wrong change to droneFile, and the pattern of its error.
var wrongAirframes = [][2]string{
	{"intertia = 1", `^unknown key "intertia"; did you mean "inertia"`},
	{"dead-zone = 0.1", `did you mean "dead_zone"`},
	{"motor_lag = 0.1", `did you mean "lag"`},
	{"rotor = 1", `did you mean "rotors"`},
	{"colour = 1", `^unknown key "colour"; the keys are name, mass,`},
	{"wind = 1", `"wind"; it belongs under the heading \[ranges\]`},
	{"[ranges]\nspin = 1", `"ranges.spin"; it belongs above`},
	{"[ranges]\noff_center = 0", `"ranges.off_center"; did you mean "off_centre"`},
	{"Mass = 0.03", `^mass: .*twice`},
	{"base = 'crazyfly'", `^base: .*did you mean the preset "crazyflie"`},
	{"base = 5", `^base: expected a preset's name`},
	{"mass = '30 g'", `^mass: expected a number in kg, got "30 g"`},
	{"mass = true", `^mass: expected a number`},
	{"any = 1", `^any: expected true or false`},
	{"name = 5", `^name: expected text`},
	{"name = '" + strings.Repeat("x", 257) + "'", `^name: .*256 bytes`},
	{"inertia = 1e-5", `^inertia: expected 3 numbers`},
	{"thrust = [0, 0.1]", `^thrust: expected 3 numbers`},
	{"rotors = [[1, 1, 0], [1, 1, 0], [1, 1, 0], [1, 1, 0]]", `^rotors: expected 4 pairs`},
	{"spin = [1, -1, 1, -1, 1, -1]", `^spin: expected 4 numbers`},
	{"lag = [0.1]", `^lag: expected a number in seconds, or a pair`},
	{"ranges = 1", `^ranges: expected a table`},
	{"[ranges]\nwind = [0, 1, 2]", `^ranges.wind: expected a pair`},

	{"mass = 30.6", `^mass: .*grams, write 0.0306$`},
	{"mass = 0", `^mass: expected`},
	{"mass = -0.03", `^mass: expected`},
	{"rotors = [[28, -28], [-28, -28], [-28, 28], [28, 28]]", `^rotors: .*millimetres`},
	{"rotors = [[2.8, -2.8], [-2.8, -2.8], [-2.8, 2.8], [2.8, 2.8]]", `^rotors: .*centimetres`},
	{"inertia = [94.2, 96.4, 174.6]", `^inertia: .*g cm²`},
	{"inertia = [9.42e-3, 9.64e-3, 1.746e-2]", `^inertia: .*too large`},
	{"inertia = [9.42e-6, 9.64e-9, 1.746e-5]", `^inertia: .*about y is too small`},
	{"inertia = [9.42e-6, 9.64e-6, 0]", `^inertia: expected positive`},
	{"torque = 4.665", `^torque: .*millimetres`},
	{"torque = -0.004", `^torque: .*spin holds the signs`},
	{"lag = [0.055, 249]", `^lag: .*milliseconds`},
	{"lag = 0", `^lag: expected 0.005 to`},
	{"delay = 20", `^delay: .*milliseconds`},
	{"drag = -1", `^drag: expected 0 to`},
	{`command = "volts"`, `^command: expected "force", "pwm" or "speed", got "volts"`},
	{"command = 1", `^command: expected "force"`},
	{"dead_zone = 10", `^dead_zone: .*percent`},

	{"thrust = [0, 0, 12]", `^thrust: .*not grams`},
	{"thrust = [0, 0, 0]", `^thrust: .*must rise`},
	{"thrust = [0.2, -0.1, 0]", `^thrust: .*must rise`},
	{"thrust = [0, 0.4, -0.28]", `^thrust: .*must rise.*r = 0.71`},
	{"thrust = [0.05, -0.3, 0.4]", `^thrust: .*must rise`},
	{"thrust = [-1, 1.2, 0]", `^thrust: c0 `},
	{"thrust = [0, 1e308, 1e308]", `^thrust: `},
	{"thrust = [0.09223, 0.01437, 0.00353]", `^thrust: .*could not descend.*order`},
	{"thrust = [0, 0, 2.3e-8]", `^thrust: .*cannot lift itself`},
	{"mass = 0.043", `^thrust: .*cannot lift itself.*mass of 0.043`},
	{"dead_zone = 0.85", `^dead_zone: .*hovers at a command of 0.806`},

	{"torque = 0", `^torque: .*cannot control yaw`},
	{"spin = [1, 1, 1, 1]", `^spin: .*cannot control yaw`},
	{"spin = [1, 1, 1, -1]", `^spin: .*cannot control yaw`},
	{"spin = [1, 1, -1, -1]", `^spin: .*cannot control yaw.*same side`},
	{"spin = [1, 0, 1, 0]", `^spin: expected 1 or -1`},
	{"rotors = [[0, 0], [0, 0], [0, 0], [0, 0]]", `^rotors: .*roll and pitch`},
	{"rotors = [[0.04, 0], [0.02, 0], [-0.02, 0], [-0.04, 0]]", `^rotors: .*roll and pitch`},
	{"rotors = [[0.07, -0.03], [0.01, -0.03], [0.01, 0.03], [0.07, 0.03]]", `^rotors: .*surround the centre of mass`},
	{"rotors = [[0.045, -0.028], [-0.011, -0.028], [-0.011, 0.028], [0.045, 0.028]]", `^rotors: .*cannot hover level`},

	{"[ranges]\nmass = [1.2, 0.8]", `^ranges.mass: expected the minimum and then the maximum`},
	{"[ranges]\nmass = [0.028, 0.033]", `^ranges.mass: .*times the airframe's value`},
	{"[ranges]\nmass = [2, 3]", `^ranges: no drone .* can lift itself`},
	{"[ranges]\nwind = [-1, 1]", `^ranges.wind: expected 0 to`},
	{"[ranges]\nfix_delay = [0, 30]", `^ranges.fix_delay: .*milliseconds`},
	{"[ranges]\nfix_delay = 0.1\nfix_interval = 0.1", `^ranges.fix_delay: .*together`},
	{"delay = 0.08\n[ranges]\ndelay = [0, 0.03]", `^ranges.delay: .*together`},
}

func TestAWrongAirframeNamesTheKeyAndTheReason(t *testing.T) {
	for _, wrong := range wrongAirframes {
		text := []byte(droneFileWith(wrong[0]))
		_, err := flight.Parse(text)
		if !assert.ErrorIs(t, err, rltools.ErrArgument, wrong[0]) {
			continue
		}
		assert.Regexp(t, wrong[1], err.Error())

		var table map[string]any
		require.NoError(t, toml.Unmarshal(text, &table))
		object, _ := json.Marshal(table)
		var a flight.Airframe
		assert.EqualError(t, json.Unmarshal(object, &a), err.Error())
		assert.Zero(t, a)
	}
}

func TestTextThatIsNoAirframe(t *testing.T) {
	for _, wrong := range [][2]string{
		{"", `^mass, inertia, rotors, spin, thrust, torque, lag: missing`},
		{strings.Replace(droneFile, "torque", "#", 1), `^torque: missing; give a number in metres`},
		{droneFile + "mass = 1", `^line 8, "mass = 1", .*already`},
		{droneFileWith("mass = 0,03"), `^line 7, "mass = 0,03", is not valid TOML`},
		{droneFileWith("mass =\u00a00.03"), `^line 7, .*U\+00A0.*plain space`},
		{droneFileWith("spin = [−1, 1, −1, 1]"), `^line 7, .*U\+2212.*minus sign`},
		{droneFileWith("mass = nan"), `^mass: expected finite numbers, got nan`},
		{droneFileWith("lag = [0.1, inf]"), `^lag: expected finite`},
		{droneFileWith("mass = 2020-01-01"), `^mass: expected a number`},
		{droneFileWith("[ranges]\ngust = nan"), `^ranges.gust: `},
		{"\xff\xfem\x00a\x00", `UTF-8`},
		{"mass = " + strings.Repeat("[", 60_000), `not valid TOML`},
		{droneFile + strings.Repeat("\n", 64<<10), `64 KiB`},
	} {
		_, err := flight.Parse([]byte(wrong[0]))
		require.ErrorIs(t, err, rltools.ErrArgument, wrong[1])
		assert.Regexp(t, wrong[1], err.Error())
		assert.Less(t, len(err.Error()), 400)
	}
	for object, want := range map[string]string{
		`null`:                             "expected a table",
		`{"base": "x500", "mass": null}`:   "mass: expected a number",
		`{"mass": 1, "mass": 2}`:           "mass: the key is given twice",
		`{"ranges": {"sag": 0, "sag": 0}}`: "ranges.sag: the key is given twice",
	} {
		assert.ErrorContains(t, json.Unmarshal([]byte(object), new(flight.Airframe)), want)
	}
	assert.ErrorIs(t, flight.Airframe{}.Check(), rltools.ErrArgument)
}

func TestACutOrMistypedAirframeNeverPanics(t *testing.T) {
	text := parsedAirframe(t, droneFile).TOML()
	for i := range len(text) {
		for _, changed := range []string{text[:i], text[:i] + text[i+1:], text[:i] + `"` + text[i:], text[:i] + "[\r" + text[i:]} {
			if a, err := flight.Parse([]byte(changed)); err != nil {
				require.ErrorIs(t, err, rltools.ErrArgument, changed)
			} else {
				require.NoError(t, a.Check(), changed)
			}
		}
	}
}

// unusualAirframe draws from 10 g to 50 kg, in the shape of an X, a plus or a stretched X, with the rotors in any order.
func unusualAirframe(random *rand.Rand) flight.Airframe {
	between := func(low, high float64) float64 { // Half of the draws are at an end.
		return low * math.Pow(high/low, min(max(2*random.Float64()-0.5, 0), 1))
	}
	a := flight.Airframe{Mass: between(0.01, 50), Lag: [2]float64{between(0.005, 0.5), between(0.005, 0.5)}, Ranges: flight.DefaultRanges()}
	arm, stretch := between(0.07, 0.6)*math.Cbrt(a.Mass), between(0.4, 2.5)
	turn := float64(random.IntN(2)) * math.Pi / 4
	for i, place := range random.Perm(4) {
		y, x := math.Sincos(turn + float64(place)*math.Pi/2)
		a.Rotors[i], a.Spin[i] = [2]float64{arm * x * math.Sqrt(stretch), arm * y / math.Sqrt(stretch)}, float64(place%2*2-1)
	}
	for i := range a.Inertia {
		a.Inertia[i] = a.Mass * math.Pow(between(0.15, 1.2)*arm, 2)
	}
	full, linear := between(1.2, 15)*a.Mass*flight.Gravity/4, random.Float64()
	a.Thrust, a.Torque = [3]float64{0, linear * full, (1 - linear) * full}, between(0.02, 0.6)*arm
	return a
}

func TestUnusualAirframesPassAndComeBackExactly(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	names := []string{"", "it's \"ω\"\r\nmass = 1 # \\", "\x00\x7f'''🚁"}
	for i := range 1000 {
		a := unusualAirframe(random)
		a.Name, a.Any, a.Drag, a.Ranges.Gust[1] = names[i%len(names)], i%2 == 0, random.Float64(), 1+random.Float64()
		require.Equal(t, a, parsedAirframe(t, a.TOML()))

		object, err := json.Marshal(a)
		require.NoError(t, err)
		var back flight.Airframe
		require.NoError(t, json.Unmarshal(object, &back))
		require.Equal(t, a, back)

		r := a.HoverCommand()
		require.InEpsilon(t, a.Mass*flight.Gravity, 4*(a.Thrust[1]*r+a.Thrust[2]*r*r), 1e-12)
	}
	for _, change := range []string{
		"thrust = [0.0249, -0.0084, 0.1158]",
		"thrust = [-0.014, 0.2, -0.06]",
		"rotors = [[0.03, -0.04], [-0.026, -0.025], [-0.026, 0.025], [0.03, 0.04]]",
		"rotors = [[0.03, -0.03], [-0.03, 0], [-0.03, 0], [0.03, 0.03]]", // coaxial at the back
		"delay = 0.07\n[ranges]\ndelay = [0, 0.03]\nfix_delay = 0.05\nfix_interval = 0.1",
	} {
		parsedAirframe(t, droneFileWith(change))
	}
}

func TestWrongUnitsAreCaughtAtEverySize(t *testing.T) {
	random := rand.New(rand.NewPCG(3, 4))
	for range 300 {
		right := unusualAirframe(random)
		grams, centimetres, gramCentimetres, milliseconds := right, right, right, right
		grams.Mass *= 1000
		for i, rotor := range right.Rotors {
			centimetres.Rotors[i] = [2]float64{100 * rotor[0], 100 * rotor[1]}
		}
		gramCentimetres.Inertia[2] *= 1e7
		milliseconds.Lag[0] *= 1000
		require.Regexp(t, "^mass: .*grams", grams.Check())
		require.Regexp(t, "^rotors: .*centimetres", centimetres.Check())
		require.Regexp(t, "^inertia: .*g cm²", gramCentimetres.Check())
		require.Regexp(t, "^lag: .*milliseconds", milliseconds.Check())
	}
}

func TestEveryRangeIsChecked(t *testing.T) {
	for member := range reflect.TypeFor[flight.Ranges]().Fields() {
		key := member.Tag.Get("json")
		for _, ends := range []string{"[-2, 0.1]", "[0.1, 50]"} {
			_, err := flight.Parse([]byte(droneFile + "[ranges]\n" + key + " = " + ends))
			assert.ErrorContains(t, err, "ranges."+key+": expected", "it needs an entry in rangeLimits")
		}
	}
}

func TestHoverCommandAndThrustToWeight(t *testing.T) {
	a := parsedAirframe(t, droneFileWith("thrust = [0.00352526, 0.01437313, 0.09223048]"))
	assert.InDelta(t, 0.80612, a.HoverCommand(), 1e-5)
	assert.InDelta(t, 1.4675, a.ThrustToWeight(), 1e-4)
	a.Mass, a.Thrust = 0.027, [3]float64{0.0249, -0.0084, 0.1158}
	assert.InDelta(t, 0.635, a.HoverCommand(), 1e-3)
	a.Mass = 1
	assert.Equal(t, 1.0, a.HoverCommand())
}

func TestExactKeepsOnlyTheRigidBodyAndItsMotors(t *testing.T) {
	want := parsedAirframe(t, droneFile)
	want.Ranges = flight.ExactRanges()
	assert.Equal(t, want, parsedAirframe(t, droneFile+"any = true\ndrag = 1\ndelay = 0.02\ndead_zone = 0.1").Exact())
}

func TestSavingAndLoadingAnAirframe(t *testing.T) {
	t.Chdir(t.TempDir())
	a := parsedAirframe(t, droneFile)
	require.NoError(t, a.Save("racer"))
	assert.ErrorIs(t, flight.Airframe{}.Save("racer"), rltools.ErrArgument)
	assert.ErrorIs(t, a.Save(filepath.Join("absent", "drone.toml")), rltools.ErrFile)

	file, err := flight.Load("./racer")
	require.NoError(t, err)
	assert.Equal(t, a, file)
	preset, err := flight.Load("Racer")
	require.NoError(t, err)
	assert.Equal(t, "racer", preset.Name)

	for path, want := range map[string]string{
		"crazyflie_brushless": `did you mean the preset "crazyflie-brushless"`,
		"drone.toml":          "the presets are crazyflie, ",
		"company.toml":        "the presets are crazyflie, ",
	} {
		_, err = flight.Load(path)
		assert.ErrorIs(t, err, fs.ErrNotExist)
		assert.ErrorIs(t, err, rltools.ErrFile)
		assert.ErrorContains(t, err, want)
	}
	_, err = flight.Load(".")
	assert.ErrorContains(t, err, "directory")

	require.NoError(t, os.WriteFile("heavy.toml", []byte(droneFileWith("mass = 30.6")), 0o600))
	_, err = flight.Load("heavy.toml")
	assert.ErrorContains(t, err, "heavy.toml: mass: ")
	require.NoError(t, os.Truncate("heavy.toml", 1<<30))
	_, err = flight.Load("heavy.toml")
	assert.ErrorContains(t, err, "64 KiB")
}
