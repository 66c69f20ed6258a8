//! The open streams of a person end when the rules no longer admit them, and nobody else's do.

use std::fs;
use std::path::{Path, PathBuf};

use lab::{
    Algorithm, ApiServer, Client, Http, Identity, Provider, Proxy, SigningKey, authentication_config, host_cluster,
    scratch_file, unique, virtual_cluster, wait_until,
};
use serde_json::{Value, json};

use crate::clusters::{clusters_file, entry, serve_file};
use crate::held::{Held, Workload};
use crate::support::proxy;

const ENDED: &str = "ended a person's streams";

/// A provider whose members of `staff` may do anything in the shared virtual cluster, and a pod there.
pub(super) struct Company {
    pub api: &'static ApiServer,
    pub provider: Provider,
    pub workload: Workload,
    staff: String,
}

impl Company {
    pub async fn start() -> Self {
        let (api, provider, staff) = (virtual_cluster().await, Provider::start().await, unique("staff"));
        make_admin(api, "Group", &format!("oidc:{staff}")).await;
        Self { api, provider, staff, workload: Workload::start(api).await }
    }

    fn authenticator(&self) -> Value {
        let prefixed = |claim| json!({"claim": claim, "prefix": "oidc:"});
        let mappings = json!({"username": prefixed("sub"), "groups": prefixed("groups")});
        json!({"issuer": self.provider.issuer("kubernetes"), "claimMappings": mappings})
    }

    pub fn file(&self) -> PathBuf {
        authentication_config(json!([self.authenticator()]))
    }

    /// Of a member of staff, who is also in a group of their own name.
    pub fn token(&self, name: &str) -> String {
        self.provider.token(json!({"sub": name, "groups": [self.staff, name]}))
    }

    fn client(&self, proxy: &Proxy, name: &str) -> Client {
        proxy.client().with_token(self.token(name))
    }
}

async fn make_admin(api: &ApiServer, kind: &str, name: &str) {
    let binding = json!({
        "metadata": {"name": unique("admin")},
        "roleRef": {"kind": "ClusterRole", "name": "cluster-admin"},
        "subjects": [{"kind": kind, "name": name}],
    });
    api.admin.create("/apis/rbac.authorization.k8s.io/v1/clusterrolebindings", &binding).await;
}

pub(super) fn replace(path: &Path, content: impl AsRef<[u8]>) {
    let staged = path.with_extension("new");
    fs::write(&staged, content).unwrap();
    fs::rename(staged, path).unwrap();
}

fn rewrite(file: &Path, authenticators: Value) {
    replace(file, fs::read(authentication_config(authenticators)).unwrap());
}

pub(super) async fn all_end(held: &mut Held<'_>) {
    held.watches_end().await;
    held.tunnel_ends().await;
}

/// Waits for the line that says whose streams ended, and why.
pub(super) async fn logged(proxy: &Proxy, user: &str, reason: &str) {
    let is_it = |line: &str| [ENDED, user, reason].iter().all(|part| line.contains(part));
    wait_until(&format!("the end of {user}'s streams in the log"), || async { proxy.log().lines().any(is_it) }).await;
}

#[tokio::test]
async fn a_rule_in_the_file_ends_a_leavers_watches_shells_and_logs() {
    let company = Company::start().await;
    let (file, workload) = (company.file(), &company.workload);
    let proxy = proxy(company.api).file("--authentication-config", &file).start().await;
    let [leaver, stayer] = ["leaver", "stayer"].map(|name| company.client(&proxy, name));
    let (mut leavers, mut stayers) = (workload.hold(&leaver).await, workload.hold(&stayer).await);
    let (head, mut socket) = leaver.websocket(&format!("{}?watch=1", workload.maps), &["Origin: https://a.test"]).await;
    assert_eq!(head.status, 101);
    let kubectl = || leaver.kubectl().namespace(&workload.namespace);
    let mut shells = [kubectl(), kubectl().spdy()].map(|it| it.spawn(&["exec", "-i", "shell", "--", "cat"]));
    for shell in &mut shells {
        shell.send("hello\n").await;
        assert_eq!(shell.line().await, "hello");
    }
    let mut logs = kubectl().spawn(&["logs", "-f", "shell"]);
    wait_until("follower", || async { workload.pod.followers() == 1 }).await;

    let mut stricter = company.authenticator();
    stricter["userValidationRules"] = json!([{"expression": "user.username != 'oidc:leaver'", "message": "has left"}]);
    rewrite(&file, json!([stricter]));

    all_end(&mut leavers).await;
    socket.rest().await;
    for session in shells.iter_mut().chain([&mut logs]) {
        session.exit().await;
    }
    logged(&proxy, "oidc:leaver", "has left").await;
    stayers.assert_open().await;
    assert_eq!(proxy.log().matches(ENDED).count(), 1, "one line for all of the leaver's streams");
}

#[tokio::test]
async fn only_another_identity_audience_or_issuer_ends_the_streams_of_an_old_token() {
    let company = Company::start().await;
    let (file, provider, workload) = (company.file(), &company.provider, &company.workload);
    let proxy = proxy(company.api).file("--authentication-config", &file).start().await;
    let hold = async |name| workload.hold(&company.client(&proxy, name)).await;
    let [mut renamed, mut readdressed] = [hold("renamed").await, hold("readdressed").await];
    let expiry = std::time::UNIX_EPOCH.elapsed().unwrap().as_secs() + 10;
    let claims = json!({"sub": "old", "groups": company.staff, "aud": ["kubernetes", "new"], "exp": expiry});
    let old = proxy.client().with_token(provider.token(claims));
    let mut olds = workload.hold(&old).await;

    replace(&file, "jwt: [");
    proxy.log_line("could not reload").await;
    let next_key = SigningKey::new(Algorithm::ALL[0]);
    provider.publish(&[&next_key]);
    let rotated = next_key.sign(&json!({"iss": provider.url, "aud": "kubernetes", "sub": "7", "exp": expiry + 3600}));
    wait_until("the new key", || async { proxy.client().with_token(&rotated).whoami().await.is_ok() }).await;
    wait_until("expiry", || async { old.get("/api").await.text().contains("expired") }).await;
    renamed.assert_open().await;

    let mut changed = company.authenticator();
    changed["claimMappings"]["username"] =
        json!({"expression": "'oidc:' + (claims.sub == 'renamed' ? 'other' : claims.sub)"});
    rewrite(&file, json!([changed]));
    all_end(&mut renamed).await;
    readdressed.assert_open().await;

    changed["issuer"]["audiences"] = json!(["new"]);
    rewrite(&file, json!([changed]));
    all_end(&mut readdressed).await;
    logged(&proxy, "oidc:readdressed", "audience").await;
    olds.assert_open().await;

    rewrite(&file, json!([]));
    all_end(&mut olds).await;
    logged(&proxy, "oidc:old", "issuer").await;
}

#[tokio::test]
async fn a_log_that_is_not_read_and_a_watch_as_another_user_end_too() {
    let company = Company::start().await;
    let (lists, workload) = (scratch_file("lists.yaml", "oidcAllowGroups: [oidc:leaver]"), &company.workload);
    let proxy = proxy(company.api).identity(Identity::Impersonate).file("--authentication-config", company.file());
    let proxy = proxy.file("--allow-lists-file", &lists).start().await;
    let leaver = company.client(&proxy, "leaver");
    let as_another = leaver.get(&format!("{}?watch=1&labelSelector=none", workload.maps));
    let as_another = as_another.header("Impersonate-User", "boss").header("Impersonate-Group", "system:masters");
    let mut watch = as_another.stream().await;
    assert_eq!(watch.status, 200);

    workload.pod.log_endlessly();
    let mut unread = Vec::new();
    for http in Http::ALL {
        unread.push(leaver.with_http(http).get(&format!("{}/log?follow=true", workload.pod.path)).stream().await);
    }
    let open = async || proxy.metric("vestibule_open_streams", &[]).await;
    assert_eq!(open().await, 3.0);

    replace(&lists, "oidcAllowGroups: []");
    assert_eq!(watch.line().await, None);
    wait_until("the end of the logs", || async { open().await == 0.0 && workload.pod.followers() == 0 }).await;
    for log in unread {
        assert!(log.try_collect().await.is_err(), "a log that is cut off must not look complete");
    }
}

#[tokio::test]
async fn an_entrys_lists_change_as_it_runs_and_apply_to_the_shells_of_an_earlier_entry() {
    let company = Company::start().await;
    let (base, workload) =
        (entry("a", company.api, json!({"authenticationConfig": company.file()})), &company.workload);
    let text = |groups: &[&str], mut more: Value| {
        more.as_object_mut().unwrap().extend(base.as_object().unwrap().clone());
        more["oidcAllowGroups"] = json!(groups);
        clusters_file(&[&more])
    };
    let everyone = ["oidc:first", "oidc:second", "oidc:third"];
    let file = scratch_file("clusters.yaml", text(&everyone, json!({})));
    let proxy = serve_file(&company.api.cluster, &file).start().await;
    let [first, second, third] = ["first", "second", "third"].map(|name| company.client(&proxy, name));
    let mut held = [workload.hold(&first).await, workload.hold(&second).await, workload.hold(&third).await];

    replace(&file, text(&[], json!({"oidcAllowExpression": "claims.("})));
    assert!(proxy.log_line("could not reload").await.contains("oidcAllowExpression"));
    held[0].assert_open().await;

    replace(&file, text(&everyone[1..], json!({})));
    all_end(&mut held[0]).await;
    assert_eq!(first.whoami().await, Err(403));
    held[1].assert_open().await;

    replace(&file, text(&everyone, json!({})));
    wait_until("the undone edit", || async { first.whoami().await.is_ok() }).await;
    assert_eq!(proxy.log().matches("forwarding").count(), 1, "the cluster has started once");

    replace(&file, text(&everyone[2..], json!({"selfLink": "always"})));
    all_end(&mut held[1]).await;
    held[2].watches_end().await;
    held[2].assert_tunnel_open().await;

    replace(&file, text(&[], json!({"selfLink": "always"})));
    held[2].tunnel_ends().await;
}

#[tokio::test]
async fn switching_logins_off_ends_their_shells() {
    let company = Company::start().await;
    let text = |kinds: &[&str]| {
        clusters_file(&[&entry(
            "a",
            company.api,
            json!({"authenticationConfig": company.file(), "authenticators": kinds}),
        )])
    };
    let file = scratch_file("clusters.yaml", text(&["oidc", "service-account"]));
    let proxy = serve_file(&company.api.cluster, &file).start().await;
    let mut held = company.workload.hold(&company.client(&proxy, "first")).await;
    replace(&file, text(&["service-account"]));
    all_end(&mut held).await;
}

#[tokio::test]
async fn switching_host_users_off_ends_their_shells() {
    let (host, api) = tokio::join!(host_cluster(), virtual_cluster());
    let (namespace, workload) = (host.namespace().await, Workload::start(api).await);
    let user = format!("system:serviceaccount:{namespace}:ci");
    host.service_account(&namespace, "ci").await;
    make_admin(api, "User", &format!("host:{user}")).await;
    let mut cluster = entry("a", api, json!({"hostKubeconfig": host.admin.kubeconfig(), "hostAllowUsers": [user]}));
    let file = scratch_file("clusters.yaml", clusters_file(&[&cluster]));
    let proxy = serve_file(&api.cluster, &file).start().await;
    let mut held = workload.hold(&proxy.client().with_token(host.token(&namespace, "ci").await)).await;

    cluster["authenticators"] = json!(["service-account"]);
    replace(&file, clusters_file(&[&cluster]));
    all_end(&mut held).await;
}

#[tokio::test]
async fn a_host_user_who_leaves_the_list_is_refused_at_once_and_a_bad_edit_changes_nothing() {
    let (host, api) = tokio::join!(host_cluster(), virtual_cluster());
    let (namespace, workload) = (host.namespace().await, Workload::start(api).await);
    make_admin(api, "Group", &format!("host:system:serviceaccounts:{namespace}")).await;
    let lists = scratch_file("lists.yaml", format!("hostAllowGroups: ['system:serviceaccounts:{namespace}']"));
    let proxy = proxy(api).file("--host-kubeconfig", host.admin.kubeconfig()).flag("--review-cache-ttl=1h");
    let proxy = proxy.file("--allow-lists-file", &lists).start().await;
    let client = async |name| {
        host.service_account(&namespace, name).await;
        proxy.client().with_token(host.token(&namespace, name).await)
    };
    let (leaver, stayer) = (client("leaver").await, client("stayer").await);
    let (mut leavers, mut stayers) = (workload.hold(&leaver).await, workload.hold(&stayer).await);

    for (bad, cause) in [("", "is empty"), ("hostAllowUser: []", "nearest known key"), ("{}", "no list says")] {
        replace(&lists, bad);
        proxy.log_line(cause).await;
    }
    leavers.assert_open().await;

    replace(&lists, format!("hostAllowUsers: ['system:serviceaccount:{namespace}:stayer']"));
    all_end(&mut leavers).await;
    assert_eq!(leaver.whoami().await, Err(403));
    logged(&proxy, ":leaver", "host_not_allowed").await;
    stayers.assert_open().await;
}
