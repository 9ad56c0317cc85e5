//! Firmware images. One is written, read and deleted a few chunks at a time, since the nodes wait
//! for each transaction.

use bytesize::ByteSize;
use fyber_proto::update::{ContentId, Manifest, ManifestId};

use super::events::Entry;
use super::sql::{Db, Fault, Row, SqlResult};
use super::{Store, damaged, rollouts};
use crate::core::job::{Image, ReadImage};
use crate::{Error, EventKind, ImageInfo, Package, Result, Timestamp};

pub(super) const CHUNK: usize = 16 << 10;
/// How much of an image one transaction takes.
pub(crate) const IMAGE_STEP: usize = 32 * CHUNK;
const MAX_IMAGES: u64 = 1000;

/// The image that a rollout has for one board.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Target {
    pub(super) id: ManifestId,
    pub(super) sequence: u64,
}

impl Store {
    /// Begins to add an image, if it fits the `budget`. One that the store has already takes the
    /// signature, which may be by another key.
    pub(crate) fn begin_image(
        &mut self,
        encoded: &[u8],
        signature: &[u8],
        budget: u64,
    ) -> Result<()> {
        let Manifest { board, version, sequence, size, hash, .. } = parse(encoded)?;
        let (id, key) = (ManifestId::of(encoded).0, sequence.to_be_bytes());
        let (content, signature_hash) = (ContentId::of(&hash).0, Package::hash_of(signature));
        self.operate(|db| {
            let row = (id, board, version, key, size, content, encoded, signature, signature_hash);
            let mend = "UPDATE images SET board = ?2, version = ?3, sequence = ?4, size = ?5,
                            content_id = ?6, manifest = ?7, signature = ?8, signature_hash = ?9
                        WHERE id = ?1";
            if db.change(mend, row)? > 0 {
                return Ok(());
            }
            let sql = "SELECT version FROM images WHERE board = ? AND sequence = ?";
            if let Some(other) = db.first(sql, (board, key), |row| row.get::<String>(0))? {
                return Err(Error::refused(format!(
                    "another image for {board:?}, of version {other:?}, has the sequence \
                     {sequence}; sign this one with a higher sequence"
                )));
            }
            let (count, used) = totals(db)?;
            if count >= MAX_IMAGES {
                let cause = format!("the store holds {MAX_IMAGES} images, which is the limit");
                return Err(Error::refused(format!("{cause}; remove some")));
            }
            if used.saturating_add(size.into()) > budget {
                let [size, used, budget] =
                    [size.into(), used, budget].map(|n| ByteSize(n).display().si());
                return Err(Error::refused(format!(
                    "an image of {size} does not fit, since images take {used} of their {budget}; \
                     remove some, or raise `updates.max_size` in fyber.toml"
                )));
            }
            db.run(
                "INSERT INTO images (id, board, version, sequence, size, content_id, manifest,
                     signature, signature_hash)
                 VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?)",
                row,
            )?;
            Ok(())
        })
    }

    /// Writes the `step`th [`IMAGE_STEP`] bytes of an image that has been begun.
    pub(crate) fn write_image(&mut self, id: ManifestId, step: usize, bytes: &[u8]) -> Result<()> {
        self.operate(|db| {
            let sql = "INSERT INTO image_chunks (image, number, bytes)
                       SELECT id, ?2, ?3 FROM images WHERE id = ?1
                       ON CONFLICT (image, number) DO UPDATE SET bytes = excluded.bytes";
            let mut chunks = bytes.chunks(CHUNK).zip(step * (IMAGE_STEP / CHUNK)..);
            Ok(chunks.try_for_each(|(chunk, number)| db.run(sql, (id.0, number, chunk)))?)
        })
    }

    /// Makes an image count, if it has all its chunks.
    pub(crate) fn finish_image(&mut self, id: ManifestId, now: Timestamp) -> Result<ImageInfo> {
        self.operate(|db| {
            let sql = format!(
                "UPDATE images SET added = coalesce(added, ?2) WHERE id = ?1 AND
                     (size + {CHUNK} - 1) / {CHUNK} = (SELECT count(*) FROM image_chunks WHERE image = ?1)"
            );
            db.run(&sql, (id.0, now))?;
            let found = db.first(&format!("{SELECT} AND id = ?"), [id.0], describe)?;
            let removed = || Error::refused("another command has removed the image; add it again");
            found.ok_or_else(removed).inspect(|it| entry(EventKind::ImageAdded, it).done(db, now))
        })
    }

    pub(crate) fn images(&self) -> Result<Vec<ImageInfo>> {
        let sql = format!("{SELECT} ORDER BY board, sequence");
        let read = |row: &dyn Row| Ok(damaged::skip(describe(row), || "an image".into()));
        Ok(self.read(|db| Ok(db.all(&sql, (), read)?))?.into_iter().flatten().collect())
    }

    /// Makes an image no longer count, and leaves its chunks to [`purge_images`](Self::purge_images).
    pub(crate) fn withdraw_image(
        &mut self,
        board: &str,
        sequence: u64,
        now: Timestamp,
    ) -> Result<ImageInfo> {
        let key = (board, sequence.to_be_bytes());
        self.operate(|db| {
            let sql = format!("{SELECT} AND board = ? AND sequence = ?");
            let image = db.first(&sql, key, describe)?;
            let image =
                image.ok_or_else(|| Error::UnknownImage { board: board.into(), sequence })?;
            let version = &image.version;
            if target(db, version, board)?.is_some_and(|target| target.sequence == sequence)
                && rollouts::has_work(db, version)?
            {
                return Err(Error::refused(format!(
                    "devices are still waiting for {version:?}; cancel its rollout first"
                )));
            }
            let sql =
                "UPDATE images SET added = NULL, deployed = false WHERE board = ? AND sequence = ?";
            db.run(sql, key)?;
            entry(EventKind::ImageRemoved, &image).done(db, now);
            Ok(image)
        })
    }

    /// Deletes a little of an image that does not count. Returns false if there is none.
    pub(crate) fn purge_images(&mut self) -> Result<bool> {
        self.operate(|db| {
            let sql = "SELECT id FROM images WHERE added IS NULL LIMIT 1";
            let Some(id) = db.first(sql, (), |row| row.get::<Vec<u8>>(0))? else {
                return Ok(false);
            };
            let sql = "DELETE FROM image_chunks WHERE image = ?1
                       AND number > (SELECT max(number) FROM image_chunks WHERE image = ?1) - ?2";
            if db.change(sql, (&id, IMAGE_STEP / CHUNK))? == 0 {
                db.run("DELETE FROM images WHERE id = ?", [&id])?;
            }
            Ok(true)
        })
    }
}

const SELECT: &str =
    "SELECT version, board, sequence, size, added, deployed FROM images WHERE added IS NOT NULL";

fn describe(row: &dyn Row) -> SqlResult<ImageInfo> {
    let (version, board, sequence, size, added, deployed) = row.unpack()?;
    Ok(ImageInfo { version, board, sequence: u64::from_be_bytes(sequence), size, added, deployed })
}

/// How many images there are, whole or not, and their bytes.
fn totals(db: &Db) -> SqlResult<(u64, u64)> {
    let sql = "SELECT count(*), CAST(coalesce(sum(size), 0) AS BIGINT) FROM images";
    Ok(db.first(sql, (), |row| row.unpack())?.unwrap_or_default())
}

/// The most that images take of SQLite's file. A chunk takes four pages and an eighth, and the rest
/// of an image less than two chunks.
pub(super) fn footprint(db: &Db) -> SqlResult<u64> {
    totals(db).map(|(count, bytes)| bytes + bytes / 28 + count * 2 * CHUNK as u64)
}

fn parse(manifest: &[u8]) -> SqlResult<Manifest<'_>> {
    Manifest::parse(manifest).map_err(|cause| Fault::Row.because(cause))
}

pub(super) fn identify(manifest: &[u8]) -> SqlResult<Image> {
    let Manifest { size, hash, .. } = parse(manifest)?;
    Ok(Image { id: ManifestId::of(manifest), size, hash })
}

/// The highest sequence for `board` that has been deployed as `version`.
pub(super) fn target(db: &Db, version: &str, board: &str) -> SqlResult<Option<Target>> {
    let sql = "SELECT id, sequence FROM images WHERE board = ? AND version = ? AND deployed
               ORDER BY sequence DESC LIMIT 1";
    db.first(sql, (board, version), |row| {
        let (id, sequence) = row.unpack()?;
        Ok(Target { id: ManifestId(id), sequence: u64::from_be_bytes(sequence) })
    })
}

/// An image's manifest and signature, unless either is damaged.
pub(super) fn signed(db: &Db, id: ManifestId) -> SqlResult<Option<(Vec<u8>, Vec<u8>)>> {
    let sql = "SELECT manifest, signature, signature_hash FROM images WHERE id = ?";
    let read = |row: &dyn Row| {
        let (manifest, signature, hash): (Vec<u8>, Vec<u8>, [u8; 32]) = row.unpack()?;
        let is_sound = ManifestId::of(&manifest) == id && Package::hash_of(&signature) == hash;
        let damage = || Fault::Row.because("its manifest or its signature is damaged");
        is_sound.then_some((manifest, signature)).ok_or_else(damage)
    };
    Ok(db.first(sql, [id.0], |row| Ok(damaged::skip(read(row), || "an image".into())))?.flatten())
}

/// Some image with this content.
pub(super) fn with_content(db: &Db, content: ContentId) -> SqlResult<Option<Image>> {
    let sql = "SELECT manifest FROM images WHERE content_id = ? AND added IS NOT NULL
               ORDER BY id LIMIT 1";
    let manifest = db.first(sql, [content.0], |row| row.get::<Vec<u8>>(0))?;
    Ok(manifest.and_then(|manifest| identify(&manifest).ok()))
}

pub(super) fn read(db: &Db, &ReadImage { id, offset }: &ReadImage) -> SqlResult<Vec<u8>> {
    let sql = "SELECT bytes FROM image_chunks WHERE image = ? AND number >= ? AND number < ?
               ORDER BY number";
    let range = (id.0, offset.div_ceil(CHUNK), (offset + IMAGE_STEP).div_ceil(CHUNK));
    Ok(db.all(sql, range, |row| row.get::<Vec<u8>>(0))?.concat())
}

/// The ids of the images that count.
pub(super) fn whole(db: &Db) -> SqlResult<Vec<Vec<u8>>> {
    db.all("SELECT id FROM images WHERE added IS NOT NULL ORDER BY id", (), |row| row.get(0))
}

/// Names the image with this id if its bytes, its signature or its row do not fit its manifest.
pub(super) fn damage(db: &Db, id: &[u8]) -> SqlResult<Option<String>> {
    let sql =
        "SELECT version, board, sequence, size, content_id, manifest, signature, signature_hash
               FROM images WHERE id = ? AND added IS NOT NULL";
    let Some(found) = db.first(sql, [id], |row| Ok((row.unpack(), row.get(7))))? else {
        return Ok(None);
    };
    type Columns = (String, String, [u8; 8], u32, [u8; 8], Vec<u8>, Vec<u8>);
    let (Ok::<Columns, _>(columns), Ok::<[u8; 32], _>(signature_hash)) = found else {
        return Ok(Some("an image whose row cannot be read".into()));
    };
    let (version, board, sequence, size, content, manifest, signature) = columns;
    let sql = "SELECT bytes FROM image_chunks WHERE image = ? ORDER BY number";
    let bytes = db.all(sql, [id], |row| row.get::<Vec<u8>>(0))?.concat();
    let is_sound = Package::from_parts(&manifest, &signature, &bytes).is_ok_and(|package| {
        (package.version(), package.board()) == (&version, &board)
            && (package.sequence().to_be_bytes(), package.manifest().size) == (sequence, size)
            && ContentId::of(&package.hash()).0 == content
            && ManifestId::of(&manifest).0 == id
            && Package::hash_of(&signature) == signature_hash
    });
    Ok((!is_sound).then(|| format!("the image of {version:?} for {board:?}")))
}

fn entry(kind: EventKind, ImageInfo { version, board, sequence, .. }: &ImageInfo) -> Entry {
    // As text, since it may take all of 64 bits.
    let data =
        serde_json::json!({ "version": version, "board": board, "sequence": sequence.to_string() });
    Entry::new(kind, format!("{version} for {board}, with the sequence {sequence}")).with(data)
}
