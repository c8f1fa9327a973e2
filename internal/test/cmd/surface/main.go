// Command surface prints what apidiff leaves out of the API of the module in the working folder.
//
//	surface internal   the types of internal packages that importable ones expose
//	surface json       the JSON name of each tagged field that they expose
package main

import (
	"bytes"
	"encoding/json"
	"fmt"
	"go/importer"
	"go/token"
	"go/types"
	"io"
	"log"
	"os"
	"os/exec"
	"reflect"
	"slices"
	"strings"
)

func main() {
	log.SetFlags(0)
	if len(os.Args) != 2 || os.Args[1] != "internal" && os.Args[1] != "json" {
		log.Fatal("usage: surface internal|json")
	}
	s, err := load()
	if err != nil {
		log.Fatal(err)
	}
	for _, named := range s.exposed {
		name := "." + strings.TrimPrefix(named.Obj().Pkg().Path(), s.module) + "." + named.Obj().Name()
		if os.Args[1] == "json" {
			printJSON(name, named)
		} else if isInternal(named.Obj().Pkg().Path()) {
			fmt.Println(name)
		}
	}
}

// printJSON prints facts, each of which must stay true.
func printJSON(name string, named *types.Named) {
	fields, isStruct := named.Underlying().(*types.Struct)
	if !isStruct || !named.Obj().Exported() {
		return
	}
	for i := range fields.NumFields() {
		key, options, _ := strings.Cut(reflect.StructTag(fields.Tag(i)).Get("json"), ",")
		if key == "" || key == "-" {
			continue
		}
		fmt.Printf("%s.%s is %q in JSON\n", name, fields.Field(i).Name(), key)
		if !strings.Contains(options, "omit") {
			fmt.Printf("%s.%s is never left out of JSON\n", name, fields.Field(i).Name())
		}
	}
}

func isInternal(path string) bool { return slices.Contains(strings.Split(path, "/"), "internal") }

// surface is the module's named types that a program outside it can get a value of.
type surface struct {
	module  string
	exposed []*types.Named
}

type listedPackage struct {
	ImportPath, Name, Export string
	GoFiles                  []string
	Module                   struct{ Path string }
}

func load() (*surface, error) {
	list := exec.Command("go", "list", "-export", "-json=ImportPath,Name,Export,GoFiles,Module", "./...")
	list.Stderr = os.Stderr
	output, err := list.Output()
	if err != nil {
		return nil, fmt.Errorf("go list: %w", err)
	}
	exports := map[string]string{}
	compiled := importer.ForCompiler(token.NewFileSet(), "gc", func(path string) (io.ReadCloser, error) { return os.Open(exports[path]) })
	s := &surface{}
	for decoder := json.NewDecoder(bytes.NewReader(output)); decoder.More(); {
		var listed listedPackage
		if err := decoder.Decode(&listed); err != nil {
			return nil, err
		}
		if listed.Name == "main" || len(listed.GoFiles) == 0 || isInternal(listed.ImportPath) {
			continue
		}
		s.module, exports[listed.ImportPath] = listed.Module.Path, listed.Export
		pkg, err := compiled.Import(listed.ImportPath)
		if err != nil {
			return nil, err
		}
		for _, name := range pkg.Scope().Names() {
			s.visitExported(pkg.Scope().Lookup(name))
		}
	}
	return s, nil
}

func (s *surface) visitExported(object types.Object) {
	if object.Exported() {
		s.visit(object.Type())
	}
}

func (s *surface) visit(t types.Type) {
	switch t := types.Unalias(t).(type) {
	case *types.Named:
		s.visitNamed(t)
	case *types.Map:
		s.visit(t.Key())
		s.visit(t.Elem())
	case interface{ Elem() types.Type }:
		s.visit(t.Elem())
	case *types.Struct:
		for field := range t.Fields() {
			if field.Exported() || field.Embedded() {
				s.visit(field.Type())
			}
		}
	case *types.Interface:
		for method := range t.Methods() {
			s.visitExported(method)
		}
	case *types.Signature:
		s.visit(t.Params())
		s.visit(t.Results())
	case *types.Tuple:
		for variable := range t.Variables() {
			s.visit(variable.Type())
		}
	}
}

func (s *surface) visitNamed(t *types.Named) {
	for argument := range t.TypeArgs().Types() {
		s.visit(argument)
	}
	t = t.Origin()
	if pkg := t.Obj().Pkg(); pkg == nil || !strings.HasPrefix(pkg.Path(), s.module+"/") || slices.Contains(s.exposed, t) {
		return
	}
	s.exposed = append(s.exposed, t)
	s.visit(t.Underlying())
	for method := range t.Methods() {
		s.visitExported(method)
	}
}
