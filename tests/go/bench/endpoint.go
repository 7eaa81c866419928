package bench

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"net/http"
	"sync"
	"time"

	"k8s.io/client-go/rest"
)

// endpoint is a server, and the headers to send it. It never decodes an answer, nor inflates one.
type endpoint struct {
	base    string
	client  *http.Client
	headers http.Header
}

func newEndpoint(config *rest.Config, offerHTTP2 bool) (endpoint, error) {
	tls, err := rest.TLSConfigFor(config)
	transport := &http.Transport{
		TLSClientConfig: tls, ForceAttemptHTTP2: offerHTTP2, DisableCompression: true, MaxIdleConnsPerHost: 64, ReadBufferSize: 64 << 10,
	}
	return endpoint{config.Host, &http.Client{Transport: transport}, http.Header{"Accept": {"application/json"}}}, err
}

func (e endpoint) with(header, value string) endpoint {
	e.headers = e.headers.Clone()
	e.headers.Set(header, value)
	return e
}

// open fails unless the answer is a success.
func (e endpoint) open(ctx context.Context, method, path string, body []byte) (*http.Response, error) {
	request, err := http.NewRequestWithContext(ctx, method, e.base+path, bytes.NewReader(body))
	if err != nil {
		return nil, err
	}
	request.Header = e.headers
	response, err := e.client.Do(request)
	if err != nil || response.StatusCode < 300 {
		return response, err
	}
	defer response.Body.Close()
	text, _ := io.ReadAll(response.Body)
	return nil, refusal{response.StatusCode, fmt.Sprintf("%s %s: %s %.500s", method, path, response.Status, text)}
}

type refusal struct {
	code int
	text string
}

func (r refusal) Error() string { return r.text }

func (e endpoint) read(ctx context.Context, method, path string, body []byte) ([]byte, error) {
	response, err := e.open(ctx, method, path, body)
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	return io.ReadAll(response.Body)
}

var buffers = sync.Pool{New: func() any { return new([256 << 10]byte) }}

// drain reads an answer to its last byte, and returns its size.
func (e endpoint) drain(ctx context.Context, path string) (int64, error) {
	response, err := e.open(ctx, http.MethodGet, path, nil)
	if err != nil {
		return 0, err
	}
	defer response.Body.Close()
	buffer := buffers.Get().(*[256 << 10]byte)
	defer buffers.Put(buffer)
	// The wrapper hides io.Discard's ReadFrom, which would read in small pieces.
	return io.CopyBuffer(struct{ io.Writer }{io.Discard}, response.Body, buffer[:])
}

// getting times the median of several GETs.
func (e endpoint) getting(name, path string, times int) contender {
	return timing(name, times, func(ctx context.Context) error {
		_, err := e.drain(ctx, path)
		return err
	})
}

// timing samples the median duration of several calls, in milliseconds.
func timing(name string, times int, call func(context.Context) error) contender {
	return contender{name, func(ctx context.Context) (float64, error) {
		durations := make([]float64, times)
		for index := range durations {
			began := time.Now()
			if err := call(ctx); err != nil {
				return 0, err
			}
			durations[index] = milliseconds(time.Since(began))
		}
		return quantile(durations, 0.5), nil
	}}
}

func milliseconds(duration time.Duration) float64 { return duration.Seconds() * 1000 }
