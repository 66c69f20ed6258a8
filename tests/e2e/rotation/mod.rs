//! Credentials that change under a running proxy.
//!
//! What the proxy presents to an apiserver is first swapped for something worthless, which shows that the old one is
//! out of use, and then for a new and good one.

mod rig;
mod volume;

use std::fs;
use std::path::{Path, PathBuf};

use lab::{Algorithm, Ca, Client, Cluster, Http, Pair, SigningKey, claims_of, scratch_file, unique, wait_until};

use self::rig::{Rig, comes_to, comes_to_with, with_streams_open};
use crate::support::{calm, proxy};

#[tokio::test]
async fn the_serving_pair() {
    with_streams_open(async |rig| {
        let (ca, kept_alive) = (Ca::new("next"), rig.client.pinned().await);
        put_pair(rig, "tls", &ca.serving(&["127.0.0.1"]));
        comes_to(200, &trusting(rig, &ca)).await;
        assert!(rig.client.try_tls().await.is_err(), "the old certificate is still served");
        kept_alive.get("/api").await.expect(200);
    })
    .await;
}

#[tokio::test]
async fn the_client_ca_and_its_removal_on_kept_alive_connections() {
    with_streams_open(async |rig| {
        let (old_ca, new_ca) = (&rig.api.cluster.ca, Ca::new("next"));
        let old = rig.proxy.client().with_certificate(&old_ca.client("old", &[]));
        let new = rig.proxy.client().with_certificate(&new_ca.client("new", &[]));
        new.get("/api").await.expect(401);

        rig.volume.put(&[("client-ca.crt", &joined(&[&old_ca.cert, &new_ca.cert]))]);
        comes_to(200, &new).await;
        let olds = [old.pinned().await, old.with_http(Http::V2).pinned().await, old];
        for client in &olds {
            client.get("/api").await.expect(200);
        }

        rig.volume.put(&[("client-ca.crt", &new_ca.cert)]);
        comes_to(401, &olds[0]).await;
        for client in &olds {
            client.get("/api").await.expect_status_object(401);
        }
        new.get("/api").await.expect(200);
    })
    .await;
}

#[tokio::test]
async fn the_front_proxy_pair() {
    with_streams_open(async |rig| {
        put_pair(rig, "front-proxy", &Ca::new("stranger").client("front-proxy-client", &[]));
        comes_to(503, &rig.client).await;
        put_pair(rig, "front-proxy", &rig.api.cluster.front_proxy_ca.client("front-proxy-client", &[]));
        comes_to(200, &rig.client).await;
    })
    .await;
}

#[tokio::test]
async fn the_upstreams_ca_and_its_removal_despite_pooled_connections() {
    with_streams_open(async |rig| {
        let (other, kept_alive) = (Ca::new("next"), rig.client.pinned().await);
        kept_alive.get("/api").await.expect(200);
        rig.volume.put(&[("upstream-ca.crt", &other.cert)]);
        comes_to(503, &kept_alive).await;
        rig.proxy.log_line("not signed by a trusted CA").await;
        rig.volume.put(&[("upstream-ca.crt", &joined(&[&other.cert, &rig.api.cluster.ca.cert]))]);
        comes_to(200, &kept_alive).await;
    })
    .await;
}

#[tokio::test]
async fn the_proxys_own_credential() {
    with_streams_open(async |rig| {
        // Refusing an opaque token takes a review, which the proxy asks for under its own name.
        let needs_review = async || rig.client.with_token(unique("opaque"));
        put_pair(rig, "own", &Ca::new("stranger").client("next", &["system:masters"]));
        comes_to_with(503, needs_review).await;
        put_pair(rig, "own", &rig.api.cluster.ca.client("next", &["system:masters"]));
        comes_to_with(401, needs_review).await;
    })
    .await;
}

#[tokio::test]
async fn the_proxys_host_token() {
    with_streams_open(async |rig| {
        let namespace = rig.host.namespace().await;
        rig.host.service_account(&namespace, "guest").await;
        let first_seen = async || rig.client.with_token(rig.host.token(&namespace, "guest").await);
        let next = rig.host.token_for_role("system:auth-delegator").await;
        comes_to_with(200, first_seen).await;

        rig.volume.put(&[("host-token", &scratch_file("token", "worthless"))]);
        comes_to_with(503, first_seen).await;
        rig.volume.put(&[("host-token", &scratch_file("token", next))]);
        comes_to_with(200, first_seen).await;
    })
    .await;
}

#[tokio::test]
async fn signing_keys_in_a_file_and_their_removal_cached_or_not() {
    with_streams_open(async |rig| {
        let (old_key, new_key) = (&rig.api.cluster.signing_key, SigningKey::new(Algorithm::Es256));
        let mut claims = claims_of(rig.client.token.as_ref().unwrap());
        claims["jti"] = "never presented".into();
        let (new, uncached) = (rig.client.with_token(new_key.sign(&claims)), old_key.sign(&claims));
        new.get("/api").await.expect(401);

        rig.volume.put(&[("sa.pub", &joined(&[&old_key.public, &new_key.public]))]);
        comes_to(200, &new).await;
        let cached = rig.client.pinned().await;
        cached.get("/api").await.expect(200);

        rig.volume.put(&[("sa.pub", &new_key.public)]);
        comes_to(401, &cached).await;
        cached.with_token(uncached).get("/api").await.expect(401);
        new.get("/api").await.expect(200);
    })
    .await;
}

#[tokio::test]
async fn signing_keys_that_the_upstream_publishes() {
    let _calm = calm().await;
    let [kept, added] = [Algorithm::Es256, Algorithm::Es384].map(SigningKey::new);
    let api = Cluster::new("rekeyed").apiserver().also_accept(&kept).start().await;
    let proxy = proxy(&api).start().await;
    let token = api.token_for_role("cluster-admin").await;
    let by_removed = proxy.client().with_token(&token);
    let [by_kept, by_added] = [&kept, &added].map(|key| by_removed.with_token(key.sign(&claims_of(&token))));
    for (client, status) in [(&by_removed, 200), (&by_kept, 200), (&by_added, 401)] {
        client.get("/api").await.expect(status);
    }

    let _api = api.restart_with(|api| api.signing_key(&added).also_accept(&kept)).await;
    // The removal comes first, because a token with an unknown key would prompt a refresh.
    comes_to(401, &by_removed).await;
    by_kept.get("/api").await.expect(200);
    by_added.get("/api").await.expect(200);
}

#[tokio::test]
async fn half_written_files_leave_the_old_ones_in_use() {
    with_streams_open(async |rig| {
        let (cluster, ca) = (&rig.api.cluster, Ca::new("next"));
        let (serving, front_proxy) = (ca.serving(&["127.0.0.1"]), ca.client("front-proxy-client", &[]));
        rig.volume.put(&[
            ("tls.crt", &serving.cert),
            ("front-proxy.key", &front_proxy.key),
            ("client-ca.crt", &first_half(&ca.cert)),
            ("sa.pub", &first_half(&cluster.signing_key.public)),
            ("host-token", &scratch_file("token", "")),
        ]);
        for what in
            ["serving certificate", "upstream credentials", "client CA", "service account keys", "host credentials"]
        {
            let failed = [("what", what), ("result", "failed")];
            wait_until(what, || async { rig.proxy.metric("vestibule_reloads_total", &failed).await > 0.0 }).await;
        }
        rig.proxy.log_line("does not match the first certificate").await;
        let host_user = rig.client.with_token(rig.host.token_for_role("cluster-admin").await);
        for client in [&rig.client, &rig.proxy.client().with_certificate(&cluster.admin), &host_user] {
            client.get("/api").await.expect(200);
        }

        rig.volume.put(&[("tls.key", &serving.key)]);
        comes_to(200, &trusting(rig, &ca)).await;
    })
    .await;
}

fn put_pair(rig: &Rig, stem: &str, pair: &Pair) {
    rig.volume.put(&[(&format!("{stem}.crt"), &pair.cert), (&format!("{stem}.key"), &pair.key)]);
}

fn trusting(rig: &Rig, ca: &Ca) -> Client {
    Client::new(rig.proxy.port(), &ca.cert).with_token(rig.client.token.clone().unwrap())
}

fn joined(files: &[&Path]) -> PathBuf {
    scratch_file("bundle", files.iter().flat_map(|file| fs::read(file).unwrap()).collect::<Vec<_>>())
}

fn first_half(file: &Path) -> PathBuf {
    let whole = fs::read(file).unwrap();
    scratch_file("half", &whole[..whole.len() / 2])
}
