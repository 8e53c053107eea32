//! The proxy's stated limits, and that streams of any size pass in constant memory.

use std::io::{BufRead, BufReader, Write};
use std::process::Stdio;

use crate::common::have;
use crate::mock::Mock;
use crate::{Site, denied_targets};

fn note(result: &serde_json::Value) -> &str {
    result["denials"][0]["note"].as_str().unwrap()
}

#[test]
fn oversized_headers_are_refused() {
    let (site, server) = (Site::new(), Mock::hello(None));
    let code = format!(
        r"
for headers in ['\r\nA: ' + 'a' * 60_000, '\r\nA: ' + 'a' * 70_000, '\r\nA: ' + 'a' * 5_000_000, '\r\nA: a' * 201]:
    print(ask('GET {}/ HTTP/1.1' + headers), ask('GET / HTTP/1.1' + headers, tunnel('127.0.0.1:{}')))",
        server.url(),
        server.port
    );
    let result =
        site.python(&format!("--json --allow-host 127.0.0.1:{}", server.port), &code).json();
    assert_eq!(result["stdout"], "200 200\n".to_owned() + &"431 431\n".repeat(3), "{result}");
    assert!(note(&result).contains("200 headers, and 64.0 KiB"), "{result}");
    assert_eq!(server.take().len(), 2);
}

#[test]
fn a_stalled_client_is_refused_and_a_quiet_tunnel_is_not() {
    let (site, server) = (Site::new(), Mock::hello(None));
    let code = format!(
        r"
here = 'localhost:{}'
quiet, silent, half_request, half_hello = tunnel(here), proxy(), proxy(), tunnel(here)
half_request.sendall(b'GET http://' + here.encode() + b'/ HTTP/1.1\r\nA:')
half_hello.sendall(b'\x16\x03\x01\x02')
print(ask(f'GET http://{{here}}/ HTTP/1.1'), status(silent), status(half_request), half_hello.recv(1))
print(ask('GET / HTTP/1.1', quiet))",
        server.port
    );
    let result =
        site.python(&format!("--json --allow-host localhost:{}", server.port), &code).json();
    assert_eq!(result["stdout"], "200 408 408 b'\\x15'\n200\n", "{result}");
    assert!(note(&result).contains("10s"), "{result}");
}

#[test]
fn too_many_connections_are_refused_until_some_close() {
    let (site, server) = (Site::new(), Mock::hello(None));
    let code = format!(
        "
request = 'GET {}/ HTTP/1.1'
held = [proxy() for _ in range(256)]
print(ask(request), ask(request, held[-1]))
for s in held: s.close()
while ask(request) != '200': time.sleep(0.05)",
        server.url()
    );
    let result =
        site.python(&format!("--json --allow-host 127.0.0.1:{}", server.port), &code).json();
    assert_eq!(
        (&result["stdout"], &result["exit_code"]),
        (&"503 200\n".into(), &0.into()),
        "{result}"
    );
    assert!(note(&result).contains("256 connections"), "{result}");
}

#[test]
fn the_list_of_denials_is_bounded() {
    let code = "for n in range(150): ask(f'CONNECT host{n}.test:443 HTTP/1.1')";
    let result = Site::new().python("--json --allow-host a.test", code).json();
    assert_eq!(denied_targets(&result)[99..], ["host99.test:443", "further hosts"]);
    assert_eq!(result["denials"][100]["count"], 50);
}

#[test]
fn a_run_ends_at_once_though_its_server_never_answers() {
    let server = Mock::raw(|mut socket| std::io::copy(&mut socket, &mut std::io::sink()).map(drop));
    let options = format!("--json --timeout 1s --broker TOKEN=127.0.0.1:{}", server.port);
    let result =
        Site::new().python(&options, &format!("ask('GET {}/ HTTP/1.1')", server.url())).json();
    assert_eq!(result["status"], "timeout");
}

/// The supervisor's peak memory in KiB, once the payload has run `download`.
fn peak_memory(site: &Site, options: &str, download: &str, size: usize) -> usize {
    let mut command = site.snippet(options, "shell", &format!("{download} | wc -c; read"));
    let mut run = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
    let printed = BufReader::new(run.stdout.take().unwrap()).lines().next().unwrap().unwrap();
    let status = std::fs::read_to_string(format!("/proc/{}/status", run.id())).unwrap();
    run.wait().unwrap();
    assert_eq!(printed, size.to_string(), "{download}");
    let peak = status.lines().find_map(|line| line.strip_prefix("VmHWM:")).unwrap();
    peak.trim().trim_end_matches(" kB").parse().unwrap()
}

/// `scripts/bench-egress` does this with 1 GiB. A debug build scrubs too slowly for that.
#[test]
fn a_download_is_not_held_in_memory() {
    const MIB: usize = 1 << 20;
    if !have(&["curl"]) {
        return;
    }
    let mut gzip = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    gzip.write_all(&vec![0; MIB]).unwrap();
    let (plain, gzip) = (vec![0; MIB], gzip.finish().unwrap());
    let server = Mock::streaming(None, move |request, stream| {
        let (coding, count) = request.target[1..].split_once('/').unwrap();
        let (piece, count) =
            (if coding == "gzip" { &gzip } else { &plain }, count.parse().unwrap());
        let length: usize = piece.len() * count;
        write!(
            stream,
            "HTTP/1.1 200 OK\r\nContent-Encoding: {coding}\r\nContent-Length: {length}\r\n\r\n"
        )?;
        (0..count).try_for_each(|_| stream.write_all(piece))
    });
    let site = Site::new();
    let cases = [
        ("--forward ", "identity", 1024),
        ("--allow-host localhost:", "identity", 1024),
        ("--broker TOKEN=localhost:", "identity", 48),
        ("--broker TOKEN=localhost:", "gzip", 48),
    ];
    for (option, coding, mib) in cases {
        let [small, large] = [1, mib].map(|mib| {
            let download = format!("curl -sS {}/{coding}/{mib}", server.url());
            peak_memory(
                &site,
                &format!("--timeout 5m {option}{}", server.port),
                &download,
                mib * MIB,
            )
        });
        assert!(large < small + 16 * 1024, "{option}{coding}: {small} KiB, then {large} KiB");
    }
}
