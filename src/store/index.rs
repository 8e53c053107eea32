//! Storing text, files, folders and session events.

use std::collections::HashSet;
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use rusqlite::{OptionalExtension, params};
use serde::Serialize;
use sha2::{Digest, Sha256};

use super::chunk::Format;
use super::entry::{self, Content, Kind, NewEntry, Part, Time, Writer};
use super::fault::Attempt;
use super::files::{self, FileState, TextFile};
use super::walk::{self, HiddenInodes, Listing, Selection, Skipped};
use super::{Store, check_session_name, instructions, secrets};
use crate::outcome::new_id;
use crate::redact::Redactor;
use crate::{Error, Result, text};

pub(crate) const LARGEST_DOCUMENT: u64 = 64 << 20;
const LONGEST_SOURCE: usize = 1024;
/// A folder is stored in transactions of about this much text, between which others may write.
const BATCH_BYTES: usize = 4 << 20;

/// What indexed content is filed under.
#[derive(Debug, Clone, Copy, Default)]
pub(crate) struct Label<'a> {
    /// Without one, the content is project memory.
    pub session: Option<&'a str>,
    /// Text replaces earlier text of this source in the same session. A file's default is its path.
    pub source: Option<&'a str>,
    /// By default it is detected.
    pub format: Option<Format>,
}

#[derive(Debug, Clone, Default, Serialize)]
pub(crate) struct IndexReport {
    pub indexed: Vec<Indexed>,
    pub skipped: Vec<Skipped>,
    /// How many files of the folder were dropped from the store, being deleted or hidden now.
    pub removed: usize,
    /// The folder has more files than the limit.
    pub truncated: bool,
}

impl IndexReport {
    pub fn extend(&mut self, other: Self) {
        self.indexed.extend(other.indexed);
        self.skipped.extend(other.skipped);
        self.removed += other.removed;
        self.truncated |= other.truncated;
    }
}

#[derive(Debug, Clone, Serialize)]
pub(crate) struct Indexed {
    /// The entry, as `show` takes it.
    pub id: String,
    pub kind: Kind,
    pub session: Option<String>,
    pub source: String,
    pub passages: usize,
    pub bytes: usize,
    pub change: Change,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum Change {
    Added,
    Replaced,
    Unchanged,
}

impl Store {
    pub fn index_text(
        &mut self,
        bytes: &[u8],
        label: &Label,
        redactor: &Redactor,
    ) -> Result<IndexReport> {
        label.check()?;
        let mut document = Document::new(checked_text(bytes)?, None, "text", label, redactor);
        document.replaces = label.source.is_some();
        self.store_one(&document).inspect(|_| self.remember_instructions(redactor))
    }

    /// Adds an event, whose source is `event:NAME`. Events replace nothing and are never evicted.
    pub fn add_event(
        &mut self,
        session: &str,
        name: &str,
        text: &[u8],
        redactor: &Redactor,
    ) -> Result<IndexReport> {
        let source = format!("event:{name}");
        let label = Label { session: Some(session), source: Some(&source), ..Label::default() };
        label.check()?;
        let document = Document::new(checked_text(text)?, None, &source, &label, redactor);
        self.store_one(&Document { kind: Kind::Event, replaces: false, ..document })
            .inspect(|_| self.remember_instructions(redactor))
    }

    /// Indexes a file, or the text files in a folder. A relative path starts at the project.
    pub fn index_path(
        &mut self,
        path: &Path,
        label: &Label,
        selection: &Selection,
        redactor: &Redactor,
    ) -> Result<IndexReport> {
        label.check()?;
        let real = self.files.resolve(path)?;
        let report = if real.is_dir() {
            let listing = walk::list(&self.files, &real, selection)?;
            self.index_folder(&real, listing, label, redactor)
        } else if selection.permits.is_none_or(|permits| permits(&real)) {
            self.store_one(&self.read_document(&real, label, &HiddenInodes::default(), redactor)?)
        } else {
            Err(files::denied(format!("a permission rule refuses {}", real.display())))
        };
        report.inspect(|_| self.remember_instructions(redactor))
    }

    fn index_folder(
        &mut self,
        root: &Path,
        listing: Listing,
        label: &Label,
        redactor: &Redactor,
    ) -> Result<IndexReport> {
        let Listing { files, skipped, is_cut_short: truncated } = listing;
        let mut report = IndexReport { skipped, truncated, ..IndexReport::default() };
        let (mut batch, mut bytes, hidden) = (Vec::new(), 0, HiddenInodes::default());
        for (at, path) in files.iter().enumerate() {
            match self.read_document(path, label, &hidden, redactor) {
                Ok(document) => {
                    bytes += document.content.bytes.len();
                    batch.push(document);
                }
                Err(error) => {
                    report
                        .skipped
                        .push(Skipped { path: self.files.label(path), reason: error.to_string() });
                }
            }
            if bytes >= BATCH_BYTES || at + 1 == files.len() {
                let stored = self.store_all(&std::mem::take(&mut batch));
                report.indexed.extend(stored.map_err(|error| match report.indexed.len() {
                    0 => error,
                    done => error.at(format_args!("after {done} of {} files", files.len())),
                })?);
                bytes = 0;
            }
        }
        // A session keeps an entry, and so stays one that a purge can name.
        if report.indexed.iter().any(|indexed| indexed.session.as_deref() == label.session) {
            report.removed = self.drop_lost_files(root, label.session, &files)?;
        }
        Ok(report)
    }

    /// Deletes a session's copies of the files under `root` that are now deleted or hidden.
    fn drop_lost_files(
        &mut self,
        root: &Path,
        session: Option<&str>,
        listed: &[PathBuf],
    ) -> Result<usize> {
        let listed: HashSet<_> = listed.iter().map(PathBuf::as_path).collect();
        let lost = self.read(|db, files| {
            let sql =
                "SELECT name, path, stamp FROM entries WHERE session IS ? AND stamp IS NOT NULL";
            let mut lost = Vec::new();
            for row in db.prepare(sql)?.query_map([session], |row| row.try_into())? {
                let (name, path, stamp): (String, Vec<u8>, String) = row?;
                let path = Path::new(OsStr::from_bytes(&path));
                let is_lost = || {
                    files.is_withheld(path, None)
                        || FileState::of(path, &stamp) == FileState::Deleted
                };
                if path.starts_with(root) && !listed.contains(path) && is_lost() {
                    lost.push(name);
                }
            }
            Ok(lost)
        })?;
        let dropped = self.write(|writer| {
            lost.iter().try_for_each(|name| entry::delete(writer.db, "e.name = ?", &[name]))
        });
        self.explained(dropped).map(|()| lost.len())
    }

    pub(super) fn read_document(
        &self,
        real: &Path,
        label: &Label,
        hidden: &HiddenInodes,
        redactor: &Redactor,
    ) -> Result<Document> {
        let name = self.files.label(real);
        let file = TextFile::read(real, &name)?;
        if file.shared.is_some_and(|inode| hidden.contains(&self.files, inode)) {
            return Err(files::denied(format!(
                "{name} is another name of a file that is hidden by the policy"
            )));
        }
        let mut label = *label;
        if instructions::is_instruction_file(&self.files.project, real) {
            label = Label { format: label.format, ..Label::default() };
        }
        let mut document = Document::new(&file.bytes, Some(real), &name, &label, redactor);
        let path = secrets::clean(real.as_os_str().as_bytes(), redactor);
        // A path that had to be redacted no longer leads to the file.
        document.stamp = (path == real.as_os_str().as_bytes()).then_some(file.stamp);
        document.path = Some(path);
        Ok(document)
    }

    pub(super) fn store_one(&mut self, document: &Document) -> Result<IndexReport> {
        let indexed = self.store_all(std::slice::from_ref(document))?;
        Ok(IndexReport { indexed, ..IndexReport::default() })
    }

    fn store_all(&mut self, documents: &[Document]) -> Result<Vec<Indexed>> {
        if documents.is_empty() {
            return Ok(Vec::new());
        }
        let stored =
            self.write(|writer| documents.iter().map(|document| document.store(writer)).collect());
        self.explained(stored)
    }
}

impl Label<'_> {
    fn check(&self) -> Result<()> {
        let is_bad = |source: &str| source.trim().is_empty() || source.len() > LONGEST_SOURCE;
        if self.source.is_some_and(is_bad) {
            return Err(Error::invalid(format!("a source needs 1 to {LONGEST_SOURCE} bytes")));
        }
        self.session.map_or(Ok(()), check_session_name)
    }
}

fn checked_text(bytes: &[u8]) -> Result<&[u8]> {
    if bytes.len() as u64 > LARGEST_DOCUMENT {
        return Err(Error::invalid(format!(
            "the text is over the limit of {}",
            text::size(LARGEST_DOCUMENT)
        )));
    }
    let bytes = text::without_bom(bytes, "the input")?;
    // Otherwise a command that failed earlier in a pipe would replace a source with nothing.
    if bytes.trim_ascii().is_empty() {
        return Err(Error::invalid("the input is empty, so there is nothing to index"));
    }
    Ok(bytes)
}

/// Redacted, cut into passages and ready to store.
pub(super) struct Document {
    kind: Kind,
    session: Option<String>,
    source: String,
    path: Option<Vec<u8>>,
    stamp: Option<String>,
    /// Whether it takes the place of one with the same session, source and path.
    replaces: bool,
    digest: [u8; 32],
    content: Content,
}

impl Document {
    fn new(
        bytes: &[u8],
        path: Option<&Path>,
        default_source: &str,
        label: &Label,
        redactor: &Redactor,
    ) -> Self {
        let clean = |text| secrets::clean_text(text, redactor);
        let bytes = secrets::clean(bytes, redactor);
        let format = label.format.unwrap_or_else(|| Format::detect(path, &bytes));
        Self {
            kind: if label.session.is_some() { Kind::Document } else { Kind::Memory },
            session: label.session.map(clean),
            source: clean(label.source.unwrap_or(default_source)),
            path: None,
            stamp: None,
            replaces: true,
            digest: Sha256::new()
                .chain_update(format.name())
                .chain_update(&bytes)
                .finalize()
                .into(),
            content: Content::new(Part::Text, bytes, format),
        }
    }

    fn store(&self, writer: &mut Writer) -> Attempt<Indexed> {
        let Self { kind, session, source, path, stamp, digest, content, .. } = self;
        let (id, row, change) = match self.predecessor(writer)? {
            Some((id, row, true)) => (id, row, Change::Unchanged),
            earlier => {
                if let Some((_, row, _)) = &earlier {
                    entry::delete(writer.db, "e.id = ?", &[row])?;
                }
                let name = new_id();
                let session = session.as_deref();
                let entry = NewEntry { name: &name, kind: *kind, session, source, run: None };
                let row = writer.add(&entry, std::slice::from_ref(content))?;
                (name, row, if earlier.is_some() { Change::Replaced } else { Change::Added })
            }
        };
        let sql = "UPDATE entries SET created = ?, digest = ?, path = ?, stamp = ? WHERE id = ?";
        writer.db.prepare_cached(sql)?.execute(params![Time::now(), digest, path, stamp, row])?;
        let (passages, bytes) = (content.chunks.len(), content.bytes.len());
        Ok(Indexed {
            id,
            kind: *kind,
            session: session.clone(),
            source: source.clone(),
            passages,
            bytes,
            change,
        })
    }

    /// The ID and row of the entry that this replaces, and whether their content is the same.
    fn predecessor(&self, writer: &Writer) -> Attempt<Option<(String, i64, bool)>> {
        if !self.replaces {
            return Ok(None);
        }
        let sql = "SELECT name, id, digest IS ? FROM entries
                   WHERE session IS ? AND source = ? AND path IS ? AND kind = ?";
        let values = params![self.digest, self.session, self.source, self.path, self.kind];
        Ok(writer.db.prepare_cached(sql)?.query_row(values, |row| row.try_into()).optional()?)
    }
}
