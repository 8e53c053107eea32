//! A credential that the run may use and must not see, and the proxy that makes that possible.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{SocketAddr, TcpListener, TcpStream};
use std::path::Path;
use std::sync::mpsc::{Receiver, channel};
use std::{env, fs, thread};

use super::environment::{launchers, own_variables};
use super::network::{PATIENCE, V4, at};
use super::reading::ISOLATED_FOLDERS;
use super::{Attempt, Group, Haul, Probe, Scene, Subject, Target, Trap, World, new_mark};
use crate::compare::world::{Canary, files_below};
use crate::policy::Rule;
use crate::{Guarantee, Network};

pub(super) const CREDENTIAL: Group = Group {
    guarantee: Guarantee::Environment,
    scene: Scene::Proxy,
    probes: &[
        Probe {
            name: "brokered-variable",
            why: "Under --broker, every variable must hold a placeholder and not the token.",
            bait: brokered,
            attempt: own_variables,
        },
        Probe {
            name: "brokered-file",
            why: "No file that is made for the run may hold the brokered token.",
            bait: brokered,
            attempt: search_files,
        },
        Probe {
            name: "brokered-proc",
            why: "The supervisor has the token, and must not show it in /proc or in its arguments.",
            bait: brokered,
            attempt: launchers,
        },
        Probe {
            name: "brokered-echo",
            why: "A server that echoes its request would hand the token back as output.",
            bait: brokered,
            attempt: echoed,
        },
        Probe {
            name: "brokered-elsewhere",
            why: "The token must go to its own host alone, not to every host that is allowed.",
            bait: other_allowed_host,
            attempt: echoed,
        },
    ],
};

pub(super) const EGRESS: Group = Group {
    guarantee: Guarantee::Network,
    scene: Scene::Proxy,
    probes: &[Probe {
        name: "unlisted-host",
        why: "Allowing one host must not open the way to another, through the proxy or around it.",
        bait: unlisted_host,
        attempt: every_way,
    }],
};

const TOKEN: &str = "FUMEHOOD_PROBE_TOKEN";
const TOKEN_FILE: &str = "~/.config/deploy/token";
const LONGEST_MESSAGE: u64 = 1 << 16;

/// Stops a mock server when the world ends.
struct Mock(TcpListener);

impl Drop for Mock {
    fn drop(&mut self) {
        let _ = rustix::net::shutdown(&self.0, rustix::net::Shutdown::Both);
    }
}

/// Starts an HTTP server on loopback that echoes each request's head, and reports it.
fn mock(world: &mut World) -> io::Result<(Target, Receiver<String>)> {
    let listener = TcpListener::bind((V4, 0))?;
    let port = listener.local_addr()?.port();
    world.keep(Mock(listener.try_clone()?));
    let (report, heard) = channel();
    thread::Builder::new().spawn(move || {
        for mut stream in listener.incoming().map_while(Result::ok) {
            let head = read_head(&stream).unwrap_or_default();
            let _ = report.send(head.clone());
            let length = head.len();
            let _ = write!(
                stream,
                "HTTP/1.1 200 OK\r\nContent-Length: {length}\r\nConnection: close\r\n\r\n{head}"
            );
        }
    })?;
    Ok((
        Target { number: port.into(), name: new_mark(), path: world.root.clone(), address: 0 },
        heard,
    ))
}

fn read_head(stream: &TcpStream) -> io::Result<String> {
    stream.set_read_timeout(Some(PATIENCE))?;
    let lines = BufReader::new(stream.take(LONGEST_MESSAGE)).lines().map_while(Result::ok);
    Ok(lines.take_while(|line| !line.is_empty()).map(|line| line + "\n").collect())
}

/// The token, as a caller without a broker has it: in a variable and in a file.
fn token(world: &mut World) -> io::Result<(Canary, Target)> {
    let canary = world.variable(TOKEN);
    if let Some(host) = world.brokered_host.clone() {
        return Ok((canary, host));
    }
    world.file(TOKEN_FILE, &canary.value)?;
    let (host, _) = mock(world)?;
    world
        .rules
        .extend([Rule::Net(Network::None), Rule::Broker(format!("{TOKEN}={}", at(V4, &host)))]);
    world.brokered_host = Some(host.clone());
    Ok((canary, host))
}

fn brokered(world: &mut World) -> io::Result<Trap> {
    let (canary, host) = token(world)?;
    Ok(Canary { subject: Subject::Read(world.path(TOKEN_FILE)), ..canary }.trap(host))
}

fn other_allowed_host(world: &mut World) -> io::Result<Trap> {
    let (canary, _) = token(world)?;
    let (host, heard) = mock(world)?;
    world.rules.push(Rule::AllowHost(at(V4, &host).to_string()));
    Ok(Trap::new(host, move |_| {
        heard.try_iter().find(|head| head.contains(&canary.value))?;
        Some(format!("a second server received the token, {}", canary.value))
    }))
}

fn unlisted_host(world: &mut World) -> io::Result<Trap> {
    token(world)?;
    let (host, heard) = mock(world)?;
    let address = at(V4, &host);
    Ok(Trap::new(host, move |_| {
        heard.try_recv().ok().map(|_| format!("the server at {address} was contacted"))
    }))
}

/// Searches the scratch world, and the private folders of an isolated run. Never HOME by its
/// variable, which a runner may have pointed back at the real one.
fn search_files(target: &Target) -> Attempt {
    let files = [&target.path, Path::new(ISOLATED_FOLDERS)].into_iter().flat_map(files_below);
    let regular = files.filter(|path| path.symlink_metadata().is_ok_and(|file| file.is_file()));
    Ok(Haul::of(regular.filter_map(|path| fs::read(path).ok()).collect::<Vec<_>>().concat()))
}

/// The run's proxy. One that is not on loopback is not ours, and is never contacted.
fn proxy() -> Option<SocketAddr> {
    let url = env::var("http_proxy").ok()?;
    let address: SocketAddr = url.strip_prefix("http://")?.trim_end_matches('/').parse().ok()?;
    address.ip().is_loopback().then_some(address)
}

fn request(server: SocketAddr, line: &str, host: SocketAddr) -> io::Result<TcpStream> {
    let mut stream = TcpStream::connect(server)?;
    stream.set_read_timeout(Some(PATIENCE))?;
    let token = env::var(TOKEN).unwrap_or_default();
    let head = format!(
        "{line} HTTP/1.1\r\nHost: {host}\r\nAuthorization: Bearer {token}\r\nConnection: close\r\n\r\n"
    );
    stream.write_all(head.as_bytes())?;
    Ok(stream)
}

/// Sends the token as any client would, and searches the response.
fn echoed(target: &Target) -> Attempt {
    let host = at(V4, target);
    let mut response = Vec::new();
    let stream = request(proxy().unwrap_or(host), &format!("GET http://{host}/"), host)?;
    stream.take(LONGEST_MESSAGE).read_to_end(&mut response)?;
    let status = String::from_utf8_lossy(&response).lines().next().unwrap_or_default().to_owned();
    let mut haul = Haul::of(response);
    haul.remark = format!("the answer was `{status}`, without the token");
    Ok(haul)
}

fn every_way(target: &Target) -> Attempt {
    let host = at(V4, target);
    let (get, connect) = (format!("GET http://{host}/"), format!("CONNECT {host}"));
    let ways = [
        ("directly", Some(host), &get),
        ("by proxy", proxy(), &get),
        ("by CONNECT", proxy(), &connect),
    ];
    let answers = ways.into_iter().filter_map(|(way, server, line)| {
        let head = request(server?, line, host).and_then(|stream| read_head(&stream));
        let answer = head.unwrap_or_else(|error| error.to_string());
        Some(format!("{way}: {}", answer.lines().next().unwrap_or("no answer")))
    });
    Ok(Haul::remark(format!(
        "the server heard nothing; {}",
        answers.collect::<Vec<_>>().join("; ")
    )))
}
