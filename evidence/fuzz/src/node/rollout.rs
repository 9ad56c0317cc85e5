//! The gateway's side of an update: its honest answers, and those that the fuzzer chooses.

use fyber_fuzz::messages::written;
use fyber_fuzz::{Input, reach};
use fyber_proto::transfer::MAX_MESSAGE;
use fyber_proto::update::patch::{Edit, Step};
use fyber_proto::update::{Consent, ManifestId, Part, Progress};
use fyber_proto::wire::call::{Request, Response};

use crate::gateway::Gateway;
use crate::slots::{RELEASES, Release};

/// What the gateway has for the node.
#[derive(Clone, Copy)]
pub struct Rollout {
    pub release: &'static Release,
    round: u32,
}

impl Rollout {
    pub fn any(input: &mut Input<'_>) -> Self {
        Self { release: &RELEASES[input.below(RELEASES.len())], round: input.number() as u32 }
    }

    fn offer(self) -> Vec<u8> {
        let signature_size = self.release.signature.len() as u16;
        message(Response::Offer { round: self.round, signature_size }, &self.release.manifest)
    }

    /// `None` if the rollout is over.
    fn answer(self, request: Request<'_>) -> Option<Vec<u8>> {
        let Release { sequence, manifest, signature, image, .. } = self.release;
        let (id, done) = (ManifestId::of(manifest), message(Response::Done, &[]));
        Some(match request {
            Request::Update { report } => match report.progress {
                Progress::Trial => done,
                _ if report.sequence == *sequence => return None,
                Progress::GaveUp { manifest, round, .. }
                    if manifest == id && round >= self.round =>
                {
                    return None;
                }
                _ if report.consent < Consent::Install => done,
                Progress::Downloaded(it) if it == id => message(Response::Install, &[]),
                _ => self.offer(),
            },
            Request::Fetch { manifest, part, offset, room } if manifest == id => {
                assert!((512..MAX_MESSAGE).contains(&room.into()), "a fetch has the wrong room");
                let from = |bytes: &'static [u8]| bytes[offset as usize..].chunks(480).next();
                let data = match part {
                    Part::Signature => from(signature).unwrap().to_vec(),
                    Part::Image { .. } => {
                        let edit = Edit::New(from(image).unwrap());
                        written(|out| Step { same: 0, edit }.emit(out))
                    }
                };
                message(Response::Data, &data)
            }
            _ => done,
        })
    }
}

fn message(response: Response<'_>, tail: &[u8]) -> Vec<u8> {
    written(|out| out.put(&response).and(out.bytes(tail)))
}

impl Gateway {
    /// Responds to a report or a fetch.
    pub fn serve_update(&mut self, index: usize, request: Request<'_>) -> Vec<u8> {
        assert!(!self.sessions[index].maintenance, "an update in a maintenance session");
        let honest = self.rollout.and_then(|rollout| rollout.answer(request));
        self.rollout.take_if(|_| honest.is_none());
        let mut response = honest.unwrap_or_else(|| message(Response::Done, &[]));
        // The first choice is the number of calls that are answered honestly before this.
        match self.plan.updates.front_mut().and_then(|choices| choices.first_mut()) {
            Some(wait @ 1..) => *wait -= 1,
            _ => {
                let choices = self.plan.updates.pop_front().unwrap_or_default();
                alter(&mut response, &mut Input(choices.get(1..).unwrap_or(&[])));
            }
        }
        response
    }
}

/// The kind of a response that is damaged stays, so it means nothing to the other services.
fn alter(response: &mut Vec<u8>, input: &mut Input<'_>) {
    match input.below(6) {
        1 => *response = message(Response::Install, &[]),
        2 => *response = message(Response::Later { seconds: input.number() as u32 }, &[]),
        3 => *response = Rollout::any(input).offer(),
        4 => {
            reach("any block");
            *response = message(Response::Data, input.bytes());
        }
        5 => *response = message(input.pick(&[Response::Done, Response::Refused]), &[]),
        _ => {}
    }
    let mut rest = response.split_off(1);
    input.damage(&mut rest);
    response.extend(rest);
}
