//! The gateway's folder: which files it has, and who may change them when.

use std::fs::{File, OpenOptions};
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};

use crate::seeds::Seeds;
use crate::{Error, Result, files};

#[derive(Clone, Debug)]
pub(crate) struct Folder(pub(crate) PathBuf);

impl Folder {
    pub(crate) fn config(&self) -> PathBuf {
        self.0.join("fyber.toml")
    }

    pub(crate) fn keys(&self) -> PathBuf {
        self.0.join("gateway.keys")
    }

    pub(crate) fn store(&self) -> PathBuf {
        self.0.join("fyber.db")
    }

    /// Locked by the running server, which keeps its status there.
    pub(crate) fn server_lock(&self) -> PathBuf {
        self.0.join("server.lock")
    }

    /// Whether there is anything here that a new gateway would destroy.
    pub(crate) fn is_occupied(&self) -> bool {
        files::exists(&self.keys()) || files::exists(&self.store())
    }

    pub(crate) fn check_complete(&self) -> Result<()> {
        let paths = [self.keys(), self.store(), self.config()];
        for path in paths {
            if !path.try_exists().map_err(Error::io("open", &path))? {
                return Err(match self.is_occupied() {
                    true => Error::MissingFile { path },
                    false => Error::NotInitialised { dir: self.0.clone() },
                });
            }
        }
        Ok(())
    }

    /// Waits for other enrolments and key changes, and holds them off until the file is dropped.
    pub(crate) fn lock_for_change(&self) -> Result<File> {
        let path = self.0.join("change.lock");
        let file = open_lock(&path)?;
        file.lock().map_err(Error::io("lock", &path))?;
        Ok(file)
    }

    pub(crate) fn read_seeds(&self) -> Result<Seeds> {
        Seeds::read(&self.keys())
    }

    pub(crate) fn write_seeds(&self, seeds: &Seeds) -> Result<()> {
        write(&self.keys(), &seeds.encode())
    }

    /// Writes the files of a new gateway. `fill_store` gets the path of an empty private file.
    /// The keys and the store take their names last, so an interruption leaves no half gateway.
    pub(crate) fn populate(
        &self,
        config: &[u8],
        seeds: &Seeds,
        fill_store: impl FnOnce(&Path) -> Result<()>,
    ) -> Result<()> {
        let (keys, store) = (self.keys(), self.store());
        let staged = || {
            stage(&store, &[])?;
            fill_store(&files::partial(&store))?;
            stage(&keys, &seeds.encode())?;
            files::sync_staged(&[&store, &keys])?;
            if files::exists(&self.config()) { Ok(()) } else { write(&self.config(), config) }
        };
        staged().inspect_err(|_| [&keys, &store].into_iter().for_each(|p| files::discard(p)))?;
        files::publish(&[&store, &keys])
    }
}

fn stage(path: &Path, bytes: &[u8]) -> Result<()> {
    files::give_to_folder_owner(&files::stage(path, bytes)?, path);
    Ok(())
}

pub(crate) fn write(path: &Path, bytes: &[u8]) -> Result<()> {
    stage(path, bytes)?;
    files::sync_staged(&[path])?;
    files::publish(&[path])
}

pub(crate) fn open_lock(path: &Path) -> Result<File> {
    let mut options = OpenOptions::new();
    options.read(true).write(true).mode(0o600);
    match options.clone().create_new(true).open(path) {
        Ok(file) => {
            files::give_to_folder_owner(&file, path);
            Ok(file)
        }
        Err(_) if files::exists(path) => {
            // Root may be running this in a folder that the service's user can write.
            options.custom_flags(rustix::fs::OFlags::NOFOLLOW.bits().cast_signed());
            options.open(path).map_err(Error::io("open", path))
        }
        Err(cause) => Err(Error::io("create", path)(cause)),
    }
}
