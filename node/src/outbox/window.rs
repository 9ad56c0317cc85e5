//! The records of readings in flight.

use fyber_proto::MIN_DATAGRAM;

use super::sensors::SensorMask;

const MAX_WINDOW: usize = 16;
/// Losses of large records, with only smaller ones acknowledged between, that condemn their size.
const LOSSES_PER_SIZE: u8 = 4;

#[derive(Clone, Copy, Debug)]
pub(crate) struct Flight {
    pub(crate) echo: u16,
    pub(crate) size: u16,
    pub(crate) sent_at: u32,
    /// The position after its last reading.
    pub(crate) end: u64,
    pub(crate) defines: SensorMask,
}

#[derive(Debug, Default)]
pub(super) struct Window {
    /// Oldest first. Those given up for lost stay, since a late answer still measures the link.
    flights: heapless::Vec<Flight, MAX_WINDOW>,
    /// How many of the newest are not given up.
    live: usize,
    /// How many may be live, beyond one.
    extra: usize,
    large_losses: u8,
    lost_size: u16,
}

impl Window {
    pub(super) fn is_open(&self) -> bool {
        self.live <= self.extra
    }

    pub(super) fn is_idle(&self) -> bool {
        self.live == 0
    }

    pub(super) fn push(&mut self, flight: Flight) {
        if self.flights.is_full() {
            self.flights.remove(0);
        }
        self.flights.extend([flight]);
        self.live = (self.live + 1).min(self.flights.len());
    }

    /// Removes the record that was answered, and says whether it was still awaited.
    pub(super) fn answered(&mut self, echo: u16) -> Option<(Flight, bool)> {
        let index = self.flights.iter().position(|flight| flight.echo == echo)?;
        let was_live = index >= self.flights.len() - self.live;
        self.live -= usize::from(was_live);
        let flight = self.flights.remove(index);
        if flight.size >= self.lost_size {
            self.large_losses = 0;
        }
        Some((flight, was_live))
    }

    /// Everything before `position` is stored, and that is news.
    pub(super) fn advance(&mut self, position: u64) {
        self.live = self.live_flights().iter().filter(|flight| flight.end > position).count();
        self.extra = (self.extra + 1).min(MAX_WINDOW - 1);
    }

    /// The oldest live record is lost, so the gateway will refuse those after it.
    pub(super) fn lose(&mut self, timed_out: bool) {
        let lost = self.live_flights().first().map(|flight| flight.size);
        if let Some(size) = lost.filter(|&size| usize::from(size) > MIN_DATAGRAM) {
            self.large_losses = self.large_losses.saturating_add(1);
            self.lost_size = size;
        }
        self.abandon();
        self.extra = if timed_out { 0 } else { self.extra / 2 };
    }

    pub(super) fn abandon(&mut self) {
        self.live = 0;
    }

    /// The size that the path seems to drop, once.
    pub(super) fn take_condemned_size(&mut self) -> Option<usize> {
        (self.large_losses >= LOSSES_PER_SIZE).then(|| {
            self.large_losses = 0;
            self.lost_size.into()
        })
    }

    fn live_flights(&self) -> &[Flight] {
        &self.flights[self.flights.len() - self.live..]
    }
}
