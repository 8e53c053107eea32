//! The real `gh`, `aws` and `kubectl` log in to TLS mocks that check the credential: in
//! passthrough with no options, with `--cred`, and with `--broker`.

use std::path::Path;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use ring::{digest, hmac};

use crate::broker::SEARCH;
use crate::common::{Finish, Ran, have};
use crate::mock::{LOCAL_NAMES, Mock, Request, params, response};
use crate::{Site, TOKEN};

const DEBIAN_KUBECTL: &str = "/usr/local/lib/fumehood-tests/usr/bin/kubectl";
const KEY_ID: &str = "AKIACANARYCANARY0001";
const SESSION: &str = "canary-session/token+0001=";

struct Tool<'a> {
    site: &'a Site,
    server: &'a Mock,
    preset: &'a str,
    /// The value of `--broker`.
    broker: String,
    /// The caller's variables.
    env: Vec<(&'a str, String)>,
    /// Prints `welcome` once it is let in.
    script: String,
    /// Separated by spaces.
    secrets: String,
}

impl Tool<'_> {
    fn run(&self, options: &str, language: &str, code: &str) -> Ran {
        let mut command =
            self.site.world.snippet(&format!("--timeout 5m {options}"), language, code);
        command.envs(self.env.iter().cloned()).ran_with_input(self.secrets.clone())
    }

    fn logs_in_three_ways(&self) {
        let network = format!("--mode isolated --allow-host localhost:{}", self.server.port);
        let cred = format!("{network} --cred {}", self.preset);
        let broker = format!("--mode isolated --broker {}", self.broker);
        for options in ["--mode passthrough", &cred, &broker] {
            let ran = self.run(options, "shell", &self.script);
            assert!(ran.stdout.contains("welcome"), "{options}: {ran:#?}");
            assert!(self.secrets.split(' ').all(|secret| !format!("{ran:?}").contains(secret)));
        }
        let without = self.run(&network, "shell", &self.script);
        assert!(!without.stdout.contains("welcome"), "{without:#?}");
        assert_eq!(self.run(&broker, "python", SEARCH).ok(), "\n");
        assert_ne!(self.run(&cred, "python", SEARCH).ok(), "\n");
    }
}

fn gatekeeper(
    site: &Site,
    welcome: &'static str,
    admits: impl Fn(&Request) -> bool + Send + Sync + 'static,
) -> Mock {
    Mock::http(Some(site.ca.server(LOCAL_NAMES)), move |request| match admits(request) {
        true => response("200 OK", "Content-Type: application/json\r\n", welcome),
        false => response("401 Unauthorized", "", ""),
    })
}

#[test]
fn gh() {
    if !have(&["gh"]) {
        return;
    }
    let site = Site::new();
    let server = gatekeeper(&site, r#"{"login":"welcome"}"#, |it| {
        it.header("authorization") == format!("token {TOKEN}")
    });
    let host = format!("localhost:{}", server.port);
    let mut tool = Tool {
        site: &site,
        server: &server,
        preset: "github",
        broker: format!("github={host} --upstream-ca ca.crt"),
        env: vec![("GH_ENTERPRISE_TOKEN", TOKEN.into())],
        script: format!(
            "[[ $SSL_CERT_FILE = ~/* ]] || export SSL_CERT_FILE=ca.crt
            GH_HOST={host} GH_NO_UPDATE_NOTIFIER=1 gh api https://{host}/api/v3/user"
        ),
        secrets: TOKEN.into(),
    };
    tool.logs_in_three_ways();

    tool.env.clear();
    let hosts = format!("{host}:\n  oauth_token: {TOKEN}\n  user: me\n");
    site.world.write(site.world.home.join(".config/gh/hosts.yml"), hosts);
    tool.logs_in_three_ways();
}

/// Checks SigV4 as AWS documents it. The runs in passthrough prove that it agrees with botocore.
fn is_signed(request: &Request) -> Option<bool> {
    let sha256 = |bytes: &[u8]| hex::encode(digest::digest(&digest::SHA256, bytes));
    let field = |name| {
        request.header("authorization").split([' ', ',']).find_map(|it| it.strip_prefix(name))
    };
    let (scope, signed) =
        (field("Credential=")?.strip_prefix(KEY_ID)?.strip_prefix('/')?, field("SignedHeaders=")?);
    let (path, query) = request.target.split_once('?').unwrap_or((&request.target, ""));
    let path = if scope.contains("/s3/") { path.into() } else { path.replace('%', "%25") };
    let mut query: Vec<_> =
        query.split_terminator('&').map(|it| it.split_once('=').unwrap_or((it, ""))).collect();
    query.sort();
    let query =
        query.iter().map(|(name, value)| format!("{name}={value}")).collect::<Vec<_>>().join("&");
    let squeezed = |name| request.header(name).split_whitespace().collect::<Vec<_>>().join(" ");
    let headers: String =
        signed.split(';').map(|name| format!("{name}:{}\n", squeezed(name))).collect();
    let hash = match request.header("x-amz-content-sha256") {
        unsigned if unsigned.contains("UNSIGNED") => unsigned.into(),
        _ => sha256(&request.body),
    };
    let canonical = [request.method.as_str(), &path, &query, &headers, signed, &hash].join("\n");
    let text =
        ["AWS4-HMAC-SHA256", request.header("x-amz-date"), scope, &sha256(canonical.as_bytes())]
            .join("\n");
    let mut key = format!("AWS4{TOKEN}").into_bytes();
    for part in scope.split('/').chain([text.as_str()]) {
        key =
            hmac::sign(&hmac::Key::new(hmac::HMAC_SHA256, &key), part.as_bytes()).as_ref().to_vec();
    }
    Some(hex::encode(key) == field("Signature=")?)
}

fn aws_tool<'a>(site: &'a Site, server: &'a Mock, commands: &str) -> Tool<'a> {
    let endpoint = format!("https://localhost:{}", server.port);
    Tool {
        site,
        server,
        preset: "aws",
        broker: format!("aws={endpoint} --upstream-ca ca.crt"),
        env: Vec::new(),
        script: format!(
            "export AWS_EC2_METADATA_DISABLED=true AWS_MAX_ATTEMPTS=1 AWS_PAGER=
            export AWS_CA_BUNDLE=${{AWS_CA_BUNDLE:-ca.crt}}
            aws() {{ command aws --endpoint-url {endpoint} \"$@\"; }}
            {commands}"
        ),
        secrets: format!("{KEY_ID} {TOKEN} {SESSION}"),
    }
}

#[test]
fn aws() {
    if !have(&["aws"]) {
        return;
    }
    let site = Site::new();
    let welcome =
        "<R><GetCallerIdentityResult><UserId>welcome</UserId></GetCallerIdentityResult></R>";
    let server = gatekeeper(&site, welcome, |it| {
        is_signed(it) == Some(true) && it.header("x-amz-security-token") == SESSION
    });
    let keys = format!(
        "aws_access_key_id = {KEY_ID}\naws_secret_access_key={TOKEN}\naws_session_token = {SESSION}"
    );
    let aws = site.world.home.join(".aws");
    site.world.write(aws.join("credentials"), format!("[default]\naws_access_key_id = OTHERKEY\naws_secret_access_key = other-key\n[work]\n{keys}"));
    site.world.write(aws.join("config"), "[profile work]\nregion = eu-west-1\n");
    let mut tool = aws_tool(&site, &server, "aws sts get-caller-identity");
    tool.env.push(("AWS_PROFILE", "work".into()));
    tool.logs_in_three_ways();
    assert!(server.take().iter().all(|it| it.header("authorization").contains("/eu-west-1/sts/")));
}

#[test]
fn aws_requests_of_each_shape_are_signed_again() {
    if !have(&["aws", "curl"]) {
        return;
    }
    let site = Site::new();
    let server = gatekeeper(&site, "", |it| {
        is_signed(it) == Some(true) && it.header("x-amz-security-token").is_empty()
    });
    site.world.write("body", "0123456789".repeat(200_000));
    let commands = "set -e
        aws s3api put-object --bucket b --key 'a b/ü+//../c' --body body --metadata 'note=two  spaces'
        aws lambda list-aliases --function-name 'a:b' --marker 'x y+/=' --function-version 1";
    let mut tool = aws_tool(&site, &server, commands);
    tool.env = [
        ("AWS_ACCESS_KEY_ID", KEY_ID),
        ("AWS_SECRET_ACCESS_KEY", TOKEN),
        ("AWS_DEFAULT_REGION", "us-east-1"),
    ]
    .map(|(name, value)| (name, value.into()))
    .into();
    let broker = format!("--broker {}", tool.broker);
    for options in ["--mode passthrough", &broker] {
        tool.run(options, "shell", &tool.script).ok();
        assert_eq!(server.take().len(), 2);
    }

    let post = |header: &str| {
        let signed =
            "--aws-sigv4 aws:amz:us-east-1:sts -u $AWS_ACCESS_KEY_ID:$AWS_SECRET_ACCESS_KEY";
        tool.run(
            &broker,
            "shell",
            &format!("curl -sS {signed} -d a -H '{header}' https://localhost:{}", server.port),
        )
    };
    assert!(post("Content-Length: 90000000").ok().contains("at most 80.0 MiB"));
    assert!(
        post("x-amz-content-sha256: STREAMING-AWS4-HMAC-SHA256-PAYLOAD")
            .ok()
            .contains("each chunk")
    );
    assert!(server.take().is_empty());
}

/// A kubeconfig in a folder of its own, which refers to its files by relative paths.
fn kubectl_logs_in(site: &Site, user: &str, secrets: String, admits: fn(&Request) -> bool) {
    let kubectl = if Path::new(DEBIAN_KUBECTL).exists() { DEBIAN_KUBECTL } else { "kubectl" };
    if kubectl != DEBIAN_KUBECTL && !have(&[kubectl]) {
        return;
    }
    let server = gatekeeper(site, "welcome", admits);
    site.world.write(site.world.outside.join("pki/ca.pem"), site.ca.pem());
    let config = format!(
        "current-context: here
contexts: [{{name: here, context: {{cluster: c, user: u}}}}]
clusters: [{{name: c, cluster: {{server: 'https://127.0.0.1:{}', certificate-authority: ../pki/ca.pem}}}}]
users: [{{name: u, user: {{{user}}}}}]",
        server.port
    );
    let path = site.world.write(site.world.outside.join("kube/config"), config);
    let tool = Tool {
        site,
        server: &server,
        preset: "kube",
        broker: "kube".into(),
        env: vec![("KUBECONFIG", path.display().to_string())],
        // With no kubeconfig, kubectl would try a server of its own choosing.
        script: format!("test -r \"$KUBECONFIG\" && {kubectl} get --raw /version"),
        secrets,
    };
    tool.logs_in_three_ways();
}

#[test]
fn kubectl_with_a_token() {
    let site = Site::new();
    site.world.write(site.world.outside.join("kube/token"), format!("{TOKEN}\n"));
    for user in [&format!("token: {TOKEN}"), "tokenFile: token"] {
        kubectl_logs_in(&site, user, TOKEN.into(), |it| {
            it.header("authorization") == format!("Bearer {TOKEN}")
        });
    }
}

#[test]
fn kubectl_with_a_client_certificate() {
    let site = Site::new();
    let (certificate, key) = site.ca.issue(params(&[]));
    site.world.write(site.world.outside.join("pki/me.key"), key.serialize_pem());
    let data = BASE64_STANDARD.encode(certificate.pem());
    let user = format!("client-certificate-data: {data}, client-key: ../pki/me.key");
    let secret = key.serialize_pem().lines().nth(1).unwrap().to_owned();
    kubectl_logs_in(&site, &user, secret, |it| {
        it.has_client_certificate && it.header("authorization").is_empty()
    });
}
