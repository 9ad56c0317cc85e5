//! Threads for computations, which would otherwise delay the records of established nodes.

use std::sync::{Arc, Mutex, mpsc};
use std::thread::available_parallelism;

use tokio::sync::mpsc::{UnboundedReceiver, UnboundedSender, unbounded_channel};

use crate::Result;
use crate::core::{Computation, Computed};
use crate::sys::spawn_thread;

/// Its threads end when it is dropped.
pub(super) struct Pool {
    kem: mpsc::Sender<Computation>,
    /// One thread does all work on images, which bounds the memory that making patches takes.
    images: mpsc::Sender<Computation>,
    pub(super) results: UnboundedReceiver<Computed>,
}

impl Pool {
    pub(super) fn start() -> Result<Self> {
        let (done, results) = unbounded_channel();
        // One core is left for the network task.
        let threads = available_parallelism().map_or(1, |cores| cores.get() - 1).max(1);
        let kem = start_threads("fyber-kem", threads, &done)?;
        Ok(Self { kem, images: start_threads("fyber-images", 1, &done)?, results })
    }

    /// If the threads for such work have died, it closes the results, which ends the server.
    pub(super) fn submit(&mut self, computation: Computation) {
        let queue = if computation.is_slow() { &self.images } else { &self.kem };
        if queue.send(computation).is_err() {
            self.results.close();
        }
    }
}

fn start_threads(
    name: &str,
    count: usize,
    done: &UnboundedSender<Computed>,
) -> Result<mpsc::Sender<Computation>> {
    let (work, queue) = mpsc::channel::<Computation>();
    let queue = Arc::new(Mutex::new(queue));
    for _ in 0..count {
        let (queue, done) = (queue.clone(), done.clone());
        spawn_thread(name, move || {
            let next = || queue.lock().ok()?.recv().ok();
            while next().is_some_and(|computation| done.send(computation.run()).is_ok()) {}
        })?;
    }
    Ok(work)
}
