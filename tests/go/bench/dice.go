package bench

import (
	"crypto/sha256"
	"fmt"
	"math/rand/v2"
	"time"
)

// dice make the choices for one object. Each object has its own, so that it can be made again without the others.
type dice struct{ *rand.Rand }

func newDice(seed uint64, subject string) dice {
	return dice{rand.New(rand.NewChaCha8(sha256.Sum256(fmt.Append(nil, seed, " ", subject))))}
}

func (d dice) chance(percent int) bool { return d.IntN(100) < percent }

// pick favours the first choices, as a fleet favours a few versions and tools.
func (d dice) pick(choices ...string) string {
	return choices[min(d.IntN(len(choices)), d.IntN(len(choices)))]
}

func (d dice) hex(length int) string {
	digits := make([]byte, length)
	for index := range digits {
		digits[index] = "0123456789abcdef"[d.IntN(16)]
	}
	return string(digits)
}

func (d dice) uid() string {
	return fmt.Sprintf("%s-%s-4%s-a%s-%s", d.hex(8), d.hex(4), d.hex(3), d.hex(3), d.hex(12))
}

// after returns a later time, in whole seconds.
func (d dice) after(start time.Time, within time.Duration) time.Time {
	return start.Add(time.Second + time.Duration(d.Int64N(int64(within))).Truncate(time.Second))
}

func stamp(at time.Time) string { return at.Format(time.RFC3339) }
