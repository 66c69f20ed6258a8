//! Lists a resource and then watches it, as one stream of events.
//!
//! kube's `watcher` does not fit. It has no event for an open watch and reconnects after a stall without a word, while
//! revocation may trust a list only as long as a watch is known to be open.

use std::time::Duration;

use kube::api::{ListParams, WatchParams};
use kube::core::Request;
use tokio::time::{Instant, timeout_at};

use super::metadata::{Document, Found, Metadata};
use super::reply::Reply;
use super::{ApiError, Apiserver, ErrorKind, jitter};

/// Several times what Kubernetes supports. Ends a list whose pages never do.
pub const MOST_OBJECTS: usize = 1_000_000;
const PAGE_TIMEOUT: Duration = Duration::from_secs(30);
/// A watch that outlives its duration by this much has stalled.
const WATCH_GRACE: Duration = Duration::from_secs(5);
const SHORTEST_WATCH: Duration = Duration::from_secs(1);

pub enum Event {
    /// Every object follows, up to `Listed`.
    Listing,
    Listed,
    /// The server has accepted a watch, which goes on from the last event.
    Open,
    /// The object was listed, added or modified.
    Applied(Metadata),
    Deleted(Metadata),
    /// The watch has reached its end, and the next one follows.
    Closed,
}

/// Which objects to follow.
#[derive(Default)]
pub struct Collection {
    /// With its group. Empty for the core group.
    pub api_version: String,
    pub resource: String,
    /// Empty for all.
    pub namespace: String,
    /// The selectors, and the size of a page.
    pub params: ListParams,
    pub detail: Detail,
}

/// What events have of each object.
#[derive(Clone, Copy, Default, PartialEq)]
pub enum Detail {
    /// The fields of [`Metadata`], without JSON.
    #[default]
    Names,
    /// Also the JSON of its metadata.
    Metadata,
    /// Also its JSON.
    Whole,
}

pub struct ListWatch<'a> {
    api: &'a Apiserver,
    collection: Collection,
    state: State,
    /// The open page or watch, and when it is overdue.
    reply: Option<(Reply<'a>, Instant)>,
    /// Where the next watch resumes.
    version: String,
}

enum State {
    Unlisted,
    Listing { pages_left: usize, has_items: bool, is_cut_short: bool },
    Listed,
    Watching { since: Instant },
}

impl<'a> ListWatch<'a> {
    pub fn new(api: &'a Apiserver, collection: Collection) -> Self {
        Self { api, collection, state: State::Unlisted, reply: None, version: String::new() }
    }

    /// The next event. If that takes a new watch, the server is asked to end it within `duration`.
    ///
    /// After an error the stream goes on where it was, or lists again if it can't. While the watch is open, cancelling
    /// loses nothing.
    pub async fn next(&mut self, duration: Duration) -> Result<Event, ApiError> {
        let event = self.advance(duration).await;
        match event.as_ref().map_err(ApiError::code) {
            Ok(_) => {}
            // The version is older than the server remembers, or newer than a restored one has reached.
            Err(Some(410 | 504)) => self.relist(),
            Err(_) => self.close(),
        }
        event
    }

    pub fn is_open(&self) -> bool {
        matches!(self.state, State::Watching { .. })
    }

    /// Gives up the open watch or the unfinished list.
    pub fn close(&mut self) {
        self.reply = None;
        self.state = match self.state {
            State::Unlisted | State::Listing { .. } => State::Unlisted,
            State::Listed | State::Watching { .. } => State::Listed,
        };
    }

    pub fn relist(&mut self) {
        self.reply = None;
        self.state = State::Unlisted;
    }

    /// Ends the list with the current page. Every page has the version to watch from.
    pub fn cut_list_short(&mut self) {
        if let State::Listing { is_cut_short, .. } = &mut self.state {
            *is_cut_short = true;
        }
    }

    async fn advance(&mut self, duration: Duration) -> Result<Event, ApiError> {
        loop {
            let event = match (&self.state, &mut self.reply) {
                (State::Unlisted, _) => Some(self.begin_list()),
                // Boxed, so that a task that only waits for events is small.
                (_, None) => Box::pin(self.open(duration)).await?,
                (_, Some((reply, overdue))) => match timeout_at(*overdue, reply.next()).await {
                    Ok(found) if self.is_open() => self.take_from_watch(found?)?,
                    Ok(found) => self.take_from_list(found?)?,
                    Err(_) => return Err(self.api.unanswered(&self.permission(), "its answer has stalled")),
                },
            };
            if let Some(event) = event {
                return Ok(event);
            }
        }
    }

    fn begin_list(&mut self) -> Event {
        let params = &mut self.collection.params;
        params.continue_token = None;
        let pages_left = params.limit.map_or(1, |limit| MOST_OBJECTS / limit as usize);
        self.state = State::Listing { pages_left, has_items: false, is_cut_short: false };
        Event::Listing
    }

    /// Asks for the next page or watch.
    async fn open(&mut self, duration: Duration) -> Result<Option<Event>, ApiError> {
        let (api, permission, started) = (self.api, self.permission(), Instant::now());
        let Collection { api_version, resource, namespace, params, detail } = &self.collection;
        let objects = request(api_version, namespace, resource);
        let (is_whole, keeps_json) = (*detail == Detail::Whole, *detail != Detail::Names);
        if let State::Listing { .. } = self.state {
            let request = if is_whole { objects.list(params) } else { objects.list_metadata(params) };
            let mut reply = api.within(PAGE_TIMEOUT, &permission, Reply::open(api, &permission, request)).await?;
            reply.reader.keeps_json = keeps_json;
            self.reply = Some((reply, started + PAGE_TIMEOUT));
            return Ok(None);
        }
        let duration = jitter(duration);
        let params = WatchParams {
            label_selector: params.label_selector.clone(),
            field_selector: params.field_selector.clone(),
            ..WatchParams::default().timeout(duration.as_secs() as u32)
        };
        let watch = if is_whole { Request::watch } else { Request::watch_metadata };
        let request = watch(&objects, &params, &self.version);
        let mut reply = api.within(api.timeout, &permission, Reply::open(api, &permission, request)).await?;
        reply.reader.keeps_json = keeps_json;
        self.reply = Some((reply, Instant::now() + duration + WATCH_GRACE));
        self.state = State::Watching { since: started };
        Ok(Some(Event::Open))
    }

    fn take_from_list(&mut self, found: Option<Found>) -> Result<Option<Event>, ApiError> {
        let State::Listing { pages_left, has_items, is_cut_short } = &mut self.state else { return Ok(None) };
        let page = match found {
            Some(Found::Item(item)) => {
                *has_items = true;
                return Ok(Some(Event::Applied(item)));
            }
            Some(Found::Document(page)) => page.metadata,
            None => return Err(self.unusable("its answer is empty")),
        };
        self.reply = None;
        if page.resource_version.is_empty() && *has_items {
            return Err(self.unusable("its list has no resourceVersion to watch from"));
        }
        if page.continue_token.is_empty() || *is_cut_short {
            self.version = page.resource_version;
            self.state = State::Listed;
            return Ok(Some(Event::Listed));
        }
        *pages_left -= 1;
        if *pages_left == 0 {
            return Err(self.unusable("its list has too many pages"));
        }
        self.collection.params.continue_token = Some(page.continue_token);
        Ok(None)
    }

    fn take_from_watch(&mut self, found: Option<Found>) -> Result<Option<Event>, ApiError> {
        let Document { event, metadata, code } = match found {
            Some(Found::Document(document)) => document,
            Some(Found::Item(_)) => return Ok(None),
            None if matches!(self.state, State::Watching { since } if since.elapsed() < SHORTEST_WATCH) => {
                return Err(self.api.unanswered(&self.permission(), "it ended the watch at once"));
            }
            None => {
                self.close();
                return Ok(Some(Event::Closed));
            }
        };
        let version = metadata.resource_version.clone();
        let event = match (event.as_str(), code) {
            ("ERROR", Some(code)) => {
                let kind = ErrorKind::Status { code, name: String::new(), retry_after: None };
                return Err(ApiError { kind, ..self.unusable(&format!("it ended the watch with a {code}")) });
            }
            _ if version.is_empty() => return Err(self.unusable("it sent an event without a resourceVersion")),
            ("ADDED" | "MODIFIED", _) => Some(Event::Applied(metadata)),
            ("DELETED", _) => Some(Event::Deleted(metadata)),
            ("BOOKMARK", _) => None,
            _ => return Err(self.unusable("it sent something that is no watch event")),
        };
        self.version = version;
        Ok(event)
    }

    fn permission(&self) -> String {
        let verb = if matches!(self.state, State::Listing { .. }) { "list" } else { "watch" };
        format!("{verb} {}", self.collection.resource)
    }

    pub fn unusable(&self, cause: &str) -> ApiError {
        self.api.unusable(&self.permission(), cause)
    }
}

/// For a resource of the core group. An empty `namespace` means all.
pub fn core_request(namespace: &str, resource: &str) -> Request {
    request("", namespace, resource)
}

fn request(api_version: &str, namespace: &str, resource: &str) -> Request {
    let root = root_of(api_version);
    match namespace {
        "" => Request::new(format!("{root}/{resource}")),
        _ => Request::new(format!("{root}/namespaces/{namespace}/{resource}")),
    }
}

/// The path of a version's discovery document, and the start of its resources' paths.
pub fn root_of(api_version: &str) -> String {
    if api_version.is_empty() { "/api/v1".into() } else { format!("/apis/{api_version}") }
}
