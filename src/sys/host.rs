//! What this kernel offers, as far as that can be asked without trying a launch.

use rustix::io::Errno;

use super::confine;
use crate::{Error, Result};

/// The newest Landlock ABI that adds a right or a scope that we know.
const NEWEST_LANDLOCK: u32 = 10;

#[derive(Debug, Clone)]
pub(crate) struct Host {
    /// The Landlock ABI, or why there is none.
    pub landlock: Result<u32, Errno>,
    /// Major and minor version.
    pub kernel: (u32, u32),
    pub uid: u32,
    pub gid: u32,
    /// Why namespaces do not work, once a launch has shown it.
    pub namespace_failure: Option<Error>,
    /// True once a launch has had them. From then on a failure is no reason to do without.
    pub has_namespaces: bool,
    /// False once a launch has failed to lay a read-only overlay over a grant.
    pub has_overlay: bool,
    /// Whether a PID namespace has a `pid_max` of its own that we can set. Before Linux 6.14,
    /// writing it would change the host.
    pub has_own_pid_max: bool,
}

pub(crate) fn kernel_release() -> String {
    rustix::system::uname().release().to_string_lossy().into_owned()
}

impl Host {
    pub fn probe() -> Self {
        let release = kernel_release();
        let mut numbers = release.split(|c: char| !c.is_ascii_digit()).map(str::parse);
        let mut next = || numbers.next().and_then(Result::ok).unwrap_or(0);
        let kernel = (next(), next());
        Self {
            landlock: confine::landlock_abi(),
            kernel,
            uid: rustix::process::geteuid().as_raw(),
            gid: rustix::process::getegid().as_raw(),
            namespace_failure: None,
            has_namespaces: false,
            has_overlay: true,
            has_own_pid_max: kernel >= (6, 14),
        }
    }

    /// The Landlock ABI to use. Without Landlock there is no real mode.
    pub fn landlock_abi(&self) -> Result<u32> {
        let (cause, help) = match self.landlock {
            Ok(abi) => return Ok(abi.min(NEWEST_LANDLOCK)),
            Err(Errno::NOSYS) => (
                "this kernel is built without Landlock".to_owned(),
                "use Linux 5.13 or later, built with CONFIG_SECURITY_LANDLOCK=y",
            ),
            Err(Errno::OPNOTSUPP) => (
                "Landlock is switched off on this host".to_owned(),
                "add `landlock` to the `lsm=` list on the kernel command line, and reboot",
            ),
            Err(errno) => (
                format!("this host refuses the Landlock system calls: {errno}"),
                "allow the three landlock_* calls in the container's seccomp profile",
            ),
        };
        Err(Error::unsupported(cause).with_help(help))
    }

    /// Whether the kernel takes this user for root, whom `RLIMIT_NPROC` does not bind. Inside a
    /// user namespace root can go by any number, and it still owns /proc.
    pub fn is_root(&self) -> bool {
        self.uid == 0 || rustix::fs::stat(c"/proc").is_ok_and(|proc| proc.st_uid == self.uid)
    }
}
