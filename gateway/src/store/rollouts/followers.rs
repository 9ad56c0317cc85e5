//! Rollouts that were deployed to tags, and so take in the devices that gain those later.

use fyber_proto::update::ImageHasher;

use super::steer;
use crate::core::job::DeviceRow;
use crate::store::sql::{Db, SqlResult};
use crate::store::tags::{self, Tags};
use crate::{Error, Result, Selector, Tag, Timestamp};

/// The rollouts' selections, from the rollout that was started last to the first.
pub(in crate::store) struct Followers(Vec<Follower>);

struct Follower {
    version: String,
    started: i64,
    tags: Vec<Tag>,
    class: String,
    percent: u8,
}

impl Followers {
    pub(in crate::store) fn load(db: &Db) -> SqlResult<Self> {
        let sql = "SELECT t.version, r.started, t.tags, t.class, t.percent
                   FROM rollout_tags t JOIN rollouts r ON r.version = t.version
                   ORDER BY r.started DESC, t.version, t.percent DESC";
        let all = db.all(sql, (), |row| {
            let (version, started, tags, class, percent): (_, _, String, _, _) = row.unpack()?;
            // With a tag left out it would select too many.
            let tags = tags.split('\n').map(|tag| tag.parse().ok()).collect::<Option<_>>();
            Ok(tags.map(|tags| Follower { version, started, tags, class, percent }))
        })?;
        Ok(Self(all.into_iter().flatten().collect()))
    }

    pub(in crate::store) fn mention_any(&self, tags: &[Tag]) -> bool {
        self.0.iter().any(|it| it.tags.iter().any(|tag| tags.contains(tag)))
    }

    pub(in crate::store) fn check_scope(
        &self,
        db: &Db,
        class: &str,
        change: (&Tags, &Tags),
    ) -> Result<()> {
        // SECURITY: Tagging a device into a rollout needs the scope for deploying.
        if !db.caller.may_deploy && self.0.iter().any(|it| it.comes_to_select(class, change)) {
            return Err(Error::forbidden(
                "these tags would put a device into a rollout, which needs the scope `deploy`",
            ));
        }
        Ok(())
    }

    /// Puts a device whose tags have changed into the newest rollout that has come to select it and
    /// draws it, unless it is in a newer one.
    pub(in crate::store) fn admit(
        &self,
        db: &Db,
        device: DeviceRow,
        class: &str,
        change: (&Tags, &Tags),
        now: Timestamp,
    ) -> SqlResult<()> {
        let takes = |it: &&Follower| it.comes_to_select(class, change) && it.draws(device);
        let Some(Follower { version, started, .. }) = self.0.iter().find(takes) else {
            return Ok(());
        };
        let sql = "SELECT EXISTS (SELECT 1 FROM updates u JOIN rollouts r ON r.version = u.version
                       WHERE u.device = ? AND r.started > ? AND r.state != 'cancelled')";
        if !db.value::<bool>(sql, (device, started))? {
            steer::join(db, version, &[device], now)?;
        }
        Ok(())
    }

    /// For the new board of a device that has left its rollout, as a revoked one does.
    pub(in crate::store) fn readmit(
        db: &Db,
        device: DeviceRow,
        class: &str,
        now: Timestamp,
    ) -> SqlResult<()> {
        if db.value("SELECT EXISTS (SELECT 1 FROM updates WHERE device = ?)", [device])? {
            return Ok(());
        }
        let tags = tags::of_each(db, &[device])?.remove(&device).unwrap_or_default();
        Self::load(db)?.admit(db, device, class, (&Tags::new(), &tags), now)
    }
}

impl Follower {
    fn comes_to_select(&self, class: &str, (before, after): (&Tags, &Tags)) -> bool {
        self.selects(class, after) && !self.selects(class, before)
    }

    fn draws(&self, device: DeviceRow) -> bool {
        u32::from(lot(&self.version, device)[0]) * 100 < u32::from(self.percent) * 256
    }

    fn selects(&self, class: &str, tags: &Tags) -> bool {
        let is_among = |tag: &Tag| tags.get(tag.key()).is_some_and(|value| value == tag.value());
        (self.class.is_empty() || self.class == class) && self.tags.iter().all(is_among)
    }
}

pub(super) fn add(db: &Db, version: &str, selector: &Selector, percent: u8) -> SqlResult<()> {
    let tags = std::collections::BTreeSet::from_iter(selector.tags.iter().map(Tag::to_string));
    db.run(
        "INSERT INTO rollout_tags (version, tags, class, percent) VALUES (?1, ?2, ?3, ?4)
         ON CONFLICT (version, tags, class) DO UPDATE SET percent = ?4 WHERE rollout_tags.percent < ?4",
        (version, Vec::from_iter(tags).join("\n"), selector.class.as_deref().unwrap_or(""), percent),
    )
}

/// A device's place in the order in which a rollout widens. Each version has an order of its own,
/// so that the same devices do not always go first.
pub(crate) fn lot(version: &str, device: DeviceRow) -> [u8; 32] {
    let mut lot = ImageHasher::new();
    lot.absorb(&device.0.to_le_bytes());
    lot.absorb(version.as_bytes());
    lot.finish()
}
