//! Reads a value from a variable, a file or a descriptor.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, PoisonError};

use rustix::process::{PidfdFlags, PidfdGetfdFlags, getpid, pidfd_getfd, pidfd_open};

use super::spec::{Source, shown};
use super::{Secret, preset};
use crate::caller::Caller;
use crate::policy::Origin;
use crate::{Error, ErrorKind, Result, text};

/// Half of what the kernel takes for one variable.
const LARGEST_VALUE: u64 = 64 << 10;
const LARGEST_FILE: u64 = 4 << 20;

/// What pipes have yielded, by device and inode. A pipe can be read once, and a server resolves
/// its credentials again for each call.
static DRAINED: Mutex<BTreeMap<(u64, u64), Secret>> = Mutex::new(BTreeMap::new());

impl Source {
    /// A relative path in a policy file starts beside that file.
    pub(super) fn anchored(self, origin: &Origin, caller: &Caller) -> Self {
        let Self::File(path) = self else { return self };
        let path = caller.expand_home(&path);
        Self::File(match origin {
            Origin::File { path: policy, .. } => policy.with_file_name("").join(path),
            _ => path,
        })
    }

    /// The regular file that holds the value, if one does.
    pub(super) fn file(&self) -> Option<PathBuf> {
        let path = match self {
            Self::File(path) => path.clone(),
            Self::Descriptor(number) => descriptor_path(*number),
            Self::Variable(_) => return None,
        };
        path.canonicalize().ok().filter(|path| path.is_file())
    }

    pub(super) fn read(&self, caller: &Caller) -> Result<Secret> {
        match self {
            Self::Variable(name) => variable(name, caller).ok_or_else(|| not_set(name, caller)),
            Self::File(path) => read_value(path, &path.display().to_string(), || File::open(path)),
            Self::Descriptor(number) => {
                let (path, name) = (descriptor_path(*number), format!("descriptor {number}"));
                if fs::symlink_metadata(&path).is_err() {
                    return Err(Error::invalid(format!("{name} is not open"))
                        .with_help(format!("open it in the shell, as in `{number}<token.txt`")));
                }
                // A socket, or another user's pipe, cannot be opened by its name.
                read_value(&path, &name, || File::open(&path).or_else(|_| duplicate(*number)))
            }
        }
    }
}

pub(super) fn variable(name: &str, caller: &Caller) -> Option<Secret> {
    caller.var(name).map(|value| value.as_bytes().to_vec().into())
}

pub(super) fn read_granted_file(path: &Path) -> Result<Secret> {
    let name = path.display().to_string();
    let file = File::open(path).map_err(|cause| unreadable(&name, cause))?;
    text::read_limited(file, LARGEST_FILE, &name).map(Secret::from)
}

fn descriptor_path(number: u16) -> PathBuf {
    format!("/proc/self/fd/{number}").into()
}

fn duplicate(number: u16) -> io::Result<File> {
    let this_process = pidfd_open(getpid(), PidfdFlags::empty())?;
    Ok(pidfd_getfd(this_process, number.into(), PidfdGetfdFlags::empty())?.into())
}

fn unreadable(name: &str, cause: io::Error) -> Error {
    Error::io(format_args!("read a credential from {name}"), cause).with_kind(ErrorKind::Invalid)
}

fn read_value(path: &Path, name: &str, open: impl Fn() -> io::Result<File>) -> Result<Secret> {
    let read = || {
        let file = open().map_err(|cause| unreadable(name, cause))?;
        text::read_limited(file, LARGEST_VALUE, name).map(Secret::from)
    };
    let metadata = fs::metadata(path).map_err(|cause| unreadable(name, cause))?;
    if metadata.is_file() {
        return clean(&read()?, name);
    }
    let identity = (metadata.dev(), metadata.ino());
    let mut drained = DRAINED.lock().unwrap_or_else(PoisonError::into_inner);
    let bytes = drained.remove(&identity).map_or_else(read, Ok)?;
    clean(drained.entry(identity).or_insert(bytes), name)
}

/// The value without what an editor adds around it.
fn clean(bytes: &[u8], name: &str) -> Result<Secret> {
    let value = text::decode(bytes, name)?.trim();
    if value.is_empty() {
        return Err(Error::invalid(format!("{name} holds no credential: it is empty")));
    }
    if value.contains('\0') {
        return Err(Error::invalid(format!("{name} holds a NUL byte, which no variable can"))
            .with_help("grant a binary file with --read"));
    }
    Ok(value.replace("\r\n", "\n").into_bytes().into())
}

fn not_set(name: &str, caller: &Caller) -> Error {
    if let Some((holder, _)) = caller.env.iter().find(|(_, value)| *value == name) {
        let holder = holder.display();
        return Error::invalid(format!("a credential is named by the value of {holder}"))
            .with_help(format!("write {holder} with no `$`"));
    }
    let Some(name) = shown(name) else {
        return Error::invalid("a credential names no preset, and no variable that is set")
            .with_help("give the variable's name, not its value");
    };
    let presets = preset::all();
    let variables = caller.env.keys().filter_map(|name| name.to_str());
    let known = presets.keys().map(String::as_str).chain(variables).filter(|known| *known != name);
    let help = match text::closest(name, known) {
        _ if caller.env.contains_key(std::ffi::OsStr::new(name)) => "its value is empty".into(),
        Some(meant) => format!("export it first; or did you mean `{meant}`?"),
        None => "export it first, or use a preset from `fumehood policy list`".into(),
    };
    Error::invalid(format!("the credential `{name}` is not set")).with_help(help)
}

#[cfg(test)]
mod tests {
    use std::io::Write;
    use std::os::fd::AsRawFd;
    use std::os::unix::net::UnixStream;

    use super::*;

    fn read_twice(descriptor: &impl AsRawFd) -> [Vec<u8>; 2] {
        let source = Source::Descriptor(descriptor.as_raw_fd().try_into().unwrap());
        [(); 2].map(|()| source.read(&Caller::default()).unwrap().to_vec())
    }

    #[test]
    fn a_pipe_gives_its_value_each_time() {
        for value in ["first-value", "second-value"] {
            let (reader, mut writer) = io::pipe().unwrap();
            writeln!(writer, "{value}").unwrap();
            drop(writer);
            assert_eq!(read_twice(&reader), [value.as_bytes(); 2]);
        }
    }

    #[test]
    fn a_socket_can_carry_a_value() {
        let (reader, mut writer) = UnixStream::pair().unwrap();
        writer.write_all(b"from-a-socket").unwrap();
        drop(writer);
        assert_eq!(read_twice(&reader), [b"from-a-socket"; 2]);
    }
}
