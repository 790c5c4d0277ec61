// Package chart draws charts as SVG, for the live page and the reports alike.
//
// A chart fills the width that it is given and its text keeps its size, with no script
// and no inline style. Colours come from the page's style sheet, by [Tone].
package chart

import (
	_ "embed"
	"html/template"
	"strings"
)

// Tone is the class that colours a mark.
type Tone string

// The tones.
const (
	Strong Tone = "strong" // what was measured, or what snug does
	Soft   Tone = "soft"   // what was allocated or predicted
	Muted  Tone = "muted"  // a limit or a baseline
	Warn   Tone = "warn"
	Bad    Tone = "bad"
)

//go:embed chart.html
var source string

var templates = template.Must(template.New("").Funcs(template.FuncMap{
	"flip": func(percentage float64) float64 { return round(100 - percentage) },
}).Parse(source))

// Chart is anything that can be drawn.
type Chart interface {
	Draw() (template.HTML, error)
}

func draw(name string, data any) (template.HTML, error) {
	var drawn strings.Builder
	err := templates.ExecuteTemplate(&drawn, name, data)
	return template.HTML(drawn.String()), err
}
