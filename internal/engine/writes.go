package engine

import (
	"debug/elf"
	"debug/macho"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"strconv"
	"strings"
	"unsafe"

	"github.com/ebitengine/purego"
	"golang.org/x/sys/unix"

	"wfarchive/internal/durable"
)

// exitWriteFailed tells the parent why the child ended, when a full disk keeps that out of the log.
const exitWriteFailed = 74

// guardWrites keeps the library from committing a part that is not whole on the disk.
//
// ClickHouse fails an insert or a merge when write(2) fails. chDB's build has that check
// taken out (WriteBufferFromFileDescriptor::nextImpl), so on a full or failing disk it
// acknowledges a part with empty files, and deletes the parts that it was merged from.
// Nor does ClickHouse sync a merged part's text index, which a power cut can then empty.
//
// No setting changes either, so the library's calls to write and rename pass through here.
// A part is written in a temporary folder and committed by renaming that. Ending the
// process before the rename therefore loses nothing, and the parent starts another.
func guardWrites(library string, handle uintptr) error {
	imports, err := openImports(library, handle)
	if err != nil {
		return err
	}
	return errors.Join(imports.wrap("write", checkedWrite), imports.wrap("rename", syncedRename))
}

func checkedWrite(write uintptr) any {
	return func(fd int32, data *byte, size uintptr) int {
		written, _, _ := purego.SyscallN(write, uintptr(fd), uintptr(unsafe.Pointer(data)), size)
		if int(written) >= 0 || !holdsData(int(fd)) {
			return int(written)
		}
		// Go's own call gives the reason, which C keeps in errno.
		retried, err := unix.Write(int(fd), unsafe.Slice(data, size))
		if err != nil {
			path, _ := os.Readlink("/dev/fd/" + strconv.Itoa(int(fd))) // only Linux tells
			abandonWrites(&os.PathError{Op: "write", Path: path, Err: err})
		}
		return retried
	}
}

// holdsData is false for the engine's log, and for pipes and sockets.
func holdsData(fd int) bool {
	var file unix.Stat_t
	return fd != unix.Stderr && unix.Fstat(fd, &file) == nil && file.Mode&unix.S_IFMT == unix.S_IFREG
}

func syncedRename(rename uintptr) any {
	return func(from, to *byte) uintptr {
		if folder := unix.BytePtrToString(from); strings.HasPrefix(filepath.Base(folder), "tmp_") {
			if err := syncIndexes(folder); err != nil {
				abandonWrites(err)
			}
		}
		result, _, _ := purego.SyscallN(rename, uintptr(unsafe.Pointer(from)), uintptr(unsafe.Pointer(to)))
		return result
	}
}

// syncIndexes syncs a new part's text indexes, which are the indexes that have a dictionary.
func syncIndexes(folder string) error {
	files, _ := os.ReadDir(folder) // the rename reports a folder that is missing
	for _, dictionary := range files {
		index, isText := strings.CutSuffix(dictionary.Name(), ".dct.idx")
		if !isText {
			continue
		}
		for _, file := range files {
			if !strings.HasPrefix(file.Name(), index+".") {
				continue
			}
			if err := durable.Sync(filepath.Join(folder, file.Name())); err != nil {
				return err
			}
		}
	}
	return nil
}

func abandonWrites(cause error) {
	fmt.Fprintln(os.Stderr, cause)
	os.Exit(exitWriteFailed)
}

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
