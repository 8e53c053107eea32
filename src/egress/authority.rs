//! The CA of one run. Its key is made here and never leaves this process's memory.

use std::sync::Arc;

use rcgen::{
    BasicConstraints, CertificateParams, CertifiedIssuer, DnType, ExtendedKeyUsagePurpose, IsCa,
    KeyPair, KeyUsagePurpose,
};
use rustls::ServerConfig;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};

use super::host::Host;
use super::trust::provider;
use crate::{Error, ErrorKind, Result};

pub(super) struct Authority(CertifiedIssuer<'static, KeyPair>);

fn failed(cause: impl std::fmt::Display) -> Error {
    Error::new(ErrorKind::Setup, format!("cannot make a certificate for the run: {cause}"))
}

impl Authority {
    pub fn new() -> Result<Self> {
        let mut params = CertificateParams::default();
        let name = format!("fumehood run {}", crate::outcome::new_id());
        params.distinguished_name.push(DnType::CommonName, name);
        params.is_ca = IsCa::Ca(BasicConstraints::Constrained(0));
        params.key_usages = vec![KeyUsagePurpose::KeyCertSign, KeyUsagePurpose::CrlSign];
        let key = KeyPair::generate().map_err(failed)?;
        CertifiedIssuer::self_signed(params, key).map(Self).map_err(failed)
    }

    pub fn certificate(&self) -> &CertificateDer<'static> {
        self.0.der()
    }

    /// What the proxy needs to answer as `host`, which the client asked for as `asked`.
    pub fn impersonate(&self, host: &Host, asked: Option<String>) -> Result<Arc<ServerConfig>> {
        let mut names = Vec::from_iter(asked);
        match host.is_localhost() {
            true => names.extend(["localhost", "127.0.0.1", "::1"].map(String::from)),
            false => names.push(host.bare()),
        }
        names.dedup();
        let mut params = CertificateParams::new(names).map_err(failed)?;
        params.distinguished_name.push(DnType::CommonName, "fumehood broker");
        // Python 3.13 and later insist on the key identifiers and usages.
        params.is_ca = IsCa::ExplicitNoCa;
        params.use_authority_key_identifier_extension = true;
        params.key_usages = vec![KeyUsagePurpose::DigitalSignature];
        params.extended_key_usages = vec![ExtendedKeyUsagePurpose::ServerAuth];
        let key = KeyPair::generate().map_err(failed)?;
        let certificate = params.signed_by(&key, &self.0).map_err(failed)?;
        let key = PrivateKeyDer::Pkcs8(key.serialize_der().into());
        let mut config = ServerConfig::builder_with_provider(provider())
            .with_safe_default_protocol_versions()
            .and_then(|it| it.with_no_client_auth().with_single_cert(vec![certificate.into()], key))
            .map_err(failed)?;
        config.alpn_protocols = vec![b"http/1.1".to_vec(), b"http/1.0".to_vec()];
        // Each connection has a configuration of its own, so none could be resumed.
        config.send_tls13_tickets = 0;
        Ok(Arc::new(config))
    }
}
