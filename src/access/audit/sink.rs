//! Where the lines go: a file that may be rotated at any time, or standard output.

use std::fs::{self, File, Metadata};
use std::io::{self, Write};
use std::os::fd::AsFd;
use std::os::unix::fs::{FileExt, FileTypeExt, MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

use memchr::memrchr;

/// The most for one call, so that a slow reader of a pipe shows progress.
const PIECE: usize = 64 * 1024;

pub struct Sink {
    /// None for standard output.
    path: Option<PathBuf>,
    file: Option<File>,
    /// How much of the next line the file has already.
    begun: usize,
    /// Whether the file ends in a line that an earlier process did not finish.
    lacks_newline: bool,
}

impl Sink {
    pub fn open(path: &Path) -> io::Result<Self> {
        let mut sink = Self { path: None, file: None, begun: 0, lacks_newline: false };
        if path == Path::new("-") {
            sink.file = Some(io::stdout().as_fd().try_clone_to_owned()?.into());
            return Ok(sink);
        }
        sink.path = Some(path.into());
        // Opening a named pipe waits for its reader, which must not hold up the start.
        if !fs::metadata(path).is_ok_and(|found| found.file_type().is_fifo()) {
            sink.follow_path()?;
        }
        Ok(sink)
    }

    /// Writes some of `lines`, and returns how many bytes of whole lines are done. The next call must get all the rest.
    pub fn write(&mut self, lines: &[u8]) -> io::Result<usize> {
        self.follow_path()?;
        let mut file = self.file.as_ref().ok_or(io::ErrorKind::NotFound)?;
        if self.lacks_newline {
            file.write_all(b"\n")?;
            self.lacks_newline = false;
        }
        // A piece ends with a line, so that a rotation splits none.
        let rest = &lines[self.begun..];
        let piece = memrchr(b'\n', &rest[..rest.len().min(PIECE)]).map_or(rest, |end| &rest[..=end]);
        let end = self.begun + file.write(piece)?;
        let done = memrchr(b'\n', &lines[..end]).map_or(0, |end| end + 1);
        self.begun = end - done;
        // A full disk leaves half a line. A pipe can't take that back, and gets the other half later.
        if self.begun > 0 && self.path.is_some() && shorten(file, self.begun).is_ok() {
            self.begun = 0;
            if done == 0 {
                return Err(io::ErrorKind::StorageFull.into());
            }
        }
        Ok(done)
    }

    /// Opens the file anew if the path no longer leads to the open one.
    fn follow_path(&mut self) -> io::Result<()> {
        let Some(path) = &self.path else { return Ok(()) };
        let identity = |found: io::Result<Metadata>| found.ok().map(|found| (found.dev(), found.ino()));
        let open = self.file.as_ref().and_then(|file| identity(file.metadata()));
        if open.is_some() && open == identity(fs::metadata(path)) {
            return Ok(());
        }
        // Closed first, so that a deleted file frees its space.
        (self.file, self.begun) = (None, 0);
        let file = File::options().append(true).create(true).mode(0o600).open(path)?;
        self.lacks_newline = last_byte(path, file.metadata()?.len()).is_some_and(|last| last != b'\n');
        self.file = Some(file);
        Ok(())
    }
}

fn shorten(file: &File, by: usize) -> io::Result<()> {
    file.set_len(file.metadata()?.len().saturating_sub(by as u64))
}

fn last_byte(path: &Path, len: u64) -> Option<u8> {
    let (position, mut last) = (len.checked_sub(1)?, [0]);
    File::open(path).ok()?.read_exact_at(&mut last, position).ok()?;
    Some(last[0])
}
