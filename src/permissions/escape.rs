//! Backslash escapes, as C and the languages after it have them.

/// The start of `text`, up to the first `closer` that is not escaped.
pub(super) fn until<'a>(text: &'a str, closer: &str) -> Option<&'a str> {
    until_any(text, &[closer])
}

pub(super) fn until_any<'a>(text: &'a str, closers: &[&str]) -> Option<&'a str> {
    let mut rest = text.chars();
    while !closers.iter().any(|closer| rest.as_str().starts_with(closer)) {
        if rest.next()? == '\\' {
            rest.next();
        }
    }
    text.get(..text.len() - rest.as_str().len())
}

/// Replaces each escape with its character. One that is not known stays as it is.
pub(super) fn decode(mut text: &str) -> String {
    let mut decoded = String::with_capacity(text.len());
    while let Some((before, after)) = text.split_once('\\') {
        decoded.push_str(before);
        let (c, rest) = escaped(after).unwrap_or(('\\', after));
        decoded.push(c);
        text = rest;
    }
    decoded + text
}

/// The character that `text` spells after a backslash, and what follows it.
fn escaped(text: &str) -> Option<(char, &str)> {
    let (first, rest) = text.split_at_checked(1)?;
    let c = match first {
        "x" => return number(rest, 16, 2),
        "u" => return number(rest, 16, 4),
        "U" => return number(rest, 16, 8),
        "a" => '\x07',
        "b" => '\x08',
        "e" | "E" => '\x1b',
        "f" => '\x0c',
        "n" => '\n',
        "r" => '\r',
        "t" => '\t',
        "v" => '\x0b',
        "\\" | "'" | "\"" | "`" | "?" => first.chars().next()?,
        _ => return number(text, 8, 3),
    };
    Some((c, rest))
}

fn number(text: &str, radix: u32, most_digits: usize) -> Option<(char, &str)> {
    let length = text.chars().take(most_digits).take_while(|c| c.is_digit(radix)).count();
    let (digits, rest) = text.split_at_checked(length)?;
    let value = u32::from_str_radix(digits, radix).ok()?;
    // An octal escape is one byte, so `\562` is `r`.
    Some((char::from_u32(if radix == 8 { value & 0xFF } else { value })?, rest))
}
