//! Open watches that check each event they get.

use std::sync::{Arc, OnceLock};

use futures_util::{StreamExt, stream};
use lab::soon;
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
    /// Returns once every watch has its 200.
    pub async fn open(endpoint: &Endpoint, call: &Call, (connections, each): (usize, usize)) -> Self {
        let shared = Arc::new(Shared { arrivals: Semaphore::new(0), event: OnceLock::new() });
        let opening = stream::iter(0..connections).map(|_| soon("watches", open(endpoint, call, each)));
        let opened: Vec<_> = opening.buffer_unordered(OPENING.div_ceil(each)).collect().await;
        let readers = opened.into_iter().map(|connection| read(connection, each, shared.clone())).collect();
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

async fn open(endpoint: &Endpoint, call: &Call, watches: usize) -> Connection {
    let mut connection = endpoint.connect(call).await;
    for _ in 0..watches {
        connection.request(&call.tokens[0]);
    }
    let mut heads = 0;
    while heads < watches {
        connection.flush().await;
        connection.read().await;
        connection.deliver(&mut |_, event| {
            assert!(matches!(event, Event::Head), "a watch got something before any event was sent");
            heads += 1;
        });
    }
    connection
}

async fn read(mut connection: Connection, watches: usize, shared: Arc<Shared>) {
    let mut partial = vec![Vec::new(); watches];
    loop {
        connection.flush().await;
        connection.read().await;
        connection.deliver(&mut |number, event| {
            let Event::Data(data) = event else { panic!("a watch ended") };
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
