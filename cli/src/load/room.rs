//! Refuses a test that the machine cannot hold, before it has taken any time.

use std::fs;
use std::path::Path;

use anyhow::{Result, ensure};
use bytesize::ByteSize;
use rustix::process::{Resource, getrlimit};

use super::{Plan, RETURNING, SENDING};

/// Both processes, with their caches and their batches.
const MEMORY: u64 = 100 << 20;
/// A sleeping node, and its session in the gateway.
const MEMORY_PER_DEVICE: u64 = 2000;
const MEMORY_PER_WAKING_NODE: u64 = 12_000;
/// Such a node stays awake, and holds its image.
const MEMORY_PER_UPDATING_NODE: u64 = 20_000;
const DISK: u64 = 50 << 20;
const DISK_PER_DEVICE: u64 = 4500;
/// For readings, at the most that one gateway has been seen to store.
const DISK_PER_SECOND: u64 = 7_000_000;
const TMPFS: u64 = 0x0102_1994;

pub(super) fn check(plan: &Plan, dir: &Path) -> Result<()> {
    let devices = plan.devices as u64;
    let awake = plan.devices.min(if plan.restart { RETURNING } else { SENDING }) as u64;
    let mut memory = MEMORY + devices * MEMORY_PER_DEVICE + awake * MEMORY_PER_WAKING_NODE;
    memory += if plan.update { devices * MEMORY_PER_UPDATING_NODE } else { 0 };

    let folder = std::path::absolute(dir)?;
    let file_system = folder.ancestors().find_map(|folder| rustix::fs::statfs(folder).ok());
    if let (Some(file_system), None) = (file_system, &plan.database) {
        // A small fleet waits for its acknowledgements, and so sends less.
        let per_second = DISK_PER_SECOND * devices.clamp(400, SENDING as u64) / SENDING as u64;
        let disk = DISK + devices * DISK_PER_DEVICE + plan.duration.as_secs() * per_second;
        let free = file_system.f_bavail * file_system.f_bsize as u64;
        ensure!(
            disk <= free,
            "this test needs about {} of disk, and {} has {} free; use fewer --devices or \
             --seconds, or another --dir",
            ByteSize(disk),
            dir.display(),
            ByteSize(free),
        );
        memory += if file_system.f_type as u64 == TMPFS { disk } else { 0 };
    }
    let free = free_memory().unwrap_or(u64::MAX);
    ensure!(
        memory <= free,
        "this test needs about {} of memory, and may take {}; use fewer --devices",
        ByteSize(memory),
        ByteSize(free),
    );
    Ok(())
}

/// The least of what the machine has free, and of what this process and its groups may take.
fn free_memory() -> Option<u64> {
    let mut limits = vec![figure("/proc/meminfo", "MemAvailable:")];
    limits.extend([Resource::As, Resource::Data].map(|resource| getrlimit(resource).current));
    for line in fs::read_to_string("/proc/self/cgroup").unwrap_or_default().lines() {
        let (root, group, file) = match line.splitn(3, ':').collect::<Vec<_>>()[..] {
            [_, "", group] => ("/sys/fs/cgroup", group, "memory.max"),
            [_, "memory", group] => ("/sys/fs/cgroup/memory", group, "memory.limit_in_bytes"),
            _ => continue,
        };
        limits.extend(Path::new(group).ancestors().map(|group| {
            let limit = fs::read_to_string(format!("{root}{}/{file}", group.display()));
            limit.ok()?.trim().parse().ok()
        }));
    }
    limits.into_iter().flatten().min()
}

/// The bytes that a file of `/proc` gives in kibibytes, after `label`.
pub(super) fn figure(file: &str, label: &str) -> Option<u64> {
    let text = fs::read_to_string(file).ok()?;
    let figure = text.lines().find_map(|line| line.strip_prefix(label))?;
    Some(figure.trim_end_matches("kB").trim().parse::<u64>().ok()? << 10)
}
