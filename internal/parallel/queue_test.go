package parallel

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestQueueGivesEachUnitOnce(t *testing.T) {
	var q Queue
	for _, parts := range []int{1, 2, 3, 11} {
		withThreads(t, parts)
		for length := range 130 {
			least, most, runs := 1+length%13, 1+length%50, make([]int, parts*length)
			q.Reset(parts, least, most, func(part int) (int, int) { return part * length, length })
			require.NoError(t, For(parts, taskFunc(func(part int) {
				for p, ok := q.Take(part); ok; p, ok = q.Take(part) {
					assert.LessOrEqual(t, p.Count, max(least, most))
					assert.Equal(t, p.First/length, p.Owner)
					assert.Zero(t, p.First%length%least)
					for i := range p.Count {
						runs[p.First+i]++
					}
				}
			})))
			for i, n := range runs {
				require.Equal(t, 1, n, "unit %d of %d ranges of %d", i, parts, length)
			}
		}
	}
}

func TestAPartTakesOverALateOne(t *testing.T) {
	var q Queue
	q.Reset(2, 12, 48, func(part int) (int, int) { return 100 * part, 100 })
	var got []Piece
	for p, ok := q.Take(1); ok; p, ok = q.Take(1) {
		got = append(got, p)
	}
	assert.Equal(t, []Piece{{1, 100, 48}, {1, 148, 24}, {1, 172, 12}, {1, 184, 16}, {0, 0, 48}, {0, 48, 24}, {0, 72, 12}, {0, 84, 16}}, got)
}
