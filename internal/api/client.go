package api

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"reflect"
	"strings"
	"time"

	"github.com/danielgtaylor/huma/v2"
)

// Client calls one placer, through [Route.Call].
type Client struct {
	// URL is the placer's, such as https://snug.example.org:7684.
	URL   string
	Token string
	HTTP  *http.Client
}

// Error is a reply that says the request failed.
type Error struct {
	Status int
	Detail string
}

func (e *Error) Error() string { return e.Detail }

// Call makes the request and decodes the reply.
func (r Route[In, Out]) Call(ctx context.Context, client *Client, in In) (out Out, err error) {
	call := call{path: Prefix + r.path, query: url.Values{}, header: http.Header{}}
	if err := call.fill(reflect.ValueOf(in)); err != nil {
		return out, err
	}
	body, err := client.Do(ctx, r.method, call.path+"?"+call.query.Encode(), call.header, bytes.NewReader(call.body))
	if err != nil {
		return out, err
	}
	defer body.Close()
	return out, json.NewDecoder(body).Decode(&out)
}

// Do makes a request and returns the body of a successful reply, for the caller to close.
func (c *Client) Do(ctx context.Context, method, path string, header http.Header, body io.Reader) (io.ReadCloser, error) {
	request, err := http.NewRequestWithContext(ctx, method, strings.TrimSuffix(c.URL, "/")+path, body)
	if err != nil {
		return nil, err
	}
	if header != nil {
		request.Header = header
	}
	request.Header.Set("Authorization", "Bearer "+c.Token)
	response, err := c.HTTP.Do(request)
	if err != nil {
		return nil, fmt.Errorf("reach the placer: %w", err)
	}
	if response.StatusCode < http.StatusMultipleChoices {
		return response.Body, nil
	}
	defer response.Body.Close()
	problem := huma.ErrorModel{Detail: "the server answered " + response.Status}
	_ = json.NewDecoder(io.LimitReader(response.Body, 1<<20)).Decode(&problem)
	for _, detail := range problem.Errors {
		problem.Detail += fmt.Sprintf("; %s: %s", detail.Location, detail.Message)
	}
	return nil, &Error{response.StatusCode, problem.Detail}
}

// call is a request, built from the same struct tags that huma reads it by.
type call struct {
	path   string
	query  url.Values
	header http.Header
	body   []byte
}

func (c *call) fill(in reflect.Value) (err error) {
	for field, value := range in.Fields() {
		switch tag := field.Tag; {
		case field.Anonymous:
			err = c.fill(value)
		case field.Name == "Body":
			c.header.Set("Content-Type", "application/json")
			c.body, err = json.Marshal(value.Interface())
		case tag.Get("path") != "":
			c.path = strings.Replace(c.path, "{"+tag.Get("path")+"}", url.PathEscape(text(value)), 1)
		case value.IsZero():
		case tag.Get("query") != "":
			c.query.Set(tag.Get("query"), text(value))
		case tag.Get("header") != "":
			c.header.Set(tag.Get("header"), text(value))
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func text(value reflect.Value) string {
	switch value := value.Interface().(type) {
	case time.Time:
		return value.Format(time.RFC3339Nano)
	case []string:
		return strings.Join(value, ",")
	default:
		return fmt.Sprint(value)
	}
}
