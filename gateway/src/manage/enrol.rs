//! Enrolling devices.
//!
//! A credential is made durable under a hidden name, then registered, then given its real name.
//! So wherever an interruption falls, every registered device has its credential, and every file
//! with a real name holds a registered one.

use std::path::{Path, PathBuf};

use serde::Serialize;

use super::provision::{Planned, read_credential};
use super::steps::{count_in_steps, in_steps, run_again};
use super::{Credential, Gateway, NewDevice, PublicKeys};
use crate::sys::files;
use crate::{Error, Result};

/// What a batch did.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
#[cfg_attr(feature = "http", derive(utoipa::ToSchema))]
#[non_exhaustive]
pub struct Enrolled {
    /// Devices that got a credential.
    pub added: usize,
    /// Devices that an earlier run of the same batch had dealt with.
    pub already_enrolled: usize,
}

/// How far an earlier run came with one device.
enum Progress {
    None,
    Registered,
    Complete,
    /// The credential file is there, and its device has this other name.
    Renamed(String),
}

impl Gateway {
    /// Registers all of `devices` or none, and returns their credentials.
    ///
    /// That takes one transaction, for which a running server waits. So pass it a few thousand at
    /// most, or use [`import_devices`](Self::import_devices).
    pub fn enrol(&mut self, devices: &[NewDevice]) -> Result<Vec<Credential>> {
        let _lock = self.lock_for_change()?;
        let keys = self.public_keys()?;
        let (mut credentials, mut enrolments) = (Vec::new(), Vec::new());
        for (index, planned) in keys.plan_batch(devices)?.into_iter().enumerate() {
            if let Some(taken) = self.store.registration(planned.name)? {
                return Err(Error::at(index)(Error::DeviceExists { name: taken.name }));
            }
            let credential = keys.credential(planned, &self.random_secret()?);
            enrolments.push(planned.enrolment(&credential)?);
            credentials.push(credential);
        }
        self.store.enrol(&enrolments, false, self.now())?;
        Ok(credentials)
    }

    /// Registers a device, and writes its credential to `out`, which must not exist.
    pub fn add_device(&mut self, device: &NewDevice, out: &Path) -> Result<()> {
        let _lock = self.lock_for_change()?;
        let keys = self.public_keys()?;
        let planned = keys.plan_new(device)?;
        match self.progress(planned, out)? {
            Progress::None => self.issue_files(&keys, &[(planned, out.into())], false, |_| ()),
            Progress::Registered => files::publish(&[out]),
            Progress::Complete => Err(Error::DeviceExists { name: device.name.clone() }),
            Progress::Renamed(_) => files::must_be_absent(out),
        }
    }

    /// Registers `devices`, or none if one is refused, and writes `folder/NAME.cred` for each. An
    /// interruption may leave some of over 256 registered. Running it again, after that or with a
    /// longer list, does only what is left to do, and gives the earlier devices their tags.
    ///
    /// `progress` is told how many devices are done, and of how many.
    pub fn import_devices(
        &mut self,
        devices: &[NewDevice],
        folder: &Path,
        mut progress: impl FnMut(usize, usize),
    ) -> Result<Enrolled> {
        let _lock = self.lock_for_change()?;
        let keys = self.public_keys()?;
        let (mut new, mut unpublished, mut earlier) = (Vec::new(), Vec::new(), Vec::new());
        for (index, planned) in keys.plan_batch(devices)?.into_iter().enumerate() {
            let path = planned.file_in(folder);
            match self.progress(planned, &path).map_err(Error::at(index))? {
                Progress::None => {
                    new.push((planned, path));
                    continue;
                }
                Progress::Registered => unpublished.push(path),
                Progress::Complete => (),
                Progress::Renamed(name) => {
                    tracing::warn!("{:?} is enrolled as {name:?}, and is left alone", planned.name);
                    continue;
                }
            }
            earlier.extend((!planned.tags.is_empty()).then_some((planned.name, planned.tags)));
        }
        let already_enrolled = devices.len() - new.len();
        files::create_folder(folder)?;
        files::publish(&unpublished.iter().map(PathBuf::as_path).collect::<Vec<_>>())?;
        self.issue_files(&keys, &new, false, |done| {
            progress(already_enrolled + done, devices.len())
        })?;
        count_in_steps(&earlier, |some| self.store.retag(some, &[], self.now()))?;
        Ok(Enrolled { added: new.len(), already_enrolled })
    }

    /// Gives a device a new credential for a new board, and locks the old one out. Its name,
    /// class, readings and history stay, and a revocation ends.
    pub fn reissue(&mut self, name: &str) -> Result<Credential> {
        let _lock = self.lock_for_change()?;
        let keys = self.public_keys()?;
        let planned = self.plan_replacement(&keys, name)?;
        let credential = keys.credential(planned, &self.random_secret()?);
        self.store.enrol(&[planned.enrolment(&credential)?], true, self.now())?;
        Ok(credential)
    }

    /// [`reissue`](Self::reissue), writing the credential to `out`, which must not exist.
    pub fn replace_device(&mut self, name: &str, out: &Path) -> Result<()> {
        let _lock = self.lock_for_change()?;
        let keys = self.public_keys()?;
        let planned = self.plan_replacement(&keys, name)?;
        files::must_be_absent(out)?;
        self.issue_files(&keys, &[(planned, out.into())], true, |_| ())
    }

    fn plan_replacement<'a>(&self, keys: &'a PublicKeys, name: &'a str) -> Result<Planned<'a>> {
        let found = self.store.registration(name)?;
        let found = found.ok_or_else(|| Error::UnknownDevice { name: name.to_owned() })?;
        keys.plan(name, Some(&found.class))
    }

    /// Refuses a name or a path that is taken by anything but an earlier run.
    fn progress(&self, planned: Planned<'_>, path: &Path) -> Result<Progress> {
        let Some(found) = self.store.registration(planned.name)? else {
            let holder = read_credential(path).map(|it| self.store.holder(it.device_id()));
            return match holder.transpose()?.flatten() {
                Some(name) => Ok(Progress::Renamed(name)),
                None => files::must_be_absent(path).map(|()| Progress::None),
            };
        };
        let holds = |path: &Path| read_credential(path).is_some_and(|c| c.device_id() == found.id);
        if found.revoked {
            return Err(Error::Revoked { name: found.name });
        }
        let progress = if holds(path) {
            Progress::Complete
        } else if holds(&files::partial(path)) {
            files::must_be_absent(path).map(|()| Progress::Registered)?
        } else {
            return Err(Error::DeviceExists { name: found.name });
        };
        if found.class != planned.class {
            return Err(Error::refused(format!(
                "{:?} is already enrolled, in the class {:?}; name that class, or move the device",
                found.name, found.class
            )));
        }
        Ok(progress)
    }

    fn issue_files(
        &mut self,
        keys: &PublicKeys,
        batch: &[(Planned<'_>, PathBuf)],
        may_replace: bool,
        mut progress: impl FnMut(usize),
    ) -> Result<()> {
        let paths: Vec<&Path> = batch.iter().map(|(_, path)| path.as_path()).collect();
        let mut enrolments = Vec::with_capacity(batch.len());
        let mut stage = || {
            for (planned, path) in batch {
                let credential = keys.credential(*planned, &self.random_secret()?);
                enrolments.push(planned.enrolment(&credential)?);
                files::stage(path, credential.as_bytes())?;
                progress(enrolments.len());
            }
            files::sync_staged(&paths)
        };
        stage().inspect_err(|_| paths.iter().for_each(|path| files::discard(path)))?;
        // A commit that reports failure may yet have reached the disk, so the files stay.
        in_steps(&enrolments, run_again, |some| self.store.enrol(some, may_replace, self.now()))?;
        files::publish(&paths)
    }
}
