package flight

// Range is the minimum and maximum of a number that is drawn again for each flight.
type Range [2]float64

// LongestDelay is the greatest age of a position fix, in seconds. No action is later than this either.
const LongestDelay = 0.15

// Ranges says how the drones of a simulation differ from their airframe, and what disturbs them.
// Start from DefaultRanges or ExactRanges.
type Ranges struct {
	// These multiply the airframe's values. Inertia is drawn for each axis.
	Mass    Range `json:"mass"`
	Inertia Range `json:"inertia"`
	Thrust  Range `json:"thrust"`
	Torque  Range `json:"torque"`
	Lag     Range `json:"lag"`
	// FallingLag multiplies the falling lag once more.
	FallingLag Range `json:"falling_lag"`
	// Rotor multiplies the thrust, and is drawn for each rotor.
	Rotor Range `json:"rotor"`

	// Curve bends the thrust curve: it moves this fraction of the full thrust from c₂ to c₁.
	Curve Range `json:"curve"`
	// OffCentre is the offset of the centre of mass, as a fraction of the rotors' distance from it.
	OffCentre Range `json:"off_centre"`
	// Sag is the fraction of the thrust that is lost as the battery drains.
	Sag Range `json:"sag"`

	// These are added to the airframe's values.
	Drag     Range `json:"drag"`
	Delay    Range `json:"delay"`
	DeadZone Range `json:"dead_zone"`

	// FixDelay is how late the measured position and velocity (a fix) are, and FixInterval the time between
	// fixes, in seconds.
	FixDelay    Range `json:"fix_delay"`
	FixInterval Range `json:"fix_interval"`
	// Noise multiplies white sensor noise of 5 mm, 1°, 0.03 m/s and 0.05 rad/s.
	Noise Range `json:"noise"`
	// GyroBias is in rad/s and AttitudeBias in radians, about a random axis.
	GyroBias     Range `json:"gyro_bias"`
	AttitudeBias Range `json:"attitude_bias"`
	// Wind is a steady acceleration in a random direction, and Gust the standard deviation of a
	// changing one, in m/s².
	Wind Range `json:"wind"`
	Gust Range `json:"gust"`
}

// ExactRanges makes every drone the airframe itself, in still air and with perfect sensors.
func ExactRanges() Ranges {
	one := Range{1, 1}
	return Ranges{Mass: one, Inertia: one, Thrust: one, Torque: one, Lag: one, FallingLag: one, Rotor: one, FixInterval: Range{dt, dt}}
}

// DefaultRanges covers the usual errors of an airframe file, and an ordinary indoor flight.
func DefaultRanges() Ranges {
	return Ranges{
		Mass: Range{0.85, 1.2}, Inertia: Range{0.75, 1.35}, Thrust: Range{0.92, 1.08}, Torque: Range{0.7, 1.4},
		Lag: Range{0.7, 1.4}, FallingLag: Range{0.8, 1.5}, Rotor: Range{0.95, 1.05},
		Curve: Range{-0.1, 0.1}, OffCentre: Range{0, 0.05}, Sag: Range{0, 0.08},
		Drag: Range{0, 0.4}, Delay: Range{0, 0.03}, DeadZone: Range{0, 0.05},
		FixDelay: Range{0, 0.03}, FixInterval: Range{dt, 0.04}, Noise: Range{0, 1.3},
		GyroBias: Range{0, 0.03}, AttitudeBias: Range{0, 0.02}, Wind: Range{0, 0.5}, Gust: Range{0, 0.15},
	}
}

const dt = 1.0 / Rate
