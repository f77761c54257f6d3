package engine

import (
	"debug/elf"
	"debug/macho"
	"errors"
	"fmt"
	"os"
	"runtime"
	"unsafe"

	"github.com/ebitengine/purego"
	"golang.org/x/sys/unix"
)

const pointerSize = uint64(unsafe.Sizeof(uintptr(0)))

// imports is the tables through which a loaded library calls the functions of other libraries.
type imports [][]uintptr

// openImports needs a library that was loaded with RTLD_NOW, which fills the tables.
func openImports(library string, handle uintptr) (imports, error) {
	base, err := loadAddress(handle)
	if err != nil {
		return nil, err
	}
	var tables imports
	add := func(address, size uint64) {
		tables = append(tables, unsafe.Slice((*uintptr)(unsafe.Add(base, address)), size/pointerSize))
	}
	if runtime.GOOS == "darwin" {
		file, err := macho.Open(library)
		if err != nil {
			return nil, err
		}
		for _, section := range file.Sections {
			if section.Name == "__got" || section.Name == "__la_symbol_ptr" {
				add(section.Addr, section.Size)
			}
		}
		return tables, file.Close()
	}
	file, err := elf.Open(library)
	if err != nil {
		return nil, err
	}
	for _, section := range file.Sections {
		if section.Name == ".got" || section.Name == ".got.plt" {
			add(section.Addr, section.Size)
		}
	}
	return tables, file.Close()
}

func loadAddress(handle uintptr) (unsafe.Pointer, error) {
	symbol, err := purego.Dlsym(handle, queryFunction)
	if err != nil {
		return nil, err
	}
	type dlInfo struct{ _, base, _, _ unsafe.Pointer }
	var dladdr func(address uintptr, info *dlInfo) int32
	purego.RegisterLibFunc(&dladdr, purego.RTLD_DEFAULT, "dladdr")
	var info dlInfo
	if dladdr(symbol, &info) == 0 {
		return nil, errors.New("the library's place in memory is unknown")
	}
	return info.base, nil
}

// wrap sends the library's calls of a C function to the Go function that wrapper makes of its address.
func (tables imports) wrap(function string, wrapper func(original uintptr) any) error {
	original, err := purego.Dlsym(purego.RTLD_DEFAULT, function)
	if err != nil {
		return err
	}
	replacement, found := purego.NewCallback(wrapper(original)), false
	for _, table := range tables {
		for i := range table {
			if table[i] != original {
				continue
			}
			if err := makeWritable(unsafe.Pointer(&table[i])); err != nil {
				return err
			}
			table[i], found = replacement, true
		}
	}
	if !found {
		return fmt.Errorf("the library does not import %s", function)
	}
	return nil
}

func makeWritable(address unsafe.Pointer) error {
	size := os.Getpagesize()
	page := unsafe.Add(address, -int(uintptr(address)%uintptr(size)))
	return unix.Mprotect(unsafe.Slice((*byte)(page), size), unix.PROT_READ|unix.PROT_WRITE)
}
