package bus

import (
	"bytes"
	"encoding/json"
	"slices"

	jsonv2 "github.com/go-json-experiment/json"

	"github.com/snugvm/snug/internal/cluster"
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
	case *cluster.Report:
		// Growing these as they are decoded would make most of a report's garbage.
		vms := min(bytes.Count(data, []byte(`"demand":`)), 1024)
		into.VMs, into.VMUse = slices.Grow(into.VMs, vms), slices.Grow(into.VMUse, vms)
	}
	// Decoding reports is most of what a placer does, and this decoder takes half the time.
	return jsonv2.Unmarshal(data, into)
}
