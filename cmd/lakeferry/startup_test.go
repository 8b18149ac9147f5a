package main

import (
	"testing"

	"github.com/substrait-io/substrait-go/v8/extensions"
)

func TestTheCommandStartsWithoutSubstraitsFunctions(t *testing.T) {
	collection := extensions.GetDefaultCollectionWithNoError()
	if !collection.URNLoaded("extension:apache.iceberg:functions_set") {
		t.Error("iceberg-go has another collection: it was initialised first, or no longer needs package quickstart")
	}
	if collection.URNLoaded(extensions.SubstraitDefaultURNPrefix + "functions_boolean") {
		t.Error("Substrait has parsed its functions")
	}
}
