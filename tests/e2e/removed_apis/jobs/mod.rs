//! Whole jobs of real tools, which must go through the proxy as they go on a real 1.17.

mod kubectl;
pub mod terraform;

use lab::{ApiServer, Client};
use serde_json::Value;

use super::{modern, old_1_17, path};

const OLD: &str = "extensions/v1beta1";
const NEW: &str = "apps/v1";

/// Where a job runs.
struct Site {
    client: &'static Client,
    api: &'static ApiServer,
    namespace: String,
}

impl Site {
    async fn old() -> Self {
        let api = old_1_17().await;
        Self { client: &api.admin, api, namespace: api.namespace().await }
    }

    async fn proxied() -> Self {
        let modern = modern().await;
        Self { client: &modern.client, api: &modern.api, namespace: modern.api.namespace().await }
    }

    /// The object named `web`, or a `Status`.
    async fn read(&self, api_version: &str, plural: &str) -> Value {
        self.client.get(&format!("{}/web", path(api_version, &self.namespace, plural))).await.json()
    }

    /// The same, without the proxy.
    async fn stored(&self, api_version: &str, plural: &str) -> Value {
        self.api.admin.get(&format!("{}/web", path(api_version, &self.namespace, plural))).await.json()
    }

    /// The autoscaler's controller reads without the proxy.
    async fn assert_autoscaler_works(&self) {
        let stored = self.stored("autoscaling/v1", "horizontalpodautoscalers").await;
        assert_eq!(stored["spec"]["scaleTargetRef"]["apiVersion"], NEW);
    }
}

/// The steps after which a job's objects must still be the same ones.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Step {
    Create,
    Change,
    Move,
    RollBack,
}

impl Step {
    const ALL: [Self; 4] = [Self::Create, Self::Change, Self::Move, Self::RollBack];

    /// The version of the Deployment, and of each reference to it.
    fn api_version(self) -> &'static str {
        if self == Self::Move { NEW } else { OLD }
    }

    /// A value that a change changes.
    fn number(self) -> u32 {
        if self == Self::Create { 2 } else { 3 }
    }
}
