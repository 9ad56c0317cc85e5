//! The fleet in figures, a slice of devices at a time, in little memory.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::ops::RangeInclusive;

use compact_str::CompactString;
use fyber_proto::Suite;

use super::activity::Tail;
use super::damaged::Lenient;
use super::fleet::{is_overdue, recent_clone_warning};
use super::rollouts::{self, Progress};
use super::sql::{Cell, Db, Row, SqlResult};
use super::{Store, registry, tags};
use crate::core::job::DeviceRow;
use crate::name::{fold, searchable};
use crate::{Result, Status, Tag, Timestamp};

/// A device's slice is its row without these bits.
const SLICE_BITS: u32 = 12;
const FIRMWARE_VERSIONS: usize = 100;

pub(crate) struct Slice {
    first_row: i64,
    pub(crate) groups: Vec<Group>,
    /// By folded name.
    members: Vec<Member>,
    /// Each member's name as it is searched. It is empty if that is always the folded name.
    searchable: Vec<Box<str>>,
    /// By version.
    pub(crate) rollouts: BTreeMap<String, Progress>,
}

/// Devices that no filter but a search tells apart.
pub(crate) struct Group {
    pub(crate) traits: Traits,
    pub(crate) devices: u64,
    pub(crate) readings: u128,
    pub(crate) lost_readings: u128,
    pending_commands: u64,
}

#[derive(Clone, PartialEq, Eq, Hash)]
pub(crate) struct Traits {
    pub(crate) class: CompactString,
    pub(crate) suite: Option<Suite>,
    pub(crate) firmware: Option<CompactString>,
    tags: Box<[(String, String)]>,
    pub(crate) health: Health,
    pub(crate) has_clone_warning: bool,
    pub(crate) has_pending_commands: bool,
}

/// Each device is in exactly one of these states.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, serde::Deserialize)]
#[cfg_attr(feature = "http", derive(utoipa::ToSchema))]
#[serde(rename_all = "snake_case")]
pub(crate) enum Health {
    Ok,
    Overdue,
    NeverSeen,
    Revoked,
    Suspended,
}

struct Member {
    folded_name: CompactString,
    /// Within the slice.
    row: u16,
    group: u16,
}

/// A device in a slice.
pub(crate) struct Listed<'a> {
    pub(crate) row: DeviceRow,
    pub(crate) folded_name: &'a str,
    pub(crate) searchable_name: &'a str,
    /// Its index in the slice's groups.
    pub(crate) group: usize,
}

/// How far an operator's changes have been taken into account.
#[derive(Clone, Copy, Default)]
pub(crate) struct Edition {
    revision: i64,
    last_row: Option<i64>,
}

impl Traits {
    pub(crate) fn has_tags<'a>(&self, tags: impl IntoIterator<Item = &'a Tag>) -> bool {
        let has = |tag: &Tag| self.tags.iter().any(|(k, v)| k == tag.key() && v == tag.value());
        tags.into_iter().all(has)
    }
}

impl Slice {
    /// Those whose folded names come after `after`, in order.
    pub(crate) fn devices(&self, after: &str) -> impl Iterator<Item = Listed<'_>> {
        let start = self.members.partition_point(|it| *it.folded_name <= *after);
        self.members[start..].iter().zip(start..).map(|(member, at)| Listed {
            row: DeviceRow(self.first_row + i64::from(member.row)),
            folded_name: &member.folded_name,
            searchable_name: self.searchable.get(at).map_or(&member.folded_name, |name| name),
            group: member.group.into(),
        })
    }
}

impl Status {
    pub(crate) fn count(&mut self, Group { traits, devices, pending_commands, .. }: &Group) {
        if traits.health == Health::Revoked {
            self.revoked += devices;
            return;
        }
        let those = |is_so| if is_so { *devices } else { 0 };
        self.devices += devices;
        self.suspended += those(traits.health == Health::Suspended);
        self.never_seen += those(traits.health == Health::NeverSeen);
        self.overdue += those(traits.health == Health::Overdue);
        self.clone_warnings += those(traits.has_clone_warning);
        self.pending_commands += pending_commands;
        add(&mut self.classes, &traits.class, *devices);
        traits.suite.inspect(|suite| add(&mut self.suites, suite.name(), *devices));
        traits.firmware.as_ref().inspect(|version| add(&mut self.firmware, version, *devices));
    }

    /// Once all are counted. Nodes choose their versions, so there may be any number.
    pub(crate) fn keep_commonest_firmware(mut self) -> Self {
        let mut all = Vec::from_iter(self.firmware);
        all.sort_by_key(|&(_, devices)| std::cmp::Reverse(devices));
        self.firmware = all.into_iter().take(FIRMWARE_VERSIONS).collect();
        self
    }
}

/// Without an allocation for each group, since tags can make every device one.
fn add(counts: &mut BTreeMap<String, u64>, key: &str, devices: u64) {
    match counts.get_mut(key) {
        Some(count) => *count += devices,
        None => drop(counts.insert(key.into(), devices)),
    }
}

impl Store {
    /// The slices in which an operator has added or changed a device since `known`.
    pub(crate) fn changed_slices(&self, known: Edition) -> Result<(BTreeSet<i64>, Edition)> {
        self.read(|db| {
            let revision = registry::last_revision(db)?;
            let last_row = db.value("SELECT max(id) FROM devices", ())?;
            let mut slices = BTreeSet::new();
            // A database that has been put back numbers its changes anew.
            let mut after = known.last_row.filter(|_| known.revision <= revision);
            if after.is_some() && known.revision < revision {
                let sql = format!(
                    "SELECT id >> {SLICE_BITS} FROM devices WHERE revision > ?1
                     UNION SELECT id >> {SLICE_BITS} FROM erased_devices WHERE revision > ?1"
                );
                slices.extend(db.all(&sql, [known.revision], |row| row.get::<i64>(0))?);
            }
            while after < last_row {
                let sql = "SELECT min(id) FROM devices WHERE id >= ?";
                let next: i64 = db.value(sql, [after.map_or(i64::MIN, |row| row + 1)])?;
                slices.insert(next >> SLICE_BITS);
                after = Some(*rows(next >> SLICE_BITS).end());
            }
            Ok((slices, Edition { revision, last_row }))
        })
    }

    /// The devices of one slice, for a caller who is not limited to a tag.
    pub(crate) fn slice(&self, number: i64, now: Timestamp) -> Result<Slice> {
        self.read(|db| Ok(read_slice(db, rows(number), now)?))
    }
}

fn rows(slice: i64) -> RangeInclusive<i64> {
    slice << SLICE_BITS..=slice << SLICE_BITS | ((1 << SLICE_BITS) - 1)
}

fn read_slice(db: &Db, rows: RangeInclusive<i64>, now: Timestamp) -> SqlResult<Slice> {
    let (first_row, last_row) = rows.clone().into_inner();
    let sql = "SELECT device, count(*) FROM commands
               WHERE device BETWEEN ? AND ? AND finished IS NULL AND expires + 0 > ? GROUP BY device";
    let pending =
        BTreeMap::<DeviceRow, u64>::from_iter(
            db.all(sql, (first_row, last_row, now), |row| row.unpack())?,
        );
    let (mut tags, tail) = (tags::of_range(db, rows.clone())?, Tail::of(db, rows.clone())?);
    let (mut groups, mut members) = (Vec::<Group>::new(), Vec::new());
    let mut known = HashMap::<Traits, usize>::new();
    let sql = "SELECT d.id, d.folded_name, d.class, d.suite, d.firmware, d.revoked IS NOT NULL,
                   d.suspended IS NOT NULL, d.interval_seconds, d.clone_warning, a.last_seen, a.stored,
                   a.lost, a.stream, a.next, d.name
               FROM devices d JOIN activity a ON a.device = d.id WHERE d.id BETWEEN ? AND ?";
    db.query(sql, &[first_row, last_row].map(Cell::Integer), &mut |row| {
        let device: DeviceRow = row.get(0)?;
        let Ok(folded_name) =
            row.get(1).or_else(|_| row.get(14).map(|it: String| fold(&it).into()))
        else {
            return Ok(());
        };
        let pending = pending.get(&device).copied().unwrap_or(0);
        let tags = tags.remove(&device).into_iter().flatten().collect();
        let one = read_device(row, &folded_name, tags, pending, &tail, now)?;
        // Neighbours are mostly alike, and comparing is quicker than hashing.
        let last = members.last().map(|it: &Member| usize::from(it.group));
        let found = last.filter(|&at| groups[at].traits == one.traits);
        let at = found.or_else(|| known.get(&one.traits).copied()).unwrap_or(groups.len());
        match groups.get_mut(at) {
            Some(group) => {
                group.devices += 1;
                group.readings += one.readings;
                group.lost_readings += one.lost_readings;
                group.pending_commands += pending;
            }
            None => {
                known.insert(one.traits.clone(), at);
                groups.push(one);
            }
        }
        members.push(Member { folded_name, row: (device.0 - first_row) as u16, group: at as u16 });
        Ok(())
    })?;
    members.sort_unstable_by(|a, b| a.folded_name.cmp(&b.folded_name));
    let searchable = match members.iter().all(|it| it.folded_name.is_ascii()) {
        true => Vec::new(),
        false => members.iter().map(|it| searchable(&it.folded_name).into()).collect(),
    };
    let rollouts = rollouts::progress_among(db, rows, now)?;
    Ok(Slice { first_row, groups, members, searchable, rollouts })
}

/// A group of one.
fn read_device(
    row: &dyn Row,
    name: &CompactString,
    tags: Box<[(String, String)]>,
    pending_commands: u64,
    tail: &Tail,
    now: Timestamp,
) -> SqlResult<Group> {
    let (device, row) = (row.get(0)?, Lenient { row, subject: || format!("the device {name:?}") });
    let (last_seen, readings) =
        tail.complete(device, row.get(9), row.get(10), (row.get(12), row.get(13)));
    let health = match last_seen {
        _ if row.get(5) => Health::Revoked,
        _ if row.get(6) => Health::Suspended,
        None => Health::NeverSeen,
        _ if is_overdue(last_seen, row.get(7), now) => Health::Overdue,
        _ => Health::Ok,
    };
    let traits = Traits {
        class: row.get(2),
        suite: row.get(3),
        firmware: row.get(4),
        tags,
        health,
        has_clone_warning: recent_clone_warning(row.get(8), now).is_some(),
        has_pending_commands: pending_commands > 0,
    };
    let (readings, lost_readings) = (readings.into(), row.get::<u64>(11).into());
    Ok(Group { traits, devices: 1, readings, lost_readings, pending_commands })
}
