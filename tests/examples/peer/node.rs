//! The node, on a flash in RAM.

use std::time::Duration;

use embedded_storage::nor_flash::{NorFlash, ReadNorFlash};
use fyber_node::flash::testing::{RamFlash, Tear};
use fyber_node::flash::{FlashQueue, FlashStorage};
use fyber_node::{Credential, Instant, Node, Queue, Reading, Settings, Time};
use serde_json::{Value, json};

use crate::{byte_strings, bytes, text};

const PAGE: u32 = 4096;
const STATE_END: u32 = 10 * PAGE;
const QUEUE_END: u32 = 14 * PAGE;

#[cfg(feature = "updates")]
type State = crate::trial::WithSlots<FlashStorage<RamFlash>>;
#[cfg(not(feature = "updates"))]
type State = FlashStorage<RamFlash>;
type FlashNode = Node<Vec<u8>, State, FlashQueue<RamFlash>, fn(&mut [u8])>;

pub(crate) struct Board {
    flash: RamFlash,
    node: Option<FlashNode>,
}

fn erased_flash() -> RamFlash {
    RamFlash::new((QUEUE_END / PAGE) as usize, Tear::Garbled)
}

impl Board {
    pub(crate) fn new() -> Self {
        Self { flash: erased_flash(), node: None }
    }

    pub(crate) fn handle(&mut self, request: &Value) -> Value {
        let now = Instant::from_millis(request["now"].as_u64().unwrap());
        match text(&request["do"]) {
            "boot" => return json!({ "error": self.boot(request).err().map(|e| e.to_string()) }),
            "step" => return self.step(now, &request["datagrams"]),
            "submit" => self.node().submit(now, &reading(&request["reading"])).unwrap(),
            #[cfg(feature = "updates")]
            "approve" => self.node().approve_firmware(),
            #[cfg(feature = "updates")]
            "reject" => self.node().reject_firmware(),
            "read flash" => {
                let mut image = vec![0; QUEUE_END as usize];
                self.flash.read(0, &mut image).unwrap();
                return hex::encode(image).into();
            }
            "write flash" => {
                (self.node, self.flash) = (None, erased_flash());
                for (word, offset) in bytes(&request["image"]).chunks(8).zip((0..).step_by(8)) {
                    if word != [0xff; 8] {
                        self.flash.write(offset, word).unwrap();
                    }
                }
            }
            other => panic!("unknown request {other}"),
        }
        Value::Null
    }

    fn node(&mut self) -> &mut FlashNode {
        self.node.as_mut().expect("the node has not booted")
    }

    /// `entries` go into the queue as they are, as if other firmware had left them there.
    fn boot(&mut self, request: &Value) -> Result<(), Box<dyn std::error::Error>> {
        self.node = None;
        let storage = FlashStorage::open(self.flash.clone(), 0..STATE_END)?;
        #[cfg(feature = "updates")]
        let storage = crate::trial::with_slots(storage, request["on_trial"] == true);
        let mut queue = FlashQueue::open(self.flash.clone(), STATE_END..QUEUE_END)?;
        byte_strings(&request["entries"]).try_for_each(|entry| queue.push(&entry))?;
        let mut settings = Settings::default();
        settings.datagram_size = request["datagram_size"].as_u64().unwrap() as u16;
        (settings.firmware, settings.report_interval) = ("1.0", Some(Duration::from_secs(600)));
        let credential = Credential::parse(bytes(&request["credential"]))?;
        // The seed and the boot count then decide all that the node draws.
        let stuck: fn(&mut [u8]) = |bytes| bytes.fill(0);
        self.node = Some(Node::new(credential, settings, storage, queue, stuck)?);
        Ok(())
    }

    /// Takes in datagrams, runs a command if one has come, and says what there is to send.
    fn step(&mut self, now: Instant, datagrams: &Value) -> Value {
        let node = self.node();
        for mut datagram in byte_strings(datagrams) {
            let _ = node.handle_datagram(now, 0, &mut datagram);
        }
        let command = node.take_command(now).map(<[u8]>::to_vec);
        if let Some(command) = &command {
            node.finish_command(Ok(&command[..command.len().min(fyber_node::MAX_RESULT)]));
        }
        let (mut buffer, mut sent) = ([0; fyber_node::MAX_DATAGRAM], Vec::new());
        while let Some(transmit) = node.poll_transmit(now, &mut buffer) {
            sent.push(hex::encode(&buffer[..transmit.length]));
        }
        let events = std::iter::from_fn(|| node.poll_event()).map(|event| match event {
            fyber_node::Event::Connected { exchange, suite, .. } => format!("{exchange:?} {suite}"),
            fyber_node::Event::KeysUpdated { suite, .. } => format!("new keys {suite}"),
            fyber_node::Event::Retry { suite, .. } => format!("retry {suite}"),
            other => format!("{other:?}"),
        });
        json!({
            "datagrams": sent,
            "events": events.collect::<Vec<_>>(),
            "command": command.map(|command| String::from_utf8(command).unwrap()),
            "deadline": node.deadline().map(|deadline| deadline.as_millis()),
            "settled": node.is_settled(),
            "queued": node.queued(),
            "unreadable": node.stats().unreadable,
        })
    }
}

/// `single` sends the value as a binary32. Without `time` or `age`, the time is unknown.
fn reading(fields: &Value) -> Reading<'_> {
    let value: fyber_node::Value<'_> = match &fields["value"] {
        Value::Bool(truth) => (*truth).into(),
        Value::String(text) => text.as_str().into(),
        number if fields["single"] == true => (number.as_f64().unwrap() as f32).into(),
        number if number.is_i64() => number.as_i64().unwrap().into(),
        number => number.as_f64().unwrap().into(),
    };
    let time = fields["time"].as_i64().map(Time::Unix).or(fields["age"].as_u64().map(Time::Age));
    let reading = Reading::new(text(&fields["name"]), value).at(time.unwrap_or(Time::Unknown));
    reading.unit(fields["unit"].as_str().unwrap_or(""))
}
