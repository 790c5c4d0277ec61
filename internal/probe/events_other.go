//go:build !linux

package probe

func hostCacheReferences() *Events { return nil }
