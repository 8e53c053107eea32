//! The named values that a policy chooses among.

use crate::text::named_enum;

named_enum! {
    /// How strongly a run is separated from the host.
    Mode, "mode" {
        /// A temp folder and a deny-list of variables. This is no boundary.
        Passthrough = "passthrough",
        /// An environment allowlist, Landlock and seccomp, with no capabilities.
        Confined = "confined",
        /// All of `Confined`, inside namespaces, on a minimal root.
        Isolated = "isolated",
        /// `Isolated` where the host allows it, otherwise `Confined`.
        Auto = "auto",
    }
}

named_enum! {
    /// Which network a run has.
    Network, "network" {
        /// None, but for a loopback interface of its own in `isolated`.
        None = "none",
        /// The host's.
        Host = "host",
    }
}

named_enum! {
    /// One thing that a sandbox can promise.
    Guarantee, "guarantee" {
        /// Of the caller's variables and descriptors, only those named get in.
        Environment = "environment",
        /// Only granted paths can be read.
        FileRead = "file-read",
        /// Only paths granted for writing can be written, made, truncated or removed.
        FileWrite = "file-write",
        /// Modes, owners, times and extended attributes change only where writing is granted.
        FileMetadata = "file-metadata",
        /// Files that match a hidden pattern cannot be read, even inside a grant.
        HiddenFiles = "hidden-files",
        /// Git's hooks and configuration cannot be changed, even inside a writable grant.
        ProtectedPaths = "protected-paths",
        /// No packet leaves the run, but through the proxy.
        Network = "network",
        /// The host's Unix sockets cannot be reached.
        UnixSockets = "unix-sockets",
        /// Other processes cannot be seen, signalled or traced.
        Processes = "processes",
        /// The host's keyrings, System V objects, message queues and shared memory are out of reach.
        Ipc = "ipc",
        /// Only allowlisted system calls run, with no capabilities and no way to gain any.
        Syscalls = "syscalls",
        /// No process outlives the run.
        Cleanup = "cleanup",
    }
}
