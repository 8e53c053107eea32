//! Where a brokered value goes, and where it never does.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;

use crate::common::{Finish, have};
use crate::mock::{Ca, LOCAL_NAMES, Mock, params, response};
use crate::{Site, TOKEN};

fn basic(pair: &str) -> String {
    format!("Basic {}", BASE64_STANDARD.encode(pair))
}

/// A site with a TLS mock, the options that broker `TOKEN` to it, and a `curl` aimed at it.
fn brokered() -> (Site, Mock, String, String) {
    let site = Site::new();
    let server = Mock::hello(Some(site.ca.server(LOCAL_NAMES)));
    let options = format!("--upstream-ca ca.crt --broker TOKEN=localhost:{}", server.port);
    let curl = format!("curl -sSf https://localhost:{}", server.port);
    (site, server, options, curl)
}

#[test]
fn the_value_goes_into_a_bearer_basic_or_named_header() {
    if !have(&["curl"]) {
        return;
    }
    let (site, server, options, curl) = brokered();
    let cases = [
        ("", "-H \"Authorization: Bearer $TOKEN\"", "authorization", format!("Bearer {TOKEN}")),
        ("", "-H \"Authorization: $TOKEN\" --noproxy ''", "authorization", TOKEN.into()),
        (
            "",
            "-H \"Authorization: Token token=$TOKEN\"",
            "authorization",
            format!("Token token={TOKEN}"),
        ),
        ("", "-u me:$TOKEN", "authorization", basic(&format!("me:{TOKEN}"))),
        ("", "-u $TOKEN:", "authorization", basic(&format!("{TOKEN}:"))),
        ("", "-H \"X-Api-Key: $TOKEN\"", "x-api-key", TOKEN.into()),
        (",header=X-Mine", "-H \"x-mine: $TOKEN\"", "x-mine", TOKEN.into()),
        ("", "", "authorization", String::new()),
    ];
    for (suffix, arguments, header, expected) in cases {
        site.sh(&format!("{options}{suffix}"), &format!("{curl} {arguments}")).ok();
        assert_eq!(server.take()[0].header(header), expected);
    }
}

#[test]
fn the_value_never_goes_into_a_url_a_body_or_another_header() {
    if !have(&["curl"]) {
        return;
    }
    let (site, server, options, curl) = brokered();
    let code = format!(
        "{curl}/$TOKEN?$TOKEN -d $TOKEN -A $TOKEN -b a=$TOKEN -H \"X-Other: $TOKEN\" -H \"Authorization: Bearer a$TOKEN\""
    );
    site.sh(&options, &code).ok();
    site.sh(&format!("{options},header=X-Mine"), &format!("{curl} --oauth2-bearer $TOKEN")).ok();
    site.sh(&options, &format!("{curl} -X TRACE --oauth2-bearer $TOKEN")).fails(22, "TRACE");
    let heard = server.take();
    assert_eq!(heard.len(), 2);
    assert!(
        heard.iter().all(|it| it.holds("fumehood_placeholder") && !it.holds(TOKEN)),
        "{heard:#?}"
    );
}

#[test]
fn the_value_never_goes_to_another_host_nor_follows_a_redirect() {
    if !have(&["curl"]) {
        return;
    }
    let (site, allowed, also_brokered) = (Site::new(), Mock::hello(None), Mock::hello(None));
    let server = Mock::http(None, |request| {
        response(
            "307 Moved",
            &format!("Location: http://127.0.0.1:{}\r\n", &request.target[1..]),
            "",
        )
    });
    let options = format!(
        "--broker TOKEN=127.0.0.1:{} --allow-host 127.0.0.1:{} --broker SECOND=127.0.0.1:{}",
        server.port, allowed.port, also_brokered.port
    );
    for other in [allowed, also_brokered] {
        let code = format!(
            "curl -sSf --location-trusted --oauth2-bearer $TOKEN {}/{}",
            server.url(),
            other.port
        );
        site.snippet(&options, "shell", &code).env("SECOND", "canary-second").ran().ok();
        assert_eq!(server.take()[0].header("authorization"), format!("Bearer {TOKEN}"));
        assert!(other.take()[0].header("authorization").starts_with("Bearer fumehood_placeholder"));
    }
}

#[test]
fn the_value_never_goes_to_another_site_on_the_same_port() {
    let (site, server) = (Site::new(), Mock::hello(None));
    let port = server.port;
    let options = format!("--broker TOKEN=a.localhost:{port} --allow-host b.localhost:{port}");
    let code = format!(
        r"
for name in 'ab':
    request = f'GET / HTTP/1.1\r\nHost: {{name}}.localhost\r\nAuthorization: ' + os.environ['TOKEN']
    print(ask(request, tunnel('a.localhost:{port}')))"
    );
    assert_eq!(site.python(&options, &code).ok(), "200\n403\n");
    assert_eq!(server.take().len(), 1);
}

#[test]
fn tls_is_ended_for_the_brokered_host_alone_by_a_ca_of_that_run() {
    let mut site = Site::new();
    let server = Mock::hello(Some(site.ca.server(&["a.test", "b.test"])));
    site.route_names_to(&server);
    let code = "
for name in ['a.test', 'b.test']:
    s = ssl.create_default_context().wrap_socket(tunnel(name + ':443'), server_hostname=name)
    print(s.getpeercert()['issuer'][0][0][1])
print(ask('GET / HTTP/1.1\\r\\nHost: b.test', ssl.create_default_context().wrap_socket(tunnel('a.test:443'), server_hostname='a.test')))";
    let options = "--upstream-ca ca.crt --broker TOKEN=a.test --allow-host b.test";
    let [first, second] = [(); 2].map(|()| site.python(options, code).ok().to_owned());
    assert!(first.starts_with("fumehood run ") && first.ends_with("\nmock CA\n403\n"), "{first}");
    assert_ne!(first, second);
}

#[test]
fn plain_http_is_brokered_only_to_loopback() {
    let (mut site, server) = (Site::new(), Mock::hello(None));
    site.route_names_to(&server);
    let code = r"
login = '\r\nAuthorization: Bearer ' + os.environ['TOKEN']
print(ask('GET http://a.test:8080/ HTTP/1.1' + login), ask('GET / HTTP/1.1' + login, tunnel('a.test:8080')))";
    let ran = site.python("--broker TOKEN=a.test:8080", code);
    assert_eq!(ran.ok(), "403 403\n");
    assert!(ran.stderr.contains("plain HTTP is brokered only to loopback"), "{ran:#?}");
    assert_eq!(site.company_proxy.unwrap().connections(), 0);
}

#[test]
fn a_server_that_cannot_prove_its_name_gets_no_request() {
    if !have(&["curl"]) {
        return;
    }
    let site = Site::new();
    let expired = || {
        let mut expired = params(LOCAL_NAMES);
        expired.not_after = rcgen::date_time_ymd(2001, 1, 1);
        expired
    };
    let self_signed = |params, file: &str| {
        let ca = Ca::from(params);
        site.world.write(file, ca.pem());
        ca.self_signed_server()
    };
    let cases = [
        (Ca::new().server(LOCAL_NAMES), "ca.crt", Some("not trusted")),
        (site.ca.server(&["other.test"]), "ca.crt", Some("not valid for name")),
        (site.ca.server_with(expired()), "ca.crt", Some("expired")),
        (self_signed(params(LOCAL_NAMES), "unnamed.crt"), "ca.crt", Some("--upstream-ca")),
        (self_signed(expired(), "old.crt"), "old.crt", Some("expired")),
        (
            self_signed(params(&["other.test"]), "other.crt"),
            "other.crt",
            Some("not valid for name"),
        ),
        (self_signed(params(LOCAL_NAMES), "own.crt"), "own.crt", None),
    ];
    for (tls, file, fault) in cases {
        let server = Mock::hello(Some(tls));
        let options = format!("--upstream-ca {file} --broker TOKEN=localhost:{}", server.port);
        let ran = site.sh(
            &options,
            &format!("curl -sSf --oauth2-bearer $TOKEN https://localhost:{}", server.port),
        );
        ran.fails(if fault.is_some() { 22 } else { 0 }, fault.unwrap_or(""));
        assert_eq!(server.take().len(), usize::from(fault.is_none()));
    }
}

#[test]
fn a_ca_file_is_read_as_people_save_it() {
    if !have(&["curl"]) {
        return;
    }
    let (site, _server, options, curl) = brokered();
    let (pem, (_, key)) = (site.ca.pem(), site.ca.issue(params(&[])));
    let texts = [
        format!("\u{FEFF}{}", pem.replace('\n', "\r\n")),
        format!("our CA\n\n  {}", pem.trim().replace('\n', "\n  ")),
        format!("{}{pem}", Ca::new().pem().trim()),
        key.serialize_pem() + &pem,
    ];
    for content in texts.iter().map(String::as_bytes).chain([site.ca.der()]) {
        site.world.write("ca.crt", content);
        site.sh(&options, &format!("{curl} && ! grep -r PRIVATE ~")).ok();
    }
    let utf16: Vec<u8> = pem.encode_utf16().flat_map(u16::to_le_bytes).collect();
    for (content, cause) in
        [(&utf16[..], "UTF-16"), (b"", "no certificate"), (&pem.as_bytes()[..99], "damaged")]
    {
        site.world.write("ca.crt", content);
        site.sh(&options, "true").fails(125, cause);
    }
}

/// Lists the places that hold a needle. The needles come on stdin, so that the search does not find
/// itself, and nothing that it prints could be redacted.
pub const SEARCH: &str = r#"
import os, sys
needles = sys.stdin.buffer.read().split()
places = {"environment": b" ".join(os.environb.values())}
for top in [name for name in os.listdir("/") if name not in ("usr", "dev", "sys", "nix", "opt")]:
    for folder, _, names in os.walk("/" + top) if not os.path.islink("/" + top) else []:
        if top == "proc" and folder != "/proc" and not folder.split("/")[2].isdigit():
            continue
        for path in [os.path.join(folder, name) for name in names]:
            try:
                if os.path.isfile(path) and path != "/proc/kmsg" and "/fd/" not in path:
                    places[path] = os.read(file := os.open(path, os.O_RDONLY | os.O_NONBLOCK), 1 << 20)
                    os.close(file)
            except OSError:
                pass
print(*sorted(place for place, content in places.items() if any(it in content for it in needles)))
"#;

#[test]
fn the_value_is_in_no_variable_file_or_part_of_proc() {
    let site = Site::new();
    let file = site.world.write("token.txt", TOKEN);
    std::fs::hard_link(&file, file.with_file_name("other-name.txt")).unwrap();
    let search = |options: &str| {
        let needles = format!("{TOKEN} {}", BASE64_STANDARD.encode(TOKEN));
        site.snippet(options, "python", SEARCH).ran_with_input(needles).ok().to_owned()
    };
    assert_eq!(search("--broker TOKEN=a.test,file:token.txt"), "\n");
    assert_eq!(search("--broker TOKEN=a.test,file:token.txt -w ."), "\n");
    let leaks = search("--cred TOKEN");
    assert!(
        ["environment", "/environ", "token.txt"].iter().all(|it| leaks.contains(it)),
        "{leaks}"
    );
    site.sh("--broker TOKEN=a.test", "grep -rl 'PRIVATE KEY' ~ /tmp").fails(1, "");
}

#[test]
fn a_value_cannot_be_brokered_and_handed_over_too() {
    let site = Site::new();
    for other in ["--cred COPY=env:TOKEN", "--env TOKEN", "--cred TOKEN"] {
        let ran = site.sh(&format!("--broker TOKEN=a.test {other}"), "true");
        ran.fails(125, "keep one");
        assert!(!ran.stderr.contains(TOKEN));
    }
    site.world.write(
        site.world.home.join(".kube/config"),
        format!("users: [{{user: {{token: {TOKEN}}}}}]"),
    );
    site.sh("--broker TOKEN=a.test --cred kube", "true").fails(125, "keep one");
}

#[test]
fn a_value_that_no_header_can_carry_is_refused() {
    let site = Site::new();
    for (value, cause) in [("two\r\nLines: here", "one line"), ("abc", "too short")] {
        site.snippet("--broker TOKEN=a.test", "shell", "true")
            .env("TOKEN", value)
            .ran()
            .fails(125, cause);
    }
    site.sh("--broker TOKEN", "true").fails(125, "--broker TOKEN=api.example.com");
    site.sh("--broker ssh-agent", "true").fails(125, "--cred ssh-agent");
}

#[test]
fn presets_broker_the_logins_in_their_tools_files() {
    if !have(&["curl", "git", "npm"]) {
        return;
    }
    let mut site = Site::new();
    let server = Mock::http(Some(site.ca.server(&["a.test"])), |request| {
        match request.header("authorization") {
            "" => response("401 Unauthorized", "WWW-Authenticate: Basic realm=a\r\n", ""),
            _ => response(
                "200 OK",
                "",
                if request.target.contains("whoami") { r#"{"username":"me"}"# } else { "" },
            ),
        }
    });
    site.route_names_to(&server);
    let pair = basic(&format!("me:{TOKEN}"));
    let cases = [
        (
            "github",
            ".config/gh/hosts.yml",
            format!("b.test:\n  oauth_token: not-this-one\na.test:\n  oauth_token: {TOKEN}\n"),
            "git ls-remote https://a.test/repo",
            basic(&format!("x-access-token:{TOKEN}")),
        ),
        (
            "npm",
            ".npmrc",
            format!(
                "\u{FEFF}//b.test/:_authToken=not-this-one\r\n//a.test/:_authToken=\"{TOKEN}\"\r\n"
            ),
            "npm whoami --fetch-retries 0 --no-update-notifier --registry https://a.test",
            format!("Bearer {TOKEN}"),
        ),
        (
            "pypi",
            ".pypirc",
            format!(
                "[pypi]\npassword = not-this-one\n[a]\nrepository: https://a.test/up\nusername = me\npassword = {TOKEN}"
            ),
            "curl -sSf -u $TWINE_USERNAME:$TWINE_PASSWORD https://a.test",
            pair.clone(),
        ),
        (
            "docker",
            ".docker/config.json",
            format!("{{\n\t\"auths\": {{\"a.test\": {{\"auth\": \"{}\"}}}}}}", &pair[6..]),
            "curl -sSf -H \"Authorization: Basic $(cut -d'\"' -f8 ~/.docker/config.json)\" https://a.test",
            pair,
        ),
    ];
    for (preset, file, content, code, expected) in cases {
        site.world.write(site.world.home.join(file), content);
        let options = format!("--upstream-ca ca.crt --broker {preset}=a.test");
        site.sh(
            &options,
            &format!("{code} && ! grep -rq -e canary-Token -e not-this-one ~ /proc/self/environ"),
        )
        .ok();
        assert_eq!(server.take().last().unwrap().header("authorization"), expected, "{preset}");
    }
}

#[test]
fn a_login_that_cannot_be_brokered_is_refused_with_its_cause() {
    let site = Site::new();
    let keys = "[default]\raws_access_key_id = EXAMPLEKEYID\raws_secret_access_key = example-key\r";
    let kubeconfig = "{current-context: a, contexts: [{name: a, context: {cluster: c, user: u}}],
        clusters: [{name: c, cluster: {}}], users: [{name: u, user: {exec: {command: plugin}}}]}";
    let cases = [
        ("aws", ".aws/credentials", format!("{keys}role_arn = reader"), "`default` is a role"),
        ("aws", ".aws/credentials", keys.replace("example-key", ""), "`default` lacks a key"),
        (
            "npm",
            ".npmrc",
            "//b.test/:_authToken=for-another".into(),
            "no token for the brokered host",
        ),
        ("kube", ".kube/config", kubeconfig.into(), "runs no login plugin"),
    ];
    site.world.write(
        site.world.home.join(".cargo/credentials.toml"),
        "[registry]\ntoken = \"canary-cargo\"",
    );
    site.sh("--broker cargo=a.test", "true").fails(125, "no token for the brokered host");
    assert!(
        site.sh("--broker cargo", "echo $CARGO_REGISTRY_TOKEN")
            .ok()
            .starts_with("fumehood_placeholder")
    );
    for (preset, file, content, cause) in cases {
        site.world.write(site.world.home.join(file), content);
        site.sh(&format!("--broker {preset}=a.test"), "true").fails(125, cause);
    }
}

#[test]
fn a_presets_host_follows_the_tools_own_setting() {
    if !have(&["curl"]) {
        return;
    }
    let (site, server) = (Site::new(), Mock::hello(None));
    let code = "curl -sSf -H \"x-api-key: $ANTHROPIC_API_KEY\" $ANTHROPIC_BASE_URL/messages";
    let base = server.url() + "/v1";
    for options in ["--broker anthropic", "--broker ANTHROPIC_API_KEY --env ANTHROPIC_BASE_URL"] {
        let mut command = site.snippet(options, "shell", code);
        command.env("ANTHROPIC_API_KEY", TOKEN).env("ANTHROPIC_BASE_URL", &base).ran().ok();
        assert_eq!(server.take()[0].header("x-api-key"), TOKEN);
    }
}
