// Package outside has only tests. They build the programs of docs/library.md in a module of their own, and run them.
package outside
