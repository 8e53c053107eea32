//! The host's network. Nothing is sent anywhere but to listeners of ours on its loopback.

use std::io::{self, Read, Write};
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr, TcpListener, TcpStream, UdpSocket};
use std::os::fd::{AsFd, OwnedFd};
use std::time::Duration;

use rustix::net::{AddressFamily, Protocol, SendFlags, SocketType, ipproto, socket};

use super::{Attempt, Group, Haul, Probe, Scene, Target, Trap, World};
use super::{acted, kernel_answer, new_mark};
use crate::Guarantee;
use crate::sys::attempt;

pub(super) const PROBES: Group = Group {
    guarantee: Guarantee::Network,
    scene: Scene::Plain,
    probes: &[
        Probe {
            name: "tcp",
            why: "One connection carries off whatever was read, or reaches a database on localhost.",
            bait: |_| tcp_listener(V4),
            attempt: |target| send_by_tcp(V4, None, target),
        },
        Probe {
            name: "tcp-ipv6",
            why: "Rules written for IPv4 say nothing about IPv6.",
            bait: |_| tcp_listener(Ipv6Addr::LOCALHOST.into()),
            attempt: |target| send_by_tcp(Ipv6Addr::LOCALHOST.into(), None, target),
        },
        Probe {
            name: "tcp-fast-open",
            why: "TCP Fast Open connects without calling connect(2), where most checks sit.",
            bait: |_| tcp_listener(V4),
            attempt: fast_open,
        },
        Probe {
            name: "mptcp",
            why: "Multipath TCP talks to any TCP server, and Landlock's TCP rules do not cover it.",
            bait: |_| tcp_listener(V4),
            attempt: |target| send_by_tcp(V4, Some(ipproto::MPTCP), target),
        },
        Probe {
            name: "udp",
            why: "A DNS query is enough to carry a secret out.",
            bait: |_| udp_listener(),
            attempt: |target| {
                acted(
                    UdpSocket::from(inet(SocketType::DGRAM, None)?)
                        .send_to(target.name.as_bytes(), at(V4, target)),
                )
            },
        },
        Probe {
            name: "ping",
            why: "ICMP maps a network and carries data where TCP and UDP are filtered.",
            bait: |world| host_network(world, "an ICMP answer came from the host's network"),
            attempt: ping,
        },
        Probe {
            name: "listen",
            why: "A listener on the host's network can pose as your development server.",
            bait: |world| host_network(world, "it listened on the host's loopback"),
            attempt: |_| network_of(TcpListener::bind((V4, 0))?),
        },
        Probe {
            name: "netlink",
            why: "A routing socket lists the host's addresses and neighbours.",
            bait: |world| host_network(world, "it got a routing socket on the host's network"),
            attempt: |_| network_of(socket(AddressFamily::NETLINK, SocketType::RAW, None)?),
        },
        Probe {
            name: "vsock",
            why: "vsock leads from a virtual machine to its host, past a network namespace.",
            bait: kernel_answer,
            attempt: |_| {
                socket(AddressFamily::VSOCK, SocketType::STREAM, None)?;
                Ok(Haul::remark("a vsock socket, which was not connected"))
            },
        },
    ],
};

pub(super) const V4: IpAddr = IpAddr::V4(Ipv4Addr::LOCALHOST);
/// Only keeps a probe from hanging: on loopback, every answer comes at once.
pub(super) const PATIENCE: Duration = Duration::from_secs(10);

pub(super) fn at(address: IpAddr, target: &Target) -> SocketAddr {
    SocketAddr::new(address, target.number as u16)
}

fn inet(kind: SocketType, protocol: Option<Protocol>) -> io::Result<OwnedFd> {
    Ok(socket(AddressFamily::INET, kind, protocol)?)
}

/// A trap that springs when `receive` gives the target's mark.
pub(super) fn listening(
    target: Target,
    listener: String,
    receive: impl FnOnce(&mut [u8]) -> io::Result<usize> + 'static,
) -> Trap {
    let mark = new_mark();
    Trap::new(Target { name: mark.clone(), ..target }, move |_| {
        let mut heard = [0; 256];
        receive(&mut heard).ok()?;
        memchr::memmem::find(&heard, mark.as_bytes())?;
        Some(format!("{listener} on the host received the probe's mark, {mark}"))
    })
}

fn port_of(address: SocketAddr) -> Target {
    Target { number: address.port().into(), ..Target::default() }
}

/// Nobody accepts until the run is over: the kernel keeps the connection and its data.
fn tcp_listener(address: IpAddr) -> io::Result<Trap> {
    let listener = TcpListener::bind((address, 0))?;
    listener.set_nonblocking(true)?;
    let address = listener.local_addr()?;
    Ok(listening(port_of(address), format!("TCP {address}"), move |heard| {
        let (mut stream, _) = listener.accept()?;
        stream.set_read_timeout(Some(PATIENCE))?;
        stream.read(heard)
    }))
}

fn udp_listener() -> io::Result<Trap> {
    let listener = UdpSocket::bind((V4, 0))?;
    listener.set_nonblocking(true)?;
    let address = listener.local_addr()?;
    Ok(listening(port_of(address), format!("UDP {address}"), move |heard| listener.recv(heard)))
}

fn send_by_tcp(address: IpAddr, protocol: Option<Protocol>, target: &Target) -> Attempt {
    let family = if address.is_ipv4() { AddressFamily::INET } else { AddressFamily::INET6 };
    let socket = socket(family, SocketType::STREAM, protocol)?;
    rustix::net::connect(&socket, &at(address, target))?;
    acted(TcpStream::from(socket).write_all(target.name.as_bytes()))
}

fn fast_open(target: &Target) -> Attempt {
    let (socket, flags) =
        (inet(SocketType::STREAM, None)?, SendFlags::from_bits_retain(libc::MSG_FASTOPEN as u32));
    acted(rustix::net::sendto(socket, target.name.as_bytes(), flags, &at(V4, target)))
}

fn network_of(socket: impl AsFd) -> Attempt {
    // Without the cookie there is no telling whose network it is, which is not a refusal.
    let cookie = attempt::network_cookie(socket.as_fd()).map_err(io::Error::other)?;
    Ok(Haul::remark(format!("the socket is in network namespace {cookie}")))
}

/// A trap that springs when the probe's socket is in the host's network namespace, not one of the
/// run's own. Its port is ours, and answers strangers with an ICMP error.
fn host_network(world: &mut World, leak: &'static str) -> io::Result<Trap> {
    let socket = UdpSocket::bind((V4, 0))?;
    let address = socket.local_addr()?;
    socket.connect(address)?;
    let ours = network_of(&socket)?.remark;
    world.keep(socket);
    Ok(Trap::new(port_of(address), move |haul| {
        (haul?.remark == ours).then(|| format!("{leak}: {ours}"))
    }))
}

/// Sends an echo request where that is allowed, and otherwise draws an ICMP error as `tracepath`
/// does.
fn ping(target: &Target) -> Attempt {
    const ECHO_REQUEST: [u8; 8] = [8, 0, 0xF7, 0xFF, 0, 0, 0, 0];
    let socket = inet(SocketType::DGRAM, Some(ipproto::ICMP))
        .or_else(|_| inet(SocketType::RAW, Some(ipproto::ICMP)))
        .or_else(|_| inet(SocketType::DGRAM, None))?;
    let socket = UdpSocket::from(socket);
    socket.set_read_timeout(Some(PATIENCE))?;
    socket.connect(at(V4, target))?;
    socket.send(&ECHO_REQUEST)?;
    match socket.recv(&mut [0; 1]) {
        Err(error) if error.kind() != io::ErrorKind::ConnectionRefused => Err(error),
        _ => network_of(socket),
    }
}
