//! Reaches a target: resolves its name once, checks the addresses, and dials only those.

use std::io;
use std::net::{IpAddr, SocketAddr};
use std::time::Duration;

use futures_util::FutureExt;
use futures_util::future::{BoxFuture, select_ok};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::TcpStream;

use super::host::{Host, LOOPBACK, Target};
use super::refusal::Refusal;
use super::rules::Rules;

pub(super) const DIAL_TIMEOUT: Duration = Duration::from_secs(30);
/// How long one address has before the next is tried beside it, as in RFC 8305.
const HEAD_START: Duration = Duration::from_millis(250);
const MOST_ADDRESSES: usize = 8;

pub(super) trait Duplex: AsyncRead + AsyncWrite + Send + Unpin {}
impl<T: AsyncRead + AsyncWrite + Send + Unpin> Duplex for T {}
pub(super) type Stream = Box<dyn Duplex>;

/// The resolver and the dialler, which tests replace.
pub(super) trait Wire: Send + Sync {
    fn resolve<'a>(&'a self, name: &'a str) -> BoxFuture<'a, io::Result<Vec<IpAddr>>>;
    fn dial(&self, address: SocketAddr) -> BoxFuture<'_, io::Result<Stream>>;
}

pub(super) struct HostNetwork;

impl Wire for HostNetwork {
    fn resolve<'a>(&'a self, name: &'a str) -> BoxFuture<'a, io::Result<Vec<IpAddr>>> {
        Box::pin(async move {
            Ok(tokio::net::lookup_host((name, 0)).await?.map(|it| it.ip()).collect())
        })
    }

    fn dial(&self, address: SocketAddr) -> BoxFuture<'_, io::Result<Stream>> {
        Box::pin(async move {
            let stream = TcpStream::connect(address).await?;
            stream.set_nodelay(true)?;
            Ok(Box::new(stream) as Stream)
        })
    }
}

/// Dials a target that the run chose.
pub(super) async fn checked(
    wire: &dyn Wire,
    rules: &Rules,
    target: &Target,
) -> Result<Stream, Refusal> {
    let resolved = resolve(wire, target).await?;
    let (admitted, refused): (Vec<_>, Vec<_>) =
        resolved.into_iter().partition(|&address| rules.admit(target, address));
    if let (None, Some(&address)) = (admitted.first(), refused.first()) {
        let reason = format!("it resolves to {address}, which is not a public address");
        let address = Target { host: Host::Address(address), port: target.port };
        return Err(Refusal::forbidden(target, reason).allowed_by(&address));
    }
    first_to_answer(wire, target, admitted).await
}

/// Dials a target that the caller chose, wherever it lies.
pub(super) async fn unchecked(wire: &dyn Wire, target: &Target) -> Result<Stream, Refusal> {
    first_to_answer(wire, target, resolve(wire, target).await?).await
}

/// Gives up on a step towards `target` that takes too long.
pub(super) async fn in_time<T>(
    target: &Target,
    step: impl Future<Output = Result<T, Refusal>>,
) -> Result<T, Refusal> {
    let late = |_| Refusal {
        status: hyper::StatusCode::GATEWAY_TIMEOUT,
        ..Refusal::unreachable(target, format_args!("no answer in {DIAL_TIMEOUT:?}"))
    };
    tokio::time::timeout(DIAL_TIMEOUT, step).await.map_err(late)?
}

async fn resolve(wire: &dyn Wire, target: &Target) -> Result<Vec<IpAddr>, Refusal> {
    match &target.host {
        Host::Address(address) => Ok(vec![*address]),
        host if host.is_loopback() => Ok(LOOPBACK.to_vec()),
        Host::Name(name) => match wire.resolve(name).await {
            Ok(addresses) => Ok(addresses.iter().map(IpAddr::to_canonical).collect()),
            Err(cause) => Err(Refusal::unreachable(target, cause)),
        },
    }
}

async fn first_to_answer(
    wire: &dyn Wire,
    target: &Target,
    addresses: Vec<IpAddr>,
) -> Result<Stream, Refusal> {
    let Some(first) = addresses.first().copied() else {
        return Err(Refusal::unreachable(target, "it has no address"));
    };
    // The families take turns, because one of them often has no route.
    let (same, other): (Vec<_>, Vec<_>) =
        addresses.iter().partition(|it| it.is_ipv4() == first.is_ipv4());
    let turns = (0..MOST_ADDRESSES).flat_map(|turn| [same.get(turn), other.get(turn)]).flatten();
    let attempts = turns.take(MOST_ADDRESSES).zip(0..).map(|(&address, turn)| {
        async move {
            if turn > 0 {
                tokio::time::sleep(HEAD_START * turn).await;
            }
            wire.dial(SocketAddr::new(address, target.port)).await
        }
        .boxed()
    });
    let attempts: Vec<_> = attempts.collect();
    let answered = select_ok(attempts).await;
    answered.map(|(stream, _)| stream).map_err(|cause| Refusal::unreachable(target, cause))
}

#[cfg(test)]
mod tests {
    use std::sync::Mutex;

    use super::super::host::parse_target;
    use super::*;
    use crate::Policy;

    /// Gives one answer after another, notes what it is asked, and opens no socket.
    #[derive(Default)]
    struct Stub {
        answers: Mutex<Vec<&'static str>>,
        calls: Mutex<Vec<String>>,
    }

    impl Wire for Stub {
        fn resolve<'a>(&'a self, name: &'a str) -> BoxFuture<'a, io::Result<Vec<IpAddr>>> {
            self.calls.lock().unwrap().push(format!("resolve {name}"));
            let answer = self.answers.lock().unwrap().remove(0);
            Box::pin(async move {
                Ok(answer.split_whitespace().map(|it| it.parse().unwrap()).collect())
            })
        }

        fn dial(&self, address: SocketAddr) -> BoxFuture<'_, io::Result<Stream>> {
            self.calls.lock().unwrap().push(format!("dial {address}"));
            Box::pin(async { Ok(Box::new(tokio::io::duplex(1).0) as Stream) })
        }
    }

    fn reach(
        allowed: &str,
        target: &str,
        answers: &[&'static str],
    ) -> (Option<Refusal>, Vec<String>) {
        let policy = allowed.split(' ').fold(Policy::default(), Policy::allow_host);
        let rules = Rules::new(&policy, &[], &Vec::new()).unwrap();
        let stub = Stub { answers: answers.to_vec().into(), ..Stub::default() };
        let runtime = tokio::runtime::Builder::new_current_thread().enable_time().build().unwrap();
        let reached = runtime.block_on(async {
            let route = rules.route(parse_target(target.as_bytes(), 443).unwrap())?;
            checked(&stub, &rules, &route.target).await
        });
        (reached.err(), stub.calls.into_inner().unwrap())
    }

    #[test]
    fn a_name_is_resolved_once_and_the_checked_address_is_dialled() {
        let (refusal, calls) = reach("a.test", "A.test.", &["192.0.2.7", "127.0.0.1"]);
        assert!(refusal.is_none());
        assert_eq!(calls, ["resolve a.test", "dial 192.0.2.7:443"]);
    }

    #[test]
    fn a_name_that_is_not_allowed_is_not_even_resolved() {
        let (refusal, calls) = reach("a.test", "b.test", &[]);
        assert_eq!(refusal.unwrap().denial.unwrap().allow.unwrap(), "--allow-host b.test:443");
        assert!(calls.is_empty());
    }

    #[test]
    fn a_name_with_a_private_address_is_refused() {
        let addresses = "127.0.0.1 127.9.9.9 0.0.0.0 10.0.0.1 172.31.255.255 192.168.0.1 100.64.0.1 \
            169.254.1.1 224.0.0.1 255.255.255.255 :: ::1 fe80::1 fd12::1 ff02::1 ::ffff:10.0.0.1 \
            ::10.0.0.1 64:ff9b::7f00:1 2002:a00:1:: 2001:0:1::";
        for address in addresses.split(' ') {
            let (refusal, calls) = reach("a.test", "a.test", &[address]);
            assert_eq!(refusal.unwrap().status, 403, "{address}");
            assert_eq!(calls, ["resolve a.test"]);
        }
        for address in ["172.32.0.1", "2001:db8::1", "64:ff9b::c000:207"] {
            assert!(reach("a.test", "a.test", &[address]).0.is_none(), "{address}");
        }
    }

    #[test]
    fn a_private_address_among_public_ones_is_passed_over() {
        let (_, calls) = reach("a.test", "a.test", &["10.0.0.1 192.0.2.7"]);
        assert_eq!(calls, ["resolve a.test", "dial 192.0.2.7:443"]);
    }

    #[test]
    fn a_private_address_is_dialled_once_it_is_granted_itself() {
        let (refusal, _) = reach("a.test 10.0.0.1:22", "a.test", &["10.0.0.1"]);
        assert_eq!(refusal.unwrap().denial.unwrap().allow.unwrap(), "--allow-host 10.0.0.1:443");
        for allowed in ["a.test 10.0.0.1:443", "a.test 10.0.0.0/8"] {
            assert_eq!(reach(allowed, "a.test", &["10.0.0.1"]).1[1], "dial 10.0.0.1:443");
        }
    }

    #[test]
    fn a_link_local_address_is_never_suggested_nor_granted_by_a_range() {
        let (refusal, calls) = reach("a.test 0.0.0.0/0", "a.test", &["169.254.1.1"]);
        assert_eq!(refusal.unwrap().denial.unwrap().allow, None);
        assert_eq!(calls, ["resolve a.test"]);
    }

    #[test]
    fn localhost_is_never_looked_up() {
        assert_eq!(reach("[::1]:81", "localhost:81", &[]).1, ["dial [::1]:81"]);
        assert_eq!(reach("a.localhost:81", "a.localhost:81", &[]).1, ["dial 127.0.0.1:81"]);
    }

    #[test]
    fn a_name_with_no_address_is_unreachable_and_no_denial() {
        let refusal = reach("a.test", "a.test", &[""]).0.unwrap();
        assert!(refusal.status == 502 && refusal.denial.is_none());
    }
}
