//! Signs an AWS request again, with the real keys in place of the run's placeholders.

use std::fmt::Display;

use bytes::Bytes;
use http_body_util::{BodyExt, Full, Limited};
use hyper::StatusCode;
use hyper::body::Body as _;
use hyper::header::AUTHORIZATION;
use hyper::http::request::Parts;
use percent_encoding::{percent_decode_str, percent_encode};
use ring::{digest, hmac};
use tokio::sync::{Semaphore, SemaphorePermit};
use zeroize::Zeroizing;

use super::authorize::sensitive;
use super::exchange::{Body, boxed};
use super::host::Target;
use super::refusal::Refusal;
use crate::credential::broker::Swap;
use crate::redact::URL_RESERVED;
use crate::text;

/// The most of all one run's request bodies that is held to be hashed. S3 states a body's hash in
/// a header, so its uploads stream; the largest of the others is a Lambda package.
pub(super) const LARGEST_SIGNED_BODY: u32 = 80 << 20;
const ALGORITHM: &str = "AWS4-HMAC-SHA256";
const SESSION_HEADER: &str = "x-amz-security-token";

pub(super) struct Keys<'a> {
    pub key_id: &'a Swap,
    pub secret: &'a str,
    pub session: Option<&'a Swap>,
}

/// What the client's own signature says it covers.
#[derive(Debug, PartialEq, Eq)]
pub(crate) struct Claim {
    /// `DATE/REGION/SERVICE/aws4_request`
    scope: String,
    headers: Vec<String>,
}

/// Reads an `Authorization` header of SigV4.
pub(crate) fn parse_claim(header: &[u8]) -> Option<Claim> {
    let fields = str::from_utf8(header).ok()?.strip_prefix(ALGORITHM)?;
    let field = |name| fields.split(',').find_map(|field| field.trim().strip_prefix(name));
    let (_, scope) = field("Credential=")?.split_once('/')?;
    let is_plain = scope.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_/".contains(&byte));
    let headers = field("SignedHeaders=")?.split(';').map(str::to_ascii_lowercase).collect();
    (is_plain && scope.split('/').count() == 4).then(|| Claim { scope: scope.into(), headers })
}

/// Leaves a request alone unless it was signed with the placeholders. The permit is for a body
/// that is now in memory.
pub(super) async fn sign_again<'a>(
    (head, body): (&mut Parts, &mut Body),
    keys: Keys<'_>,
    target: &Target,
    budget: &'a Semaphore,
) -> Result<Option<SemaphorePermit<'a>>, Refusal> {
    let refuse = |status, reason: &dyn Display| Refusal::denied(status, target, reason);
    let Some(header) = head.headers.get(AUTHORIZATION) else { return Ok(None) };
    if memchr::memmem::find(header.as_bytes(), keys.key_id.placeholder.as_bytes()).is_none() {
        return Ok(None);
    }
    let unsupported =
        |what| refuse(StatusCode::NOT_IMPLEMENTED, &format_args!("--broker cannot sign {what}"));
    let claim =
        parse_claim(header.as_bytes()).ok_or_else(|| unsupported("with anything but SigV4"))?;

    let stated = head.headers.get("x-amz-content-sha256").and_then(|hash| hash.to_str().ok());
    let (hash, permit) = match stated {
        Some(hash) if hash.starts_with("STREAMING-AWS4") => {
            return Err(unsupported("each chunk of an upload; switch off chunked encoding"));
        }
        Some(hash) => (hash.to_owned(), None),
        None => {
            let (bytes, permit) = hold(body, budget).await.ok_or_else(|| {
                let limit = text::size(LARGEST_SIGNED_BODY.into());
                let reason =
                    format!("a body that --broker signs must come whole, and be at most {limit}");
                refuse(StatusCode::PAYLOAD_TOO_LARGE, &reason)
            })?;
            (sha256(&bytes), Some(permit))
        }
    };
    sign(head, claim, &hash, &keys).ok_or_else(|| unsupported("a request with no X-Amz-Date"))?;
    Ok(permit)
}

/// Reads all of `body`, and puts it back.
async fn hold<'a>(body: &mut Body, budget: &'a Semaphore) -> Option<(Bytes, SemaphorePermit<'a>)> {
    let size = body.size_hint().exact().map_or(Ok(LARGEST_SIGNED_BODY), u32::try_from).ok()?;
    let size = Some(size).filter(|&size| size <= LARGEST_SIGNED_BODY)?;
    let permit = budget.acquire_many(size).await.ok()?;
    let (mut limited, mut bytes) = (Limited::new(std::mem::take(body), size as usize), Vec::new());
    while let Some(frame) = limited.frame().await {
        bytes.extend_from_slice(&frame.ok()?.into_data().unwrap_or_default());
    }
    let bytes = Bytes::from(bytes);
    *body = boxed(Full::new(bytes.clone()));
    Some((bytes, permit))
}

fn sign(
    head: &mut Parts,
    Claim { scope, mut headers }: Claim,
    hash: &str,
    keys: &Keys,
) -> Option<()> {
    match keys.session {
        Some(session) => head.headers.insert(SESSION_HEADER, sensitive(&session.value)?),
        None => head.headers.remove(SESSION_HEADER),
    };
    // A signature that left out the host would be good at any other.
    headers.extend(["host", "x-amz-date", SESSION_HEADER].map(String::from));
    headers.retain(|name| name != "authorization" && head.headers.contains_key(name));
    headers.sort();
    headers.dedup();

    // S3 Tables and S3 Vectors have the name, but sign as the other services do.
    let service = scope.split('/').nth(2)?;
    let is_s3 = matches!(service, "s3" | "s3express") || service.starts_with("s3-");
    let signed = headers.join(";");
    let lines: String = headers.iter().map(|name| canonical_header(head, name)).collect();
    let (path, query) = (canonical_path(head.uri.path(), is_s3), canonical_query(head.uri.query()));
    let request = format!("{}\n{path}\n{query}\n{lines}\n{signed}\n{hash}", head.method);
    let date = head.headers.get("x-amz-date")?.to_str().ok()?;
    let text = format!("{ALGORITHM}\n{date}\n{scope}\n{}", sha256(request.as_bytes()));

    let first_key = Zeroizing::new(format!("AWS4{}", keys.secret).into_bytes());
    let signature = scope.split('/').chain([text.as_str()]).fold(first_key, |key, part| {
        let tag = hmac::sign(&hmac::Key::new(hmac::HMAC_SHA256, &key), part.as_bytes());
        Zeroizing::new(tag.as_ref().to_vec())
    });
    let (key_id, signature) = (&*keys.key_id.value, hex::encode(&*signature));
    let header = format!(
        "{ALGORITHM} Credential={key_id}/{scope}, SignedHeaders={signed}, Signature={signature}"
    );
    head.headers.insert(AUTHORIZATION, sensitive(&header)?);
    Some(())
}

fn sha256(bytes: &[u8]) -> String {
    hex::encode(digest::digest(&digest::SHA256, bytes))
}

fn canonical_header(head: &Parts, name: &str) -> String {
    let squeezed = |value: &[u8]| {
        String::from_utf8_lossy(value).split_whitespace().collect::<Vec<_>>().join(" ")
    };
    let values: Vec<_> =
        head.headers.get_all(name).iter().map(|it| squeezed(it.as_bytes())).collect();
    format!("{name}:{}\n", values.join(","))
}

/// Escapes text in the one way that AWS does, however it was escaped before.
fn escaped_once(text: &str) -> String {
    percent_encode(&percent_decode_str(text).collect::<Vec<_>>(), URL_RESERVED).to_string()
}

/// S3 signs a path as it is. The other services resolve its dots, and escape it a second time.
fn canonical_path(path: &str, is_s3: bool) -> String {
    if is_s3 {
        return path.split('/').map(escaped_once).collect::<Vec<_>>().join("/");
    }
    let mut segments = Vec::new();
    for segment in path.split('/') {
        match segment {
            "" | "." => {}
            ".." => _ = segments.pop(),
            _ => segments.push(percent_encode(segment.as_bytes(), URL_RESERVED).to_string()),
        }
    }
    let end = if path.ends_with('/') && !segments.is_empty() { "/" } else { "" };
    format!("/{}{end}", segments.join("/"))
}

fn canonical_query(query: Option<&str>) -> String {
    let query = query.unwrap_or_default().replace('+', " ");
    let mut pairs: Vec<_> = query
        .split('&')
        .filter(|pair| !pair.is_empty())
        .map(|pair| pair.split_once('=').unwrap_or((pair, "")))
        .map(|(name, value)| [escaped_once(name), escaped_once(value)])
        .collect();
    pairs.sort();
    pairs.iter().map(|pair| pair.join("=")).collect::<Vec<_>>().join("&")
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The signatures are those of botocore 1.43. Debian's `aws` is older than S3 Tables.
    #[test]
    fn each_service_has_its_path_escaped_as_its_clients_do() {
        let cases = [
            ("s3", "8d1d23d075b02deb8cfc6a17c9f6369e5f01b9a0c5909ce5e1c4b443c68b3adb"),
            ("s3express", "87a8490c9b5c90a865936549410fa35fa78acc8feb766c9b2b6f021602ed8f38"),
            (
                "s3-object-lambda",
                "ca33ceeffc3eac26bdcd58eb96c0a0551935d37b78b8a3359a87ed13eb2d7a02",
            ),
            ("s3tables", "6a05062fe57a2b92d1d15dede6e1d7475c7e19a98aa4a489d339f5dc3965b97e"),
            ("lambda", "3a42f9aeb9894ac0fe11064ee87ef866199098fe822ac9e143d986707615a707"),
        ];
        let key_id = Swap { placeholder: String::new(), value: "id".to_owned().into() };
        let keys = Keys { key_id: &key_id, secret: "secret", session: None };
        for (service, signature) in cases {
            let request = hyper::Request::get("/b/arn%3Aaws%2Fc").header("host", "a.test");
            let request = request.header("x-amz-date", "20260101T000000Z").body(()).unwrap();
            let (mut head, ()) = request.into_parts();
            let scope = format!("20260101/us-east-1/{service}/aws4_request");
            sign(&mut head, Claim { scope, headers: Vec::new() }, "UNSIGNED-PAYLOAD", &keys)
                .unwrap();
            assert!(
                head.headers[AUTHORIZATION].to_str().unwrap().ends_with(signature),
                "{service}"
            );
        }
    }
}
