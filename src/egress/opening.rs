//! Tells, from the first bytes that a client sends into a tunnel, what it speaks and to whom.

use rustls::server::Acceptor;

use super::LARGEST_HEAD;

#[derive(Debug, PartialEq, Eq)]
pub(crate) enum Opening {
    /// A ClientHello, with the name that it asks for.
    Tls(Option<String>),
    /// Part of a ClientHello.
    UnfinishedTls,
    /// TLS whose name cannot be read.
    BrokenTls,
    Http,
    /// HTTP/2 with no TLS, whose host names the proxy cannot read.
    Http2,
    /// Part of a line, which could still become an HTTP request.
    UnfinishedLine,
    Other,
}

pub(crate) fn classify(bytes: &[u8]) -> Opening {
    match bytes {
        // Any kind of record, since a server may skip an alert that stands before the hello.
        [0x14..=0x18] | [0x14..=0x18, 3, ..] => client_hello(bytes),
        _ => first_line(bytes),
    }
}

fn client_hello(mut bytes: &[u8]) -> Opening {
    let is_too_long = bytes.len() >= LARGEST_HEAD;
    let mut acceptor = Acceptor::default();
    while !bytes.is_empty() {
        if acceptor.read_tls(&mut bytes).is_err() {
            return Opening::BrokenTls;
        }
        match acceptor.accept() {
            Ok(Some(hello)) => {
                return Opening::Tls(hello.client_hello().server_name().map(Into::into));
            }
            Ok(None) => {}
            Err(_) => return Opening::BrokenTls,
        }
    }
    if is_too_long { Opening::BrokenTls } else { Opening::UnfinishedTls }
}

/// Servers are lenient about a request line, so whatever resembles one counts as HTTP.
fn first_line(bytes: &[u8]) -> Opening {
    let text = bytes.trim_ascii_start();
    let end = memchr::memchr(b'\n', text);
    let line = &text[..end.unwrap_or(text.len())];
    let method = line.split(u8::is_ascii_whitespace).next().unwrap_or_default();
    let is_method =
        method.iter().all(|it| it.is_ascii_alphanumeric() || b"!#$%&'*+-.^_`|~".contains(it));
    let version = line.trim_ascii_end().rsplit(u8::is_ascii_whitespace).next().unwrap_or_default();
    let has_version = line.windows(5).any(|word| word.eq_ignore_ascii_case(b"HTTP/"));
    match end {
        _ if !is_method => Opening::Other,
        None if bytes.len() < LARGEST_HEAD => Opening::UnfinishedLine,
        Some(_) if method == b"PRI" && version == b"HTTP/2.0" => Opening::Http2,
        Some(_) if !has_version => Opening::Other,
        _ => Opening::Http,
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use super::*;

    fn hello(name: &'static str, fragment: Option<usize>) -> Vec<u8> {
        let roots = rustls::RootCertStore::empty();
        let mut config =
            rustls::ClientConfig::builder_with_provider(crate::egress::trust::provider())
                .with_safe_default_protocol_versions()
                .unwrap()
                .with_root_certificates(roots)
                .with_no_client_auth();
        config.max_fragment_size = fragment;
        let mut client =
            rustls::ClientConnection::new(Arc::new(config), name.try_into().unwrap()).unwrap();
        let mut bytes = Vec::new();
        while client.wants_write() {
            client.write_tls(&mut bytes).unwrap();
        }
        bytes
    }

    #[test]
    fn a_hello_gives_its_name_however_it_is_cut() {
        for bytes in [hello("a.test", None), hello("a.test", Some(32))] {
            assert_eq!(classify(&bytes), Opening::Tls(Some("a.test".into())));
            for end in 1..bytes.len() {
                assert_eq!(classify(&bytes[..end]), Opening::UnfinishedTls, "{end}");
            }
        }
        assert_eq!(classify(&hello("192.0.2.7", None)), Opening::Tls(None));
    }

    #[test]
    fn a_hello_behind_an_alert_does_not_pass_for_another_protocol() {
        let bytes = [&[0x15, 3, 3, 0, 2, 1, 90][..], &hello("a.test", None)].concat();
        assert!(matches!(classify(&bytes), Opening::BrokenTls | Opening::Tls(Some(_))));
    }

    #[test]
    fn http_is_told_from_other_protocols() {
        let cases: [(&[u8], Opening); 9] = [
            (b"GET / HTTP/1.1\r\n", Opening::Http),
            (b"\r\n get\t/  http/1.0 \n", Opening::Http),
            (b"A.B / HTTP/1.1\r\n", Opening::Http),
            (b"GET / HT", Opening::UnfinishedLine),
            (b"PRI * HTTP/2.0\r\n", Opening::Http2),
            (b"SSH-2.0-OpenSSH_9.2\r\n", Opening::Other),
            (b"EHLO a.test\r\n", Opening::Other),
            (b"*1\r\n$4\r\nPING", Opening::Other),
            (b"\0\0\0\x08\x04\xd2\x16\x2f", Opening::Other),
        ];
        for (bytes, opening) in cases {
            assert_eq!(classify(bytes), opening, "{}", bytes.escape_ascii());
        }
    }
}
