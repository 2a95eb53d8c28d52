// Command surface prints the module's public Go API, one declaration a line, so that a compatible
// change only adds lines. tests_py/helpers/surface.py runs it.
package main

import (
	"fmt"
	"go/types"
	"log"
	"slices"
	"strings"

	"golang.org/x/tools/go/packages"
)

func main() {
	loaded, err := packages.Load(&packages.Config{Mode: packages.NeedName | packages.NeedTypes}, "hyperdrone/rltools/...")
	if err != nil {
		log.Fatal(err)
	}
	if packages.PrintErrors(loaded) > 0 {
		log.Fatal("the packages do not compile")
	}
	for _, p := range loaded {
		if slices.Contains(strings.Split(p.PkgPath, "/"), "internal") {
			continue
		}
		if p.Name == "main" {
			fmt.Println(p.PkgPath + ": command")
		} else {
			for _, name := range p.Types.Scope().Names() {
				for _, line := range promises(p.Types.Scope().Lookup(name)) {
					fmt.Println(p.PkgPath + ": " + line)
				}
			}
		}
	}
}

func promises(object types.Object) []string {
	if !object.Exported() {
		return nil
	}
	switch object := object.(type) {
	case *types.Const:
		return []string{fmt.Sprintf("%s const %s = %s", object.Name(), spell(object.Type()), object.Val().ExactString())}
	case *types.Func:
		return []string{object.Name() + " " + signature(object.Signature())}
	case *types.TypeName:
		return typePromises(object.Name(), object.Type())
	default:
		return []string{object.Name() + " var " + spell(object.Type())}
	}
}

func typePromises(name string, t types.Type) (lines []string) {
	fields, isStruct := t.Underlying().(*types.Struct)
	if isStruct {
		lines = append(lines, name+" type struct")
		if types.Comparable(t) {
			lines = append(lines, name+" is comparable")
		}
		for i := range fields.NumFields() {
			if f := fields.Field(i); f.Exported() {
				lines = append(lines, strings.TrimSpace(fmt.Sprintf("%s.%s field %s %s", name, f.Name(), spell(f.Type()), fields.Tag(i))))
			}
		}
	} else {
		// An interface takes one line, as a new method would break its implementations.
		lines = append(lines, name+" type "+spell(t.Underlying()))
	}
	for method := range types.NewMethodSet(types.NewPointer(t)).Methods() {
		if f := method.Obj().(*types.Func); f.Exported() {
			lines = append(lines, fmt.Sprintf("%s.%s (%s) %s", name, f.Name(), spell(f.Signature().Recv().Type()), signature(f.Signature())))
		}
	}
	return lines
}

func spell(t types.Type) string { return types.TypeString(t, (*types.Package).Name) }

// signature leaves out the names of parameters, on which no caller can depend.
func signature(s *types.Signature) string {
	unnamed := func(tuple *types.Tuple) *types.Tuple {
		var list []*types.Var
		for v := range tuple.Variables() {
			list = append(list, types.NewParam(0, nil, "", v.Type()))
		}
		return types.NewTuple(list...)
	}
	generic := ""
	for p := range s.TypeParams().TypeParams() {
		generic += fmt.Sprintf("[%s %s]", p, spell(p.Constraint()))
	}
	plain := types.NewSignatureType(nil, nil, nil, unnamed(s.Params()), unnamed(s.Results()), s.Variadic())
	return "func" + generic + strings.TrimPrefix(spell(plain), "func")
}
