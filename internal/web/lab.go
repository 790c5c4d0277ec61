package web

import (
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/snugvm/snug/internal/cluster"
)

// labEditor is a lab being drawn. Picking one router and then another joins them, or parts them.
type labEditor struct {
	cluster.Lab
	Picked string
}

// readLab reads the lab in the form, and carries out the button that was pressed.
func (v *visit) readLab() labEditor {
	e := labEditor{Picked: v.FormValue("picked")}
	for _, name := range excerptOf(v.Form["router"], cluster.MaxRouters).Items {
		e.Routers = append(e.Routers, cluster.Router{Name: name, Config: v.text("config." + name)})
	}
	for _, link := range excerptOf(v.Form["link"], cluster.MaxLinks).Items {
		from, to, _ := strings.Cut(link, " ")
		e.Links = append(e.Links, cluster.Link{From: from, To: to})
	}
	if len(e.Routers) == 0 {
		e.Lab = cluster.Lab{Routers: []cluster.Router{{Name: "r1"}, {Name: "r2"}}, Links: []cluster.Link{{From: "r1", To: "r2"}}}
	}
	switch verb, name, _ := strings.Cut(v.FormValue("do"), " "); verb {
	case "add":
		e.add()
	case "pick":
		e.pick(name)
	case "remove":
		e.remove(name)
	}
	return e
}

func (e *labEditor) add() {
	for number := 1; len(e.Routers) < cluster.MaxRouters; number++ {
		if name := "r" + strconv.Itoa(number); !slices.ContainsFunc(e.Routers, func(r cluster.Router) bool { return r.Name == name }) {
			e.Routers = append(e.Routers, cluster.Router{Name: name})
			return
		}
	}
}

func (e *labEditor) pick(name string) {
	first := e.Picked
	if e.Picked = ""; first == "" {
		e.Picked = name
		return
	}
	link := cluster.Link{From: first, To: name}
	if i := max(slices.Index(e.Links, link), slices.Index(e.Links, cluster.Link{From: name, To: first})); i >= 0 {
		e.Links = slices.Delete(e.Links, i, i+1)
	} else if first != name && len(e.Links) < cluster.MaxLinks {
		e.Links = append(e.Links, link)
	}
}

func (e *labEditor) remove(name string) {
	if len(e.Routers) > 1 {
		e.Routers = slices.DeleteFunc(e.Routers, func(r cluster.Router) bool { return r.Name == name })
		e.Links = slices.DeleteFunc(e.Links, func(l cluster.Link) bool { return l.From == name || l.To == name })
		e.Picked = ""
	}
}

// Topology lays the lab out for editing.
func (e labEditor) Topology() topology {
	t := layOut(&e.Lab)
	t.Editable, t.Picked = true, e.Picked
	return t
}

// topology is a lab with its routers on an ellipse around the origin.
type topology struct {
	Routers       []node
	Cables        []cable
	Width, Height float64
	Corner        position
	Editable      bool
	Picked        string
}

type position struct{ X, Y float64 }

type node struct {
	cluster.Router
	position
	// Interfaces say where each of its links goes.
	Interfaces []string
}

type cable struct {
	From, To position
	Ends     [2]port
}

type port struct {
	position
	Name string
}

// Corner returns the top left of the square that holds the router.
func (n node) Corner() position { return position{n.X - 28, n.Y - 28} }

func layOut(lab *cluster.Lab) topology {
	const margin, portDistance = 36, 46
	count := float64(len(lab.Routers))
	tall := max(75, 11*count)
	wide := 1.6 * tall
	t := topology{Width: 2 * (wide + margin), Height: 2 * (tall + margin), Corner: position{-wide - margin, -tall - margin}, Routers: make([]node, len(lab.Routers))}
	named := map[string]*node{}
	for i, router := range lab.Routers {
		sin, cos := math.Sincos(2 * math.Pi * float64(i) / count)
		t.Routers[i] = node{Router: router, position: position{math.Round(-wide * cos), math.Round(-tall * sin)}}
		named[router.Name] = &t.Routers[i]
	}
	plug := func(here, there *node) port {
		name := "eth" + strconv.Itoa(len(here.Interfaces))
		here.Interfaces = append(here.Interfaces, name+" to "+there.Name)
		share := min(portDistance/math.Hypot(there.X-here.X, there.Y-here.Y), 0.4)
		return port{position{math.Round(here.X + share*(there.X-here.X)), math.Round(here.Y + share*(there.Y-here.Y))}, name}
	}
	for _, link := range lab.Links {
		if from, to := named[link.From], named[link.To]; from != nil && to != nil {
			t.Cables = append(t.Cables, cable{from.position, to.position, [2]port{plug(from, to), plug(to, from)}})
		}
	}
	return t
}
