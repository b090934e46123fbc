package debezium

import (
	"encoding/json"
	"net/http"
	"regexp"
	"slices"

	"cdc-relay/internal/relay"
	"cdc-relay/router/connect"
)

var secretName = regexp.MustCompile(`(?i)password|passphrase|secret|jaas|token$|credential|keystore\.key|user\.info|api\.?key|url$`)

// masked hides secrets, and the values of properties that are unknown and so might be secret.
func masked(settings map[string]string, unknown []string, name string) map[string]string {
	public := map[string]string{}
	for property, value := range settings {
		if slices.Contains(unknown, property) || secretName.MatchString(property) {
			value = "********"
		}
		public[property] = value
	}
	public["name"] = name
	return public
}

type object = map[string]any

// Handler serves the reading part of Kafka Connect's REST API below /connectors, so that existing probes keep working.
func (c *Connector) Handler(state func() relay.State) http.Handler {
	mux := http.NewServeMux()
	mux.HandleFunc("GET /connectors", func(w http.ResponseWriter, r *http.Request) {
		expand, expanded := r.URL.Query()["expand"], object{}
		if slices.Contains(expand, "status") {
			expanded["status"] = c.status(state(), r.Host)
		}
		if slices.Contains(expand, "info") {
			expanded["info"] = c.info()
		}
		if expand == nil {
			reply(w, http.StatusOK, []string{c.name})
		} else {
			reply(w, http.StatusOK, object{c.name: expanded})
		}
	})
	for path, answer := range map[string]func(r *http.Request) any{
		"":                func(*http.Request) any { return c.info() },
		"/config":         func(*http.Request) any { return c.public },
		"/status":         func(r *http.Request) any { return c.status(state(), r.Host) },
		"/tasks/0/status": func(r *http.Request) any { return taskStatus(state(), r.Host) },
	} {
		mux.HandleFunc("GET /connectors/{name}"+path, func(w http.ResponseWriter, r *http.Request) {
			if name := r.PathValue("name"); name != c.name {
				reply(w, http.StatusNotFound, object{"error_code": http.StatusNotFound, "message": "Connector " + name + " not found"})
			} else {
				reply(w, http.StatusOK, answer(r))
			}
		})
	}
	mux.HandleFunc("GET /connectors/{$}", func(w http.ResponseWriter, r *http.Request) {
		r = r.Clone(r.Context())
		r.URL.Path = "/connectors"
		mux.ServeHTTP(w, r)
	})
	return mux
}

func reply(w http.ResponseWriter, status int, body any) {
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(status)
	_ = json.NewEncoder(w).Encode(body) // the client has gone
}

func (c *Connector) info() object {
	return object{"name": c.name, "config": c.public, "tasks": []object{{"connector": c.name, "task": 0}}, "type": "source"}
}

func (c *Connector) status(state relay.State, worker string) object {
	return object{
		"name":      c.name,
		"connector": object{"state": "RUNNING", "worker_id": worker, "version": connect.DebeziumVersion},
		"tasks":     []object{taskStatus(state, worker)},
		"type":      "source",
	}
}

// taskStatus is FAILED where a person must act. Like Debezium's task, it stays RUNNING while it retries a server.
func taskStatus(state relay.State, worker string) object {
	task := object{"id": 0, "state": "RUNNING", "worker_id": worker, "version": connect.DebeziumVersion}
	if state.Role == relay.Connecting {
		task["state"] = "UNASSIGNED"
	}
	for _, problem := range state.Problems {
		if state.Role == relay.Halted || slices.Contains([]relay.Cause{relay.CauseBlocked, relay.CauseGap, relay.CauseSetup}, problem.Cause) {
			task["state"], task["trace"] = "FAILED", problem.Message
		}
	}
	return task
}
