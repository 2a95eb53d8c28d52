package checkpoint

import (
	"errors"
	"fmt"
	"math"
	"slices"

	"hyperdrone/internal/graph"
	"hyperdrone/rltools"
	"hyperdrone/rltools/checkpoint/internal/tree"
)

// question is a setting that a file does not record. Its answers are numbered.
type question struct {
	subject string
	options int
	// advice is added to the error when nothing in the file decides between the answers.
	advice string
}

var (
	convLayout = question{subject: "whether its conv2d weights are [out, kh, kw, in] or [out, in, kh, kw]", options: 2}
	// A td3_sampling at the end of a chain leaves no trace in a tar. RLtools' TD3 actors have it
	// behind a tanh, where the clamp changes nothing.
	finalClamp = question{subject: "whether it ends in a td3_sampling", options: 2}
)

// guesses are the questions that came up in a conversion, in order, with answers for the first few.
// The others get answer 0.
type guesses struct {
	asked   []question
	answers []int
}

// Limits on the search. A reading is one combination of answers, and each costs a walk of the tree.
const (
	maxQuestions = 64
	maxReadings  = 4096
	maxWalked    = 1 << 22
)

func (g *guesses) guess(q question) int {
	i := slices.Index(g.asked, q)
	if i < 0 {
		if i = len(g.asked); i == maxQuestions {
			return 0 // maxReadings refuses the file
		}
		g.asked = append(g.asked, q)
	}
	return g.answer(i)
}

func (g *guesses) answer(i int) int {
	if i < len(g.answers) {
		return g.answers[i]
	}
	return 0
}

// following returns the next combination of answers, or nil after the last.
func (g *guesses) following() []int {
	answers := make([]int, len(g.asked))
	copy(answers, g.answers)
	for i := len(answers) - 1; i >= 0; i-- {
		if answers[i]++; answers[i] < g.asked[i].options {
			return answers[:i+1]
		}
	}
	return nil
}

// readings returns the guesses that give a valid model which fits the example, if there is one.
// If none do, its error is that of the reading that got furthest.
func readings(actor *tree.Node, example *Example) ([]guesses, error) {
	size := 0
	for n := range actor.All() {
		size += 1 + n.Tensor.Len()>>12
	}
	if example != nil {
		size += example.Inputs[0].Len() >> 10
	}
	var valid []guesses
	var failure error
	fewest, work := math.MaxInt, 0.0
	for answers, count := []int{}, 1; answers != nil; count++ {
		c := convert(actor, example, answers)
		g, err := c.validate()
		if err == nil && example != nil {
			cost, fits := c.example.cost(g)
			if work += cost; work > maxExampleWork || !fits {
				return nil, fmt.Errorf("its example of shape %s is too large to check on this model", graph.Format(example.Inputs[0].Shape()))
			}
		}
		if err == nil {
			valid = append(valid, c.guesses)
		} else if len(c.problems) < fewest {
			failure, fewest = err, len(c.problems)
		}
		if answers = c.following(); answers != nil && (count == maxReadings || count*size > maxWalked) {
			return nil, fmt.Errorf("it has too many unrecorded settings to try them all, such as %s", c.asked[len(c.asked)-1].subject)
		}
	}
	if valid == nil {
		return nil, failure
	}
	return valid, nil
}

func (c *conversion) validate() (*graph.Graph, error) {
	if c.problems != nil {
		return nil, errors.New(list(c.problems, "; "))
	}
	g, err := c.check()
	if err != nil || c.example == nil {
		return g, err
	}
	if got := c.example.Output.Shape(); !slices.Equal(last(got, len(g.Output.Shape)), g.Output.Shape) {
		return nil, fmt.Errorf("its example does not fit its model: expected outputs %s, got %s", graph.Format(g.Output.Shape, "..."), graph.Format(got))
	}
	return g, nil
}

// settle returns the only reading of the actor that agrees with its shapes and its example, which may
// be nil. fastTanh, unless nil, is the user's answer for every GRU.
func settle(actor *tree.Node, example *Example, fastTanh *bool) (*conversion, error) {
	candidates, err := readings(actor, example)
	if err != nil {
		return nil, err
	}
	deviations := make([]float64, len(candidates))
	for i := 0; i < len(candidates) && example != nil; i++ {
		c := convert(actor, example, candidates[i].answers)
		if deviations[i], err = c.deviation(c.example.as(rltools.Float64)); err != nil {
			return nil, err
		}
	}
	best := slices.Min(deviations)
	if best > tolerance {
		return nil, fmt.Errorf("the model does not reproduce the file's own example: it is off by %.2g, and %g is allowed; "+
			"the file is damaged or uses a setting that it does not record", best, tolerance)
	}
	var chosen *conversion
	for i, candidate := range candidates {
		if deviations[i] > min(tolerance, 2*best+1e-7) { // those within float32's rounding are tied
			continue
		}
		switch c := convert(actor, example, candidate.answers); {
		case fastTanh != nil && slices.Contains(c.fastTanh, !*fastTanh):
		case chosen == nil:
			chosen = c
		default:
			if err := chosen.tie(candidate); err != nil {
				return nil, err
			}
		}
	}
	if chosen == nil {
		shown := map[bool]string{false: "fast", true: "ordinary"}[*fastTanh]
		return nil, fmt.Errorf("the file or its example shows that a GRU uses %s tanh, which contradicts fast_tanh; leave that argument out", shown)
	}
	return chosen, nil
}

// tie returns an error for the first question that an equally good reading answers differently.
func (c *conversion) tie(other guesses) error {
	for i, q := range c.asked {
		// A final clamp can only tie when the outputs stay within ±1 anyway, so it makes no difference.
		if c.answer(i) != other.answer(i) && q != finalClamp {
			return fmt.Errorf("the file does not record %s, and no example in it settles that%s", q.subject, q.advice)
		}
	}
	return nil
}
