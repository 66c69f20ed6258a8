//! Restarts, rotations and revocations, one after the other.

use std::time::{Duration, Instant};

use lab::{Algorithm, Ca, Client, Signal, SigningKey, unique, wait_within};
use tokio::time::sleep;

use crate::world::{CERTIFICATE_USER, Controls, Credential, World, local_token};

// What vestibule promises.
const RECOVERY: Duration = Duration::from_secs(2);
const REVOCATION: Duration = Duration::from_secs(2);
const ROTATION: Duration = Duration::from_secs(10);

#[derive(Clone, Copy)]
enum Disturbance {
    Pairs,
    ProxyRestart,
    SigningKey,
    ClientCa,
    HostRestart,
    PodDeletion,
}

const CYCLE: [(Disturbance, &str); 6] = [
    (Disturbance::Pairs, "new serving and front-proxy pairs"),
    (Disturbance::ProxyRestart, "second proxy restarted by SIGTERM"),
    (Disturbance::SigningKey, "upstream killed, and started with a new signing key"),
    (Disturbance::ClientCa, "new client CA"),
    (Disturbance::HostRestart, "host killed and started"),
    (Disturbance::PodDeletion, "a token's pod deleted"),
];

/// Returns the servers, which stop when they are dropped.
pub async fn run(world: &World, mut controls: Controls, duration: Duration) -> Controls {
    let (started, calm) = (Instant::now(), (duration / 60).min(Duration::from_secs(10)));
    let mut previous_token = None;
    for (done, (disturbance, name)) in CYCLE.into_iter().cycle().enumerate() {
        sleep(calm).await;
        if done >= CYCLE.len() && started.elapsed() >= duration {
            break;
        }
        eprintln!("{:>4} s  {name}", started.elapsed().as_secs());
        match disturbance {
            Disturbance::Pairs => rotate_pairs(world, &controls).await,
            Disturbance::ProxyRestart => restart_proxy(world).await,
            Disturbance::SigningKey => controls = rotate_signing_key(world, controls, &mut previous_token).await,
            Disturbance::ClientCa => rotate_client_ca(world, &mut controls).await,
            Disturbance::HostRestart => world.host_outage.during(recovered(controls.host.restart())).await,
            Disturbance::PodDeletion => delete_pod(world, &controls).await,
        }
        world.tally.disturbed(name);
    }
    eprintln!("{:>4} s  done", started.elapsed().as_secs());
    controls
}

async fn rotate_pairs(world: &World, Controls { upstream, mount, .. }: &Controls) {
    let serving = upstream.cluster.ca.serving(&["localhost", "127.0.0.1"]);
    mount.put_pair("serving", &serving);
    mount.put_pair("front-proxy", &upstream.cluster.front_proxy_ca.client("front-proxy-client", &[]));
    at_both_proxies(world, ROTATION, "new serving certificate", async |client| {
        let tls = client.try_tls().await.expect("a handshake during a rotation");
        tls.get_ref().1.peer_certificates().and_then(<[_]>::first) == serving.chain().first()
    })
    .await;
}

async fn restart_proxy(world: &World) {
    let (proxy, outage) = (&world.replicas[1].proxy, &world.replicas[1].outage);
    let restarting = async {
        proxy.process.signal(Signal::Term);
        let status = proxy.process.wait().await;
        if !status.success() {
            world.tally.fault(format_args!("after SIGTERM, the proxy ended with {status}"));
        }
        proxy.process.respawn();
        proxy.ready().await;
    };
    outage.during(restarting).await;
}

/// The last key is still accepted, and the one before it no longer. `previous_token` is of that one.
async fn rotate_signing_key(world: &World, controls: Controls, previous_token: &mut Option<String>) -> Controls {
    let (last, next) = (controls.upstream.cluster.signing_key.clone(), SigningKey::new(Algorithm::Rs256));
    let restarting = controls.upstream.restart_with(|upstream| upstream.signing_key(&next).also_accept(&last));
    let upstream = world.upstream_outage.during(recovered(restarting)).await;

    let last_token = world.local_token.replace(local_token(&upstream, "caller").await);
    if let Some(retired) = previous_token.replace(last_token) {
        withdraw(world, Credential::Token(retired), ROTATION).await;
    }
    Controls { upstream, ..controls }
}

async fn rotate_client_ca(world: &World, Controls { client_ca, mount, .. }: &mut Controls) {
    let next = Ca::new(&unique("clients"));
    let certificate = next.client(CERTIFICATE_USER, &[]);
    mount.put("client-ca.crt", &[&client_ca.cert, &next.cert]);
    accepted(world, &Credential::Certificate(certificate.clone()), ROTATION).await;

    let retired = world.certificate.replace(certificate);
    // For requests that have already set out with the old certificate.
    sleep(Duration::from_secs(2)).await;
    mount.put("client-ca.crt", &[&next.cert]);
    withdraw(world, Credential::Certificate(retired), ROTATION).await;
    *client_ca = next;
}

async fn delete_pod(world: &World, Controls { upstream, .. }: &Controls) {
    let name = unique("doomed");
    upstream.pod("default", &name, "caller").await;
    let token = Credential::Token(local_token(upstream, &name).await);
    accepted(world, &token, RECOVERY).await;
    upstream.admin.delete(&format!("/api/v1/namespaces/default/pods/{name}")).await.expect(200);
    withdraw(world, token, REVOCATION).await;
}

/// An outage lasts until the proxies have had their time to notice that it is over.
async fn recovered<T>(restart: impl Future<Output = T>) -> T {
    let restarted = restart.await;
    sleep(RECOVERY).await;
    restarted
}

async fn accepted(world: &World, credential: &Credential, limit: Duration) {
    let is_accepted = async |client: &Client| credential.on(client).whoami().await.is_ok();
    at_both_proxies(world, limit, "acceptance of a new credential", is_accepted).await;
}

/// Waits until it is refused. From then on the callers check that it stays so.
async fn withdraw(world: &World, credential: Credential, limit: Duration) {
    let is_refused = async |client: &Client| credential.on(client).whoami().await == Err(401);
    at_both_proxies(world, limit, "refusal of a withdrawn credential", is_refused).await;
    world.withdrawn.borrow_mut().push(credential);
}

async fn at_both_proxies(world: &World, limit: Duration, what: &str, holds: impl AsyncFn(&Client) -> bool) {
    let [first, second] = world.replicas.each_ref().map(|replica| replica.proxy.client());
    wait_within(limit, what, || async { (holds(&first).await && holds(&second).await).then_some(()) }).await;
}
