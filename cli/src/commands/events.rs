//! `events`.

use anyhow::Result;
use fyber::output::Columns;
use fyber_gateway::{Event, EventKind, EventQuery, Gateway};

use super::follow::{self, Paged};
use super::selection::{Tagged, device_name};
use crate::console::{Console, or_dash};

#[derive(clap::Args)]
pub(super) struct Events {
    /// Only this device's
    #[arg(long, value_name = "NAME", value_parser = device_name)]
    device: Option<String>,
    #[command(flatten)]
    tagged: Tagged,
    /// Only those of these kinds, such as overdue,back
    #[arg(long, value_name = "A,B", value_delimiter = ',')]
    kind: Vec<EventKind>,
    /// Only those after the event with this id
    #[arg(long, value_name = "ID", conflicts_with = "last")]
    after: Option<u64>,
    /// Only the newest N
    #[arg(long, value_name = "N")]
    last: Option<usize>,
    /// Keep printing events as they come
    #[arg(long, short)]
    follow: bool,
}

impl Events {
    pub(super) fn run(self, gateway: &Gateway, console: &mut Console) -> Result<()> {
        let mut query = EventQuery::default();
        (query.device, query.tags, query.kinds) = (self.device, self.tagged.tags, self.kind);
        let mut fetch = |after, newest_first| {
            (query.after, query.newest_first) = (after, newest_first);
            gateway.events(&query).map(|it| Paged {
                items: it.events,
                cursor: it.cursor,
                more: it.more,
            })
        };
        let after = match self.last {
            Some(last) => follow::before_newest(&mut fetch, last, |event| event.id)?,
            None => self.after.unwrap_or(0),
        };
        let mut columns = Columns::with_headings(["ID", "TIME", "KIND", "DEVICE", "BY", "DETAIL"]);
        follow::print(fetch, after, self.follow, console, |console, events| {
            console.page(&mut columns, events, cells)
        })
    }
}

fn cells(event: &Event) -> [String; 6] {
    [
        event.id.to_string(),
        event.time.to_string(),
        event.kind.to_string(),
        or_dash(event.device.as_ref()),
        or_dash(event.actor.as_ref()),
        event.detail.clone(),
    ]
}
