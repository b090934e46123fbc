//go:build full

package ops

import (
	"flag"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os/exec"
	"path/filepath"
	"regexp"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"github.com/tidwall/gjson"

	"cdc-relay/test/rig"
)

var screenshots = flag.String("screenshots", "", "`directory` for pictures of the status page, taken after a longer run")

// browse lets the page run for five seconds of virtual time, and returns its DOM.
func browse(t *testing.T, address, picture string) string {
	args := []string{
		"--headless", "--no-sandbox", "--disable-gpu", "--disable-dev-shm-usage", "--hide-scrollbars", "--window-size=1120,750",
		"--disable-background-networking", "--no-proxy-server", "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
		"--user-data-dir=" + rig.TempDir(t), "--virtual-time-budget=5000", "--dump-dom",
	}
	if *screenshots != "" {
		args = append(args, "--screenshot="+filepath.Join(*screenshots, picture+".png"))
	}
	return rig.Output(t, exec.Command("chromium", append(args, address)...))
}

func waitPoints(relay *rig.Relay, more int64) {
	if *screenshots != "" {
		more *= 10
	}
	points := func() int64 { return gjson.Get(waitStatus(relay, "/status?history", http.StatusOK), "history.#").Int() }
	want := points() + more
	relay.Eventually("the charts have enough points", func() bool {
		time.Sleep(200 * time.Millisecond)
		return points() >= want
	})
}

func TestFullStatusPage(t *testing.T) {
	t.Parallel()
	env := rig.NewEnvOn(t, rig.StartPostgres(t, rig.PostgresOptions{}), rig.StartKafka(t, rig.KafkaOptions{Kind: rig.FakeKafka}))
	relay := env.StartStreaming("--name", "shop.cdc_relay", "--wal-budget", "50GB")
	stopLoad := startLoad(t, env)
	defer stopLoad()

	// Behind a path prefix, as an ingress would put it.
	var polls, pollsLeft atomic.Int64
	pollsLeft.Store(1000)
	proxy := http.StripPrefix("/relay", httputil.NewSingleHostReverseProxy(&url.URL{Scheme: "http", Host: relay.Addr}))
	front := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/relay/status" && polls.Add(1) > pollsLeft.Load() {
			w.WriteHeader(http.StatusBadGateway)
			return
		}
		proxy.ServeHTTP(w, r)
	}))
	defer front.Close()
	address := front.URL + "/relay/"

	waitPoints(relay, 4)
	page := browse(t, address, "healthy")
	require.Contains(t, page, `class="flowing"`)
	require.Contains(t, page, "Events are flowing.")
	require.Regexp(t, `An outage could last</dt><dd[^>]*>[\d,]+ (days|hours)<`, page)
	require.Len(t, regexp.MustCompile(`<path d="M[^"N]+L[^"N]+"`).FindAllString(page, -1), 4, "each chart has a line")
	require.Greater(t, polls.Load(), int64(1), "the page keeps itself current")
	require.NotRegexp(t, `(src|href)="(https?:)?//`, page)

	env.Kafka.KillBroker(0)
	relay.WaitMetric("cdc_relay_problem", atLeast(1), `cause="kafka"`)
	waitPoints(relay, 4)
	page = browse(t, address, "outage")
	require.Contains(t, page, `class="stalled"`)
	require.Contains(t, page, "Bring Kafka back")
	require.Contains(t, page, "WAL limit reached in")

	const markup = "<img src=x>"
	open := env.DB.Begin()
	_, err := open.Exec(t.Context(), "SET LOCAL application_name = '"+markup+"'; SELECT pg_current_xact_id()")
	require.NoError(t, err)
	relay.WaitMetric("cdc_relay_oldest_transaction_age_seconds", atLeast(5))
	pollsLeft.Store(polls.Load() + 1)
	page = browse(t, address, "silent")
	require.Contains(t, page, "The relay does not answer.")
	require.Contains(t, page, "&lt;img src=x&gt;")
	require.NotContains(t, page, "<img")
}
