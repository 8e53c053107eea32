//! Reading files that the project may have planted: only regular ones, and only so much.

use std::fs::{self, File};
use std::io::Read;
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;

use rustix::fs::{Access, access};

const TEXT_LIMIT: u64 = 256 * 1024;

/// The first bytes of a regular file. Opening anything else could block, or start a device.
pub fn read_start(path: &Path, limit: u64) -> Option<Vec<u8>> {
    let size = fs::metadata(path).ok().filter(fs::Metadata::is_file)?.len().min(limit);
    let file =
        File::options().read(true).custom_flags(libc::O_NONBLOCK | libc::O_NOCTTY).open(path);
    let mut bytes = Vec::with_capacity(size as usize);
    file.ok()?.take(size).read_to_end(&mut bytes).ok()?;
    Some(bytes)
}

pub fn read_text(path: &Path) -> Option<String> {
    let bytes = read_start(path, TEXT_LIMIT)?;
    Some(
        String::from_utf8_lossy(crate::text::without_bom(&bytes, "").unwrap_or(&bytes))
            .into_owned(),
    )
}

pub fn is_program(path: &Path) -> bool {
    access(path, Access::EXEC_OK).is_ok() && path.is_file()
}

/// The name of the highest release in `folder` whose numbers start with those of `prefix`.
pub fn newest_version(folder: &Path, prefix: &str) -> Option<String> {
    let names =
        fs::read_dir(folder).ok()?.filter_map(|entry| entry.ok()?.file_name().into_string().ok());
    let numbered = names.filter_map(|name| {
        let rest =
            if prefix.is_empty() { &name } else { name.strip_prefix(prefix)?.strip_prefix('.')? };
        let numbers: Option<Vec<u64>> = rest.split('.').map(|number| number.parse().ok()).collect();
        Some((numbers?, name))
    });
    numbered.max().map(|(_, name)| name)
}
