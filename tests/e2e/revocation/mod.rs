//! What deleting a pod or an account does to its tokens' open streams.

mod watch_faults;

use std::time::{Duration, SystemTime};

use lab::{ApiServer, Identity, claims_of, virtual_cluster, wait_until};

use crate::held::Workload;
use crate::support::{calm, proxy, root_client, within};

const REVOCATION_BOUND: Duration = Duration::from_secs(2);

#[tokio::test]
async fn deleting_the_pod_or_the_account_ends_its_streams_and_no_others() {
    let _calm = calm().await;
    let api = virtual_cluster().await;
    for (identity, resource) in [(Identity::FrontProxy, "pods"), (Identity::Impersonate, "serviceaccounts")] {
        let (proxy, workload) = (proxy(api).identity(identity).start().await, Workload::start(api).await);
        let token = pod_token(api, &workload.namespace).await;
        let client = proxy.client().with_token(&token);
        let mut doomed = workload.hold(&client).await;
        let log = client.get(&format!("{}/log?follow=true", workload.pod.path)).stream().await;
        let mut bystander = workload.hold(&root_client(&proxy, api).await).await;
        let mut direct = workload.hold(&api.client().with_token(&token)).await;

        api.admin.delete(&format!("/api/v1/namespaces/{}/{resource}/app", workload.namespace)).await.expect(200);
        within(REVOCATION_BOUND, "end of the revoked streams", async {
            doomed.watches_end().await;
            doomed.tunnel_ends().await;
            assert!(log.try_collect().await.is_err(), "a log that is cut off must not look complete");
        })
        .await;

        client.get("/api").await.expect_status_object(401);
        bystander.assert_open().await;
        // The apiserver itself leaves them open.
        direct.assert_open().await;
    }
}

#[tokio::test]
async fn expiry_ends_no_stream_but_revocation_after_it_does() {
    const LEEWAY: u64 = 60;
    let _calm = calm().await;
    let api = virtual_cluster().await;
    let (proxy, workload) = (proxy(api).start().await, Workload::start(api).await);
    let mut claims = claims_of(&pod_token(api, &workload.namespace).await);
    claims["exp"] = (SystemTime::UNIX_EPOCH.elapsed().unwrap().as_secs() - LEEWAY + 6).into();
    let client = proxy.client().with_token(api.cluster.signing_key.sign(&claims));
    let mut held = workload.hold(&client).await;

    wait_until("expiry", || async { client.get("/api").await.text().contains("expired") }).await;
    // Nothing marks the moment at which a stream was not cut, so wait as long as cutting one may take.
    tokio::time::sleep(REVOCATION_BOUND).await;
    held.assert_open().await;

    api.admin.delete(&format!("/api/v1/namespaces/{}/pods/app", workload.namespace)).await.expect(200);
    within(REVOCATION_BOUND, "end of the watches", held.watches_end()).await;
}

/// The token of a new pod and account, both called `app`, that may do anything.
async fn pod_token(api: &ApiServer, namespace: &str) -> String {
    api.service_account(namespace, "app").await;
    api.pod(namespace, "app", "app").await;
    api.bind("cluster-admin", &format!("system:serviceaccount:{namespace}:app")).await;
    api.pod_token(namespace, "app", "app").await
}
