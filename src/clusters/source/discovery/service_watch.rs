//! The vclusters' Services in one scope, as one stream of events from a watch for each [`Selection`].

use std::time::Duration;

use super::service;
use crate::apiserver::list_watch::{Event, ListWatch};
use crate::apiserver::{ApiError, Metadata};
use crate::config::vcluster::{Selection, VclusterService};

const SELECTIONS: [Selection; 2] = [Selection::App, Selection::ServiceLabelAlone];

/// Both lists make one, from a single `Listing` to a single `Listed`.
pub struct ServiceWatch<'a> {
    /// In the order of `SELECTIONS`.
    watches: [ListWatch<'a>; 2],
    /// The lists that have yet to end. Zero unless they are under way.
    unlisted: usize,
}

impl<'a> ServiceWatch<'a> {
    pub fn new(watch: impl Fn(Selection) -> ListWatch<'a>) -> Self {
        Self { watches: SELECTIONS.map(watch), unlisted: 0 }
    }

    /// The Services as they are now. No watch is opened.
    pub async fn list(mut self, duration: Duration) -> Result<Vec<VclusterService>, ApiError> {
        let mut found = Vec::new();
        for selection in SELECTIONS {
            loop {
                match self.watches[selection as usize].next(duration).await? {
                    Event::Applied(object) => found.extend(self.read(&object, selection)?),
                    Event::Listed => break,
                    _ => {}
                }
            }
        }
        Ok(found)
    }

    /// As [`ListWatch::next`]. After an error, call [`Self::close`].
    pub async fn next(&mut self, duration: Duration) -> Result<(Event, Selection), ApiError> {
        loop {
            let (event, selection) = self.next_of_either(duration).await?;
            let is_of_both = match event {
                Event::Listing if self.unlisted > 0 => false,
                Event::Listing => {
                    self.unlisted = SELECTIONS.len();
                    let others = self.watches.iter_mut().zip(SELECTIONS).filter(|(_, other)| *other != selection);
                    others.for_each(|(watch, _)| watch.relist());
                    true
                }
                Event::Listed => {
                    self.unlisted = self.unlisted.saturating_sub(1);
                    self.unlisted == 0
                }
                Event::Open => self.is_open(),
                _ => true,
            };
            if is_of_both {
                return Ok((event, selection));
            }
        }
    }

    /// Only an open watch may be cancelled, so one that is not open goes first, and alone.
    async fn next_of_either(&mut self, duration: Duration) -> Result<(Event, Selection), ApiError> {
        let [first, second] = &mut self.watches;
        let (is_first_open, is_second_open) = (first.is_open(), second.is_open());
        tokio::select! {
            event = first.next(duration), if !is_first_open || is_second_open => Ok((event?, SELECTIONS[0])),
            event = second.next(duration), if is_first_open => Ok((event?, SELECTIONS[1])),
        }
    }

    /// None if the Service is no vcluster's.
    pub fn read(&self, object: &Metadata, selection: Selection) -> Result<Option<VclusterService>, ApiError> {
        // serde's message may quote the answer.
        let malformed = |_| self.watches[selection as usize].unusable("it sent a malformed Service");
        serde_json::from_slice(&object.json).map(|object| service::read(object, selection)).map_err(malformed)
    }

    pub fn is_open(&self) -> bool {
        self.watches.iter().all(ListWatch::is_open)
    }

    /// Gives up the open watches or the unfinished list.
    pub fn close(&mut self) {
        if self.unlisted > 0 {
            self.relist();
        }
        self.watches.iter_mut().for_each(ListWatch::close);
    }

    pub fn relist(&mut self) {
        self.unlisted = 0;
        self.watches.iter_mut().for_each(ListWatch::relist);
    }
}
