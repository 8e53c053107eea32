//! Writing to the user, without the panic that `println!` makes of a closed stream.

use std::fmt::Display;
use std::io::{self, Write};

use serde::Serialize;

use crate::{Error, Result, text};

/// Writes a line of data. A reader that has gone, as with `| head`, is no error.
pub(crate) fn line(text: impl Display) -> Result<()> {
    let mut stdout = io::stdout().lock();
    match writeln!(stdout, "{text}").and_then(|()| stdout.flush()) {
        Err(cause) if cause.kind() != io::ErrorKind::BrokenPipe => {
            Err(Error::io("write to stdout", cause))
        }
        _ => Ok(()),
    }
}

/// One line of JSON. The controls above ASCII are escaped too, because terminals obey some of them.
pub(crate) fn to_json(value: &impl Serialize) -> Result<String> {
    let json = serde_json::to_string(value).map_err(|cause| Error::io("write JSON", cause))?;
    Ok(text::escape_controls(&json, |c| format!("\\u{:04x}", c as u32)).into_owned())
}

pub(crate) fn json(value: &impl Serialize) -> Result<()> {
    line(to_json(value)?)
}

/// Says something on stderr in fumehood's own voice. Control characters in it are escaped.
pub(crate) fn remark(message: impl Display) {
    let line = format!("fumehood: {}\n", text::printable(&message.to_string()));
    // There is nowhere left to report that stderr is broken.
    let _ = io::stderr().write_all(line.as_bytes());
}

pub(crate) fn error(error: &Error) {
    remark(error.with_help_line());
}

/// Aligned columns with no borders. Control characters in the cells are escaped.
pub(crate) fn columns(rows: impl IntoIterator<Item = Vec<String>>) -> String {
    let mut table = comfy_table::Table::new();
    table.load_style(comfy_table::presets::NOTHING);
    for row in rows {
        table.add_row(row.iter().map(|cell| text::printable(cell).into_owned()));
    }
    table.column_iter_mut().for_each(|column| _ = column.set_padding((0, 2)));
    table.trim_fmt()
}

/// Asks a question at the controlling terminal. `None` means that there is nobody to ask.
pub(crate) fn confirm(question: &str) -> Option<bool> {
    use std::io::{BufRead, IsTerminal};
    if !io::stdin().is_terminal() || !io::stderr().is_terminal() {
        return None;
    }
    write!(io::stderr(), "{} [y/N] ", text::printable(question)).ok()?;
    let mut answer = String::new();
    io::stdin().lock().read_line(&mut answer).ok()?;
    Some(matches!(answer.trim().to_lowercase().as_str(), "y" | "yes"))
}
