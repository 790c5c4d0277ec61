package web

import (
	"bytes"
	"cmp"
	"embed"
	"fmt"
	"html/template"
	"io"
	"math"
	"net/http"
	"net/url"
	"strings"
	"sync"
	"time"
	"unicode"
	"unicode/utf8"

	"github.com/dustin/go-humanize"
	"github.com/dustin/go-humanize/english"

	"github.com/snugvm/snug/internal/api"
	"github.com/snugvm/snug/internal/cluster"
	"github.com/snugvm/snug/internal/format/chart"
)

var (
	//go:embed static
	static embed.FS
	//go:embed templates
	templateFiles embed.FS
)

// templates are parsed on first use, which spares every command that draws nothing.
var templates = sync.OnceValue(func() *template.Template {
	return template.Must(template.New("").Funcs(helpers).ParseFS(templateFiles, "templates/*.html"))
})

// page is a template, with what it and the frame around it show.
type page struct {
	template string
	Title    string
	// Section is the entry of the menu that it belongs to.
	Section string
	// Live pages keep themselves up to date.
	Live bool
	Data any

	Caller    api.Caller
	Notice    *notice
	Simulated bool
	Body      template.HTML
}

func (p page) IsOperator() bool { return p.Caller.Role == api.Operator }
func (p page) MaySubmit() bool  { return p.Caller.Role.Includes(api.User) }

// within draws the page inside a frame.
func (p page) within(frame string) ([]byte, error) {
	var body, whole bytes.Buffer
	if err := templates().ExecuteTemplate(&body, p.template, p); err != nil {
		return nil, err
	}
	p.Body = template.HTML(body.String())
	err := templates().ExecuteTemplate(&whole, frame, p)
	return whole.Bytes(), err
}

func (s *Site) render(w http.ResponseWriter, r *http.Request, status int, p page) {
	p.Simulated = p.Caller.User != "" && s.simulated()
	drawn, err := p.within("site")
	if err != nil {
		s.log.Error("a page could not be drawn", "page", p.template, "error", err)
		http.Error(w, "The page could not be drawn. The placer's log has the details.", http.StatusInternalServerError)
		return
	}
	w.Header().Set("Content-Type", "text/html; charset=utf-8")
	w.WriteHeader(status)
	_, _ = io.WriteString(w, linkUnder(prefixOf(r), drawn))
}

var helpers = template.FuncMap{
	"draw":    chart.Chart.Draw,
	"number":  writer(chart.Number),
	"share":   percent,
	"bytes":   writer(chart.Bytes),
	"watts":   writer(chart.Watts),
	"energy":  func(kWh float64) string { return chart.Watts.Format(1000*kWh) + "h" },
	"span":    writer(chart.Seconds),
	"amount":  func(dimension string, amount any) string { return unitOf(dimension).Format(float(amount)) },
	"ratio":   func(part, whole any) float64 { return float(part) / float(whole) },
	"meter":   func(allocated, used float64) chart.Meter { return chart.Meter{Allocated: allocated, Used: used} },
	"plural":  plural,
	"when":    when,
	"list":    func(items ...any) []any { return items },
	"join":    func(items []string) string { return strings.Join(items, ", ") },
	"next":    func(index int) int { return index + 1 },
	"hostURL": hostURL, "modelURL": modelURL, "taskURL": taskURL,
	"hostState": func(state cluster.HostState) string { return cmp.Or(string(state), "up") },
	"sentence":  sentence,
	"source":    source,
	"style": func() (template.CSS, error) {
		sheet, err := static.ReadFile("static/snug.css")
		return template.CSS(sheet), err
	},
}

// float takes any of the numbers that pages show. What is not known is NaN.
func float(amount any) float64 {
	switch amount := amount.(type) {
	case float64:
		return amount
	case int:
		return float64(amount)
	case cluster.Seconds:
		return float64(amount)
	case cluster.Maybe:
		return amount.Or(math.NaN())
	}
	return math.NaN()
}

func writer(unit chart.Unit) func(any) string {
	return func(amount any) string { return unit.Format(float(amount)) }
}

// percent keeps a decimal only where whole percentages would hide much.
func percent(amount any) string {
	share, steps := float(amount), 100.0
	if share < 0.1 {
		steps = 1000
	}
	return chart.Share.Format(math.Round(share*steps) / steps)
}

func unitOf(dimension string) chart.Unit {
	if dimension == cluster.Memory || dimension == cluster.Disk {
		return chart.Bytes
	}
	return chart.Number
}

func plural(count int, noun string) string {
	return humanize.Comma(int64(count)) + " " + english.PluralWord(count, noun, "")
}

// when writes a moment by its distance from now, which reads the same in every time zone.
func when(moment time.Time) template.HTML {
	if moment.IsZero() {
		return "–"
	}
	seconds := math.Round(time.Until(moment).Seconds())
	text := "now"
	if distance := chart.Seconds.Format(math.Abs(seconds)); seconds < 0 {
		text = distance + " ago"
	} else if seconds > 0 {
		text = "in " + distance
	}
	return template.HTML(fmt.Sprintf(`<time datetime="%s" title="%s UTC">%s</time>`, moment.UTC().Format(time.RFC3339), moment.UTC().Format(time.DateTime), text))
}

// sentence turns one of snug's messages into a sentence.
func sentence(message string) string {
	first, size := utf8.DecodeRuneInString(message)
	if size == 0 {
		return ""
	}
	if !strings.HasSuffix(message, "?") {
		message = strings.TrimSuffix(message, ".") + "."
	}
	return string(unicode.ToUpper(first)) + message[size:]
}

// source says what a prediction rests on.
func source(model cluster.Model, runs int) string {
	switch model {
	case cluster.ModelImage:
		return "this image's own model, from " + plural(runs, "run")
	case cluster.ModelHistory:
		return "this image's first " + plural(runs, "run")
	case cluster.ModelCategory:
		return "its category's model, from " + plural(runs, "run")
	case cluster.ModelStarter:
		return "the runs that ship with snug, as this image has none yet"
	}
	return "what was asked for"
}

func hostURL(name string) string { return "/hosts/" + url.PathEscape(name) }
func taskURL(id string) string   { return "/tasks/" + url.PathEscape(id) }

func modelURL(category cluster.Category, image string) string {
	return "/model?" + url.Values{"category": {string(category)}, "image": {image}}.Encode()
}

// withQuery returns the address of another part of the visit's list, which keeps those filters and nothing else.
func (v *visit) withQuery(key string, value any, filters ...string) string {
	query := url.Values{key: {fmt.Sprint(value)}}
	for _, filter := range filters {
		if chosen := v.FormValue(filter); chosen != "" {
			query.Set(filter, chosen)
		}
	}
	return v.URL.EscapedPath() + "?" + query.Encode()
}

// excerpt is the start of a list that may be too long for a page.
type excerpt[T any] struct {
	Items []T
	More  int
}

func excerptOf[T any](items []T, most int) excerpt[T] {
	shown := min(len(items), most)
	return excerpt[T]{items[:shown], len(items) - shown}
}
