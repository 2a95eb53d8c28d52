package layers

import "encoding/json"

// Pair is a vertical and a horizontal size. Images are [..., height, width, channels].
type Pair struct{ Height, Width int }

// Square returns the Pair of n both ways.
func Square(n int) Pair { return Pair{n, n} }

func (p Pair) axes() [2]int { return [2]int{p.Height, p.Width} }

// MarshalJSON writes [Height, Width], as files hold it.
func (p Pair) MarshalJSON() ([]byte, error) { return json.Marshal(p.axes()) }

// UnmarshalJSON implements json.Unmarshaler.
func (p *Pair) UnmarshalJSON(text []byte) error {
	var axes [2]int
	err := json.Unmarshal(text, &axes)
	*p = Pair{axes[0], axes[1]}
	return err
}
