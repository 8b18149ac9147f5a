// Package release has only tests. They use lakeferry as somebody would who has just got it: from a clone, from the
// packages, and by following the README and the tutorial.
package release
