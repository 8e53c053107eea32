//! The caller's account, and the /etc files that tell a run about it and about nobody else.

use std::path::{Path, PathBuf};

use super::HOSTNAME;
use crate::caller::Caller;
use crate::sys::host::Host;

const NOBODY: u32 = 65534;

pub(super) struct Account {
    user: (String, u32),
    group: (String, u32),
    full_name: String,
    /// As /etc/passwd has it, which holds whatever HOME says.
    pub home: Option<PathBuf>,
}

impl Account {
    /// A user from a directory service is not in the files, and is named after USER.
    pub fn look_up(host: &Host, caller: &Caller) -> Self {
        let (user, group) = (entry("/etc/passwd", host.uid), entry("/etc/group", host.gid));
        let login = caller.var("USER").and_then(|name| name.to_str());
        let login = login.filter(|name| !name.contains([':', '\n'])).unwrap_or("user");
        let name = |fields: &[String]| fields.first().map_or(login, String::as_str).to_owned();
        Self {
            user: (name(&user), host.uid),
            group: (name(&group), host.gid),
            full_name: user.get(4).cloned().unwrap_or_default(),
            home: user.get(5).map(PathBuf::from).filter(|home| home.is_absolute()),
        }
    }

    pub fn etc_files(&self, home: &Path, host_network: bool) -> [(PathBuf, Vec<u8>); 3] {
        let Self { user: (user, uid), group: (group, gid), full_name, .. } = self;
        let mut passwd = format!("{user}:x:{uid}:{gid}:{full_name}:{}:/bin/sh\n", home.display());
        let mut groups = format!("{group}:x:{gid}:\n");
        // Files of every other owner appear as nobody's.
        for (id, other_user, other_group) in [(0, "root", "root"), (NOBODY, "nobody", "nogroup")] {
            if id != *uid {
                passwd += &format!("{other_user}:x:{id}:{id}::/nonexistent:/bin/sh\n");
            }
            if id != *gid {
                groups += &format!("{other_group}:x:{id}:\n");
            }
        }
        let mut hosts =
            format!("127.0.0.1 localhost\n::1 localhost\n127.0.1.1 {HOSTNAME}\n").into_bytes();
        if host_network {
            hosts.extend(std::fs::read("/etc/hosts").unwrap_or_default());
        }
        [("/etc/passwd", passwd.into()), ("/etc/group", groups.into()), ("/etc/hosts", hosts)]
            .map(|(path, content)| (path.into(), content))
    }
}

/// The fields of the line whose third field is `id`.
fn entry(file: &str, id: u32) -> Vec<String> {
    let (text, id) = (std::fs::read(file).unwrap_or_default(), id.to_string());
    let text = String::from_utf8_lossy(&text);
    let line = text.lines().find(|line| line.split(':').nth(2) == Some(&id));
    line.map(|line| line.split(':').map(str::to_owned).collect()).unwrap_or_default()
}
