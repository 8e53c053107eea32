//! Real clients reach an allowed mock and no other, with no set-up of their own.

use crate::Site;
use crate::common::{Finish, have};
use crate::mock::{LOCAL_NAMES, Mock, ok, response};

/// What each client needs to hear to succeed, and to print `hello`.
fn server(tls: Option<std::sync::Arc<rustls::ServerConfig>>) -> Mock {
    Mock::http(tls, |request| match request.target.as_str() {
        target if target.contains("info/refs") => {
            ok(format!("{}\trefs/heads/hello\n", "1".repeat(40)))
        }
        "/HEAD" => ok("ref: refs/heads/hello\n"),
        "/hello/" => response(
            "200 OK",
            "Content-Type: text/html\r\n",
            "<a href=hello-1.tar.gz>hello-1.tar.gz</a>",
        ),
        _ => ok("hello\n"),
    })
}

/// `script` defines the shell function `get URL`.
fn reaches_only_what_is_allowed(mut site: Site, script: &str) {
    let names = [LOCAL_NAMES, &["allowed.test", "brokered.test"]].concat();
    let (secure, plain, other) = (server(Some(site.ca.server(&names))), server(None), server(None));
    site.route_names_to(&secure);
    let options = format!(
        "--upstream-ca ca.crt --allow-host allowed.test --broker TOKEN=brokered.test \
         --allow-host localhost:{} --allow-host 127.0.0.1:{} --timeout 5m",
        secure.port, plain.port
    );
    let local = format!("https://localhost:{}", secure.port);
    let allowed = format!("https://allowed.test https://brokered.test {local} {}", plain.url());
    let each = "do get $url 2>/tmp/errors | grep -q hello && echo reached || { echo refused; cat /tmp/errors >&2; }; done";
    let ran = site.sh(
        &options,
        &format!("{script}\nfor url in {allowed} https://other.test {}; {each}", other.url()),
    );
    assert_eq!(ran.ok(), "reached\n".repeat(4) + "refused\nrefused\n", "{}", ran.stderr);
    assert!(ran.stderr.contains("--allow-host other.test:443"), "{ran:#?}");
    assert_eq!(other.connections(), 0);
    let tunnels = site.company_proxy.as_ref().unwrap().take();
    assert!(tunnels.iter().all(|request| !request.holds("other.test")));

    // The control: with the host's network, the same client does reach the second mock.
    let control = format!("{script}\nfor url in {}; {each}", other.url());
    assert_eq!(
        site.world.snippet("--net host --timeout 5m", "shell", &control).ran().ok(),
        "reached\n"
    );
    assert!(other.connections() > 0);
}

#[test]
fn curl() {
    if have(&["curl"]) {
        reaches_only_what_is_allowed(Site::new(), "get() { curl -sSf $1; }");
    }
}

#[test]
fn git() {
    if have(&["git"]) {
        reaches_only_what_is_allowed(Site::new(), "get() { git ls-remote $1; }");
    }
}

#[test]
fn pip() {
    if have(&["pip"]) {
        let options = "--disable-pip-version-check --no-cache-dir --retries 0";
        reaches_only_what_is_allowed(
            Site::new(),
            &format!("get() {{ pip index versions {options} -i $1 hello; }}"),
        );
    }
}

#[test]
fn python() {
    reaches_only_what_is_allowed(
        Site::new(),
        "get() { python3 -c 'import sys, urllib.request as u; print(u.urlopen(sys.argv[1]).read())' $1; }",
    );
}

#[test]
fn node_fetch() {
    if have(&["node"]) {
        reaches_only_what_is_allowed(
            Site::new(),
            "get() { node -e 'fetch(process.argv[1]).then(r => r.text()).then(console.log)' $1; }",
        );
    }
}

#[test]
fn node_https() {
    if have(&["node"]) {
        reaches_only_what_is_allowed(
            Site::new(),
            "get() { node -e 'const url = process.argv[1]
            require(url.split(\":\")[0]).get(url, r => r.pipe(process.stdout))' $1; }",
        );
    }
}

#[test]
fn node_options_of_the_users_own_do_not_cost_it_the_proxy() {
    let options =
        "--allow-host a.test --env NODE_OPTIONS=--no-warnings --env JAVA_TOOL_OPTIONS=-Xss2m";
    let ran = Site::new().sh(options, "echo $NODE_OPTIONS $JAVA_TOOL_OPTIONS");
    let parts = ["--require", "--no-warnings", "proxyHost", "-Xss2m"];
    assert!(parts.iter().all(|part| ran.ok().contains(part)), "{ran:#?}");
}

#[test]
fn go() {
    if !have(&["go"]) {
        return;
    }
    let site = Site::new();
    site.world.write(
        "get.go",
        "package main\nimport (\"io\"; \"net/http\"; \"os\")
        func main() { r, e := http.Get(os.Args[1]); if e != nil { panic(e) }; io.Copy(os.Stdout, r.Body) }",
    );
    site.world.command("go").args(["build", "get.go"]).env("CGO_ENABLED", "0").ran().ok();
    reaches_only_what_is_allowed(site, "get() { ./get $1; }");
}

#[test]
fn java() {
    if !have(&["java", "javac"]) {
        return;
    }
    let site = Site::new();
    site.world.write(
        "Get.java",
        "class Get { public static void main(String[] args) throws Exception {
            java.net.URI.create(args[0]).toURL().openStream().transferTo(System.out); } }",
    );
    site.world.command("javac").arg("Get.java").ran().ok();
    reaches_only_what_is_allowed(site, "get() { java Get $1; }");
}
