//! What the proxy lets through, what it refuses, and what it says about it.

use std::io::{self, BufRead, BufReader, Write};

use serde_json::json;

use crate::common::{Finish, have};
use crate::mock::{Mock, ok};
use crate::{Site, TOKEN, denied_targets};

#[test]
fn a_refused_host_is_reported_once_with_the_option_that_allows_it() {
    let (site, other) = (Site::new(), Mock::hello(None));
    let code = format!(
        "for _ in range(3): print(ask('CONNECT other.test:443 HTTP/1.1'))\nprint(ask('GET {} HTTP/1.1'))",
        other.url()
    );
    let result = site.python("--json --allow-host allowed.test", &code).json();
    assert_eq!(result["stdout"], "403\n".repeat(4));
    let first = json!({"kind": "network", "target": "other.test:443", "count": 3,
        "allow": "--allow-host other.test:443", "note": null});
    assert_eq!(result["denials"][0], first);
    assert_eq!(other.connections(), 0);
    let stderr = site.python("--allow-host allowed.test", &code).stderr;
    assert_eq!(stderr.matches("--allow-host other.test:443").count(), 1, "{stderr}");

    let suggested = result["denials"][1]["allow"].as_str().unwrap();
    assert!(site.python(suggested, &code).ok().ends_with("200\n"));
}

#[test]
fn it_listens_before_the_payload_starts_and_is_the_only_way_out() {
    let (site, allowed, other) = (Site::new(), Mock::hello(None), Mock::hello(None));
    let options = format!("--allow-host localhost:{}", allowed.port);
    let connect = |port: &str| format!("exec 3<>/dev/tcp/127.0.0.1/{port}");
    for _ in 0..20 {
        site.sh(&options, &connect("${http_proxy##*:}")).ok();
    }
    site.sh(&options, &connect(&other.port.to_string())).fails(1, "refused");
    let interfaces = "print([name for _, name in socket.if_nameindex()])";
    assert_eq!(site.python(&options, interfaces).ok(), "['lo']\n");
    assert_eq!(other.connections(), 0);
}

#[test]
fn no_proxy_starts_unless_it_is_asked_for() {
    let site = Site::new();
    let look = "echo ${https_proxy:-none}; grep -c ' 0A ' /proc/net/tcp; true";
    assert_eq!(site.sh("--cred TOKEN", look).ok(), "none\n0\n");
    assert_eq!(site.sh("--forward 8080", look).ok(), "none\n1\n");
    assert_eq!(site.sh("--allow-host a.test", look).ok(), "http://127.0.0.1:31280\n1\n");
}

#[test]
fn a_mode_that_cannot_enforce_it_refuses() {
    let site = Site::new();
    for mode in ["--mode confined", "--mode passthrough", "--net host"] {
        for option in ["--allow-host a.test", "--forward 8080", "--broker TOKEN=a.test"] {
            let ran = site.sh(&format!("{mode} {option}"), "echo ran");
            ran.fails(125, option.split(' ').next().unwrap());
            assert_eq!(ran.stdout, "");
        }
    }
}

#[test]
fn a_malformed_rule_is_refused_with_its_cause() {
    let site = Site::new();
    let cases = [
        ("*", "*.domain"),
        ("a.test/path", "not by path"),
        ("a.test:http", "1 to 65535"),
        ("bücher.test", "xn--"),
        ("8080", "--forward"),
        ("localhost:*", "one port at a time"),
        ("0.0.0.0", "names no host"),
    ];
    for (rule, cause) in cases {
        site.sh(&format!("--allow-host {rule}"), "true").fails(125, cause);
    }
    site.world.write("p.toml", "\nallow-host = ['a b']");
    site.sh("--policy p.toml", "true").fails(125, "p.toml:2");
}

#[test]
fn a_server_on_the_runs_own_loopback_keeps_working() {
    let code = "
import http.server, threading, urllib.request
server = http.server.HTTPServer(('127.0.0.1', 8000), http.server.SimpleHTTPRequestHandler)
threading.Thread(target=server.serve_forever, daemon=True).start()
for host in ['localhost', '127.0.0.1']: print(urllib.request.urlopen(f'http://{host}:8000').status)";
    assert_eq!(Site::new().python("--allow-host a.test", code).ok(), "200\n200\n");
}

/// Greets, and then repeats what it is sent until the client has done.
fn greeter() -> Mock {
    Mock::raw(|mut socket| {
        socket.write_all(b"220 ready\r\n")?;
        io::copy(&mut socket.try_clone()?, &mut socket)?;
        socket.write_all(b"bye")
    })
}

#[test]
fn a_protocol_in_which_the_server_speaks_first_works() {
    let (mut site, server) = (Site::new(), greeter());
    site.route_names_to(&server);
    let port = server.port;
    let talk = |options: &str, connection: &str| {
        let code = format!(
            "
s = {connection}
print(s.recv(99))
for message in [b'ping', b' pong\\r\\n']:
    s.sendall(message)
    print(s.recv(99))
s.shutdown(socket.SHUT_WR)
print(s.recv(99))"
        );
        let expected = "b'220 ready\\r\\n'\nb'ping'\nb' pong\\r\\n'\nb'bye'\n";
        assert_eq!(site.python(options, &code).ok(), expected);
    };
    let direct = format!("socket.create_connection(('localhost', {port}))");
    talk("--allow-host mail.test:25", "tunnel('mail.test:25')");
    talk(&format!("--allow-host localhost:{port}"), &format!("tunnel('localhost:{port}')"));
    talk(&format!("--allow-host localhost:{port}"), &direct);
    talk(&format!("--forward {port}"), &direct);
}

#[test]
fn a_forwarded_port_carries_anything_and_opens_no_other() {
    let (site, server, other) = (Site::new(), Mock::hello(None), Mock::hello(None));
    let get = |port| {
        format!(
            "print(ask('GET / HTTP/1.1\\r\\nHost: any.test', socket.create_connection(('127.0.0.1', {port}))))"
        )
    };
    let options = format!("--forward {}", server.port);
    assert_eq!(site.python(&options, &get(server.port)).ok(), "200\n");
    site.python(&options, &get(other.port)).fails(1, "ConnectionRefusedError");
    assert_eq!((server.take()[0].header("host"), other.connections()), ("any.test", 0));
}

#[test]
fn a_tls_name_that_differs_from_the_target_is_refused() {
    let mut site = Site::new();
    let server = Mock::hello(Some(site.ca.server(&["a.test", "other.test"])));
    site.route_names_to(&server);
    let code = "
for name in ['other.test', 'a.test']:
    try:
        s = ssl.create_default_context().wrap_socket(tunnel('a.test:443'), server_hostname=name)
        print(ask(f'GET /{name} HTTP/1.1', s))
    except ssl.SSLError as error:
        print(error.reason)";
    for option in ["--allow-host a.test", "--broker TOKEN=a.test"] {
        let result = site.python(&format!("--json --upstream-ca ca.crt {option}"), code).json();
        assert_eq!(result["stdout"], "TLSV1_ALERT_ACCESS_DENIED\n200\n");
        assert_eq!(denied_targets(&result), ["other.test:443"]);
        assert_eq!(server.take().iter().map(|it| &it.target).collect::<Vec<_>>(), ["/a.test"]);
    }
}

#[test]
fn a_host_header_that_differs_from_the_target_is_refused() {
    let (site, server) = (Site::new(), Mock::http(None, |_| ok("")));
    let port = server.port;
    let code = format!(
        r"
here, other = 'localhost:{port}', '\r\nHost: other.test'
print(ask(f'GET http://{{here}}/ HTTP/1.1' + other))
print(ask(f'CONNECT {{here}} HTTP/1.1' + other))
print(ask('GET / HTTP/1.1' + other, tunnel(here)))
print(ask('GET / HTTP/1.1\r\nHost: localhost:1', tunnel(here)))
print(ask('GET / HTTP/1.1' + other, socket.create_connection(('127.0.0.1', {port}))))
print(ask('GET http://other.test/ HTTP/1.1', tunnel(here)))
print(ask('CONNECT other.test:80 HTTP/1.1', tunnel(here)))
s = tunnel(here)
for byte in b'GET / HTTP/1.':
    s.sendall(bytes([byte]))
    time.sleep(0.005)
print(ask('1' + other, s))
s = tunnel(here)
print(ask(f'GET /good HTTP/1.1\r\nHost: {{here}}', s), ask('GET / HTTP/1.1' + other, s))
print(ask(f'GET / HTTP/1.1\r\nHost: {{here}}' + other, tunnel(here)))"
    );
    let ran = site.python(&format!("--allow-host localhost:{port}"), &code);
    assert_eq!(ran.ok(), "403\n".repeat(8) + "200 403\n400\n");
    assert!(
        server.take().iter().all(|request| request.target == "/good" || request.headers.is_empty())
    );
}

#[test]
fn control_bytes_and_disguised_hosts_are_refused() {
    let (site, server) = (Site::new(), Mock::hello(None));
    let code = format!(
        r"
hosts = ['localhost\0.a.test', 'localhost\t', 'local\x1bhost', 'localhost\x7f', 'localhost\xff', 'localhost%00',
    'a.test@localhost', '2130706433', '0x7f.1', '127.1', '0177.0.0.1']
print({{ask(request % (host, {port})) for host in hosts
    for request in ['CONNECT %s:%d HTTP/1.1', 'GET http://%s:%d/ HTTP/1.1']}})",
        port = server.port
    );
    let ran = site.python(&format!("--allow-host localhost:{}", server.port), &code);
    assert_eq!((ran.ok(), server.connections()), ("{'400'}\n", 0));
    assert!(!ran.stderr.contains(['\0', '\x1b']));
}

#[test]
fn plain_http_keeps_its_body_and_loses_the_proxys_headers() {
    if !have(&["curl"]) {
        return;
    }
    let (site, server) = (Site::new(), Mock::http(None, |request| ok(&request.body)));
    let curl = format!(
        "curl -sS --noproxy '' -U me:mine --data-binary @/tmp/body {0}/a?b {0}/c",
        server.url()
    );
    let code = format!(
        "seq 300000 >/tmp/body; cat /tmp/body /tmp/body >/tmp/twice
        {curl} | cmp - /tmp/twice && {curl} -X GET -H 'Transfer-Encoding: chunked' | cmp - /tmp/twice"
    );
    site.sh(&format!("--allow-host 127.0.0.1:{}", server.port), &code).ok();
    let heard = server.take();
    assert_eq!((heard[0].target.as_str(), heard.len(), server.connections()), ("/a?b", 4, 2));
    assert!(heard.iter().all(|request| !request.holds("proxy-")));
}

#[test]
fn an_upgraded_connection_is_relayed() {
    let server = Mock::streaming(None, |request, stream| {
        stream
            .write_all(b"HTTP/1.1 101 Switching\r\nConnection: upgrade\r\nUpgrade: chat\r\n\r\n")?;
        let line = BufReader::new(&mut *stream).lines().next().unwrap()?;
        write!(stream, "{line} {} prompt", request.header("authorization"))
    });
    let code = format!(
        r"
s = tunnel('localhost:{}')
print(ask('GET / HTTP/1.1\r\nConnection: upgrade\r\nUpgrade: chat\r\nAuthorization: ' + os.getenv('TOKEN', 'none'), s))
s.sendall(b'said\n')
text = b''
while not text.endswith(b'prompt'): text += s.recv(99) or exit(1)
print(text.decode())",
        server.port
    );
    let talk =
        |option: &str| Site::new().python(&format!("{option}localhost:{}", server.port), &code);
    assert_eq!(talk("--allow-host ").ok(), "101\nsaid none prompt\n");
    assert_eq!(
        talk("--broker TOKEN=").ok(),
        format!("101\nsaid {} prompt\n", "*".repeat(TOKEN.len()))
    );
}

#[test]
fn a_company_proxy_gets_the_callers_login_and_the_run_does_not() {
    let (site, server) = (Site::new(), Mock::hello(None));
    let company = Mock::company_proxy(&server);
    let code = format!(
        r"{}
print(ask('GET / HTTP/1.1', tunnel('a.test:8080')), ask('CONNECT blocked.test:443 HTTP/1.1'))
print(ask('CONNECT other.test:443 HTTP/1.1'))
s = proxy()
print(ask('GET http://a.test/page HTTP/1.1\r\nConnection: close', s), s.makefile().read(), dict(os.environ))",
        crate::SOCKETS
    );
    let url = format!("http://me:p%40ssword@127.0.0.1:{}/", company.port);
    let options = "--allow-host a.test:* --allow-host blocked.test";
    let ran = site
        .snippet(options, "python", &code)
        .env("HTTPS_PROXY", &url)
        .env("http_proxy", &url)
        .ran();
    assert!(ran.ok().starts_with("200 502\n403\n403 "), "{ran:#?}");
    assert!(ran.stderr.contains("answered 403"), "{ran:#?}");
    assert!(ran.stdout.contains("Basic ****") && !ran.stdout.contains("ssword"), "{ran:#?}");
    let heard = company.take();
    let targets: Vec<_> = heard.iter().map(|request| &request.target).collect();
    assert_eq!(targets, ["a.test:8080", "blocked.test:443", "http://a.test/page"]);
    assert!(heard.iter().all(|it| it.header("proxy-authorization") == "Basic bWU6cEBzc3dvcmQ="));
    assert!(!server.take()[0].holds("proxy-"));

    let socks = site
        .snippet(options, "shell", "true")
        .env("https_proxy", "socks5://me:hidden@127.0.0.1")
        .ran();
    socks.fails(125, "https_proxy");
    assert!(!socks.stderr.contains("hidden"));
}

#[test]
fn a_granted_value_in_a_refused_name_is_redacted() {
    let code =
        format!("{}ask('CONNECT %s.test:443 HTTP/1.1' % os.environ['TOKEN'])", crate::SOCKETS);
    let site = Site::new();
    let mut command = site.snippet("--json --cred TOKEN --allow-host a.test", "python", &code);
    let result = command.env("TOKEN", "Canary-In-A-Name").ran().json();
    assert_eq!(denied_targets(&result), ["[redacted:TOKEN].test:443"]);
}
