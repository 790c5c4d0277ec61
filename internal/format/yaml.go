package format

import (
	"bufio"
	"bytes"
	"errors"
	"io"
	"regexp"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"
)

const nodeBytes = 16

// readBounded refuses what is too large before the YAML library sees it, as that needs many times a file's size in memory.
func (d *document) readBounded(r *bufio.Reader, source *text) (content []byte, err error) {
	for err == nil {
		var line []byte
		source.advance()
		line, err = r.ReadBytes('\n')
		if content = append(content, line...); len(content) > MaxYAMLBytes || errors.Is(err, errTooLong) {
			return nil, Position{File: d.name}.Errorf("a YAML file may hold at most %d MiB, and %d MiB on a line: write a larger one as JSON, in a file named .json",
				MaxYAMLBytes>>20, MaxLineBytes>>20)
		}
	}
	if errors.Is(err, io.EOF) {
		return content, nil
	}
	return nil, err
}

func (d *document) parseYAML(r *bufio.Reader, source *text) error {
	content, err := d.readBounded(r, source)
	if err != nil {
		return err
	}
	decoder := yaml.NewDecoder(bytes.NewReader(content))
	for {
		var root yaml.Node
		if err := decoder.Decode(&root); errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return d.yamlError(err)
		}
		top := root.Content[0]
		if top.Tag == "!!null" {
			continue
		}
		if len(d.nodes) > 0 {
			return Position{d.name, root.Line}.Errorf("a second YAML document starts here, and a file holds only one")
		}
		size, err := (&aliasMeter{file: d.name, sizes: map[*yaml.Node]int{}}).measure(top)
		if err != nil {
			return err
		}
		d.nodes = make([]node, 0, size/nodeBytes)
		if err := d.addYAML(top, 0); err != nil {
			return err
		}
	}
}

var yamlMessage = regexp.MustCompile(`(?s)^(?:yaml: )?(?:line (\d+): )?(.*)`)

func (d *document) yamlError(err error) error {
	match := yamlMessage.FindStringSubmatch(err.Error())
	line, _ := strconv.Atoi(match[1])
	cause := match[2]
	if strings.Contains(cause, "cannot start any token") {
		cause += " (indent with spaces, not tabs, and quote text that starts with @, ` or %)"
	}
	return Position{d.name, line}.Errorf("invalid YAML: %.200s", cause)
}

// aliasMeter works out how much the aliases add without writing them out.
type aliasMeter struct {
	file  string
	sizes map[*yaml.Node]int // of each anchored value that has ended
	added int
}

func (m *aliasMeter) measure(n *yaml.Node) (int, error) {
	if n.Kind == yaml.AliasNode {
		size, ended := m.sizes[n.Alias]
		if !ended {
			return 0, Position{m.file, n.Line}.Errorf("the alias *%s is inside its own anchor", n.Value)
		}
		if m.added += size; m.added > MaxAliasBytes {
			return 0, Position{m.file, n.Line}.Errorf("the aliases expand to more than %d MiB", MaxAliasBytes>>20)
		}
		return size, nil
	}
	size := nodeBytes + len(n.Value)
	for _, child := range n.Content {
		more, err := m.measure(child)
		if err != nil {
			return 0, err
		}
		size += more
	}
	if n.Anchor != "" {
		m.sizes[n] = size
	}
	return size, nil
}

func resolved(n *yaml.Node) *yaml.Node {
	if n.Kind == yaml.AliasNode {
		return n.Alias
	}
	return n
}

func (d *document) addYAML(n *yaml.Node, depth int) (err error) {
	line := n.Line
	n = resolved(n)
	k, children := list, n.Content
	switch {
	case depth > MaxDepth:
		return Position{d.name, line}.Errorf("%w", errTooDeep)
	case n.Kind == yaml.ScalarNode:
		// A null keeps its text, because in a command ~ and null are arguments like any other.
		d.addScalar(line, []byte(n.Value))
		if n.Tag == "!!null" {
			d.nodes[len(d.nodes)-1].kind = null
		}
		return nil
	case n.Kind == yaml.MappingNode:
		k = mapping
		if children, err = d.merged(n, depth); err != nil {
			return err
		}
	}
	index := d.open(k, line)
	for _, child := range children {
		if err := d.addYAML(child, depth+1); err != nil {
			return err
		}
	}
	d.close(index, len(children))
	return nil
}

// merged returns a mapping's keys and values, with those that its << key brings in.
func (d *document) merged(n *yaml.Node, depth int) ([]*yaml.Node, error) {
	if n.Kind != yaml.MappingNode || depth > MaxDepth {
		return nil, Position{d.name, n.Line}.Errorf("<< merges only mappings, at most %d deep", MaxDepth)
	}
	var pairs, sources []*yaml.Node
	for i := 0; i < len(n.Content); i += 2 {
		switch value := resolved(n.Content[i+1]); {
		case n.Content[i].Tag != "!!merge":
			pairs = append(pairs, n.Content[i:i+2]...)
		case value.Kind == yaml.SequenceNode:
			sources = append(sources, value.Content...)
		default:
			sources = append(sources, value)
		}
	}
	if len(sources) == 0 {
		return pairs, nil
	}
	taken := map[string]bool{}
	for i := 0; i < len(pairs); i += 2 {
		taken[pairs[i].Value] = true
	}
	for _, source := range sources {
		more, err := d.merged(resolved(source), depth+1)
		if err != nil {
			return nil, err
		}
		for i := 0; i < len(more); i += 2 {
			if !taken[more[i].Value] {
				taken[more[i].Value] = true
				pairs = append(pairs, more[i:i+2]...)
			}
		}
	}
	return pairs, nil
}
