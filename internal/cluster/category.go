package cluster

import (
	"fmt"
	"slices"
	"strings"
)

// Category is a family of workloads that share a general model.
type Category string

// The six categories. An image belongs to exactly one.
const (
	BigData       Category = "big-data"
	Cache         Category = "cache"
	Transactional Category = "transactional"
	Streaming     Category = "streaming"
	Scientific    Category = "scientific"
	Web           Category = "web"
)

// Categories lists every category.
func Categories() []Category {
	return []Category{BigData, Cache, Transactional, Streaming, Scientific, Web}
}

// ParamDoc documents one parameter of a category.
type ParamDoc struct {
	Name    string `json:"name"`
	Meaning string `json:"meaning"`
}

var categoryParams = map[Category][]ParamDoc{
	BigData: {
		{"input_bytes", "size of the input"},
		{"workers", "threads or processes that work on it"},
	},
	Cache: {
		{"items", "number of items held"},
		{"item_bytes", "size of one item"},
		{"clients", "clients connected at once"},
	},
	Transactional: {
		{"database_bytes", "size of the database"},
		{"clients", "clients connected at once"},
	},
	Streaming: {
		{"streams", "streams served or encoded at once"},
		{"frame_pixels", "width times height of a frame"},
	},
	Scientific: {
		{"input_bytes", "size of the input"},
		{"problem_size", "order of the matrix, grid or system"},
		{"workers", "threads or processes that work on it"},
	},
	Web: {
		{"clients", "clients connected at once"},
		{"response_bytes", "size of one response"},
	},
}

// Params returns the parameters that the category's general model uses.
func (c Category) Params() []ParamDoc { return categoryParams[c] }

// Validate refuses a category that is not one of the six.
func (c Category) Validate() error { return oneOf("category", c, Categories()) }

func oneOf[T ~string](what string, value T, allowed []T) error {
	if slices.Contains(allowed, value) {
		return nil
	}
	names := make([]string, len(allowed))
	for i, name := range allowed {
		names[i] = string(name)
	}
	if meant, ok := NearMiss(string(value), names); ok {
		return fmt.Errorf("unknown %s %q: did you mean %q?", what, value, meant)
	}
	return fmt.Errorf("unknown %s %q: use one of %s", what, value, strings.Join(names, ", "))
}
