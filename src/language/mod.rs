//! From a snippet to a command line, and from a program to its toolchain.
