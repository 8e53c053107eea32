//! Puts a brokered value where a request has its placeholder: in an authentication header, and
//! nowhere else.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use hyper::HeaderMap;
use hyper::header::{AUTHORIZATION, HeaderValue};
use zeroize::Zeroizing;

use crate::credential::broker::Swap;

/// Where a value may go unless `header=` says otherwise.
const USUAL_HEADERS: &[&str] = &[
    "authorization",
    "api-key",
    "private-token",
    "x-api-key",
    "x-auth-token",
    "x-goog-api-key",
    "x-vault-token",
];
const LONGEST_SCHEME: usize = 32;

pub(super) fn put_token(headers: &mut HeaderMap, swap: &Swap, named: Option<&str>) {
    for (name, value) in headers.iter_mut() {
        let is_for_it = named.map_or(USUAL_HEADERS.contains(&name.as_str()), |named| name == named);
        if is_for_it && let Some(filled) = value.to_str().ok().and_then(|text| fill(text, swap)) {
            *value = filled;
        }
    }
}

/// Drops the bearer token that stands for a client certificate.
pub(super) fn drop_placeholder(headers: &mut HeaderMap, placeholder: &str) {
    if headers.get(AUTHORIZATION).is_some_and(|it| it.as_bytes().ends_with(placeholder.as_bytes()))
    {
        headers.remove(AUTHORIZATION);
    }
}

pub(super) fn sensitive(text: &str) -> Option<HeaderValue> {
    let mut value = HeaderValue::from_bytes(text.as_bytes()).ok()?;
    value.set_sensitive(true);
    Some(value)
}

/// The placeholder must be the whole credential. Inside other text, a server that quotes a part of
/// a bad one could be made to quote any part of the value.
fn fill(header: &str, Swap { placeholder, value }: &Swap) -> Option<HeaderValue> {
    if header == placeholder {
        return sensitive(value);
    }
    let (scheme, credential) = header.split_once(' ')?;
    let credential = Zeroizing::new(match credential.trim_start() {
        _ if scheme.len() > LONGEST_SCHEME => return None,
        whole if whole == placeholder => value.to_string(),
        encoded if scheme.eq_ignore_ascii_case("basic") => {
            let pair = String::from_utf8(BASE64_STANDARD.decode(encoded).ok()?).ok()?;
            let pair = Zeroizing::new(match pair.split_once(':')? {
                (user, password) if password == placeholder => format!("{user}:{}", **value),
                (user, password) if user == placeholder => format!("{}:{password}", **value),
                _ => return None,
            });
            BASE64_STANDARD.encode(&*pair)
        }
        // As in `Token token="..."`.
        parameter if parameter.strip_prefix("token=")?.trim_matches('"') == placeholder => {
            parameter.replace(placeholder, value)
        }
        _ => return None,
    });
    sensitive(&Zeroizing::new(format!("{scheme} {}", *credential)))
}
