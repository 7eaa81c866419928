package chaos

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"k8s.io/client-go/discovery"
	"k8s.io/client-go/rest"
)

// metric sums the series of one name that have all the labels, each given as `key="value"`.
func metric(ctx context.Context, config *rest.Config, name string, labels ...string) (sum float64, err error) {
	client := discovery.NewDiscoveryClientForConfigOrDie(config).RESTClient()
	text, err := client.Get().AbsPath("/metrics").SetHeader("Accept", "text/plain").DoRaw(ctx)
	if err != nil {
		return 0, err
	}
	err = fmt.Errorf("%s has no metric %s %v", config.Host, name, labels)
	for line := range strings.Lines(string(text)) {
		lacks := func(label string) bool { return !strings.Contains(line, label) }
		if !strings.HasPrefix(line, name+" ") && !strings.HasPrefix(line, name+"{") || slices.ContainsFunc(labels, lacks) {
			continue
		}
		var value float64
		if value, err = strconv.ParseFloat(strings.TrimSpace(line[strings.LastIndex(line, " "):]), 64); err != nil {
			return 0, err
		}
		sum += value
	}
	return sum, err
}
