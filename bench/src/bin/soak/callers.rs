//! The requests, and the answer that each must get.

use std::collections::VecDeque;
use std::time::Duration;

use futures_util::future::join_all;
use lab::{Algorithm, Client, Http, PATIENCE, Reply, Request, SigningKey, claims_of, unique};
use serde_json::{Value, json};
use tokio::time::{sleep, timeout};

use crate::tally::{Fault, Outage};
use crate::world::{CERTIFICATE_USER, Credential, HOST_USER, LOCAL_USER, Replica, World};

pub const MAPS: &str = "/api/v1/namespaces/default/configmaps";
const PODS: &str = "/api/v1/namespaces/default/pods";

/// How many ConfigMaps each writer keeps before it deletes its oldest.
const KEPT: usize = 20;

/// Returns the serial numbers of the writes that were acknowledged.
pub async fn run(world: &World) -> Vec<String> {
    let of_replica = async |replica| {
        let caller = Caller { world, replica };
        tokio::join!(caller.write(), caller.read(), caller.identify(), caller.be_refused(), caller.tunnel()).0
    };
    let (acknowledged, ()) = tokio::join!(join_all(world.replicas.iter().map(of_replica)), keep_one_connection(world));
    acknowledged.concat()
}

/// As client-go does, and through every rotation.
async fn keep_one_connection(world: &World) {
    let caller = Caller { world, replica: &world.replicas[0] };
    let connection = caller.client(1).pinned().await;
    while caller.pause(25).await {
        let get = get_pod(world.as_local(&connection));
        world.tally.count("get, on one lasting connection", &caller.path(), get).await;
    }
}

struct Caller<'a> {
    world: &'a World,
    replica: &'a Replica,
}

impl Caller<'_> {
    async fn read(&self) {
        let tally = &self.world.tally;
        for turn in 0.. {
            let client = self.world.as_local(&self.client(turn));
            tally.count("get", &self.path(), get_pod(client.clone())).await;
            let list = async {
                let list = expect(200, client.get(MAPS)).await?.json();
                require(list["metadata"]["selfLink"] == MAPS, &list["metadata"])?;
                list["items"].as_array().into_iter().flatten().try_for_each(|item| require_link(MAPS, item))
            };
            tally.count("list", &self.path(), list).await;
            if !self.pause(200).await {
                return;
            }
        }
    }

    async fn identify(&self) {
        let World { tally, host_token, certificate, .. } = self.world;
        for turn in 0.. {
            let client = self.client(turn);
            tally.count("local token", &self.path(), is(LOCAL_USER, self.world.as_local(&client))).await;
            tally.count("host token", &self.path_with_host(), is(HOST_USER, client.with_token(host_token))).await;
            let client = client.with_certificate(&certificate.borrow());
            tally.count("client certificate", &self.path(), is(CERTIFICATE_USER, client)).await;
            if !self.pause(200).await {
                return;
            }
        }
    }

    async fn be_refused(&self) {
        let stranger = SigningKey::new(Algorithm::Es256);
        for turn in 0.. {
            let good = self.world.local_token.borrow().clone();
            let (signed, signature) = good.rsplit_once('.').expect("a JWT");
            let withdrawn = self.world.withdrawn.borrow().iter().cycle().nth(turn / 2).cloned();
            let (work, credential) = match (turn % 6, withdrawn) {
                (1 | 3 | 5, Some(withdrawn)) => ("withdrawn credential", withdrawn),
                (0, _) => ("bad token", Credential::Token(stranger.sign(&claims_of(&good)))),
                (2, _) => ("bad token", Credential::Token(format!("{signed}.{}", signature.to_lowercase()))),
                _ => ("bad token", Credential::Token(unique("junk"))),
            };
            let request = credential.on(&self.client(turn / 6)).get(PODS);
            self.world.tally.count(work, &self.path_with_host(), expect(401, request)).await;
            if !self.pause(1000).await {
                return;
            }
        }
    }

    /// The server picks each name, so a write that is sent twice makes two objects with one serial number.
    async fn write(&self) -> Vec<String> {
        let (tally, mut acknowledged, mut kept) = (&self.world.tally, Vec::new(), VecDeque::new());
        while self.pause(200).await {
            let (client, serial) = (self.world.as_local(&self.client(acknowledged.len())), unique("write"));
            let data = json!({"serial": serial, "filler": "x".repeat(acknowledged.len() % 16 * 1000)});
            let create = async {
                let map = json!({"metadata": {"generateName": format!("{serial}-")}, "data": data});
                let created = expect(201, client.post(MAPS, &map)).await?.json();
                require(created["data"] == data, &created["metadata"])?;
                require_link(MAPS, &created).map(|()| link(MAPS, &created))
            };
            if let Some(path) = tally.count("create", &self.path(), create).await {
                acknowledged.push(serial);
                kept.push_back(path);
            }
            if kept.len() > KEPT
                && let Some(oldest) = kept.pop_front()
            {
                tally.count("delete", &self.path(), expect(200, client.delete(&oldest))).await;
            }
        }
        acknowledged
    }

    async fn tunnel(&self) {
        for (work, is_spdy) in [("exec over WebSocket", false), ("exec over SPDY", true)].into_iter().cycle() {
            let kubectl = self.world.as_local(&self.client(0)).kubectl();
            let kubectl = if is_spdy { kubectl.spdy() } else { kubectl };
            let input = unique("echo").repeat(10_000);
            let echo = async {
                let output = kubectl.output(&["exec", "--stdin", "shell", "--", "cat"], input.as_bytes()).await;
                require(input.starts_with(&output.stdout), "the echo differs")?;
                let is_whole = output.code == Some(0) && output.stdout.len() == input.len();
                is_whole.then_some(()).ok_or(Fault::Unavailable(format!("the echo is short: {}", output.stderr)))
            };
            self.world.tally.count(work, &self.path(), echo).await;
            if !self.pause(4000).await {
                return;
            }
        }
    }

    /// Opens a new connection for each request, of each HTTP version in turn.
    fn client(&self, turn: usize) -> Client {
        self.replica.proxy.client().with_http(Http::ALL[turn % 2])
    }

    fn path(&self) -> [&Outage; 2] {
        [&self.replica.outage, &self.world.upstream_outage]
    }

    fn path_with_host(&self) -> [&Outage; 3] {
        [&self.replica.outage, &self.world.upstream_outage, &self.world.host_outage]
    }

    /// False once it is time to stop.
    async fn pause(&self, milliseconds: u64) -> bool {
        sleep(Duration::from_millis(milliseconds)).await;
        !self.world.stopping.get()
    }
}

async fn get_pod(client: Client) -> Result<(), Fault> {
    let pod = expect(200, client.get(&format!("{PODS}/caller"))).await?.json();
    require(pod["metadata"]["selfLink"] == format!("{PODS}/caller"), &pod["metadata"])
}

async fn is(user: &str, client: Client) -> Result<(), Fault> {
    let review = expect(201, client.self_review()).await?.json();
    require(review["status"]["userInfo"]["username"] == user, &review["status"])
}

async fn expect(status: u16, request: Request) -> Result<Reply, Fault> {
    let reply = timeout(PATIENCE, request.try_send()).await.map_err(|_| Fault::Wrong("the request hangs".into()))?;
    let reply = reply.map_err(|error| Fault::Unavailable(format!("{error:?}")))?;
    if reply.status == status { Ok(reply) } else { Err(unexpected(status, &reply)) }
}

pub fn unexpected(wanted: u16, reply: &Reply) -> Fault {
    let detail = format!("not a {wanted}: {reply:?}");
    match reply.status.as_u16() {
        429 | 500.. => Fault::Unavailable(detail),
        // An apiserver that is starting forbids everything until it has read its roles.
        403 if wanted != 401 => Fault::Unavailable(detail),
        _ => Fault::Wrong(detail),
    }
}

pub fn require_link(collection: &str, object: &Value) -> Result<(), Fault> {
    require(object["metadata"]["selfLink"] == link(collection, object), &object["metadata"])
}

fn link(collection: &str, object: &Value) -> String {
    format!("{collection}/{}", object["metadata"]["name"].as_str().unwrap_or_default())
}

fn require(is_right: bool, found: impl std::fmt::Display) -> Result<(), Fault> {
    if is_right { Ok(()) } else { Err(Fault::Wrong(found.to_string())) }
}
