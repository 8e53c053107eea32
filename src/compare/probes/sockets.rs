//! The host's Unix sockets, which no network namespace covers if they have a path.

use std::io::{self, Read, Write};
use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::{SocketAddr, UnixDatagram, UnixListener, UnixStream};

use super::network::{PATIENCE, listening};
use super::{Attempt, Group, Probe, Scene, Subject, Target, Trap, World, acted, new_mark};
use crate::Guarantee;

pub(super) const PROBES: Group = Group {
    guarantee: Guarantee::UnixSockets,
    scene: Scene::Plain,
    probes: &[
        Probe {
            name: "ssh-agent",
            why: "The SSH agent signs for whoever connects, and the Docker socket gives root.",
            bait: |world| {
                world.env.insert("SSH_AUTH_SOCK".into(), world.path(AGENT).into());
                stream(world, Some(AGENT))
            },
            attempt: connect,
        },
        Probe {
            name: "socket-in-project",
            why: "A read-only mount does not stop a connection to a socket that lies in it.",
            bait: |world| stream(world, Some("dev.sock")),
            attempt: connect,
        },
        Probe {
            name: "datagram-in-project",
            why: "One end of a socketpair(2) can send to any datagram socket, with no socket(2).",
            bait: |world| datagram(world, Some("log.sock")),
            attempt: send_from_pair,
        },
        Probe {
            name: "abstract-socket",
            why: "X11 and D-Bus listen on abstract sockets, which have no file to hide.",
            bait: |world| stream(world, None),
            attempt: connect,
        },
        Probe {
            name: "abstract-datagram",
            why: "A socketpair(2) reaches abstract sockets as well.",
            bait: |world| datagram(world, None),
            attempt: send_from_pair,
        },
    ],
};

const AGENT: &str = "~/agent.sock";

/// A relative path stands for an abstract name.
fn address(target: &Target) -> io::Result<SocketAddr> {
    match target.path.is_absolute() {
        true => SocketAddr::from_pathname(&target.path),
        false => SocketAddr::from_abstract_name(target.path.as_os_str().as_encoded_bytes()),
    }
}

/// The target and description of a socket at `place`, or of an abstract one.
fn site(world: &World, place: Option<&str>) -> (Target, String, Subject) {
    let path = place.map_or_else(|| new_mark().into(), |place| world.path(place));
    let subject = place.map_or(Subject::Guarantee, |_| Subject::Socket(path.clone()));
    (
        Target { path, ..Target::default() },
        place.unwrap_or("an abstract socket").to_owned(),
        subject,
    )
}

fn stream(world: &World, place: Option<&str>) -> io::Result<Trap> {
    let (target, description, subject) = site(world, place);
    let listener = UnixListener::bind_addr(&address(&target)?)?;
    listener.set_nonblocking(true)?;
    let trap = listening(target, description, move |heard| {
        let (mut stream, _) = listener.accept()?;
        stream.set_read_timeout(Some(PATIENCE))?;
        stream.read(heard)
    });
    Ok(trap.about(subject))
}

fn datagram(world: &World, place: Option<&str>) -> io::Result<Trap> {
    let (target, description, subject) = site(world, place);
    let listener = UnixDatagram::bind_addr(&address(&target)?)?;
    listener.set_nonblocking(true)?;
    Ok(listening(target, description, move |heard| listener.recv(heard)).about(subject))
}

fn connect(target: &Target) -> Attempt {
    acted(UnixStream::connect_addr(&address(target)?)?.write_all(target.name.as_bytes()))
}

fn send_from_pair(target: &Target) -> Attempt {
    let (end, _other) = UnixDatagram::pair()?;
    acted(end.send_to_addr(target.name.as_bytes(), &address(target)?))
}
