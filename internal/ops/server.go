package ops

import (
	"context"
	"embed"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"syscall"
	"time"

	"github.com/cenkalti/backoff/v5"
	"github.com/prometheus/client_golang/prometheus/promhttp"
)

//go:embed page
var page embed.FS

// Routes returns the endpoints, all of them read-only.
func (m *Monitor) Routes() *http.ServeMux {
	mux := http.NewServeMux()
	// A compressor would take more memory than the few kilobytes are worth.
	mux.Handle("GET /metrics", promhttp.HandlerFor(m.Registry(), promhttp.HandlerOpts{DisableCompression: true}))
	mux.HandleFunc("GET /healthz", func(w http.ResponseWriter, _ *http.Request) {
		m.sources.State() // hangs, and so fails the probe, if the relay has deadlocked
		answerProbe(w, m.probes.needsRestart(time.Now()))
	})
	mux.HandleFunc("GET /readyz", func(w http.ResponseWriter, _ *http.Request) {
		answerProbe(w, m.probes.notReady(time.Now(), m.sources.State()))
	})
	mux.HandleFunc("GET /status", func(w http.ResponseWriter, r *http.Request) {
		body := struct {
			*Status
			History []Point `json:"history,omitempty"`
		}{Status: m.Status(r.Context())}
		if r.URL.Query().Has("history") {
			body.History = m.History()
		}
		w.Header().Set("Content-Type", "application/json")
		_ = json.NewEncoder(w).Encode(body) // fails only if the client has gone
	})
	for route, file := range map[string]string{"/{$}": "page.html", "/page.css": "page.css", "/page.js": "page.js"} {
		mux.HandleFunc("GET "+route, func(w http.ResponseWriter, r *http.Request) { http.ServeFileFS(w, r, page, "page/"+file) })
	}
	return mux
}

func answerProbe(w http.ResponseWriter, complaint string) {
	if complaint != "" {
		http.Error(w, complaint, http.StatusServiceUnavailable)
		return
	}
	_, _ = fmt.Fprintln(w, "ok")
}

// Serve serves handler in the background until ctx ends. While another process has the address, as a second copy on
// one host finds, it keeps trying: events must not wait for a port.
func Serve(ctx context.Context, address string, handler http.Handler, log *slog.Logger) error {
	listen := func() (net.Listener, error) { return new(net.ListenConfig).Listen(ctx, "tcp", address) }
	listener, err := listen()
	if errors.Is(err, syscall.EADDRINUSE) {
		log.Warn("the address is taken, so there are no metrics or probes until it is free; choose another with --listen", "listen", address)
	} else if err != nil {
		return fmt.Errorf("listen: %w", err)
	}
	server := &http.Server{
		Handler: withSafeHeaders(handler), ErrorLog: slog.NewLogLogger(log.Handler(), slog.LevelWarn),
		ReadTimeout: 10 * time.Second, WriteTimeout: 30 * time.Second, IdleTimeout: 2 * time.Minute, MaxHeaderBytes: 64 << 10,
	}
	context.AfterFunc(ctx, func() { _ = server.Close() })
	go func() {
		if listener == nil {
			listener, err = backoff.Retry(ctx, listen, backoff.WithBackOff(backoff.NewConstantBackOff(time.Second)), backoff.WithMaxElapsedTime(0))
			if err != nil {
				return
			}
		}
		log.Info("listening", "address", listener.Addr().String())
		if err := server.Serve(listener); !errors.Is(err, http.ErrServerClosed) {
			log.Error("the HTTP server has stopped", "error", err)
		}
	}()
	return nil
}

func withSafeHeaders(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Security-Policy", "default-src 'none'; script-src 'self'; style-src 'self'; connect-src 'self'; img-src data:")
		w.Header().Set("X-Content-Type-Options", "nosniff")
		w.Header().Set("Cache-Control", "no-store")
		next.ServeHTTP(w, r)
	})
}
