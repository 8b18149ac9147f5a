package engine

/*
#include <stdlib.h>

extern void lakeferryCallFunction(void *info, void *input, void *output);
extern void lakeferryForgetFunction(void *handle);
*/
import "C"

import (
	"context"
	"errors"
	"runtime/cgo"
	"unsafe"

	bindings "github.com/duckdb/duckdb-go-bindings"
)

// Function works out a BIGINT for each of some rows, NULL arguments included. DuckDB calls it from all its threads.
type Function func(arguments []Vector, results []int64)

// Define makes f a function in SQL, which takes any number of arguments of the types that a Vector holds. It returns the
// function's name, which lasts as long as the engine. The driver's own functions would box every value.
func (e *Engine) Define(ctx context.Context, f Function) (name string, err error) {
	conn, err := e.Conn(ctx)
	if err != nil {
		return "", err
	}
	defer conn.Close()
	handle, err := Handle(conn)
	if err != nil {
		return "", err
	}
	anyType := bindings.CreateLogicalType(bindings.TypeAny)
	defer bindings.DestroyLogicalType(&anyType)
	bigint := bindings.CreateLogicalType(bindings.TypeBigInt)
	defer bindings.DestroyLogicalType(&bigint)
	function := bindings.CreateScalarFunction()
	defer bindings.DestroyScalarFunction(&function)

	name = e.UniqueName("lakeferry_function")
	kept := (*cgo.Handle)(C.malloc(C.size_t(unsafe.Sizeof(cgo.Handle(0)))))
	*kept = cgo.NewHandle(f)
	bindings.ScalarFunctionSetName(function, name)
	bindings.ScalarFunctionSetVarargs(function, anyType)
	bindings.ScalarFunctionSetReturnType(function, bigint)
	bindings.ScalarFunctionSetSpecialHandling(function)
	bindings.ScalarFunctionSetExtraInfo(function, unsafe.Pointer(kept), C.lakeferryForgetFunction)
	bindings.ScalarFunctionSetFunction(function, C.lakeferryCallFunction)
	if bindings.RegisterScalarFunction(handle, function) == bindings.StateError {
		return "", errors.New("DuckDB refused a function")
	}
	return name, nil
}

//export lakeferryCallFunction
func lakeferryCallFunction(info, input, output unsafe.Pointer) {
	call := bindings.FunctionInfo{Ptr: info}
	arguments, rows, err := ReadChunk(bindings.DataChunk{Ptr: input})
	if err != nil {
		bindings.ScalarFunctionSetError(call, err.Error())
		return
	}
	f, _ := (*cgo.Handle)(bindings.ScalarFunctionGetExtraInfo(call)).Value().(Function)
	f(arguments, unsafe.Slice((*int64)(bindings.VectorGetData(bindings.Vector{Ptr: output})), rows))
}

//export lakeferryForgetFunction
func lakeferryForgetFunction(handle unsafe.Pointer) {
	(*cgo.Handle)(handle).Delete()
	C.free(handle)
}
