package vortex

const SmallFiles = smallFiles
