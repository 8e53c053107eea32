//! The variables and files that make programs in a run use the proxy, and trust its CA.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use rustls::pki_types::CertificateDer;

use crate::supplies::{Layout, Supplies};

const FOLDER: &str = ".fumehood";
const NODE_SCRIPT: &str = include_str!("node-proxy.cjs");

/// Each replaces the CAs of OpenSSL, Go, or a program that brings its own.
const BUNDLE_VARIABLES: &[&str] = &[
    "SSL_CERT_FILE",
    "AWS_CA_BUNDLE",
    "CARGO_HTTP_CAINFO",
    "CLOUDSDK_CORE_CUSTOM_CA_CERTS_FILE",
    "CURL_CA_BUNDLE",
    "DENO_CERT",
    "GIT_SSL_CAINFO",
    "HEX_CACERTS_PATH",
    "HTTPLIB2_CA_CERTS",
    "NIX_SSL_CERT_FILE",
    "npm_config_cafile",
    "PERL_LWP_SSL_CA_FILE",
    "PIP_CERT",
    "REQUESTS_CA_BUNDLE",
];

pub(super) struct Settings<'a> {
    pub port: u16,
    /// The run's own loopback, which programs reach with no proxy.
    pub direct: &'a [&'a str],
    /// The CAs to trust beside the system's.
    pub authorities: Vec<&'a CertificateDer<'static>>,
}

impl Settings<'_> {
    pub fn supplies(&self, layout: &Layout) -> Supplies {
        let (mut supplies, folder, port) =
            (Supplies::default(), layout.home.join(FOLDER), self.port);
        let (url, direct) = (format!("http://127.0.0.1:{port}"), self.direct.join(","));
        for (name, value) in [("http_proxy", &url), ("https_proxy", &url), ("no_proxy", &direct)] {
            supplies.set(name, value);
            supplies.set(name.to_ascii_uppercase(), value);
        }

        let script = folder.join("node-proxy.cjs");
        supplies.set("NODE_OPTIONS", format!("--require \"{}\"", script.display()));
        supplies.files.push((script, NODE_SCRIPT.into()));

        let mut java = ["http", "https"]
            .map(|scheme| format!("-D{scheme}.proxyHost=127.0.0.1 -D{scheme}.proxyPort={port}"))
            .join(" ");
        if !self.authorities.is_empty() {
            let all = || self.authorities.iter().copied().chain(&*super::trust::SYSTEM_AUTHORITIES);
            let [bundle, further, store] =
                ["ca-bundle.crt", "ca.crt", "ca.jks"].map(|it| folder.join(it));
            BUNDLE_VARIABLES.iter().for_each(|name| supplies.set(name, &bundle));
            supplies.set("NODE_EXTRA_CA_CERTS", &further);
            java += &format!(" -Djavax.net.ssl.trustStore={}", store.display());
            supplies.files.extend([
                (bundle, pem(all())),
                (further, pem(self.authorities.iter().copied())),
                (store, java_key_store(&all().collect::<Vec<_>>())),
            ]);
        }
        supplies.set("JAVA_TOOL_OPTIONS", java);
        supplies
    }
}

fn pem<'a>(certificates: impl Iterator<Item = &'a CertificateDer<'static>>) -> Vec<u8> {
    let mut pem = String::new();
    for certificate in certificates {
        pem += "-----BEGIN CERTIFICATE-----\n";
        for line in certificate.chunks(48) {
            BASE64_STANDARD.encode_string(line, &mut pem);
            pem.push('\n');
        }
        pem += "-----END CERTIFICATE-----\n";
    }
    pem.into_bytes()
}

/// The JVM reads no PEM. This is its JKS format, with the customary password.
fn java_key_store(certificates: &[&CertificateDer<'static>]) -> Vec<u8> {
    const MAGIC: u32 = 0xFEED_FEED;
    const VERSION: u32 = 2;
    const TRUSTED_CERTIFICATE: u32 = 2;
    let string = |text: &str| [&(text.len() as u16).to_be_bytes(), text.as_bytes()].concat();
    let mut store = [MAGIC, VERSION, certificates.len() as u32].map(u32::to_be_bytes).concat();
    for (alias, certificate) in certificates.iter().enumerate() {
        store.extend(TRUSTED_CERTIFICATE.to_be_bytes());
        store.extend(string(&alias.to_string()));
        let made_at = 0u64;
        store.extend(made_at.to_be_bytes());
        store.extend(string("X.509"));
        store.extend((certificate.len() as u32).to_be_bytes());
        store.extend_from_slice(certificate);
    }
    let mut digest = ring::digest::Context::new(&ring::digest::SHA1_FOR_LEGACY_USE_ONLY);
    "changeit".encode_utf16().for_each(|unit| digest.update(&unit.to_be_bytes()));
    digest.update(b"Mighty Aphrodite");
    digest.update(&store);
    store.extend_from_slice(digest.finish().as_ref());
    store
}
