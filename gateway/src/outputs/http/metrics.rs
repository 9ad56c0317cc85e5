//! Prometheus's text format. No label names a device, or holds anything that a node chose.

use std::collections::BTreeMap;
use std::fmt::{Display, Write};
use std::sync::Mutex;

use axum::http::StatusCode;
use axum::http::header::CONTENT_TYPE;
use axum::response::IntoResponse;

use super::State;
use super::database::lock;
use super::fleet::Fleet;
use crate::core::DropReason;
use crate::store::{Delivery, Group};
use crate::{RolloutInfo, RolloutState, ServerStatus};

/// In the order in which [`Health`](crate::store::Health) declares them.
const HEALTHS: [&str; 5] = ["ok", "overdue", "never_seen", "revoked", "suspended"];

/// How many answers have had each status.
#[derive(Default)]
pub(super) struct Responses(Mutex<BTreeMap<u16, u64>>);

impl Responses {
    pub(super) fn count(&self, status: StatusCode) {
        *lock(&self.0).entry(status.as_u16()).or_default() += 1;
    }
}

/// A store that cannot be read, or hangs, takes away only its own figures: this is when metrics
/// matter most.
#[utoipa::path(
    get, path = "/metrics", operation_id = "getMetrics", summary = "Metrics for Prometheus", description = "",
    responses((status = 200, description = "Text format 0.0.4.", body = String)),
)]
pub(super) async fn metrics(context: State) -> impl IntoResponse {
    let fleet = context.fleet.get(&context.database);
    let fleet = tokio::time::timeout(context.limits.request_time / 2, fleet).await;
    let fleet = fleet.ok().and_then(Result::ok);
    let server = context.server.status();
    let mut text = Exposition::default();
    text.gauge("store_healthy", "1 if the store can be read and written, else 0.")
        .value(u8::from(fleet.is_some() && server.store_error.is_none()));
    describe_server(&mut text, &server);
    if let Some(fleet) = fleet {
        describe_fleet(&mut text, &fleet);
        describe_outputs(&mut text, &fleet);
        describe_rollouts(&mut text, &fleet);
    }
    text.counter("http_responses_total", "Answers to HTTP requests.")
        .values("code", lock(&context.responses.0).iter());
    ([(CONTENT_TYPE, "text/plain; version=0.0.4; charset=utf-8")], text.text)
}

fn describe_server(text: &mut Exposition, server: &ServerStatus) {
    text.gauge("build_info", "The gateway's version.").values("version", [(&server.version, 1)]);
    text.gauge("start_time_seconds", "When the gateway started, since 1970.")
        .value(server.started.unix_millis() / 1000);
    text.gauge("retention_healthy", "0 while old readings cannot be deleted, else 1.")
        .value(u8::from(server.retention_error.is_none()));
    text.gauge("config_healthy", "0 if the last reload of fyber.toml was refused, else 1.")
        .value(u8::from(server.config_error.is_none()));
    text.gauge("sessions", "Sessions in memory.").value(server.sessions);
    text.gauge("pending_handshakes", "Unconfirmed handshakes in memory.").value(server.handshakes);
    text.gauge(
        "throttled_devices",
        "Devices lately told to wait for asking more than their share.",
    )
    .value(server.throttled_devices);
    text.counter("exchanges_total", "Confirmed key exchanges.").values(
        "kind",
        [("full", server.fulls), ("resume", server.resumes), ("rekey", server.rekeys)],
    );
    text.counter("datagrams_total", "UDP datagrams.")
        .values("direction", [("in", server.datagrams_in), ("out", server.datagrams_out)]);
    text.counter("traffic_bytes_total", "UDP payload.")
        .values("direction", [("in", server.bytes_in), ("out", server.bytes_out)]);
    text.counter("send_failures_total", "Datagrams that the system would not send.")
        .value(server.send_failures);
    // A counter that first appeared with its first drop would show no increase.
    let drops = DropReason::ALL.iter().map(|reason| reason.name());
    text.counter("drops_total", "Packets, messages and exchanges that were dropped.")
        .values("reason", drops.map(|name| (name, server.drops.get(name).unwrap_or(&0))));
}

fn describe_fleet(text: &mut Exposition, fleet: &Fleet) {
    let Fleet { status, classes, .. } = fleet;
    let mut counts: BTreeMap<_, _> =
        classes.iter().map(|class| (class.as_str(), [0; HEALTHS.len()])).collect();
    for Group { traits, devices, .. } in fleet.groups() {
        counts.entry(&traits.class).or_default()[traits.health as usize] += devices;
    }
    text.gauge("devices", "Enrolled devices.");
    for (class, counts) in counts {
        for (health, count) in HEALTHS.iter().zip(counts) {
            text.sample(format_args!(r#"{{class="{class}",health="{health}"}}"#), count);
        }
    }
    text.gauge("suite_devices", "Unrevoked devices, by the suite of their session.")
        .values("suite", &status.suites);
    text.gauge("clone_warnings", "Devices whose identity two nodes seemed to share in 30 days.")
        .value(status.clone_warnings);
    text.gauge("pending_commands", "Commands that are waiting, or sent and unanswered.")
        .value(status.pending_commands);
    text.counter("readings_stored_total", "Readings ever stored.")
        .value(fleet.groups().map(|group| group.readings).sum::<u128>());
    text.counter("readings_lost_total", "Readings that a node numbered and no longer held.")
        .value(fleet.groups().map(|group| group.lost_readings).sum::<u128>());
    text.gauge("store_readings", "Readings now in the store.").value(status.readings);
    text.gauge("store_size_bytes", "The size of the database, without its log.")
        .value(status.store_bytes);
}

fn describe_outputs(
    text: &mut Exposition,
    Fleet { backlogs, event_backlogs, deliveries, refused, .. }: &Fleet,
) {
    text.gauge("output_backlog_readings", "Readings that an output has yet to deliver.")
        .values("output", backlogs.iter().map(|(name, backlog)| (name, backlog)));
    text.gauge("output_backlog_events", "Events that an output has yet to deliver or pass over.")
        .values("output", event_backlogs.iter().map(|(name, backlog)| (name, backlog)));
    let refused = |kind| refused.iter().filter(move |it| it.kind == kind).map(|it| it.messages);
    text.gauge(
        "mqtt_refused_messages",
        "Messages that the broker has refused, which are set aside.",
    )
    .values(
        "kind",
        ["readings", "events", "results"].map(|kind| (kind, refused(kind).sum::<u64>())),
    );
    let labels = |it: &Delivery| format!(r#"{{webhook="{}",log="{}"}}"#, it.webhook, it.log);
    text.gauge("webhook_healthy", "0 if the last delivery to a webhook failed, else 1.");
    deliveries.iter().for_each(|it| text.sample(labels(it), u8::from(!it.is_failing)));
    text.counter(
        "webhook_failures_total",
        "Deliveries to a webhook that failed, from any gateway.",
    );
    deliveries.iter().for_each(|it| text.sample(labels(it), it.failures));
}

/// A version is the operator's text, from a package.
fn describe_rollouts(text: &mut Exposition, Fleet { rollouts, image_bytes, .. }: &Fleet) {
    let labels = |version: &str, state: &dyn Display| {
        format!(r#"{{version="{}",state="{state}"}}"#, escape(version))
    };
    text.gauge("image_bytes", "The size of all firmware images in the store.").value(image_bytes);
    text.gauge("rollout_state", "1 for the state that a rollout is in, and 0 for the others.");
    for rollout in rollouts {
        for state in RolloutState::ALL {
            text.sample(labels(&rollout.version, state), u8::from(*state == rollout.state));
        }
    }
    text.gauge("rollout_paused_itself", "1 if failures or silence have paused a rollout, else 0.")
        .values("version", rollouts.iter().map(|it| (&it.version, u8::from(it.reason.is_some()))));
    text.gauge("rollout_devices", "The devices in a rollout.");
    for rollout in rollouts {
        for (state, devices) in &rollout.devices {
            text.sample(labels(&rollout.version, state), devices);
        }
    }
    text.gauge("rollout_silent_devices", "Devices that have fallen silent after installing.")
        .values("version", rollouts.iter().map(|it| (&it.version, it.silent)));
    text.gauge("rollout_failures", "Devices that have given an image up, by their reason.");
    for RolloutInfo { version, failures, .. } in rollouts {
        for (cause, devices) in failures {
            let (version, cause) = (escape(version), escape(cause));
            text.sample(format_args!(r#"{{version="{version}",cause="{cause}"}}"#), devices);
        }
    }
}

fn escape(label: &str) -> String {
    label.replace('\\', r"\\").replace('"', r#"\""#).replace('\n', r"\n")
}

/// Samples belong to the family that was begun last.
#[derive(Default)]
struct Exposition {
    text: String,
    name: &'static str,
}

impl Exposition {
    fn gauge(&mut self, name: &'static str, help: &str) -> &mut Self {
        self.begin(name, "gauge", help)
    }

    fn counter(&mut self, name: &'static str, help: &str) -> &mut Self {
        self.begin(name, "counter", help)
    }

    fn begin(&mut self, name: &'static str, kind: &str, help: &str) -> &mut Self {
        let _ = writeln!(self.text, "# HELP fyber_{name} {help}\n# TYPE fyber_{name} {kind}");
        self.name = name;
        self
    }

    fn value(&mut self, value: impl Display) {
        self.sample("", value);
    }

    fn values(&mut self, label: &str, all: impl IntoIterator<Item = (impl Display, impl Display)>) {
        for (key, value) in all {
            let key = escape(&key.to_string());
            self.sample(format_args!(r#"{{{label}="{key}"}}"#), value);
        }
    }

    fn sample(&mut self, labels: impl Display, value: impl Display) {
        let _ = writeln!(self.text, "fyber_{}{labels} {value}", self.name);
    }
}
