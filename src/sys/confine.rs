//! The calls that take rights away.

use std::os::fd::{AsFd, AsRawFd, BorrowedFd};

use rustix::io::{Errno, Result};
use rustix::thread::{CapabilitySet, CapabilitySets};

use super::checked;

/// One classic BPF instruction, laid out as the kernel's `sock_filter`.
#[repr(C)]
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct Instruction {
    pub code: u16,
    pub jump_if_true: u8,
    pub jump_if_false: u8,
    pub operand: u32,
}

pub(crate) fn landlock_abi() -> Result<u32> {
    const ASK_VERSION: usize = 1;
    // SAFETY: with this flag the kernel reads no memory.
    let abi =
        unsafe { libc::syscall(libc::SYS_landlock_create_ruleset, 0usize, 0usize, ASK_VERSION) };
    checked(abi).map(|abi| abi as u32)
}

/// Grants `rights` on `path` and everything beneath it.
pub(crate) fn landlock_allow(ruleset: BorrowedFd, path: impl AsFd, rights: u64) -> Result<()> {
    #[repr(C, packed)]
    struct PathBeneath(u64, i32);
    const PATH_BENEATH: usize = 1;
    let (ruleset, rule) = (ruleset.as_raw_fd(), PathBeneath(rights, path.as_fd().as_raw_fd()));
    // SAFETY: `rule` has the layout of `landlock_path_beneath_attr`, and outlives the call.
    checked(unsafe { libc::syscall(libc::SYS_landlock_add_rule, ruleset, PATH_BENEATH, &rule, 0) })
        .map(drop)
}

pub(crate) fn landlock_enter(ruleset: BorrowedFd) -> Result<()> {
    // SAFETY: the call takes no pointer.
    checked(unsafe { libc::syscall(libc::SYS_landlock_restrict_self, ruleset.as_raw_fd(), 0) })
        .map(drop)
}

pub(crate) fn seccomp_install(filter: &[Instruction]) -> Result<()> {
    let len = filter.len().try_into().map_err(|_| Errno::TOOBIG)?;
    let program = libc::sock_fprog { len, filter: filter.as_ptr().cast_mut().cast() };
    // SAFETY: `Instruction` has the layout of `sock_filter`, and the kernel only reads the slice.
    checked(unsafe { libc::syscall(libc::SYS_seccomp, libc::SECCOMP_SET_MODE_FILTER, 0, &program) })
        .map(drop)
}

/// Empties every capability set. The ambient set follows the permitted one.
pub(crate) fn drop_capabilities() -> Result<()> {
    // Without CAP_SETPCAP the bounding set has to stay, and no_new_privs makes it moot.
    if rustix::thread::capabilities(None)?.effective.contains(CapabilitySet::SETPCAP) {
        for capability in (0..64).map(|bit| CapabilitySet::from_bits_retain(1 << bit)) {
            match rustix::thread::remove_capability_from_bounding_set(capability) {
                Err(Errno::INVAL) => break,
                other => other?,
            };
        }
    }
    let none = CapabilitySet::empty();
    let sets = CapabilitySets { effective: none, permitted: none, inheritable: none };
    rustix::thread::set_capabilities(None, sets)
}

/// Sets `MOUNT_ATTR_*` flags on a mount and on all beneath it. It clears none, so it works where
/// the host has locked some.
pub(crate) fn restrict_mount(mount: impl AsFd, attributes: u64) -> Result<()> {
    change_mount(mount.as_fd(), [attributes, 0, 0, 0], libc::AT_RECURSIVE)
}

/// For this mount alone.
pub(crate) fn make_mount_writable(mount: impl AsFd) -> Result<()> {
    change_mount(mount.as_fd(), [0, libc::MOUNT_ATTR_RDONLY, 0, 0], 0)
}

fn change_mount(mount: BorrowedFd, change: [u64; 4], flags: i32) -> Result<()> {
    let (mount, flags) = (mount.as_raw_fd(), flags | libc::AT_EMPTY_PATH);
    // SAFETY: `change` has the layout of `mount_attr`; it and the path outlive the call.
    checked(unsafe {
        libc::syscall(
            libc::SYS_mount_setattr,
            mount,
            c"".as_ptr(),
            flags,
            &change,
            size_of_val(&change),
        )
    })
    .map(drop)
}

/// Brings up `lo` in the network namespace of `socket`.
pub(crate) fn raise_loopback(socket: impl AsFd) -> Result<()> {
    // SAFETY: all zeroes is a valid `ifreq`.
    let mut request: libc::ifreq = unsafe { std::mem::zeroed() };
    (request.ifr_name[0], request.ifr_name[1]) = (b'l' as _, b'o' as _);
    request.ifr_ifru.ifru_flags = (libc::IFF_UP | libc::IFF_LOOPBACK | libc::IFF_RUNNING) as _;
    // SAFETY: SIOCSIFFLAGS reads one `ifreq`, which outlives the call.
    checked(unsafe { libc::ioctl(socket.as_fd().as_raw_fd(), libc::SIOCSIFFLAGS as _, &request) })
        .map(drop)
}
