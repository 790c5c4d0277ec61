// Package format holds what every reader of snug's files shares: text, amounts,
// tables, and YAML or JSON documents. Its subpackages each know one kind of file.
//
// Every error about a file's content is an [Error], which names file, line and cause.
package format
