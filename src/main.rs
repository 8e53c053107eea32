//! The `fumehood` command.
#![forbid(unsafe_code)]

fn main() -> std::process::ExitCode {
    fumehood::cli::main()
}
