//! A server that echoes a brokered value does not give it to the run.
//!
//! The run prints what it received backwards, so that no redaction of its output can hide a leak.

use std::io::Read;
use std::sync::{Mutex, mpsc};

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use flate2::Compression;
use flate2::read::{DeflateEncoder, GzEncoder, ZlibEncoder};

use crate::mock::{Mock, response};
use crate::{Site, TOKEN};

const FETCH: &str = r"
s = socket.create_connection(('127.0.0.1', PORT))
s.sendall(f'GET / HTTP/1.0\r\nAuthorization: {os.getenv(%TOKEN%)}\r\n\r\n'.encode())
print(s.makefile('rb').read().decode('latin-1')[::-1], end='')";

fn received(option: &str, server: &Mock) -> String {
    let code = FETCH.replace("PORT", &server.port.to_string()).replace('%', "\"");
    Site::new()
        .python(&format!("{option}localhost:{}", server.port), &code)
        .ok()
        .chars()
        .rev()
        .collect()
}

fn received_brokered(answer: Vec<u8>) -> String {
    received("--broker TOKEN=", &Mock::http(None, move |_| answer.clone()))
}

fn stars() -> String {
    "*".repeat(TOKEN.len())
}

fn all(mut reader: impl Read) -> Vec<u8> {
    let mut bytes = Vec::new();
    reader.read_to_end(&mut bytes).unwrap();
    bytes
}

#[test]
fn the_status_line_headers_and_body_are_scrubbed_in_each_form() {
    let url = TOKEN.replace('/', "%2F").replace('+', "%2B");
    let forms = [TOKEN.into(), hex::encode(TOKEN), BASE64_STANDARD.encode(TOKEN), url.clone()];
    let headers = format!("Location: https://other.test/?t={url}\r\nSet-Cookie: t={TOKEN}\r\n");
    let answer = response(&format!("401 {TOKEN}"), &headers, forms.join(" "));
    let server = Mock::http(None, move |_| answer.clone());

    let control = received("--allow-host ", &server);
    assert!(forms.iter().all(|form| control.contains(form)), "{control}");
    let scrubbed = received("--broker TOKEN=", &server);
    assert!(!scrubbed.contains("canary"), "{scrubbed}");
    assert!(scrubbed.ends_with(&forms.map(|form| "*".repeat(form.len())).join(" ")), "{scrubbed}");
    assert!(scrubbed.contains(&format!("t={}", stars())) && scrubbed.contains("content-length"));
}

#[test]
fn compressed_bodies_are_scrubbed() {
    let text = format!("<{TOKEN}>");
    let (plain, level) = (text.as_bytes(), Compression::default());
    let gzip = |bytes: &[u8]| all(GzEncoder::new(bytes, level));
    let zstd = |bytes: &[u8]| {
        ruzstd::encoding::compress_to_vec(bytes, ruzstd::encoding::CompressionLevel::Fastest)
    };
    // Two stored meta-blocks, so that the value is not in one piece, and an empty last one.
    let (start, end) = plain.split_at(9);
    let stored = |shift: u32, part: &[u8]| {
        let header = ((part.len() as u32 - 1) << 3 | 1 << 19) << shift;
        [&header.to_le_bytes()[..3], part].concat()
    };
    let cases = [
        ("gzip", gzip(plain)),
        ("GZIP", [gzip(start), gzip(end)].concat()),
        ("deflate", all(ZlibEncoder::new(plain, level))),
        ("deflate", all(DeflateEncoder::new(plain, level))),
        ("br", [stored(1, start), stored(0, end), vec![3]].concat()),
        ("zstd", [zstd(start), zstd(end)].concat()),
        ("zstd, gzip", gzip(&zstd(plain))),
    ];
    for (coding, body) in cases {
        let scrubbed =
            received_brokered(response("200 OK", &format!("Content-Encoding: {coding}\r\n"), body));
        assert!(scrubbed.ends_with(&format!("\r\n\r\n<{}>", stars())), "{coding}: {scrubbed}");
        assert!(!scrubbed.contains("content-encoding"));
    }
}

#[test]
fn a_body_that_cannot_be_decoded_is_withheld() {
    let unknown = received_brokered(response("200 OK", "Content-Encoding: lzma\r\n", TOKEN));
    assert!(unknown.contains(" 502 ") && unknown.contains("cannot be scrubbed"), "{unknown}");
    let damaged = received_brokered(response("200 OK", "Content-Encoding: gzip\r\n", TOKEN));
    assert!(!damaged.contains("canary"), "{damaged}");
}

#[test]
fn a_value_that_is_cut_across_chunks_or_in_a_trailer_is_scrubbed() {
    let chunks: String = TOKEN.chars().map(|c| format!("1\r\n{c}\r\n")).collect();
    let answer = format!(
        "HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n{chunks}0\r\nA: {TOKEN}\r\n\r\n"
    );
    let scrubbed = received_brokered(answer.into_bytes());
    assert!(scrubbed.ends_with(&format!("\r\n\r\n{}", stars())), "{scrubbed}");
}

#[test]
fn an_event_reaches_the_run_before_its_stream_ends() {
    let (go_on, told) = mpsc::channel();
    let told = Mutex::new(told);
    let server = Mock::streaming(None, move |request, stream| {
        if request.target == "/seen" {
            go_on.send(()).unwrap();
            return stream.write_all(&response("200 OK", "", ""));
        }
        stream.write_all(b"HTTP/1.1 200 OK\r\nContent-Length: 14\r\n\r\ndata: can\n\n")?;
        told.lock().unwrap().recv().unwrap();
        stream.write_all(b"end")
    });
    let code = format!(
        "
import urllib.request as u
events = u.urlopen('{0}')
print(events.readline(), u.urlopen('{0}/seen').status, events.read())",
        server.url()
    );
    let ran = Site::new().python(&format!("--broker TOKEN=localhost:{}", server.port), &code);
    assert_eq!(ran.ok(), "b'data: can\\n' 200 b'\\nend'\n");
}
