//! The pod's grace period, which follows the time that the proxy takes to shut down.

use lab::host_cluster;
use serde_json::json;

use super::rig::{Install, assert_refused, default_of, pod_spec};

const DELAY: &str = "env.VESTIBULE_SHUTDOWN_DELAY_DURATION";
const TIMEOUT: &str = "env.VESTIBULE_SHUTDOWN_TIMEOUT";
const GRACE: &str = "terminationGracePeriodSeconds";

#[tokio::test]
async fn it_outlasts_the_delay_and_the_timeout() {
    let (delay, timeout) = (default_of("--shutdown-delay-duration").await, default_of("--shutdown-timeout").await);
    for (values, seconds) in [
        ("replicas=2".into(), 30),
        (format!("{DELAY}={delay},{TIMEOUT}={timeout}"), 30),
        (format!("{TIMEOUT}="), 30),
        (format!("{TIMEOUT}=1m30s"), 100),
        (format!("{TIMEOUT}=1.5h,{DELAY}=0"), 5405),
        (format!("{TIMEOUT}=2500ms,{DELAY}=.5s"), 8),
        (format!("{TIMEOUT}=1m,{GRACE}=66"), 66),
        (format!("{TIMEOUT}=$(OTHER),{GRACE}=600"), 600),
    ] {
        assert_eq!(pod_spec(&["--set", &values]).await[GRACE], seconds, "{values}");
    }
}

#[tokio::test]
async fn it_follows_the_source_in_env_from_that_wins() {
    let install = Install::beside_vcluster("server-ca", "client-ca").await;
    let data = json!({"VESTIBULE_SHUTDOWN_TIMEOUT": "1m", "VESTIBULE_SHUTDOWN_DELAY_DURATION": "10s"});
    let maps = format!("/api/v1/namespaces/{}/configmaps", install.namespace);
    host_cluster().await.admin.create(&maps, &json!({"metadata": {"name": "first"}, "data": data})).await;
    install.secret("second", [("SHUTDOWN_TIMEOUT", "2m\n".into())]).await;
    let sources = "envFrom[0].configMapRef.name=first,envFrom[1].secretRef.name=second,envFrom[1].prefix=VESTIBULE_,\
                   envFrom[2].configMapRef.name=missing,envFrom[2].configMapRef.optional=true";
    install.helm(&[sources]).await;
    assert_eq!(install.pod().await.pod["spec"][GRACE], 135);
    install.upgrade(&[sources, &format!("{TIMEOUT}=3m")]).await;
    assert_eq!(install.pod().await.pod["spec"][GRACE], 195);
}

#[tokio::test]
async fn one_that_would_cut_the_shutdown_short_is_refused() {
    for (values, cause) in [
        (format!("{TIMEOUT}=2m,{GRACE}=30"), "is 30, but the proxy may take 125 s to shut down"),
        (format!("{GRACE}=0"), "is 0, but the proxy may take 25 s"),
        (format!("{TIMEOUT}=60"), "VESTIBULE_SHUTDOWN_TIMEOUT is not a duration"),
        (format!("{DELAY}=-1s"), "VESTIBULE_SHUTDOWN_DELAY_DURATION is not a duration"),
        (format!("{TIMEOUT}=$(OTHER)"), "or set terminationGracePeriodSeconds"),
    ] {
        assert_refused(&["--set", &values], cause).await;
    }
}
