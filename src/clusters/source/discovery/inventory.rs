//! The vclusters that the host has, and those whose Secrets are to be read next. No I/O happens here.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::ops::Bound::{Excluded, Unbounded};

use tracing::warn;

use super::watch::{Change, Scope};
use crate::config::ClusterConfig;
use crate::config::vcluster::{VclusterId, VclusterService};
use crate::telemetry::Meter;
use crate::telemetry::log::is_within_rate;

#[derive(Default)]
pub struct Inventory {
    namespaces: BTreeMap<String, BTreeMap<String, Known>>,
    count: usize,
    most: usize,
    /// By namespace, the names whose Secrets are to be read.
    due: BTreeMap<String, BTreeSet<String>>,
    /// The namespace that had the last turn.
    cursor: String,
    /// Those that are being read, or rest after it.
    busy: HashSet<VclusterId>,
    /// The scopes that have been neither listed nor forbidden.
    unlisted: HashSet<Scope>,
    has_listed: bool,
    /// Those of the first lists that have not been read.
    awaited: HashSet<VclusterId>,
    /// The namespaces of which a vcluster has been left out since their last list began.
    left_out: HashSet<String>,
    /// Whether [`Self::clusters`] gives something new.
    pub has_changed: bool,
}

struct Known {
    service: VclusterService,
    /// None until its Secrets have been read.
    config: Option<ClusterConfig>,
    /// False from the start of a list until the list has it.
    is_listed: bool,
    /// Whether something has changed while it was busy.
    is_outdated: bool,
}

impl Inventory {
    pub fn new(scopes: &[Scope], most: usize) -> Self {
        Self { most, unlisted: scopes.iter().copied().collect(), ..Self::default() }
    }

    pub fn clusters(&self) -> Vec<ClusterConfig> {
        self.namespaces.values().flat_map(BTreeMap::values).filter_map(|known| known.config.clone()).collect()
    }

    /// Whether the inventory has all that was there at the start. A deleted namespace is forbidden, and can't count.
    pub fn is_complete(&self) -> bool {
        self.has_listed && self.unlisted.is_empty() && self.awaited.is_empty()
    }

    pub fn is_full(&self) -> bool {
        !self.left_out.is_empty()
    }

    pub fn apply(&mut self, change: Change) {
        match change {
            Change::Listing(scope) => {
                self.within(scope).for_each(|known| known.is_listed = false);
                self.left_out.retain(|namespace| !scope.is_empty() && namespace != scope);
            }
            Change::Listed(scope) => {
                self.remove_within(scope, |known| !known.is_listed);
                self.unlisted.remove(scope);
                self.has_listed = true;
            }
            Change::Withdrawn(scope) => self.remove_within(scope, |_| true),
            Change::Forbidden(scope) => _ = self.unlisted.remove(scope),
            Change::Service(service) => self.insert(service),
            Change::ServiceGone(id, selection) => {
                if self.get(&id).is_some_and(|known| known.service.selection == selection) {
                    self.remove(&id);
                }
            }
            Change::Secret(id) => self.outdate(&id),
        }
    }

    /// The next to read, which is busy until [`Self::release`]. Namespaces take turns, so that none can delay the rest.
    pub fn next_due(&mut self) -> Option<VclusterService> {
        let after = self.due.range::<str, _>((Excluded(self.cursor.as_str()), Unbounded));
        self.cursor = after.chain(&self.due).next()?.0.clone();
        let names = self.due.get_mut(&self.cursor)?;
        let id = VclusterId { namespace: self.cursor.clone(), name: names.pop_first()? };
        if names.is_empty() {
            self.due.remove(&self.cursor);
        }
        let service = self.get(&id)?.service.clone();
        self.busy.insert(id);
        Some(service)
    }

    pub fn set(&mut self, id: &VclusterId, config: ClusterConfig) {
        self.awaited.remove(id);
        if let Some(known) = self.get(id).filter(|known| known.config.as_ref() != Some(&config)) {
            known.config = Some(config);
            self.has_changed = true;
        }
    }

    pub fn has_config(&mut self, id: &VclusterId) -> bool {
        self.get(id).is_some_and(|known| known.config.is_some())
    }

    pub fn outdate(&mut self, id: &VclusterId) {
        let is_busy = self.busy.contains(id);
        let Some(known) = self.get(id) else { return };
        known.is_outdated = is_busy;
        if !is_busy {
            self.due.entry(id.namespace.clone()).or_default().insert(id.name.clone());
        }
    }

    pub fn release(&mut self, id: &VclusterId) {
        self.busy.remove(id);
        if self.get(id).is_some_and(|known| known.is_outdated) {
            self.outdate(id);
        }
    }

    fn insert(&mut self, service: VclusterService) {
        let id = service.id.clone();
        match self.get(&id) {
            // A list follows a gap, in which its Secrets may have changed.
            Some(known) if known.is_listed && known.service == service => return,
            Some(known) => (known.service, known.is_listed) = (service, true),
            None => {
                if !self.make_room(&id) {
                    return;
                }
                let known = Known { service, config: None, is_listed: true, is_outdated: false };
                self.namespaces.entry(id.namespace.clone()).or_default().insert(id.name.clone(), known);
                self.count += 1;
                if self.unlisted.contains("") || self.unlisted.contains(id.namespace.as_str()) {
                    self.awaited.insert(id.clone());
                }
            }
        }
        self.outdate(&id);
    }

    /// At the limit, a newcomer takes the place of one in a namespace that would still have no fewer than its own.
    fn make_room(&mut self, newcomer: &VclusterId) -> bool {
        if self.count < self.most {
            return true;
        }
        let own = self.namespaces.get(&newcomer.namespace).map_or(0, BTreeMap::len);
        let largest = self.namespaces.values().max_by_key(|names| names.len()).filter(|names| names.len() > own + 1);
        let displaced = largest.and_then(BTreeMap::last_key_value).map(|(_, known)| known.service.id.clone());
        let cluster = displaced.as_ref().unwrap_or(newcomer);
        self.left_out.insert(cluster.namespace.clone());
        if is_within_rate(&Meter::PROCESS, "discovery_full") {
            warn!(%cluster, "the vcluster is left out. Fix: raise --discovery-max-clusters, or split the gateway");
        }
        displaced.inspect(|id| self.remove(id)).is_some()
    }

    fn remove_within(&mut self, scope: Scope, is_gone: fn(&Known) -> bool) {
        let gone: Vec<_> =
            self.within(scope).filter(|known| is_gone(known)).map(|known| known.service.id.clone()).collect();
        gone.iter().for_each(|id| self.remove(id));
    }

    fn remove(&mut self, id: &VclusterId) {
        let Some(names) = self.namespaces.get_mut(&id.namespace) else { return };
        let Some(known) = names.remove(&id.name) else { return };
        if names.is_empty() {
            self.namespaces.remove(&id.namespace);
        }
        if self.due.get_mut(&id.namespace).is_some_and(|due| due.remove(&id.name) && due.is_empty()) {
            self.due.remove(&id.namespace);
        }
        self.awaited.remove(id);
        self.count -= 1;
        self.has_changed |= known.config.is_some();
    }

    fn get(&mut self, id: &VclusterId) -> Option<&mut Known> {
        self.namespaces.get_mut(&id.namespace)?.get_mut(&id.name)
    }

    fn within(&mut self, scope: Scope) -> impl Iterator<Item = &mut Known> {
        let namespaces = self.namespaces.iter_mut().filter(move |(name, _)| scope.is_empty() || *name == scope);
        namespaces.flat_map(|(_, names)| names.values_mut())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::config::vcluster::Selection;

    fn service(id: &str) -> Change {
        let (id, address) = (id.parse().unwrap(), Ok(([10, 0, 0, 1], 443).into()));
        Change::Service(VclusterService {
            id,
            uid: "1".into(),
            selection: Selection::App,
            address,
            annotations: BTreeMap::new(),
        })
    }

    fn inventory(most: usize, ids: &[&str]) -> Inventory {
        let mut inventory = Inventory::new(&[""], most);
        ids.iter().for_each(|id| inventory.apply(service(id)));
        inventory
    }

    fn due(inventory: &mut Inventory) -> Vec<String> {
        std::iter::from_fn(|| inventory.next_due()).map(|service| service.id.to_string()).collect()
    }

    #[test]
    fn namespaces_take_turns() {
        assert_eq!(due(&mut inventory(9, &["a/1", "a/2", "a/3", "b/1", "c/1"])), ["a/1", "b/1", "c/1", "a/2", "a/3"]);
    }

    #[test]
    fn changes_during_a_read_cause_one_more() {
        let (mut inventory, id) = (inventory(9, &["a/1"]), "a/1".parse::<VclusterId>().unwrap());
        assert_eq!(due(&mut inventory), ["a/1"]);
        (0..3).for_each(|_| inventory.apply(Change::Secret(id.clone())));
        assert!(due(&mut inventory).is_empty());
        for expected in [1, 0] {
            inventory.release(&id);
            assert_eq!(due(&mut inventory).len(), expected);
        }
    }

    #[test]
    fn a_namespace_that_fills_the_gateway_gives_way_to_others() {
        let mut inventory = inventory(3, &["a/1", "a/2", "a/3", "a/4", "b/1", "b/2", "c/1", "d/1"]);
        assert_eq!(due(&mut inventory), ["a/1", "b/1", "c/1"]);
        assert!(inventory.is_full());
    }

    #[test]
    fn one_that_a_list_had_no_room_for_is_offered_again() {
        let mut inventory = inventory(1, &["a/deleted"]);
        for is_full in [true, false] {
            [Change::Listing(""), service("a/new"), Change::Listed("")]
                .into_iter()
                .for_each(|next| inventory.apply(next));
            assert_eq!(inventory.is_full(), is_full);
        }
        assert_eq!(due(&mut inventory), ["a/new"]);
    }

    #[test]
    fn a_withdrawn_namespace_keeps_no_vcluster() {
        let mut inventory = inventory(9, &["a/1", "b/1"]);
        inventory.apply(Change::Withdrawn("a"));
        assert_eq!(due(&mut inventory), ["b/1"]);
    }

    #[test]
    fn a_new_list_drops_what_it_lacks_and_reads_the_rest_again() {
        let mut inventory = inventory(9, &["a/1", "b/1"]);
        due(&mut inventory).iter().for_each(|id| inventory.release(&id.parse().unwrap()));
        [Change::Listing(""), service("b/1"), Change::Listed("")].into_iter().for_each(|next| inventory.apply(next));
        assert_eq!((due(&mut inventory), inventory.count), (vec!["b/1".into()], 1));
    }

    #[test]
    fn only_the_first_list_can_keep_it_incomplete() {
        let mut inventory = inventory(9, &["a/1"]);
        [Change::Listed(""), service("b/1")].into_iter().for_each(|change| inventory.apply(change));
        assert!(!inventory.is_complete());
        inventory.apply(Change::ServiceGone("a/1".parse().unwrap(), Selection::App));
        assert!(inventory.is_complete());
    }
}
