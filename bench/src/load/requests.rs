//! Requests on connections that stay open: as fast as they are answered, or at a fixed rate.

use std::collections::VecDeque;
use std::ops::RangeInclusive;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::{Duration, Instant};

use rustix::time::{Itimerspec, TimerfdClockId, TimerfdFlags, TimerfdTimerFlags, timerfd_create, timerfd_settime};
use tokio::io::AsyncReadExt;
use tokio::net::unix::pipe;
use tokio::sync::mpsc::{UnboundedReceiver, unbounded_channel};

use super::connection::Connection;
use super::{Call, Endpoint, Event, joined};

pub struct Load {
    clients: Vec<Client>,
}

#[derive(Clone, Copy)]
pub enum Until {
    Elapsed(Duration),
    Sent(usize),
}

struct Client {
    connection: Connection,
    shared: Arc<Shared>,
    in_flight: Vec<InFlight>,
}

struct Shared {
    call: Call,
    /// The most requests in flight on one connection.
    depth: usize,
    body_length: RangeInclusive<usize>,
    sent: AtomicUsize,
}

struct InFlight {
    number: usize,
    due: Instant,
    bytes: usize,
}

impl Load {
    pub async fn open(
        endpoint: &Endpoint,
        call: &Call,
        (connections, depth): (usize, usize),
        body_length: RangeInclusive<usize>,
    ) -> Self {
        let shared = Arc::new(Shared { call: call.clone(), depth, body_length, sent: 0.into() });
        let mut clients = Vec::new();
        for _ in 0..connections {
            let mut connection = endpoint.connect(call).await;
            connection.flush().await;
            clients.push(Client { connection, shared: shared.clone(), in_flight: Vec::new() });
        }
        Self { clients }
    }

    /// How far the load has come in the call's tokens.
    pub fn position(&self) -> usize {
        self.clients[0].shared.sent.load(Relaxed)
    }

    pub fn set_position(&mut self, position: usize) {
        self.clients[0].shared.sent.store(position, Relaxed);
    }

    /// Keeps every connection full, then waits for the last reply. Returns the number of replies.
    pub async fn saturate(&mut self, until: Until) -> usize {
        let shared = self.clients[0].shared.clone();
        let (started, before) = (Instant::now(), shared.sent.load(Relaxed));
        let goes_on = move |now: Instant, sent: usize| match until {
            Until::Elapsed(window) => now < started + window || sent == before,
            Until::Sent(count) => sent < before + count,
        };
        self.clients = joined(self.clients.drain(..).map(|c| tokio::spawn(c.saturate(goes_on))).collect()).await;
        shared.sent.load(Relaxed) - before
    }

    /// Sends at even intervals, whatever comes back. Each latency counts from the moment the request was due.
    pub async fn pace(&mut self, per_second: f64, window: Duration) -> Vec<Duration> {
        let (queues, tasks): (Vec<_>, Vec<_>) = (self.clients.drain(..))
            .map(|client| {
                let (queue, due) = unbounded_channel();
                (queue, tokio::spawn(client.follow(due)))
            })
            .unzip();
        let interval = Duration::from_secs_f64(1.0 / per_second);
        let (started, mut metronome) = (Instant::now(), Metronome::start(interval));
        let mut beats = 0;
        while beats == 0 || interval * beats < window {
            for _ in 0..metronome.beats().await {
                beats += 1;
                // A client that is gone has panicked, which shows below.
                let _ = queues[beats as usize % queues.len()].send(started + interval * beats);
            }
        }
        drop(queues);
        let latencies: Vec<_>;
        (self.clients, latencies) = joined(tasks).await.into_iter().unzip();
        latencies.concat()
    }
}

impl Client {
    async fn saturate(mut self, goes_on: impl Fn(Instant, usize) -> bool) -> Self {
        loop {
            let now = Instant::now();
            while self.has_room() && goes_on(now, self.shared.sent.load(Relaxed)) {
                self.send(now);
            }
            self.connection.flush().await;
            if self.in_flight.is_empty() {
                return self;
            }
            self.connection.read().await;
            self.take_replies(|_| {});
        }
    }

    async fn follow(mut self, mut schedule: UnboundedReceiver<Instant>) -> (Self, Vec<Duration>) {
        let (mut waiting, mut latencies, mut open) = (VecDeque::new(), Vec::new(), true);
        while open || !self.in_flight.is_empty() {
            tokio::select! {
                due = schedule.recv(), if open => match due {
                    Some(due) => waiting.push_back(due),
                    None => open = false,
                },
                () = self.connection.read() => self.take_replies(|due| latencies.push(due.elapsed())),
            }
            while self.has_room()
                && let Some(due) = waiting.pop_front()
            {
                self.send(due);
            }
            self.connection.flush().await;
        }
        (self, latencies)
    }

    fn has_room(&self) -> bool {
        self.in_flight.len() < self.shared.depth
    }

    fn send(&mut self, due: Instant) {
        let tokens = &self.shared.call.tokens;
        let number = self.connection.request(&tokens[self.shared.sent.fetch_add(1, Relaxed) % tokens.len()]);
        self.in_flight.push(InFlight { number, due, bytes: 0 });
    }

    fn take_replies(&mut self, mut on_reply: impl FnMut(Instant)) {
        let (in_flight, wanted) = (&mut self.in_flight, &self.shared.body_length);
        self.connection.deliver(&mut |number, event| {
            let index = in_flight.iter().position(|request| request.number == number).expect("a request in flight");
            match event {
                Event::Head => {}
                Event::Data(data) => in_flight[index].bytes += data.len(),
                Event::End => {
                    let InFlight { due, bytes, .. } = in_flight.swap_remove(index);
                    assert!(wanted.contains(&bytes), "a reply has {bytes} bytes, not {wanted:?}");
                    on_reply(due);
                }
            }
        });
    }
}

/// tokio's timers tick once a millisecond, which would send the requests in bursts.
struct Metronome(pipe::Receiver);

impl Metronome {
    fn start(interval: Duration) -> Self {
        let flags = TimerfdFlags::NONBLOCK | TimerfdFlags::CLOEXEC;
        let timer = timerfd_create(TimerfdClockId::Monotonic, flags).expect("create a timer");
        let interval = interval.try_into().expect("a short interval");
        let schedule = Itimerspec { it_interval: interval, it_value: interval };
        timerfd_settime(&timer, TimerfdTimerFlags::empty(), &schedule).expect("start a timer");
        Self(pipe::Receiver::from_owned_fd_unchecked(timer).expect("register a timer"))
    }

    /// Waits for the next beat, and returns how many there have been since the last call.
    async fn beats(&mut self) -> u64 {
        let mut count = [0; 8];
        self.0.read_exact(&mut count).await.expect("read a timer");
        u64::from_ne_bytes(count)
    }
}
