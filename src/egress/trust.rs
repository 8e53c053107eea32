//! Whom the proxy believes: the system's CAs, `--upstream-ca`, and a kubeconfig's own.

use std::fs::File;
use std::path::Path;
use std::sync::{Arc, LazyLock};

use hyper::StatusCode;
use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::client::{WebPkiServerVerifier, verify_server_name};
use rustls::crypto::CryptoProvider;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer, ServerName, UnixTime};
use rustls::server::ParsedCertificate;
use rustls::sign::{CertifiedKey, SingleCertAndKey};
use rustls::{
    CertificateError, ClientConfig, DigitallySignedStruct, RootCertStore, SignatureScheme,
};
use tokio_rustls::TlsConnector;

use super::dial::Stream;
use super::host::Target;
use super::refusal::Refusal;
use crate::credential::broker::{Auth, Brokered};
use crate::{Error, ErrorKind, Result, text};

const LARGEST_CA_FILE: u64 = 4 << 20;

pub(super) type Certificates = Vec<CertificateDer<'static>>;

/// Read at first use: a proxy that only tunnels never needs them.
pub(super) static SYSTEM_AUTHORITIES: LazyLock<Certificates> =
    LazyLock::new(|| rustls_native_certs::load_native_certs().certs);

#[allow(deprecated, reason = "the other provider runs a constructor at every start")]
pub(super) fn provider() -> Arc<CryptoProvider> {
    Arc::new(rustls::crypto::ring::default_provider())
}

/// Reads PEM or DER. Whatever else the file holds, such as a key, is left behind.
pub(super) fn read_authorities(path: &Path) -> Result<Certificates> {
    let name = path.display().to_string();
    let unreadable =
        |cause| Error::io(format_args!("read {name}"), cause).with_kind(ErrorKind::Invalid);
    let bytes = text::read_limited(File::open(path).map_err(unreadable)?, LARGEST_CA_FILE, &name)?;
    parse_authorities(&bytes, &name)
}

fn parse_authorities(bytes: &[u8], name: &str) -> Result<Certificates> {
    let certificates = match bytes {
        [0x30, 0x81..=0x83, ..] => vec![bytes.to_vec().into()],
        _ => parse_pem(bytes, name)?,
    };
    match RootCertStore::empty().add_parsable_certificates(certificates.iter().cloned()) {
        (1.., _) => Ok(certificates),
        _ => Err(Error::invalid(format!("{name} holds no certificate"))
            .with_help("it must be DER, or PEM with a BEGIN CERTIFICATE line")),
    }
}

fn parse_pem(bytes: &[u8], name: &str) -> Result<Certificates> {
    // Pasted certificates come indented, and joined ones with a byte order mark between them.
    let text = String::from_utf8_lossy(text::without_bom(bytes, name)?).replace('\u{FEFF}', "\n");
    let lines: Vec<_> = text.split(['\r', '\n']).map(str::trim).collect();
    let text = lines.join("\n").replace("----------", "-----\n-----");
    let certificates = CertificateDer::pem_slice_iter(text.as_bytes()).collect::<Result<_, _>>();
    certificates.map_err(|_| Error::invalid(format!("{name} holds a damaged certificate")))
}

/// How the proxy speaks TLS to a server.
#[derive(Clone)]
pub(super) struct Trust {
    config: Arc<ClientConfig>,
    /// The name to verify, where it is not the host's.
    server_name: Option<String>,
}

impl Trust {
    pub fn new(further: &Certificates, credential: Option<&Brokered>) -> Result<Self> {
        let invalid =
            |cause: &dyn std::fmt::Display| Error::invalid(format!("cannot set up TLS: {cause}"));
        let (mut named, mut roots) = (further.clone(), RootCertStore::empty());
        // As in kubectl, a cluster's own CA takes the place of the system's.
        match credential.and_then(|credential| credential.trust.authorities.as_ref()) {
            Some(pem) => {
                named.extend(parse_authorities(pem, "the cluster's certificate-authority")?)
            }
            None => _ = roots.add_parsable_certificates(SYSTEM_AUTHORITIES.iter().cloned()),
        }
        roots.add_parsable_certificates(named.iter().cloned());
        let chains = WebPkiServerVerifier::builder_with_provider(roots.into(), provider()).build();
        let chains = chains.map_err(|_| {
            invalid(&"this host has no CA certificates")
                .with_help("install ca-certificates, set SSL_CERT_FILE, or use --upstream-ca")
        })?;
        let builder = ClientConfig::builder_with_provider(provider())
            .with_safe_default_protocol_versions()
            .map_err(|cause| invalid(&cause))?
            .dangerous()
            .with_custom_certificate_verifier(Arc::new(Verifier { chains, named }));
        let mut config = match credential.map(|credential| &credential.auth) {
            Some(Auth::Certificate { chain, key, .. }) => {
                builder.with_client_cert_resolver(Arc::new(identity(chain, key)?))
            }
            _ => builder.with_no_client_auth(),
        };
        config.alpn_protocols = vec![b"http/1.1".to_vec()];
        let server_name = credential.and_then(|credential| credential.trust.server_name.clone());
        Ok(Self { config: Arc::new(config), server_name })
    }

    /// Nothing is sent over the result unless the server has proved that it is `target`.
    pub async fn secure(&self, stream: Stream, target: &Target) -> Result<Stream, Refusal> {
        let name = self.server_name.clone().unwrap_or_else(|| target.host.bare());
        let name =
            ServerName::try_from(name).map_err(|cause| Refusal::unreachable(target, cause))?;
        let connected = TlsConnector::from(Arc::clone(&self.config)).connect(name, stream).await;
        connected.map(|stream| Box::new(stream) as Stream).map_err(|cause| {
            match cause.get_ref().and_then(|inner| inner.downcast_ref()) {
                Some(rustls::Error::InvalidCertificate(fault)) => {
                    let fault = match fault {
                        CertificateError::UnknownIssuer | CertificateError::Other(_) => {
                            "no known CA signed it; `--upstream-ca FILE` adds one".into()
                        }
                        other => other.to_string(),
                    };
                    let reason = format!("its certificate is not trusted: {fault}");
                    Refusal::denied(StatusCode::BAD_GATEWAY, target, reason)
                }
                _ => Refusal::unreachable(target, cause),
            }
        })
    }
}

fn identity(chain: &[u8], key: &[u8]) -> Result<SingleCertAndKey> {
    let key = PrivateKeyDer::from_pem_slice(key).ok();
    let key = key.and_then(|key| provider().key_provider.load_private_key(key).ok());
    let key = key.ok_or_else(|| {
        Error::invalid("the client key is not an RSA, ECDSA or Ed25519 key in PEM")
    })?;
    Ok(CertifiedKey::new(parse_pem(chain, "the client certificate")?, key).into())
}

/// The usual verification, which also takes a self-signed certificate that the user named.
#[derive(Debug)]
struct Verifier {
    chains: Arc<WebPkiServerVerifier>,
    named: Certificates,
}

impl ServerCertVerifier for Verifier {
    fn verify_server_cert(
        &self,
        leaf: &CertificateDer<'_>,
        intermediates: &[CertificateDer<'_>],
        name: &ServerName<'_>,
        ocsp: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, rustls::Error> {
        match self.chains.verify_server_cert(leaf, intermediates, name, ocsp, now) {
            // `openssl req -x509` marks its certificate as a CA, which webpki refuses in a server.
            // It has checked the dates by then, and reports those as another error.
            Err(rustls::Error::InvalidCertificate(CertificateError::Other(_)))
                if self.named.iter().any(|named| named == leaf) =>
            {
                verify_server_name(&ParsedCertificate::try_from(leaf)?, name)?;
                Ok(ServerCertVerified::assertion())
            }
            verdict => verdict,
        }
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        leaf: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        self.chains.verify_tls12_signature(message, leaf, signature)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        leaf: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        self.chains.verify_tls13_signature(message, leaf, signature)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.chains.supported_verify_schemes()
    }
}
