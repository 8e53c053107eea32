//! The raw system calls that the probes of `compare` attempt. No launch uses them.
