//! Watches that resume where they broke off, held to one that goes straight to the apiserver.

use std::cell::RefCell;
use std::collections::HashMap;
use std::convert::Infallible;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::time::Duration;

use futures_util::future::select_all;
use lab::{Client, Http, PATIENCE};
use serde_json::{Value, json};
use tokio::time::{sleep, timeout};

use crate::callers::{MAPS, require_link, unexpected};
use crate::tally::Fault;
use crate::world::World;

/// The serial number of the object whose event ends the soak.
const LAST: &str = "last";

pub struct Journal {
    first_version: String,
    direct: Log,
    watchers: Vec<Watcher>,
}

struct Watcher {
    replica: usize,
    http: Http,
    /// After how long the apiserver ends each of its watches.
    seconds: u32,
    log: Log,
}

type Log = RefCell<Vec<Event>>;

#[derive(PartialEq)]
struct Event {
    version: String,
    is_creation: bool,
    serial: String,
    /// Of all but the link.
    digest: u64,
}

impl Journal {
    pub async fn start(world: &World) -> Self {
        let list = world.admin.get(MAPS).await.expect(200).json();
        let mut watchers = Vec::new();
        for replica in 0..world.replicas.len() {
            for http in Http::ALL {
                watchers.extend([5, 3600].map(|seconds| Watcher { replica, http, seconds, log: Log::default() }));
            }
        }
        Self { first_version: text(&list["metadata"]["resourceVersion"]), direct: Log::default(), watchers }
    }

    pub async fn follow(&self, world: &World) -> Infallible {
        let proxied = select_all(self.watchers.iter().map(|watcher| Box::pin(self.follow_proxy(world, watcher))));
        tokio::select! {
            (never, ..) = proxied => never,
            never = self.follow_apiserver(world) => never,
        }
    }

    /// Returns a line for the report.
    pub async fn verify(&self, world: &World, acknowledged: &[String]) -> String {
        world.admin.create(MAPS, &json!({"metadata": {"name": LAST}, "data": {"serial": LAST}})).await;
        let is_complete = |log: &Log| log.borrow().last().is_some_and(|event| event.serial == LAST);
        let catching_up = async {
            while !(is_complete(&self.direct) && self.watchers.iter().all(|watcher| is_complete(&watcher.log))) {
                sleep(Duration::from_millis(100)).await;
            }
        };
        if timeout(PATIENCE, catching_up).await.is_err() {
            world.tally.fault(format_args!("a watch never got the last event"));
        }

        let truth = self.direct.borrow();
        let mut faithful = 0;
        for Watcher { replica, http, log, .. } in &self.watchers {
            let log = log.borrow();
            match (0..truth.len().max(log.len())).find(|&index| truth.get(index) != log.get(index)) {
                None => faithful += 1,
                Some(index) => world
                    .tally
                    .fault(format_args!("a watch at proxy {replica} over {http:?} differs from event {index} on")),
            }
        }
        let mut creations = HashMap::<_, usize>::new();
        for event in truth.iter().filter(|event| event.is_creation) {
            *creations.entry(&event.serial).or_default() += 1;
        }
        let doubled = creations.values().filter(|&&count| count > 1).count();
        let lost = acknowledged.iter().filter(|serial| !creations.contains_key(serial)).count();
        if doubled + lost > 0 {
            world.tally.fault(format_args!("writes were lost or sent twice"));
        }
        let (watchers, events, writes) = (self.watchers.len(), truth.len(), acknowledged.len());
        format!(
            "{faithful} of {watchers} watchers got exactly the apiserver's {events} events, in order.\n\
             Of {writes} acknowledged creates, {lost} were lost. {doubled} creates were made twice."
        )
    }

    async fn follow_proxy(&self, world: &World, watcher: &Watcher) -> Infallible {
        let replica = &world.replicas[watcher.replica];
        loop {
            let client = world.as_local(&replica.proxy.client().with_http(watcher.http));
            let watching = self.watch(&client, watcher.seconds, &watcher.log, |object| require_link(MAPS, object));
            if world.tally.count("watch", &[&replica.outage, &world.upstream_outage], watching).await.is_none() {
                sleep(Duration::from_millis(500)).await;
            }
        }
    }

    async fn follow_apiserver(&self, world: &World) -> Infallible {
        loop {
            // It fails while the apiserver restarts. If it never recovers, it misses the last event.
            let _ = self.watch(&world.admin, 3600, &self.direct, |_| Ok(())).await;
            sleep(Duration::from_millis(500)).await;
        }
    }

    /// One request, from where `log` ends.
    async fn watch(
        &self,
        client: &Client,
        seconds: u32,
        log: &Log,
        check: impl Fn(&Value) -> Result<(), Fault>,
    ) -> Result<(), Fault> {
        let broken = |error| Fault::Unavailable(format!("{error:?}"));
        let version = log.borrow().last().map_or(&self.first_version, |event| &event.version).clone();
        let path = format!("{MAPS}?watch=true&resourceVersion={version}&timeoutSeconds={seconds}");
        let mut watch = client.get(&path).try_stream().await.map_err(broken)?;
        if watch.status != 200 {
            return Err(unexpected(200, &watch.try_collect().await.map_err(broken)?));
        }
        while let Some(line) = watch.try_line().await.map_err(broken)? {
            let event: Value =
                serde_json::from_str(&line).map_err(|error| Fault::Wrong(format!("an event is not JSON: {error}")))?;
            if event["type"] == "ERROR" {
                return Err(Fault::Unavailable(line));
            }
            check(&event["object"])?;
            log.borrow_mut().push(Event::from(event));
        }
        Ok(())
    }
}

impl From<Value> for Event {
    fn from(mut event: Value) -> Self {
        if let Some(metadata) = event["object"]["metadata"].as_object_mut() {
            metadata.shift_remove("selfLink");
        }
        let mut hasher = DefaultHasher::new();
        event.to_string().hash(&mut hasher);
        Self {
            version: text(&event["object"]["metadata"]["resourceVersion"]),
            is_creation: event["type"] == "ADDED",
            serial: text(&event["object"]["data"]["serial"]),
            digest: hasher.finish(),
        }
    }
}

fn text(value: &Value) -> String {
    value.as_str().unwrap_or_default().to_owned()
}
