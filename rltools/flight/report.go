package flight

import (
	"fmt"
	"math"
	"strings"
)

// A case is passed if this fraction of its flights survive, each with at most this RMS error in
// metres and this RMS yaw rate in rad/s. A drone can hold its place while it spins.
const leastSurvival, mostError, mostYawRate = 0.95, 0.1, 2

// Case is the result of one kind of flight.
type Case struct {
	Name     string `json:"name"`
	Flights  int    `json:"flights"`
	Survived int    `json:"survived"`
	// Spinning counts the survivors that yaw too fast to pass.
	Spinning int `json:"spinning"`
	// Error is the survivors' RMS distance from the target in metres, and MotorActivity their RMS change of
	// an action in a step. Both are 0 if none survived.
	Error         float64 `json:"error"`
	MotorActivity float64 `json:"motor_activity"`
	// Required says that a policy must pass this case to pass the test.
	Required bool `json:"required"`
	Passed   bool `json:"passed"`
}

// Report is the result of a flight test.
type Report struct {
	Cases []Case `json:"cases"`
	// FailingDelay is the smallest added delay in seconds, and FailingMass the smallest factor on the mass, at
	// which the hover fails. Each is nil if it never failed. They are 0 and 1 if the plain hover fails.
	FailingDelay *float64 `json:"failing_delay"`
	FailingMass  *float64 `json:"failing_mass"`
	// These are 0 if the search was left out.
	LongestDelayTried float64 `json:"longest_delay_tried"`
	HeaviestTried     float64 `json:"heaviest_tried"`
	Passed            bool    `json:"passed"`
}

// Report returns the results. No case is passed before its flights have ended.
func (t *Test) Report() Report {
	r := Report{Passed: true}
	for i, tr := range t.trials {
		switch c := t.result(tr); {
		case i < t.cases:
			r.Cases, r.Passed = append(r.Cases, c), r.Passed && (c.Passed || !c.Required)
		case tr.mass == 0:
			if r.LongestDelayTried = tr.delay; !c.Passed && r.FailingDelay == nil {
				r.FailingDelay = &tr.delay
			}
		default:
			if r.HeaviestTried = tr.mass; !c.Passed && r.FailingMass == nil {
				r.FailingMass = &tr.mass
			}
		}
	}
	if hover := r.Cases[0]; !hover.Passed && t.cases < len(t.trials) {
		r.FailingDelay, r.FailingMass = new(0.0), new(1.0)
	}
	return r
}

func (t *Test) result(tr trial) Case {
	c := Case{Name: tr.name, Flights: tr.flights, Required: tr.required}
	steps, good := max(1, min(t.now, tr.steps)-tr.scoredFrom), 0
	for _, s := range t.scores[tr.first:][:tr.flights] {
		if !s.lost {
			c.Survived, c.Error, c.MotorActivity = c.Survived+1, c.Error+s.distance, c.MotorActivity+s.activity
			if s.yawRate/float64(steps) > mostYawRate*mostYawRate {
				c.Spinning++
			} else if s.distance/float64(steps) <= mostError*mostError {
				good++
			}
		}
	}
	samples := float64(max(1, c.Survived) * steps)
	c.Error, c.MotorActivity = math.Sqrt(c.Error/samples), math.Sqrt(c.MotorActivity/samples)
	c.Passed = t.now >= tr.steps && float64(good) >= leastSurvival*float64(c.Flights)
	return c
}

// String formats the report as a table.
func (r Report) String() string {
	var out strings.Builder
	const row = "%-23s %10s %9s %15s  %s\n"
	fmt.Fprintf(&out, row, "flight", "survived", "error", "motor activity", "result")
	for _, c := range r.Cases {
		distance, activity, verdict := "-", "-", "passed"
		if c.Survived > 0 {
			distance, activity = fmt.Sprintf("%.3f m", c.Error), fmt.Sprintf("%.4f", c.MotorActivity)
		}
		if !c.Passed && c.Required {
			verdict = "FAILED"
		} else if !c.Passed {
			verdict = "failed, not required"
		}
		if c.Spinning > 0 {
			verdict += fmt.Sprintf(", %d spinning", c.Spinning)
		}
		fmt.Fprintf(&out, row, c.Name, fmt.Sprintf("%d of %d", c.Survived, c.Flights), distance, activity, verdict)
	}
	r.writeLimits(&out)
	if r.Passed {
		return out.String() + "The policy passes the flight test."
	}
	return out.String() + fmt.Sprintf("The policy fails the flight test: %.0f%% of a case's flights must survive, each with at most %g m of error and without spinning.", 100*leastSurvival, mostError)
}

func (r Report) writeLimits(out *strings.Builder) {
	if r.FailingDelay != nil && *r.FailingDelay == 0 {
		out.WriteString("The hover fails with no added delay or mass. Is the policy trained for this airframe, with its rotors in this order?\n")
		return
	}
	if r.FailingDelay != nil {
		fmt.Fprintf(out, "The hover fails with %.0f ms of added delay.\n", 1000**r.FailingDelay)
	} else if r.LongestDelayTried > 0 {
		fmt.Fprintf(out, "The hover holds with %.0f ms of added delay, the most that was tried.\n", 1000*r.LongestDelayTried)
	}
	if r.FailingMass != nil {
		fmt.Fprintf(out, "The hover fails at %g times the mass.\n", *r.FailingMass)
	} else if r.HeaviestTried > 0 {
		fmt.Fprintf(out, "The hover holds at %g times the mass, the most that was tried.\n", r.HeaviestTried)
	}
}
