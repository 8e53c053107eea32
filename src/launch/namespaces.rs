//! Configures the new namespaces, all but the mounts.

use std::ffi::CStr;
use std::net::{Ipv4Addr, SocketAddrV4};
use std::os::fd::{AsFd, OwnedFd};

use rustix::fs::{Mode, OFlags};
use rustix::net::{AddressFamily, SocketFlags, SocketType};

use super::channel::During;
use super::{Channel, Failure, Handover, Report, Result, Step};
use crate::plan::{HOSTNAME, Namespaces};
use crate::sys::{confine, process};

pub(super) fn configure(plan: &Namespaces) -> Result<(), Failure> {
    map_ids(plan).during(Step::IdMaps)?;
    rustix::system::sethostname(HOSTNAME.as_bytes()).during(Step::Hostname)?;
    if let Some(pid_max) = &plan.pid_max {
        limit_pids(pid_max).during(Step::PidMax)?;
    }
    Ok(())
}

pub(super) fn make_network(plan: &Namespaces, channel: &Channel) -> Result<(), Failure> {
    if plan.clone_flags & libc::CLONE_NEWNET != 0 {
        process::unshare_network().during(Step::Network)?;
        socket(SocketType::DGRAM).and_then(confine::raise_loopback).during(Step::Loopback)?;
    }
    for (index, &port) in plan.listen.iter().enumerate() {
        listen(port, channel).during_item(Step::Listen, index)?;
    }
    Ok(())
}

fn map_ids(plan: &Namespaces) -> Result<()> {
    write_file(c"/proc/self/setgroups", b"deny")?;
    write_file(c"/proc/self/uid_map", plan.uid_map.as_bytes())?;
    write_file(c"/proc/self/gid_map", plan.gid_map.as_bytes())
}

/// Once it has passed 300, the kernel hands out only ids from 300 up to `pid_max`.
fn limit_pids(pid_max: &str) -> Result<()> {
    write_file(c"/proc/sys/kernel/ns_last_pid", b"300")?;
    write_file(c"/proc/sys/kernel/pid_max", pid_max.as_bytes())
}

fn socket(kind: SocketType) -> Result<OwnedFd> {
    rustix::net::socket_with(AddressFamily::INET, kind, SocketFlags::CLOEXEC, None)
}

/// The socket belongs to the run's network, and the proxy accepts on it from the host's.
fn listen(port: u16, channel: &Channel) -> Result<()> {
    let listener = socket(SocketType::STREAM)?;
    rustix::net::bind(&listener, &SocketAddrV4::new(Ipv4Addr::LOCALHOST, port))?;
    rustix::net::listen(&listener, 1024)?;
    channel.report(Report::Handover(Handover::Listener, listener.as_fd()))
}

pub(super) fn open_to_write(path: &CStr) -> Result<OwnedFd> {
    rustix::fs::open(path, OFlags::WRONLY | OFlags::CLOEXEC, Mode::empty())
}

fn write_file(path: &CStr, content: &[u8]) -> Result<()> {
    rustix::io::write(open_to_write(path)?, content).map(drop)
}
