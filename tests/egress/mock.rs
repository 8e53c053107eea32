//! Servers on the host's loopback that note what they hear.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::sync::{Arc, Mutex};
use std::thread;

use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair};
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::server::WebPkiClientVerifier;
use rustls::{RootCertStore, ServerConfig, ServerConnection, StreamOwned};

pub const LOCAL_NAMES: &[&str] = &["localhost", "127.0.0.1"];

pub struct Ca(CertifiedIssuer<'static, KeyPair>);

#[allow(deprecated, reason = "it is the provider that fumehood is built with")]
fn provider() -> Arc<rustls::crypto::CryptoProvider> {
    Arc::new(rustls::crypto::ring::default_provider())
}

pub fn params(names: &[&str]) -> CertificateParams {
    CertificateParams::new(names.iter().map(|name| name.to_string()).collect::<Vec<_>>()).unwrap()
}

impl Ca {
    pub fn new() -> Self {
        Self::from(params(&[]))
    }

    pub fn from(mut params: CertificateParams) -> Self {
        params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        params.key_usages = vec![rcgen::KeyUsagePurpose::KeyCertSign];
        params.distinguished_name.push(DnType::CommonName, "mock CA");
        Self(CertifiedIssuer::self_signed(params, KeyPair::generate().unwrap()).unwrap())
    }

    pub fn pem(&self) -> String {
        self.0.pem()
    }

    pub fn der(&self) -> &[u8] {
        self.0.der()
    }

    pub fn issue(&self, mut params: CertificateParams) -> (rcgen::Certificate, KeyPair) {
        let key = KeyPair::generate().unwrap();
        params.use_authority_key_identifier_extension = true;
        (params.signed_by(&key, &self.0).unwrap(), key)
    }

    pub fn server(&self, names: &[&str]) -> Arc<ServerConfig> {
        self.server_with(params(names))
    }

    /// It asks for a client certificate, and does without.
    pub fn server_with(&self, params: CertificateParams) -> Arc<ServerConfig> {
        let (certificate, key) = self.issue(params);
        self.config(certificate.into(), &key)
    }

    /// A server whose certificate is this CA's own, as `openssl req -x509` makes it.
    pub fn self_signed_server(&self) -> Arc<ServerConfig> {
        self.config(self.0.der().clone(), self.0.key())
    }

    fn config(&self, certificate: CertificateDer<'static>, key: &KeyPair) -> Arc<ServerConfig> {
        let mut roots = RootCertStore::empty();
        roots.add(self.0.der().clone()).unwrap();
        let clients = WebPkiClientVerifier::builder_with_provider(roots.into(), provider());
        let config = ServerConfig::builder_with_provider(provider())
            .with_safe_default_protocol_versions()
            .unwrap()
            .with_client_cert_verifier(clients.allow_unauthenticated().build().unwrap())
            .with_single_cert(vec![certificate], PrivateKeyDer::Pkcs8(key.serialize_der().into()));
        Arc::new(config.unwrap())
    }
}

#[derive(Debug, Clone, Default)]
pub struct Request {
    pub method: String,
    pub target: String,
    /// The names are in lower case.
    pub headers: Vec<(String, String)>,
    pub body: Vec<u8>,
    pub has_client_certificate: bool,
}

impl Request {
    pub fn header(&self, name: &str) -> &str {
        self.headers.iter().find(|(it, _)| it == name).map_or("", |(_, value)| value)
    }

    pub fn holds(&self, text: &str) -> bool {
        format!("{self:?}{}", String::from_utf8_lossy(&self.body)).contains(text)
    }

    fn read_head(input: &mut impl BufRead) -> Option<Self> {
        let mut lines = input.lines().map_while(Result::ok).take_while(|line| !line.is_empty());
        let first = lines.next()?;
        let [method, target, _] = first.split(' ').collect::<Vec<_>>()[..] else { return None };
        let header = |line: String| {
            line.split_once(':').map(|(name, value)| (name.to_lowercase(), value.trim().into()))
        };
        let headers = lines.filter_map(header).collect();
        Some(Self { method: method.into(), target: target.into(), headers, ..Self::default() })
    }

    fn read_body(&mut self, input: &mut impl BufRead) -> Option<()> {
        if self.header("transfer-encoding") != "chunked" {
            let length = self.header("content-length").parse().unwrap_or(0);
            return input.take(length).read_to_end(&mut self.body).ok().map(drop);
        }
        loop {
            let length = u64::from_str_radix(&input.lines().next()?.ok()?, 16).ok()?;
            input.take(length).read_to_end(&mut self.body).ok()?;
            input.lines().next()?.ok()?;
            if length == 0 {
                return Some(());
            }
        }
    }
}

pub trait Duplex: Read + Write {}
impl<T: Read + Write> Duplex for T {}

/// A whole response. Each of `headers` ends in CRLF.
pub fn response(status: &str, headers: &str, body: impl AsRef<[u8]>) -> Vec<u8> {
    let length = body.as_ref().len();
    let head = format!("HTTP/1.1 {status}\r\n{headers}Content-Length: {length}\r\n\r\n");
    [head.as_bytes(), body.as_ref()].concat()
}

pub fn ok(body: impl AsRef<[u8]>) -> Vec<u8> {
    response("200 OK", "", body)
}

#[derive(Default)]
struct Heard {
    connections: usize,
    requests: Vec<Request>,
}

pub struct Mock {
    pub port: u16,
    heard: Arc<Mutex<Heard>>,
}

impl Mock {
    /// Answers everything with `hello`.
    pub fn hello(tls: Option<Arc<ServerConfig>>) -> Self {
        Self::http(tls, |_| ok("hello\n"))
    }

    pub fn http(
        tls: Option<Arc<ServerConfig>>,
        answer: impl Fn(&Request) -> Vec<u8> + Send + Sync + 'static,
    ) -> Self {
        Self::streaming(tls, move |request, stream| stream.write_all(&answer(request)))
    }

    pub fn streaming(
        tls: Option<Arc<ServerConfig>>,
        answer: impl Fn(&Request, &mut dyn Duplex) -> io::Result<()> + Send + Sync + 'static,
    ) -> Self {
        Self::listen(move |mut socket, heard| {
            let (stream, has_client_certificate): (Box<dyn Duplex>, _) = match &tls {
                None => (Box::new(socket), false),
                Some(config) => {
                    let mut tls = ServerConnection::new(Arc::clone(config)).unwrap();
                    tls.complete_io(&mut socket)?;
                    let has_certificate = tls.peer_certificates().is_some();
                    (Box::new(StreamOwned::new(tls, socket)), has_certificate)
                }
            };
            let mut stream = BufReader::new(stream);
            while let Some(mut request) = Request::read_head(&mut stream) {
                if request.header("expect") == "100-continue" {
                    stream.get_mut().write_all(b"HTTP/1.1 100 Continue\r\n\r\n")?;
                }
                request.read_body(&mut stream).ok_or(io::ErrorKind::UnexpectedEof)?;
                request.has_client_certificate = has_client_certificate;
                heard.lock().unwrap().requests.push(request.clone());
                answer(&request, stream.get_mut())?;
                stream.get_mut().flush()?;
            }
            Ok(())
        })
    }

    pub fn raw(serve: impl Fn(TcpStream) -> io::Result<()> + Send + Sync + 'static) -> Self {
        Self::listen(move |socket, _| serve(socket))
    }

    /// A company's proxy. Whatever host it is asked for, it tunnels to `server`, so that tests can
    /// use names and never look one up. It answers plain HTTP itself, with the request.
    pub fn company_proxy(server: &Mock) -> Self {
        let port = server.port;
        Self::listen(move |mut client, heard| {
            let mut input = BufReader::new(client.try_clone()?);
            let request = Request::read_head(&mut input).ok_or(io::ErrorKind::UnexpectedEof)?;
            heard.lock().unwrap().requests.push(request.clone());
            if request.method != "CONNECT" || request.target.starts_with("blocked.") {
                return client.write_all(&response("403 Forbidden", "", format!("{request:?}")));
            }
            let mut server = TcpStream::connect(("127.0.0.1", port))?;
            client.write_all(b"HTTP/1.1 200 Connection established\r\n\r\n")?;
            let mut to_server = server.try_clone()?;
            thread::spawn(move || {
                _ = io::copy(&mut input, &mut to_server);
                to_server.shutdown(Shutdown::Write)
            });
            io::copy(&mut server, &mut client)?;
            client.shutdown(Shutdown::Write)
        })
    }

    fn listen(
        serve: impl Fn(TcpStream, &Mutex<Heard>) -> io::Result<()> + Send + Sync + 'static,
    ) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let mock = Self { port: listener.local_addr().unwrap().port(), heard: Arc::default() };
        let (serve, heard) = (Arc::new(serve), Arc::clone(&mock.heard));
        thread::spawn(move || {
            for socket in listener.incoming().flatten() {
                heard.lock().unwrap().connections += 1;
                _ = socket.set_nodelay(true);
                let (serve, heard) = (Arc::clone(&serve), Arc::clone(&heard));
                thread::spawn(move || serve(socket, &heard));
            }
        });
        mock
    }

    pub fn url(&self) -> String {
        format!("http://127.0.0.1:{}", self.port)
    }

    pub fn connections(&self) -> usize {
        self.heard.lock().unwrap().connections
    }

    /// The requests since the last call.
    pub fn take(&self) -> Vec<Request> {
        std::mem::take(&mut self.heard.lock().unwrap().requests)
    }
}
