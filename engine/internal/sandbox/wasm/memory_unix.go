//go:build unix

package wasm

import "syscall"

// mapMemory reserves addresses; a page costs nothing until it is touched.
func mapMemory(size int) ([]byte, error) {
	return syscall.Mmap(-1, 0, size, syscall.PROT_READ|syscall.PROT_WRITE, syscall.MAP_PRIVATE|syscall.MAP_ANON)
}

func unmapMemory(mapping []byte) { _ = syscall.Munmap(mapping) }
