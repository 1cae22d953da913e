package bench

import (
	"fmt"
	"math/rand/v2"
)

// sample is a reading without a time.
type sample struct{ name, value string }

// sensors makes up what a node in a house reports. Each figure drifts from its last.
type sensors struct {
	random                  *rand.Rand
	celsius, percent, watts float64
}

func newSensors(node int) *sensors {
	random := rand.New(rand.NewPCG(1, uint64(node))) //nolint:gosec // Each run is to have the same values.
	return &sensors{random: random, celsius: 21, percent: 50, watts: 300}
}

func (s *sensors) drift(figure *float64, step, low, high float64) float64 {
	*figure = min(max(*figure+step*s.random.NormFloat64(), low), high)
	return *figure
}

func (s *sensors) temperature() sample {
	return sample{"temperature", fmt.Sprintf(`{"celsius":%.2f}`, s.drift(&s.celsius, 0.05, -10, 40))}
}

func (s *sensors) humidity() sample {
	return sample{"humidity", fmt.Sprintf(`{"percent":%.1f}`, s.drift(&s.percent, 0.3, 20, 100))}
}

func (s *sensors) power() sample {
	return sample{"power", fmt.Sprintf(`{"watts":%.1f,"volts":%.1f}`, s.drift(&s.watts, 25, 0, 3500), 230+2*s.random.NormFloat64())}
}

// samples returns readings of the three kinds in turn.
func (s *sensors) samples(count int) []sample {
	kinds := []func() sample{s.temperature, s.humidity, s.power}
	samples := make([]sample, count)
	for i := range samples {
		samples[i] = kinds[i%len(kinds)]()
	}
	return samples
}
