//! Which clients of a cluster rely on which repairs, for `vestibule report` and `vestibule run`.

use std::collections::{BTreeSet, HashMap};
use std::hash::{BuildHasher, RandomState};
use std::sync::{Arc, Mutex};

use k8s_openapi::jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::limits::{Charge, Consumer, Resource};
use crate::sync::lock;
use crate::telemetry::log::clip;

/// A client chooses its agent freely, so each user gets only a part of the rows, and for each repair its own part.
const MOST_ROWS: usize = 4096;
const MOST_ROWS_OF_A_USER: usize = 128;
const ROW_MEMORY: usize = 512;

#[derive(Clone, Copy, Debug, Deserialize, Eq, Hash, Ord, PartialEq, PartialOrd, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Need {
    RemovedApi,
    StaleToken,
    PodPriority,
    SelfLink,
}

/// One use of a repair.
#[derive(Clone, Copy)]
pub struct Use<'a> {
    pub need: Need,
    /// The group, version and resource of a removed API.
    pub api: Option<(&'a str, &'a str, &'a str)>,
    pub removed_in: Option<&'static str>,
    pub move_to: &'a str,
}

#[derive(Clone, Debug, Deserialize, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Row {
    pub cluster: String,
    pub user: String,
    pub agent: String,
    pub need: Need,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub api_version: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub resource: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub removed_in: Option<String>,
    pub count: u64,
    pub last_seen: Timestamp,
    pub move_to: String,
}

#[derive(Default, Deserialize, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Report {
    /// When the proxy started counting.
    pub since: Timestamp,
    pub clients: Vec<Row>,
    /// Uses for which there was no room.
    pub omitted: u64,
}

/// A removed resource that the proxy has served in the upstream's place.
#[derive(Clone, Copy, Eq, Ord, PartialEq, PartialOrd)]
pub struct Translation {
    pub from: &'static str,
    /// None if the objects were discarded.
    pub to: Option<&'static str>,
    pub resource: &'static str,
}

pub struct Usage {
    translations: Mutex<BTreeSet<Translation>>,
    hasher: RandomState,
    table: Mutex<Table>,
}

struct Table {
    rows: HashMap<u64, Row>,
    /// By the hash of a user and a need.
    rows_of_users: HashMap<u64, usize>,
    self_link_rows: usize,
    omitted: u64,
    charge: Charge,
}

impl Use<'_> {
    pub const fn of(need: Need, move_to: &'static str) -> Self {
        Self { need, api: None, removed_in: None, move_to }
    }
}

impl Usage {
    pub fn new(caches: &Arc<Consumer>) -> Self {
        let (rows, rows_of_users) = Default::default();
        let table =
            Table { rows, rows_of_users, self_link_rows: 0, omitted: 0, charge: caches.empty_charge(Resource::Caches) };
        Self { translations: Mutex::default(), hasher: RandomState::new(), table: Mutex::new(table) }
    }

    pub fn note(&self, user: &str, agent: &str, used: Use) {
        let (user, agent, now) = (clip(user), clip(agent), Timestamp::now());
        let key = self.hasher.hash_one((user, agent, used.need, used.api));
        let table = &mut *lock(&self.table);
        if let Some(row) = table.rows.get_mut(&key) {
            (row.count, row.last_seen) = (row.count + 1, now);
            return;
        }
        let user_key = self.hasher.hash_one((user, used.need));
        // Most clients get links whether they need them or not, and must not crowd out the rest.
        let has_room = table.rows.len() < MOST_ROWS
            && (used.need != Need::SelfLink || table.self_link_rows < MOST_ROWS / 2)
            && table.rows_of_users.get(&user_key).is_none_or(|rows| *rows < MOST_ROWS_OF_A_USER)
            && table.charge.try_set(table.charge.amount() + ROW_MEMORY + user.len() + agent.len()).is_ok();
        if !has_room {
            table.omitted += 1;
            return;
        }
        *table.rows_of_users.entry(user_key).or_default() += 1;
        table.self_link_rows += usize::from(used.need == Need::SelfLink);
        let row = Row {
            cluster: String::new(),
            user: user.into(),
            agent: agent.into(),
            need: used.need,
            api_version: used.api.map(|(group, version, _)| format!("{group}/{version}")),
            resource: used.api.map(|(.., resource)| resource.into()),
            removed_in: used.removed_in.map(String::from),
            count: 1,
            last_seen: now,
            move_to: used.move_to.into(),
        };
        table.rows.insert(key, row);
    }

    pub fn note_translation(&self, translation: Translation) {
        lock(&self.translations).insert(translation);
    }

    pub fn translations(&self) -> Vec<Translation> {
        lock(&self.translations).iter().copied().collect()
    }

    pub fn has_seen(&self, need: Need) -> bool {
        lock(&self.table).rows.values().any(|row| row.need == need)
    }

    pub fn add_to(&self, report: &mut Report, cluster: &str) {
        let table = lock(&self.table);
        report.clients.extend(table.rows.values().map(|row| Row { cluster: cluster.into(), ..row.clone() }));
        report.omitted += table.omitted;
    }
}
