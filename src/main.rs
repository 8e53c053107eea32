//! The `fumehood` command.

// Loading libgcc_s takes 3% of a launch, and only its unwinder is used.
#[cfg(target_env = "gnu")]
#[allow(unsafe_code, reason = "the block is empty, and only names a library")]
#[link(name = "gcc_eh", kind = "static", modifiers = "-bundle,+whole-archive")]
unsafe extern "C" {}

fn main() -> std::process::ExitCode {
    fumehood::cli::main()
}
