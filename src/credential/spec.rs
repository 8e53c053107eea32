//! The values of `--cred` and `--broker`.
//!
//! A mistyped one may hold the secret itself, so an error repeats nothing but a plain name.

use std::path::PathBuf;

use super::shape::is_secret_value;
use crate::{Error, Result};

/// Where a value comes from, when not from the variable of its own name.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) enum Source {
    File(PathBuf),
    Descriptor(u16),
    Variable(String),
}

#[derive(Debug, Default, PartialEq, Eq)]
pub(crate) struct Spec {
    pub name: String,
    pub source: Option<Source>,
    pub hosts: Vec<String>,
    /// In lower case.
    pub header: Option<String>,
}

/// Reads `NAME[=SOURCE]`.
pub(crate) fn parse_cred(text: &[u8]) -> Result<Spec> {
    let (name, rest) = split(text)?;
    let source = |text| {
        parse_source(text)?.ok_or_else(|| {
            let name = shown(name).unwrap_or("NAME");
            Error::invalid("--cred takes no value, because every user can read a command line")
                .with_help(format!(
                    "export the variable and write `--cred {name}`, or write \
                     `--cred {name}=file:PATH` or `--cred {name}=fd:N`"
                ))
        })
    };
    Ok(Spec { name: name.into(), source: rest.map(source).transpose()?, ..Spec::default() })
}

/// Reads `NAME[=ITEM,...]`, where an item is a host, a source or `header=NAME`.
pub(crate) fn parse_broker(text: &[u8]) -> Result<Spec> {
    let (name, rest) = split(text)?;
    let mut spec = Spec { name: name.into(), ..Spec::default() };
    for item in rest.into_iter().flat_map(|rest| rest.split(',')).map(str::trim) {
        let repeated = if let Some(source) = parse_source(item)? {
            spec.source.replace(source).is_some()
        } else if let Some(header) = item.strip_prefix("header=").or(item.strip_prefix("header:")) {
            spec.header.replace(parse_header(header)?).is_some()
        } else if !(item.contains(['.', ':']) || item == "localhost")
            || is_secret_value(item.as_bytes())
        {
            return Err(not_a_host());
        } else {
            spec.hosts.push(item.into());
            false
        };
        if repeated {
            return Err(Error::invalid("--broker takes one source and one header at most"));
        }
    }
    Ok(spec)
}

pub(super) fn not_a_host() -> Error {
    Error::invalid("--broker takes a host after `=`, not a value").with_help(
        "export the variable and write `--broker NAME=HOST`, or write \
         `--broker NAME=HOST,file:PATH`; a host with no dot needs its port",
    )
}

/// `name`, unless it could be a secret that was typed in a name's place.
pub(super) fn shown(name: &str) -> Option<&str> {
    let has_digits = name.contains(|c: char| c.is_ascii_digit());
    let is_capitals = !name.contains(|c: char| c.is_ascii_lowercase());
    let is_plain = match is_capitals {
        true => name.contains('_') || name.len() < 16,
        false => !has_digits && name.len() < 16,
    };
    (is_plain && !is_secret_value(name.as_bytes())).then_some(name)
}

fn split(text: &[u8]) -> Result<(&str, Option<&str>)> {
    let text = str::from_utf8(text).map_err(|_| Error::invalid("a credential is not UTF-8"))?;
    let (name, rest) = text.split_once('=').map_or((text, None), |(name, rest)| (name, Some(rest)));
    Ok((parse_name(name.trim())?, rest))
}

fn parse_name(name: &str) -> Result<&str> {
    let is_name = name.starts_with(|c: char| c.is_ascii_alphabetic() || c == '_')
        && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"_-".contains(&byte));
    is_name.then_some(name).ok_or_else(|| {
        Error::invalid("a credential is named by a variable or a preset, and this is neither")
            .with_help("write the name with no `$`, and repeat the option for each credential")
    })
}

fn parse_source(text: &str) -> Result<Option<Source>> {
    Ok(Some(match text.split_once(':') {
        Some(("file", "")) => return Err(Error::invalid("`file:` needs a path after it")),
        Some(("file", path)) => Source::File(path.into()),
        Some(("env", name)) => Source::Variable(parse_name(name)?.into()),
        Some(("fd", number)) => match number.parse() {
            Ok(number @ (0 | 3..)) => Source::Descriptor(number),
            _ => {
                return Err(Error::invalid("`fd:` needs 0, or a descriptor's number from 3 up")
                    .with_help("for example: --cred TOKEN=fd:3 3<token.txt"));
            }
        },
        _ => return Ok(None),
    }))
}

fn parse_header(name: &str) -> Result<String> {
    // These steer or frame a request, or are logged as a matter of course.
    const UNFIT: &str = "host connection content-length transfer-encoding upgrade te trailer \
        expect referer user-agent proxy-authorization";
    let name = name.to_ascii_lowercase();
    let is_name = (1..=100).contains(&name.len())
        && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_".contains(&byte));
    if !is_name || UNFIT.split(' ').any(|unfit| unfit == name) {
        return Err(Error::invalid("`header=` needs the name of an authentication header")
            .with_help("for example: --broker KEY=api.example.com,header=X-Service-Key"));
    }
    Ok(name)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_items_of_a_broker_come_in_any_order() {
        let spec = parse_broker(b"KEY=file:a b.txt, a.test,header=X-Key,[::1]:8443").unwrap();
        let expected = Spec {
            name: "KEY".into(),
            source: Some(Source::File("a b.txt".into())),
            hosts: vec!["a.test".into(), "[::1]:8443".into()],
            header: Some("x-key".into()),
        };
        assert_eq!(spec, expected);
    }

    #[test]
    fn the_path_of_a_cred_may_hold_anything() {
        let source = parse_cred(b"KEY=file:a,b=c:d").unwrap().source;
        assert_eq!(source, Some(Source::File("a,b=c:d".into())));
    }

    #[test]
    fn malformed_specs_are_refused() {
        for bad in ["", "=x", "$KEY", "A,B", "K=", "K=fd:1", "K=fd:-3", "K=file:", "K=env:"] {
            assert!(parse_cred(bad.as_bytes()).is_err(), "{bad}");
            assert!(parse_broker(bad.as_bytes()).is_err(), "{bad}");
        }
        for bad in ["K=word", "K=a.b,,c.d", "K=a.b,header=Host", "K=a.b,header=a b", "K=fd:3,fd:4"]
        {
            assert!(parse_broker(bad.as_bytes()).is_err(), "{bad}");
        }
    }
}
