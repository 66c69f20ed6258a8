//! Lists under `--host-authorization`, and what they cost the host.

use lab::{Client, Proxy};
use serde_json::{Value, json};

use super::{Fleet, listed, until_listed};

const RBAC: &str = "/apis/rbac.authorization.k8s.io/v1";
/// More vclusters than one list may ask about blindly.
const CROWD: usize = 110;

impl Fleet {
    /// Binds a new role in a namespace, or everywhere if that is empty. Returns the binding's path.
    async fn bind(&self, namespace: &str, subject: Value, rule: Value) -> String {
        let (kind, roles) = match namespace {
            "" => ("ClusterRole", format!("{RBAC}/clusterrole")),
            _ => ("Role", format!("{RBAC}/namespaces/{namespace}/role")),
        };
        let role = json!({"metadata": {"generateName": "list-"}, "rules": [rule]});
        let name = self.host.admin.create(&format!("{roles}s"), &role).await["metadata"]["name"].take();
        let binding =
            json!({"metadata": {"name": name}, "roleRef": {"kind": kind, "name": name}, "subjects": [subject]});
        self.host.admin.create(&format!("{roles}bindings"), &binding).await;
        format!("{roles}bindings/{}", name.as_str().unwrap())
    }

    fn user(&self, name: &str) -> Value {
        json!({"kind": "User", "name": format!("sso:{}", self.email(name))})
    }

    fn person(&self, gateway: &Proxy, name: &str) -> Client {
        gateway.client().with_token(self.token(name, &[&self.teams[0]]))
    }

    async fn add_crowd(&self) {
        for index in 0..CROWD {
            self.add_stopped(&self.teams[1], &format!("crowd-{index:03}")).await;
        }
    }
}

fn rule(verb: &str, names: &[&str]) -> Value {
    json!({"apiGroups": ["vestibule"], "resources": ["clusters"], "verbs": [verb], "resourceNames": names})
}

async fn reviews(gateway: &Proxy) -> usize {
    gateway.metric("vestibule_reviews_total", &[("reviewer", "list")]).await as usize
}

#[tokio::test]
async fn every_kind_of_binding_counts_for_a_few_reviews() {
    let fleet = Fleet::new().await;
    let ([a, b], [id_a, id_b]) = (&fleet.teams, &fleet.ids());
    fleet.add_crowd().await;
    let everyone = json!({"kind": "Group", "name": format!("sso:{a}")});
    fleet.bind(b, everyone, json!({"apiGroups": [""], "resources": ["pods"], "verbs": ["get"]})).await;
    fleet.bind(a, fleet.user("member"), rule("view", &[])).await;
    fleet.bind(b, fleet.user("guest"), rule("access", &["crowd-007"])).await;
    fleet.bind("", fleet.user("by-name"), rule("edit", &["vc"])).await;
    fleet.bind("", fleet.user("auditor"), rule("view", &[])).await;
    fleet.bind(b, fleet.user("owner"), json!({"apiGroups": ["*"], "resources": ["*"], "verbs": ["*"]})).await;
    fleet.host.service_account(a, "ci").await;
    fleet.bind(a, json!({"kind": "ServiceAccount", "name": "ci"}), rule("edit", &[])).await;

    let gateway = fleet.gateway().flag("--host-authorization").start().await;
    until_listed(&gateway.client().with_token(fleet.host.token(a, "ci").await), std::slice::from_ref(id_a)).await;
    let all_of_b: Vec<_> = (0..CROWD).map(|index| format!("{b}/crowd-{index:03}")).chain([id_b.clone()]).collect();
    for (name, expected, most_reviews) in [
        ("stranger", vec![], 4),
        ("member", vec![id_a.clone()], 4),
        ("guest", vec![format!("{b}/crowd-007")], 4),
        ("by-name", vec![id_a.clone(), id_b.clone()], 4),
        ("auditor", [vec![id_a.clone()], all_of_b.clone()].concat(), 3),
        ("owner", all_of_b, 4),
    ] {
        let before = reviews(&gateway).await;
        assert_eq!(listed(&fleet.person(&gateway, name)).await, expected, "{name}");
        let cost = reviews(&gateway).await - before;
        assert!((1..=most_reviews).contains(&cost), "{name}: {cost}");
    }
}

#[tokio::test]
async fn the_list_follows_the_bindings_and_the_allow_lists_must_agree() {
    let fleet = Fleet::new().await;
    let gateway = fleet.gateway().flags(["--host-authorization", "--oidc-allow-groups=sso:{namespace}"]).start().await;
    let person = fleet.person(&gateway, "member");
    fleet.bind(&fleet.teams[1], fleet.user("member"), rule("admin", &[])).await;
    let binding = fleet.bind(&fleet.teams[0], fleet.user("member"), rule("access", &[])).await;
    until_listed(&person, &fleet.ids()[..1]).await;
    fleet.host.admin.delete(&binding).await.expect(200);
    until_listed(&person, &[]).await;
}

#[tokio::test]
async fn a_flood_of_bindings_is_not_kept_and_breaks_no_list() {
    let fleet = Fleet::new().await;
    fleet.add_crowd().await;
    let gateway = fleet.gateway().flag("--host-authorization").start().await;
    let subjects = Vec::from_iter((0..256).map(|index| json!({"kind": "User", "name": index.to_string()})));
    let role = json!({"kind": "Role", "name": "absent"});
    let binding = json!({"metadata": {"generateName": "flood-"}, "roleRef": role, "subjects": subjects});
    for _ in 0..130 {
        fleet.host.admin.create(&format!("{RBAC}/namespaces/{}/rolebindings", fleet.teams[1]), &binding).await;
    }
    gateway.log_line("too many roles or bindings to keep").await;
    fleet.bind(&fleet.teams[0], fleet.user("member"), rule("access", &[])).await;
    until_listed(&fleet.person(&gateway, "member"), &fleet.ids()[..1]).await;
    fleet.bind(&fleet.teams[1], fleet.user("owner"), rule("view", &[])).await;
    let owner = fleet.person(&gateway, "owner");
    lab::wait_until("the whole namespace", || async { listed(&owner).await.len() == CROWD + 1 }).await;
}

#[tokio::test]
async fn grants_to_everyone_by_name_cost_no_review() {
    let fleet = Fleet::new().await;
    fleet.add_crowd().await;
    let names = Vec::from_iter((0..300).map(|index| format!("crowd-{index:03}")));
    let everyone = json!({"kind": "Group", "name": "system:authenticated"});
    fleet.bind(&fleet.teams[1], everyone, rule("view", &Vec::from_iter(names.iter().map(String::as_str)))).await;
    let gateway = fleet.gateway().flag("--host-authorization").start().await;
    let crowd = Vec::from_iter(names[..CROWD].iter().map(|name| format!("{}/{name}", fleet.teams[1])));
    until_listed(&fleet.person(&gateway, "first"), &crowd).await;
    let before = reviews(&gateway).await;
    assert_eq!(listed(&fleet.person(&gateway, "second")).await, crowd);
    assert_eq!(reviews(&gateway).await - before, 4);
}

#[tokio::test]
async fn without_the_right_to_read_bindings_a_list_is_whole_or_an_error() {
    let fleet = Fleet::new().await;
    let own = fleet.email("gateway");
    let rules = json!([
        {"apiGroups": [""], "resources": ["services", "secrets"], "verbs": ["get", "list", "watch"]},
        {"apiGroups": ["*"], "resources": ["tokenreviews", "subjectaccessreviews"], "verbs": ["create"]},
    ]);
    fleet.host.grant(&own, rules).await;
    fleet.bind(&fleet.teams[0], fleet.user("member"), rule("access", &[])).await;
    fleet.bind("", fleet.user("admin"), rule("admin", &[])).await;
    let kubeconfig = fleet.host.client().with_certificate(&fleet.host.cluster.ca.client(&own, &[])).kubeconfig();
    let gateway = fleet.gateway().flag("--host-authorization").file("--discovery-kubeconfig", kubeconfig).start().await;
    let member = fleet.person(&gateway, "member");
    assert_eq!(listed(&member).await, fleet.ids()[..1]);

    fleet.add_crowd().await;
    let admin = fleet.person(&gateway, "admin");
    lab::wait_until("the whole fleet", || async { listed(&admin).await.len() == CROWD + 2 }).await;
    let before = reviews(&gateway).await;
    member.get("/clusters").await.expect_status_object(503);
    assert!(reviews(&gateway).await - before <= 4);
    gateway.log_line("let the gateway list and watch").await;
}

#[tokio::test]
async fn lists_past_the_rate_are_refused_and_hold_up_no_request() {
    let fleet = Fleet::new().await;
    fleet.bind(&fleet.teams[0], fleet.user("member"), rule("access", &[])).await;
    let gateway = fleet.gateway().flags(["--host-authorization", "--max-review-rate=1"]).start().await;
    let list = async |index| fleet.person(&gateway, &format!("person-{index}")).get("/clusters").await.status;
    let codes = futures_util::future::join_all((0..30).map(list)).await;
    assert!(
        codes.iter().all(|code| *code == 200 || *code == 429) && codes.iter().any(|code| *code == 429),
        "{codes:?}"
    );
    fleet.person(&gateway, "member").get(&format!("/clusters/{}/api", fleet.ids()[0])).await.expect(200);
}
