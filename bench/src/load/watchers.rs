//! Open watches that check each event they get.

use std::sync::{Arc, OnceLock};

use lab::{soon, wait_until};
use tokio::sync::Semaphore;
use tokio::task::JoinSet;

use super::connection::Connection;
use super::{Call, Endpoint, Event};

/// Watches that are being opened at one time, which keeps the listeners' backlogs from overflowing.
const OPENING: usize = 100;

pub struct Watchers {
    pub count: usize,
    shared: Arc<Shared>,
    readers: JoinSet<()>,
}

struct Shared {
    /// A permit for each event that has arrived.
    arrivals: Semaphore,
    /// The first event that any watch got. All others must equal it.
    event: OnceLock<Vec<u8>>,
}

impl Watchers {
    /// Returns once `at_upstream` counts them all. Their headers can't tell: nginx holds those back until an event.
    pub async fn open(
        endpoint: &Endpoint,
        call: &Call,
        (connections, each): (usize, usize),
        at_upstream: impl Fn() -> usize,
    ) -> Self {
        let shared = Arc::new(Shared { arrivals: Semaphore::new(0), event: OnceLock::new() });
        let mut readers = JoinSet::new();
        while readers.len() < connections {
            for _ in 0..OPENING.div_ceil(each).min(connections - readers.len()) {
                let mut connection = soon("connection", endpoint.connect(call)).await;
                for _ in 0..each {
                    connection.request(&call.tokens[0]);
                }
                readers.spawn(read(connection, each, shared.clone()));
            }
            wait_until("watches at the upstream", || async { at_upstream() == readers.len() * each }).await;
        }
        Self { count: connections * each, shared, readers }
    }

    /// Waits until as many events have arrived as there are watches.
    pub async fn one_event_each(&mut self) {
        tokio::select! {
            all = soon("event on every watch", self.shared.arrivals.acquire_many(self.count as u32)) => {
                all.expect("an open semaphore").forget();
            }
            _ = self.readers.join_next() => panic!("a watch failed"),
        }
        assert_eq!(self.shared.arrivals.available_permits(), 0, "an event arrived twice");
    }

    pub fn event(&self) -> &[u8] {
        self.shared.event.get().expect("an event has arrived")
    }
}

async fn read(mut connection: Connection, watches: usize, shared: Arc<Shared>) {
    let mut partial = vec![Vec::new(); watches];
    loop {
        connection.flush().await;
        connection.read().await;
        connection.deliver(&mut |number, event| {
            let data = match event {
                Event::Head => return,
                Event::Data(data) => data,
                Event::End => panic!("a watch ended"),
            };
            let line = &mut partial[number];
            line.extend_from_slice(data);
            if line.ends_with(b"\n") {
                assert!(line == shared.event.get_or_init(|| line.clone()), "two watches got different bytes");
                line.clear();
                shared.arrivals.add_permits(1);
            }
        });
    }
}
