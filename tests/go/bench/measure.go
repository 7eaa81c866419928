package bench

import (
	"context"
	"fmt"
	"math"
	"slices"
)

// contender is one side of a comparison.
type contender struct {
	name   string
	sample func(context.Context) (float64, error)
}

// medians maps each contender to its median.
type medians map[string]float64

// race samples every contender once a round, in rotating order, after a round that does not count.
func (o *options) race(ctx context.Context, unit string, contenders ...contender) (medians, error) {
	samples := make([][]float64, len(contenders))
	for round := range o.rounds + 1 {
		for turn := range contenders {
			index := (round + turn) % len(contenders)
			value, err := contenders[index].sample(ctx)
			if err != nil {
				return nil, fmt.Errorf("%s: %w", contenders[index].name, err)
			}
			if round > 0 {
				samples[index] = append(samples[index], value)
			}
		}
	}
	result := medians{}
	for index, contender := range contenders {
		result[contender.name] = summarize(contender.name, unit, samples[index])
	}
	return result, nil
}

// summarize prints the median and the range, and returns the median.
func summarize(name, unit string, samples []float64) float64 {
	median := quantile(samples, 0.5)
	fmt.Printf("  %-28s %10.3f %s  (%.3f to %.3f)\n", name, median, unit, slices.Min(samples), slices.Max(samples))
	return median
}

func quantile(samples []float64, share float64) float64 {
	sorted := slices.Sorted(slices.Values(samples))
	position := share * float64(len(sorted)-1)
	below, above := sorted[int(math.Floor(position))], sorted[int(math.Ceil(position))]
	return below + (above-below)*(position-math.Floor(position))
}

func note(name string, value float64, unit string) {
	fmt.Printf("  %-28s %10.3f %s\n", name, value, unit)
}

func atLeast(name string, value, target float64, unit string) {
	verdict(name, value, unit, fmt.Sprint("at least ", target), value >= target)
}

func atMost(name string, value, target float64, unit string) {
	verdict(name, value, unit, fmt.Sprintf("at most %.4g", target), value <= target)
}

func under(name string, value, target float64, unit string) {
	verdict(name, value, unit, fmt.Sprint("under ", target), value < target)
}

func verdict(name string, value float64, unit, target string, met bool) {
	note(name, value, fmt.Sprintf("%s  %s: %s", unit, target, map[bool]string{true: "met", false: "MISSED"}[met]))
}
