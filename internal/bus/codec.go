package bus

import (
	"bytes"
	"encoding/json"
	"slices"

	jsonv2 "github.com/go-json-experiment/json"
)

// encode writes a message or reply as JSON, but for bulk bytes, which JSON would slow many times over.
func encode(value any) ([]byte, error) {
	switch value := value.(type) {
	case []byte:
		return value, nil
	case ParcelPiece:
		data := value.Data
		value.Data = nil
		head, err := json.Marshal(value)
		return slices.Concat(head, []byte{'\n'}, data), err
	}
	return json.Marshal(value)
}

func decode(data []byte, into any) error {
	switch into := into.(type) {
	case *[]byte:
		*into = data
		return nil
	case *ParcelPiece:
		head, rest, _ := bytes.Cut(data, []byte{'\n'})
		err := json.Unmarshal(head, into)
		into.Data = rest
		return err
	}
	// Decoding reports is most of what a placer does, and this decoder takes half the time.
	return jsonv2.Unmarshal(data, into)
}
