package metrics

import (
	"errors"
	"fmt"
	"maps"
	"net"
	"net/http"
	"slices"
	"strings"
	"sync"
	"syscall"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/lakeferry/lakeferry/fault"
	"github.com/lakeferry/lakeferry/internal/term"
)

// Monitor holds the metrics of the pipelines of one process. It is safe for concurrent use.
type Monitor struct {
	file   string
	server *http.Server
	addr   string

	mu     sync.Mutex
	series series
	// failing holds the error code of each pipeline whose last report was a failure.
	failing map[string]string
	// counted holds the rows that are in the counters already, by pipeline and table.
	counted map[[2]string][4]int64
}

// Start serves /metrics and /healthz on addr, and keeps the metrics in file. Either may be empty.
func Start(addr, file string) (*Monitor, error) {
	m := &Monitor{file: file, series: series{}, failing: map[string]string{}, counted: map[[2]string][4]int64{}}
	if err := m.update(func(series) {}); err != nil {
		return nil, err
	}
	if addr == "" {
		return m, nil
	}
	if strings.Trim(addr, "0123456789") == "" {
		addr = ":" + addr
	}
	listener, err := net.Listen("tcp", addr)
	if err != nil {
		// The address is left out: if the flag's value was forgotten, it is SOURCE.
		cause := "it is not an address of this machine"
		if errno, ok := errors.AsType[syscall.Errno](err); ok {
			cause = errno.Error()
		}
		return nil, fault.OfSetting(fault.MetricsUnavailable, term.MetricsAddr, "cannot be listened on: %s", cause).
			WithHint("give a free port, such as 127.0.0.1:9187, or :9187 for every interface")
	}
	routes := http.NewServeMux()
	routes.HandleFunc("GET /metrics", m.serveMetrics)
	routes.HandleFunc("GET /healthz", m.serveHealth)
	m.addr = listener.Addr().String()
	m.server = &http.Server{Handler: routes, ReadHeaderTimeout: 10 * time.Second, WriteTimeout: 30 * time.Second, IdleTimeout: 5 * time.Minute}
	go func() { _ = m.server.Serve(listener) }() // It returns when Close is called.
	return m, nil
}

// Addr is the address that the monitor listens on, or "".
func (m *Monitor) Addr() string { return m.addr }

// Close stops the server.
func (m *Monitor) Close() {
	if m.server != nil {
		_ = m.server.Close() // Nothing is lost with a listener.
	}
}

// Begin announces a pipeline.
func (m *Monitor) Begin(pipeline string) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.update(func(s series) { s.begin(pipeline) })
}

// Record takes a report. Its error says that the file could not be written.
func (m *Monitor) Record(pipeline string, run Run) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	run.Lasting = run.Lasting && m.failing[pipeline] == run.ErrorCode
	m.failing[pipeline] = run.ErrorCode
	if run.ErrorCode == "" {
		delete(m.failing, pipeline)
	}
	var newRows [4]int64
	for _, t := range run.Tables {
		id := [2]string{pipeline, t.Name}
		for i, n := range t.Rows {
			// A count that has fallen has started over.
			if before := m.counted[id][i]; n >= before {
				n -= before
			}
			newRows[i] += n
		}
		m.counted[id] = t.Rows
	}
	return m.update(func(s series) { s.record(pipeline, run, newRows) })
}

func (m *Monitor) update(change func(series)) error {
	change(m.series)
	if m.file == "" {
		return nil
	}
	return updateFile(m.file, change)
}

func (m *Monitor) serveMetrics(w http.ResponseWriter, r *http.Request) {
	m.mu.Lock()
	own := registryOf(maps.Clone(m.series))
	m.mu.Unlock()
	// The default registry has the figures of the process and of Go's runtime.
	promhttp.HandlerFor(prometheus.Gatherers{own, prometheus.DefaultGatherer}, promhttp.HandlerOpts{}).ServeHTTP(w, r)
}

func (m *Monitor) serveHealth(w http.ResponseWriter, _ *http.Request) {
	m.mu.Lock()
	var lines []string
	for pipeline, code := range m.failing {
		lines = append(lines, pipeline+": "+code)
	}
	m.mu.Unlock()
	slices.Sort(lines)
	if len(lines) > 0 {
		http.Error(w, strings.Join(lines, "\n"), http.StatusServiceUnavailable)
		return
	}
	fmt.Fprintln(w, "ok")
}

func registryOf(s series) *prometheus.Registry {
	registry := prometheus.NewRegistry()
	registry.MustRegister(s)
	return registry
}
