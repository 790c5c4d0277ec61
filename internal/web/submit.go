package web

import (
	"cmp"
	"crypto/rand"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strings"

	"github.com/mattn/go-shellwords"

	"github.com/snugvm/snug/internal/api"
	"github.com/snugvm/snug/internal/cluster"
	"github.com/snugvm/snug/internal/format"
)

// submitView is the form as it has been filled in so far. The form itself holds all of that state.
type submitView struct {
	url.Values
	Kind       cluster.Kind
	Category   cluster.Category
	Kinds      []cluster.Kind
	Categories []cluster.Category
	Images     []string
	// KnownImage means that the image has run before, which settles its category.
	KnownImage bool
	Lab        labEditor
	// Key makes a second click on the button harmless.
	Key string

	Estimate *api.Estimate
	// Doubt says why there is no estimate, and Refusal why the task was not taken.
	Doubt, Refusal error
}

func (v *visit) readSubmitForm() *submitView {
	form := &submitView{
		Values: v.Form, Kinds: cluster.Kinds(), Categories: cluster.Categories(), Key: rand.Text(),
		Kind:     cluster.Kind(cmp.Or(v.FormValue("kind"), string(cluster.KindProcess))),
		Category: cluster.Category(cmp.Or(v.FormValue("category"), string(cluster.Scientific))),
	}
	if form.Kind == cluster.KindRouter {
		form.Lab = v.readLab()
	}
	return form
}

// Image is the one given, which for a lab need not be.
func (f *submitView) Image() string {
	image := strings.TrimSpace(f.Get("image"))
	if image == "" && f.Kind == cluster.KindRouter {
		return "frr"
	}
	return image
}

// sizing returns the part of the form that decides the task's size.
func (f *submitView) sizing() (request api.EstimateRequest, err error) {
	request.Kind, request.Category, request.Image, request.Routers = f.Kind, f.Category, f.Image(), len(f.Lab.Routers)
	if repeatable := f.Get("repeatable"); repeatable != "" {
		request.Repeatable = new(repeatable == "yes")
	}
	amount := func(field string, unit format.Unit) float64 {
		text := strings.TrimSpace(f.Get(field))
		if text == "" {
			return 0
		}
		value, fault := format.ParseIn(unit, text)
		if fault != nil && err == nil {
			err = fmt.Errorf("%s: %w", field, fault)
		}
		return value
	}
	request.Lease, request.CPU, request.MemoryBytes = cluster.Seconds(amount("lease", format.Seconds)), amount("cores", format.Plain), amount("memory", format.Bytes)
	if err == nil {
		request.Params, err = f.params()
	}
	return request, err
}

func (f *submitView) params() (cluster.Params, error) {
	lines := strings.Split(f.Get("params"), "\n")
	for _, param := range f.Category.Params() {
		lines = append(lines, param.Name+"="+f.Get("param."+param.Name))
	}
	params := cluster.Params{}
	for _, line := range lines {
		name, text, paired := strings.Cut(line, "=")
		name = strings.TrimSpace(name)
		if !paired && name != "" {
			return nil, fmt.Errorf("other parameters: write %q as NAME=VALUE", name)
		}
		if strings.TrimSpace(text) == "" {
			continue
		}
		var err error
		if params[name], err = format.ParseParam(name, text); err != nil {
			return nil, fmt.Errorf("%s: %w", name, err)
		}
	}
	return params, nil
}

func (f *submitView) request() (cluster.Request, error) {
	sizing, err := f.sizing()
	if err != nil {
		return cluster.Request{}, err
	}
	request := cluster.Request{
		Name: cmp.Or(strings.TrimSpace(f.Get("name")), sizing.Image), Workload: sizing.Workload, Kind: sizing.Kind,
		Lease: sizing.Lease, Repeatable: sizing.Repeatable, Resources: sizing.Resources(), SSHKey: strings.TrimSpace(f.Get("ssh_key")),
	}
	if f.Kind == cluster.KindRouter {
		request.Lab = &f.Lab.Lab
	} else if request.Command, err = splitCommand(f.Get("command")); err != nil {
		return request, err
	}
	return request, cmp.Or(request.Workload.Validate(), request.Validate())
}

func splitCommand(line string) ([]string, error) {
	parser := &shellwords.Parser{}
	words, err := parser.Parse(line)
	switch {
	case err != nil:
		return nil, errors.New("command: a quote or a bracket is not closed")
	case parser.Position >= 0:
		return nil, errors.New("command: no shell runs it, so put pipes and redirections inside sh -c '…'")
	}
	return words, nil
}

func (v *visit) submitPage() (page, error) { return v.drawForm(v.readSubmitForm()) }

func (v *visit) drawForm(form *submitView) (page, error) {
	if !v.caller.Role.Includes(api.User) {
		return page{}, &api.Error{Status: http.StatusForbidden, Detail: "submitting needs the role user"}
	}
	// Without the agent there are no suggestions, and the estimate says why.
	models, _ := call(v, api.ListModels, api.ScopeQuery{})
	for _, model := range models.Items {
		if model.Image != "" {
			form.Images = append(form.Images, model.Image)
		}
		if model.Image != "" && model.Image == form.Image() {
			form.Category, form.KnownImage = model.Category, true
		}
	}
	if form.Image() != "" {
		form.Doubt = v.estimate(form)
	}
	return page{template: "submit", Title: "Submit a task", Section: "Submit", Data: form}, nil
}

func (v *visit) estimate(form *submitView) error {
	sizing, err := form.sizing()
	if err != nil {
		return err
	}
	estimate, err := call(v, api.EstimateTask, api.EstimateInput{Body: sizing})
	if err == nil {
		form.Estimate = &estimate
	}
	return err
}

// postSubmit queues the task if its button was pressed, and otherwise draws the form again.
func (v *visit) postSubmit() error {
	form := v.readSubmitForm()
	if v.FormValue("do") != "submit" {
		return v.show(v.drawForm(form))
	}
	request, err := form.request()
	var queued api.Tasks
	if err == nil {
		queued, err = call(v, api.Submit, api.SubmitInput{Key: v.FormValue("key"), Body: api.Submission{Tasks: []cluster.Request{request}}})
	}
	if form.Refusal = err; err != nil {
		return v.show(v.drawForm(form))
	}
	v.redirect(taskURL(queued.Tasks[0].ID))
	return nil
}
