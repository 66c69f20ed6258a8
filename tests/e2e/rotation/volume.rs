//! A folder of credentials that changes the way real ones do.

use std::fs;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};

use lab::{scratch_dir, unique};

#[derive(Clone, Copy, Debug)]
pub enum Swap {
    /// Each file is written aside and renamed into place.
    Rename,
    /// The kubelet's way with a Secret: each name is a link through `..data`, which moves to a new folder.
    Symlink,
}

pub struct Volume {
    dir: PathBuf,
    swap: Swap,
}

impl Volume {
    pub fn new(swap: Swap) -> Self {
        Self { dir: scratch_dir("volume"), swap }
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.dir.join(name)
    }

    /// Gives each name the content of a file.
    pub fn put(&self, files: &[(&str, &Path)]) {
        match self.swap {
            Swap::Rename => files.iter().for_each(|(name, source)| {
                fs::copy(source, self.path("next")).unwrap();
                fs::rename(self.path("next"), self.path(name)).unwrap();
            }),
            Swap::Symlink => self.swap_data(files),
        }
    }

    fn swap_data(&self, files: &[(&str, &Path)]) {
        let (data, version) = (self.path("..data"), unique("..version"));
        let (old, new) = (fs::canonicalize(&data).ok(), self.path(&version));
        fs::create_dir(&new).unwrap();
        for kept in old.iter().flat_map(|old| fs::read_dir(old).unwrap()).map(Result::unwrap) {
            fs::copy(kept.path(), new.join(kept.file_name())).unwrap();
        }
        for (name, source) in files {
            fs::copy(source, new.join(name)).unwrap();
            if !self.path(name).is_symlink() {
                symlink(Path::new("..data").join(name), self.path(name)).unwrap();
            }
        }
        symlink(version, self.path("..data_tmp")).unwrap();
        fs::rename(self.path("..data_tmp"), data).unwrap();
        old.iter().for_each(|old| fs::remove_dir_all(old).unwrap());
    }
}
