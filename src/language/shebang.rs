//! The `#!` line of a script.

pub(super) struct Shebang<'a> {
    /// A path, or a name that `env` looks up.
    pub program: &'a str,
    pub args: Vec<&'a str>,
    /// The kernel cannot use the line, because of a byte order mark or a carriage return.
    pub is_damaged: bool,
}

impl<'a> Shebang<'a> {
    pub fn parse(content: &'a [u8]) -> Option<Self> {
        let unmarked = crate::text::without_bom(content, "").ok()?;
        let line = unmarked.strip_prefix(b"#!")?.split(|&byte| byte == b'\n').next()?;
        let mut words = str::from_utf8(line).ok()?.split_ascii_whitespace();
        // `#![...]` opens a Rust file.
        let mut program = words.next().filter(|word| !word.starts_with('['))?;
        if program.ends_with("/env") {
            program = words.find(|word| !word.starts_with('-') && !word.contains('='))?;
        }
        let is_damaged = unmarked.len() < content.len() || line.ends_with(b"\r");
        Some(Self { program, args: words.collect(), is_damaged })
    }

    pub fn name(&self) -> &'a str {
        self.program.rsplit('/').next().unwrap_or(self.program)
    }
}
