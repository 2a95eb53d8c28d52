package main

import (
	"fmt"
	"reflect"
	"strings"
)

// place is a number in one of a kernel's arguments.
type place struct {
	argument, index int
	// path is its Go expression.
	path string
}

type field struct {
	at   *num
	path string
}

// fields lists a record's numbers in the order of its memory.
func fields(record any) (list []field) {
	var walk func(reflect.Value, string)
	walk = func(v reflect.Value, path string) {
		switch v.Kind() {
		case reflect.Struct:
			for i := range v.NumField() {
				walk(v.Field(i), path+"."+v.Type().Field(i).Name)
			}
		case reflect.Array:
			for i := range v.Len() {
				walk(v.Index(i), fmt.Sprintf("%s[%d]", path, i))
			}
		default:
			list = append(list, field{v.Addr().Interface().(*num), path})
		}
	}
	walk(reflect.ValueOf(record).Elem(), "")
	return list
}

func numbers(record any) (list []num) {
	for _, f := range fields(record) {
		list = append(list, *f.at)
	}
	return list
}

// kernel is a function of pointers to records. A store may come before the last load, so a kernel
// may write over an input only if no other store needs that number afterwards.
type kernel struct {
	name, doc    string
	names, types []string
	stores       []store
}

type store struct {
	place place
	value num
}

func newKernel(name, doc string) *kernel {
	clear(nodes)
	return &kernel{name: name, doc: doc}
}

// argument declares the next argument, and returns its numbers.
func argument[R any](k *kernel, name string) (r R) {
	for i, f := range fields(&r) {
		*f.at = intern(key{op: opLoad, place: place{len(k.names), i, name + f.path}})
	}
	kind, _, _ := strings.Cut(reflect.TypeOf(r).Name(), "[")
	k.names, k.types = append(k.names, name), append(k.types, kind)
	return r
}

// write stores value in an argument.
func write[R any](k *kernel, to, value R) {
	values := numbers(&value)
	for i, x := range numbers(&to) {
		if values[i] != x {
			k.stores = append(k.stores, store{x.place, values[i]})
		}
	}
}

// accumulate adds the gradient of each number in of to its place in an argument.
func accumulate[R any](k *kernel, to, of R, gradient func(num) num) {
	sum, sources := to, numbers(&of)
	for i, f := range fields(&sum) {
		*f.at = add(*f.at, gradient(sources[i]))
	}
	write(k, to, sum)
}

// program returns the nodes to compute, in order, and how often each is used.
func (k *kernel) program() ([]num, map[num]int) {
	var roots []num
	uses := map[num]int{}
	for _, s := range k.stores {
		roots = append(roots, s.value)
		uses[s.value]++
	}
	list := needed(roots)
	for _, n := range list {
		for _, x := range n.operands() {
			uses[x]++
		}
	}
	return list, uses
}

// signature lists the arguments for lanes of an element type.
func (k *kernel) signature(element string) string {
	var list []string
	for i, name := range k.names {
		list = append(list, fmt.Sprintf("%s *record.%s[[Lanes]%s]", name, k.types[i], element))
	}
	return strings.Join(list, ", ")
}
