package e2e

import (
	"context"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"strings"
	"sync"
	"testing"

	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"
	"github.com/stretchr/testify/require"

	"github.com/snugvm/snug/internal/api"
	"github.com/snugvm/snug/internal/cluster"
)

// browser is a headless Chromium with a profile of its own.
type browser struct {
	t   *testing.T
	ctx context.Context

	mutex      sync.Mutex
	complaints []string
}

func needChromium(t *testing.T) string {
	if os.Getenv("SNUG_TEST_SYSTEM") != "1" {
		t.Skip("browser tests need chromium, and run with SNUG_TEST_SYSTEM=1")
	}
	path, err := exec.LookPath("chromium")
	require.NoError(t, err)
	return path
}

// openBrowser fails the test at its end if the console had anything to say.
func openBrowser(t *testing.T, address string) *browser {
	options := []chromedp.ExecAllocatorOption{
		chromedp.ExecPath(needChromium(t)), chromedp.Headless, chromedp.DisableGPU, chromedp.NoFirstRun, chromedp.WindowSize(1280, 900), chromedp.WSURLReadTimeout(patience),
	}
	for _, flag := range []string{"disable-background-networking", "disable-component-update", "disable-sync", "disable-quic", "disable-dev-shm-usage"} {
		options = append(options, chromedp.Flag(flag, true))
	}
	if os.Geteuid() == 0 {
		options = append(options, chromedp.NoSandbox)
	}
	ctx, stop := chromedp.NewExecAllocator(context.Background(), options...)
	t.Cleanup(stop)
	ctx, stop = chromedp.NewContext(ctx)
	t.Cleanup(stop)
	b := &browser{t: t, ctx: ctx}
	require.NoError(t, chromedp.Do(ctx))
	messages := chromedp.Console(ctx)
	go func() {
		for message, err := range messages {
			if err == nil {
				b.mutex.Lock()
				b.complaints = append(b.complaints, fmt.Sprint(message))
				b.mutex.Unlock()
			}
		}
	}()
	t.Cleanup(func() { require.Empty(t, b.takeComplaints()) })
	b.do(chromedp.Navigate(address))
	return b
}

func (b *browser) takeComplaints() (complaints []string) {
	b.mutex.Lock()
	defer b.mutex.Unlock()
	complaints, b.complaints = b.complaints, nil
	return complaints
}

func (b *browser) do(steps ...chromedp.Action[chromedp.Void]) {
	b.t.Helper()
	ctx, cancel := context.WithTimeout(b.ctx, patience)
	defer cancel()
	require.NoError(b.t, chromedp.Do(ctx, steps...))
}

// press uses the keyboard, as everything must allow.
func (b *browser) press(selector string) { b.t.Helper(); b.enter(selector, kb.Enter) }

func (b *browser) enter(selector, keys string) {
	b.t.Helper()
	b.do(chromedp.SendKeys(chromedp.CSS(selector), keys))
}

// follow presses something that loads a page, and waits for that.
func (b *browser) follow(selector string) {
	b.t.Helper()
	ctx, cancel := context.WithTimeout(b.ctx, patience)
	defer cancel()
	_, err := chromedp.RunResponse(ctx, chromedp.SendKeys(chromedp.CSS(selector), kb.Enter))
	require.NoError(b.t, err)
}

// evaluate returns the empty string while a page is loading.
func (b *browser) evaluate(expression string) string {
	value, _ := chromedp.Run(b.ctx, chromedp.Evaluate[string](expression))
	return value
}

func (b *browser) text(selector string) string {
	return b.evaluate(fmt.Sprintf(`document.querySelector(%q)?.innerText ?? ""`, selector))
}

func (b *browser) sees(selector, text string) {
	b.t.Helper()
	await(b.t, fmt.Sprintf("%s to show %q", selector, text), func() bool { return strings.Contains(b.text(selector), text) })
}

func TestBrowserRunsATask(t *testing.T) {
	needChromium(t)
	t.Parallel()
	site := startWebsite(t, nil, "--data", t.TempDir())
	b := openBrowser(t, site.Link)
	b.sees("#hosts", "cores")

	b.follow(`nav [href$="/submit"]`)
	b.enter("[name=image]", "greeter")
	b.sees("#estimate", "at once")
	b.enter("[name=name]", "<b>hello</b>")
	b.enter("[name=lease]", "1h")
	b.enter("[name=command]", "echo 1 | wc")
	b.follow("#go")
	b.sees("[role=alert]", "no shell runs it")
	b.do(chromedp.SetValue(chromedp.CSS("[name=command]"), `sh -c 'echo "<script>alert(1)</script>"; sleep 5'`))
	b.follow("#go")
	b.sees("h1", "<b>hello</b>")

	b.follow("#extend button")
	b.sees("#lease", "2h")
	b.sees("h1", "succeeded")
	b.sees("#output", "<script>alert(1)</script>")
	address := b.evaluate("location.href")

	b.follow(`nav [href$="/tasks"]`)
	b.sees("tbody", "hello")
	b.enter("[name=search]", "something else")
	b.sees("main", "No task matches")

	b.follow(`[action$="/signout"] button`)
	b.do(chromedp.Navigate(address))
	b.enter("[name=token]", site.token("second", api.User).Secret)
	b.follow("main button")
	b.sees("main", "There is no task")
	await(t, "the console to tell of the missing page, which shows that it is heard", func() bool {
		complaints := b.takeComplaints()
		for _, complaint := range complaints {
			require.Contains(t, complaint, "404")
		}
		return len(complaints) > 0
	})
	b.follow(`nav [href$="/tasks"]`)
	b.sees("main", "No tasks yet")
}

func TestBrowserKeepsTheSessionFromOtherPorts(t *testing.T) {
	needChromium(t)
	t.Parallel()
	neighbour := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		fmt.Fprintf(w, "<html><p>cookie %q, referrer %q", r.Header.Get("Cookie"), r.Referer())
	}))
	t.Cleanup(neighbour.Close)
	b := openBrowser(t, startWebsite(t, nil, "--data", t.TempDir()).Link)
	b.sees("header", "Sign out")
	b.evaluate(fmt.Sprintf("location.href = %q", neighbour.URL))
	b.sees("p", `cookie "", referrer ""`)
}

func TestBrowserBuildsALabAndApprovesAPlan(t *testing.T) {
	needChromium(t)
	t.Parallel()
	site := startWebsite(t, nil, "--demo")
	b := openBrowser(t, site.Link)

	b.follow(`nav [href$="/submit"]`)
	b.enter("[name=kind]", "r")
	b.press("[value=add]")
	b.press(`[value="pick r2"]`)
	b.press(`[value="pick r3"]`)
	b.sees("#router-r3", "eth0 to r2")
	b.press("#router-r3 summary")
	b.enter(`[name="config.r3"]`, "router rip"+kb.Enter+" network eth0")
	b.press("[value=add]")
	b.sees("#router-r4", "no links")
	b.follow("#go")
	b.sees("h1", "running")
	require.Equal(t, &cluster.Lab{
		Routers: []cluster.Router{{Name: "r1"}, {Name: "r2"}, {Name: "r3", Config: "router rip\n network eth0"}, {Name: "r4"}},
		Links:   []cluster.Link{{From: "r1", To: "r2"}, {From: "r2", To: "r3"}},
	}, ask[cluster.Task](site.operator, "tasks", b.text(".facts code")).Lab)
	b.enter("#console textarea", "show ip route")
	b.follow("#console button")
	b.sees("#notice", "r1 is simulated")

	// The cluster is busy, so a plan may go stale before it is approved.
	await(t, "a plan to be approved", func() bool {
		b.follow(`nav [href$="/plan"]`)
		outcome := b.evaluate(`document.querySelector("#approve") ? "" : "none waits"`)
		if outcome == "" {
			b.follow("#approve")
			outcome = b.text("#notice")
		}
		return strings.Contains(outcome, "was approved")
	})
	b.sees("#log + div", "move ")
}
