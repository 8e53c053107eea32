//! Reads git's configuration format, far enough to find a value and to leave tokens out.

/// One statement. A value that is continued over several lines is one statement.
struct Statement<'a> {
    /// As written, with its line end.
    text: &'a str,
    /// In lower case, without its subsection.
    section: String,
    /// In lower case; empty for a line with no variable.
    key: String,
    value: String,
}

fn statements(config: &str) -> Vec<Statement<'_>> {
    let (mut rest, mut section) = (config.trim_start_matches('\u{feff}'), String::new());
    let mut statements = Vec::new();
    while !rest.is_empty() {
        let mut ends = rest.match_indices('\n').map(|(at, _)| at + 1);
        let end = ends.find(|&end| !rest[..end].trim_end_matches(['\r', '\n']).ends_with('\\'));
        let (text, later) = rest.split_at(end.unwrap_or(rest.len()));
        let mut line = text.trim();
        if let Some((heading, after)) = line.strip_prefix('[').and_then(|line| line.split_once(']'))
        {
            section = heading.split([' ', '\t', '.']).next().unwrap_or_default().to_lowercase();
            line = after;
        }
        let (key, value) = line.split_once('=').unwrap_or_default();
        let (key, value) = (key.trim().to_lowercase(), unquoted(value));
        statements.push(Statement { text, section: section.clone(), key, value });
        rest = later;
    }
    statements
}

fn unquoted(written: &str) -> String {
    let (mut value, mut quoted, mut chars) = (String::new(), false, written.trim().chars());
    while let Some(c) = chars.next() {
        match c {
            '"' => quoted = !quoted,
            '#' | ';' if !quoted => break,
            '\\' => value.extend(chars.next().filter(|escaped| !escaped.is_whitespace())),
            _ => value.push(c),
        }
    }
    value.trim_end().to_owned()
}

/// Every value of `section.key`, in order. Both names are given in lower case.
pub(crate) fn values(config: &str, section: &str, key: &str) -> Vec<String> {
    let wanted =
        statements(config).into_iter().filter(|line| line.section == section && line.key == key);
    wanted.map(|line| line.value).collect()
}

/// The configuration with no login in any URL, and no variable that can hold a secret.
pub(crate) fn without_tokens(config: &str) -> String {
    let mut clean = String::with_capacity(config.len());
    for Statement { text, section, key, value } in statements(config) {
        let key = key.trim_start_matches(['#', ';', ' ', '\t']);
        let is_secret = ["extraheader", "pass", "password", "token", "secret", "apikey"]
            .iter()
            .any(|word| key.ends_with(word) && key != "askpass")
            || (section == "credential" && key == "helper" && value.contains("password="));
        let heading = text.trim_start().starts_with('[').then(|| text.split_inclusive(']').next());
        match (is_secret, heading.flatten()) {
            (false, _) => clean += &without_logins(text),
            (true, Some(heading)) => clean += &(without_logins(heading) + "\n"),
            (true, None) => {}
        }
    }
    clean
}

/// A token often stands where the user name would, so all of a login goes. `git@` in an SSH address
/// is no secret, and stays.
fn without_logins(text: &str) -> String {
    let mut parts = text.split("://");
    let mut clean = parts.next().unwrap_or_default().to_owned();
    for part in parts {
        let authority = part.split(['/', '"', ' ', '\t', '\n']).next().unwrap_or_default();
        let login = authority.rfind('@').map_or("", |at| &authority[..=at]);
        let is_harmless = clean.ends_with("ssh") && !login.contains(':');
        clean += "://";
        clean += if is_harmless { part } else { &part[login.len()..] };
    }
    clean
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn values_are_read_as_git_reads_them() {
        let config = "[User]\r\n\tName = \"Ada L\" # me\r\n[user \"x\"] email=a@b.example\n[core]\nname = no";
        assert_eq!(values(config, "user", "name"), ["Ada L"]);
        assert_eq!(values(config, "user", "email"), ["a@b.example"]);
    }

    #[test]
    fn tokens_go_and_the_rest_stays() {
        for (config, clean) in [
            ("url = https://x:T0KEN@h.example/a@b\n", "url = https://h.example/a@b\n"),
            ("\tpushurl = \"https://T0KEN@h.example\"", "\tpushurl = \"https://h.example\""),
            ("[url \"https://T0KEN@h.example/\"]\n", "[url \"https://h.example/\"]\n"),
            ("[http]\n extraHeader = AUTHORIZATION: \\\n T0KEN\n a = b\n", "[http]\n a = b\n"),
            (
                "[http \"https://h.example/\"] extraheader = T0KEN\n",
                "[http \"https://h.example/\"]\n",
            ),
            ("# extraheader = T0KEN\n[github]\ntoken = T0KEN\n", "[github]\n"),
            ("[credential]\nhelper = \"!echo password=T0KEN\"\n", "[credential]\n"),
            ("url = ssh://git@h.example/a\n", "url = ssh://git@h.example/a\n"),
        ] {
            assert_eq!(without_tokens(config), clean);
        }
    }
}
