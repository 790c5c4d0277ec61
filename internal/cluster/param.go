package cluster

import (
	"encoding/json"
	"errors"
	"strconv"
)

// Params are a task's functional parameters: what it does, not what it needs.
type Params map[string]Param

// Param is text if Text is set, and otherwise a number.
type Param struct {
	Number float64
	Text   string
}

// IsText reports whether the parameter is text.
func (p Param) IsText() bool { return p.Text != "" }

func (p Param) String() string {
	if p.IsText() {
		return p.Text
	}
	return strconv.FormatFloat(p.Number, 'f', -1, 64)
}

// MarshalJSON writes a JSON string or number.
func (p Param) MarshalJSON() ([]byte, error) {
	if p.IsText() {
		return json.Marshal(p.Text)
	}
	return json.Marshal(p.Number)
}

// UnmarshalJSON reads a JSON string or number.
func (p *Param) UnmarshalJSON(data []byte) error {
	*p = Param{}
	if len(data) > 2 && data[0] == '"' {
		return json.Unmarshal(data, &p.Text)
	}
	var err error
	if p.Number, err = strconv.ParseFloat(string(data), 64); err != nil {
		return errors.New("a parameter is a number or a text that is not empty")
	}
	return nil
}
