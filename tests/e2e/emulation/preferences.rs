//! Which version a client picks when it is given only a resource's name.

use std::collections::BTreeMap;

use lab::{Client, Cluster, Release};
use serde_json::Value;

use super::twins::{stock, twins};

const AGGREGATED: &str = "application/json;g=apidiscovery.k8s.io;v=v2;as=APIGroupDiscoveryList";

fn elements(list: &Value) -> &[Value] {
    list.as_array().unwrap()
}

/// The built-in groups. Other tests add and remove their own.
async fn groups(client: &Client) -> Vec<Value> {
    let list = client.get("/apis").await.expect(200).json();
    elements(&list["groups"]).iter().filter(|group| is_builtin(&group["name"])).cloned().collect()
}

fn is_builtin(name: &Value) -> bool {
    !name.as_str().unwrap().ends_with(".example")
}

/// What client-go picks for `plural` and for `plural.group`.
async fn picks(client: &Client) -> BTreeMap<String, String> {
    let mut picks = BTreeMap::new();
    for group in groups(client).await {
        for version in [&group["preferredVersion"]].into_iter().chain(elements(&group["versions"])) {
            let version = version["groupVersion"].as_str().unwrap();
            let list = client.get(&format!("/apis/{version}")).await.expect(200).json();
            let plurals = elements(&list["resources"]).iter().map(|entry| entry["name"].as_str().unwrap());
            for plural in plurals.filter(|name| !name.contains('/')) {
                for name in [plural.to_owned(), format!("{plural}.{}", group["name"].as_str().unwrap())] {
                    picks.entry(name).or_insert(version.to_owned());
                }
            }
        }
    }
    picks
}

/// The names for which a client of 1.`minor` picks another version through the proxy than at `oracle`.
async fn differences(minor: u32, oracle: &Client) -> Vec<String> {
    let (expected, got) = (picks(oracle).await, picks(&twins().await.of_release(minor)).await);
    assert!(expected.len() > 50);
    let is_different =
        |name: &&String| !name.starts_with("podsecuritypolicies") && got.get(*name) != expected.get(*name);
    expected.keys().filter(is_different).cloned().collect()
}

#[tokio::test]
async fn a_client_picks_what_its_release_gave_it() {
    let drivers = ["csidrivers", "csidrivers.storage.k8s.io", "networkpolicies"];
    let capacities = ["csistoragecapacities", "csistoragecapacities.storage.k8s.io"];
    assert_eq!(differences(17, &twins().await.old.admin).await, drivers);
    for (minor, release, documented) in [
        (18, Release::Other("1.18.8"), &["networkpolicies"][..]),
        (20, Release::Other("1.20.3"), &[]),
        (21, Release::V1_21, &capacities),
        (23, Release::V1_23, &capacities),
    ] {
        assert_eq!(differences(minor, &stock(release).await.admin).await, documented, "1.{minor}");
    }
    for (minor, release) in [(25, Release::Other("1.25.3")), (29, Release::Other("1.29.4"))] {
        let oracle = Cluster::new("stock").apiserver().release(release).start().await;
        assert_eq!(differences(minor, &oracle.admin).await, [""; 0], "1.{minor}");
    }
}

#[tokio::test]
async fn a_current_or_unknown_client_picks_what_it_picks_directly() {
    let twins = twins().await;
    assert_eq!(differences(34, &twins.upstream.admin).await, [""; 0]);
    assert_eq!(groups(&twins.client).await, groups(&twins.of_release(34)).await);
}

#[tokio::test]
async fn every_form_has_the_same_order_and_every_version() {
    let twins = twins().await;
    let versions = |group: &Value| -> Vec<String> {
        elements(&group["versions"]).iter().map(|entry| entry["version"].to_string()).collect()
    };
    let unordered = |groups: &[Value]| -> BTreeMap<_, std::collections::BTreeSet<_>> {
        groups.iter().map(|group| (group["name"].to_string(), versions(group).into_iter().collect())).collect()
    };
    let all = unordered(&groups(&twins.client).await);
    for minor in [17, 19, 21, 24, 27] {
        let client = twins.of_release(minor);
        let groups = groups(&client).await;
        assert_eq!(unordered(&groups), all, "1.{minor}");

        let aggregated = client.get("/apis").header("accept", AGGREGATED).await.expect(200).json();
        let items = elements(&aggregated["items"]).iter().filter(|item| is_builtin(&item["metadata"]["name"]));
        let items: Vec<_> = items.map(|item| (&item["metadata"]["name"], versions(item))).collect();
        assert_eq!(items, Vec::from_iter(groups.iter().map(|group| (&group["name"], versions(group)))), "1.{minor}");
        for group in &groups {
            let own = client.get(&format!("/apis/{}", group["name"].as_str().unwrap())).await.expect(200).json();
            assert_eq!(own["versions"], group["versions"], "1.{minor}");
            assert_eq!([&own["preferredVersion"], &group["preferredVersion"]], [&group["versions"][0]; 2], "1.{minor}");
        }
    }
}
