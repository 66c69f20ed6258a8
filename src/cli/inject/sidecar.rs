//! The sidecar's container and volumes.
//!
//! An old container must find our CA and a rotating token in one directory. Mounts alone can't give it that: a token
//! mounted by `subPath` never rotates, and a file mounted over the kubelet's `ca.crt` is lost at the first rotation.
//! So its service account directory is a plain volume, into which a hook puts the CA and links to the real files.

use serde_json::{Value, json};

pub const NAME: &str = "vestibule";
/// `deploy/release` names the image that is published with the binary.
pub const RELEASE_IMAGE: Option<&str> = option_env!("RELEASE_IMAGE");
pub const DEFAULT_IMAGE: &str = match RELEASE_IMAGE {
    Some(image) => image,
    None => concat!("vestibule:", env!("CARGO_PKG_VERSION")),
};
pub const IDENTITY: &str = "passthrough";
pub const HOOK: &str = "sidecar-hook";

const MEMORY_LIMIT_MIB: u32 = 384;

/// Where an old container has the kubelet's own files, and so where the links lead.
pub const MOVED_ACCOUNT_DIR: &str = "/var/run/vestibule/serviceaccount";
/// Where the sidecar has the directory that old containers see as their service account's.
pub const SHARED_DIR: &str = "/var/run/vestibule/shared";
const PRIVATE_DIR: &str = "/var/run/vestibule/private";

pub const TOKEN_VOLUME: &str = "vestibule-token";
pub const SHARED_VOLUME: &str = "vestibule-shared";
pub const PRIVATE_VOLUME: &str = "vestibule-private";

pub(super) struct Sidecar<'a> {
    pub image: &'a str,
    pub port: u16,
    pub admin_port: u16,
    pub classic: bool,
    /// The pod runs as root, which the sidecar must not inherit.
    pub needs_user: bool,
    pub resources: Resources,
    pub serve_flags: &'a [String],
    /// Variables by which the old container chose its apiserver, after those that they refer to.
    pub upstream_env: Vec<Value>,
    /// The volume with the cluster's real CA.
    pub account_mount: Value,
}

/// The sidecar states what the rest of the pod does, so that the same quotas admit it.
#[derive(PartialEq)]
pub(super) enum Resources {
    WithoutCpuLimit,
    /// A quota on `limits.cpu` refuses a pod in which any container has none.
    WithCpuLimit,
    /// The pod has resources for all its containers, which no container's own may exceed.
    OfPod,
}

impl Sidecar<'_> {
    pub fn container(self) -> Value {
        let mut container = json!({"name": NAME, "image": self.image});
        if !self.classic {
            container["restartPolicy"] = json!("Always");
        }
        let health = json!({"path": "/healthz", "port": self.admin_port});
        container["args"] = ["serve"].into_iter().chain(self.serve_flags.iter().map(String::as_str)).collect();
        container["env"] = self.env().into();
        // On the host's network, a declared port also keeps two such pods off one node.
        container["ports"] = json!([{"name": "vestibule-admin", "containerPort": self.admin_port}]);
        // The kubelet starts no later container until the hook has ended.
        container["lifecycle"] = json!({"postStart": {"exec": {"command": [NAME, HOOK]}}});
        container["startupProbe"] = json!({"httpGet": health, "periodSeconds": 1, "failureThreshold": 60});
        container["livenessProbe"] = json!({"httpGet": health, "timeoutSeconds": 5});
        if self.resources != Resources::OfPod {
            container["resources"] = json!({"requests": {"cpu": "10m", "memory": "32Mi"}, "limits": {"memory": format!("{MEMORY_LIMIT_MIB}Mi")}});
        }
        if self.resources == Resources::WithCpuLimit {
            container["resources"]["limits"]["cpu"] = json!("250m");
        }
        container["securityContext"] = json!({
            "runAsNonRoot": true,
            "allowPrivilegeEscalation": false,
            "readOnlyRootFilesystem": true,
            "capabilities": {"drop": ["ALL"]},
            "seccompProfile": {"type": "RuntimeDefault"},
        });
        // Otherwise the pod or the image chooses, since OpenShift refuses a fixed user.
        if self.needs_user {
            container["securityContext"]["runAsUser"] = json!(65532);
        }
        container["terminationMessagePolicy"] = json!("FallbackToLogsOnError");
        container["volumeMounts"] = json!([
            self.account_mount,
            {"name": SHARED_VOLUME, "mountPath": SHARED_DIR},
            {"name": PRIVATE_VOLUME, "mountPath": PRIVATE_DIR},
        ]);
        container
    }

    fn env(&self) -> Vec<Value> {
        let mut env = vec![
            json!({"name": "SIDECAR_IP", "valueFrom": {"fieldRef": {"fieldPath": "status.podIP"}}}),
            variable("VESTIBULE_IDENTITY", IDENTITY),
            variable("VESTIBULE_LISTEN", format!("127.0.0.1:{}", self.port)),
            variable("VESTIBULE_ADMIN_LISTEN", format!("$(SIDECAR_IP):{}", self.admin_port)),
            variable("VESTIBULE_CERT_DIR", format!("{PRIVATE_DIR}/ca")),
            variable("VESTIBULE_WORKERS", "1"),
            variable("VESTIBULE_MEMORY_BUDGET", format!("{}Mi", MEMORY_LIMIT_MIB * 3 / 4)),
        ];
        // A native sidecar is stopped after its clients. A classic one needs the delay, to outlive them.
        env.extend((!self.classic).then(|| variable("VESTIBULE_SHUTDOWN_DELAY_DURATION", "0s")));
        env.extend(self.upstream_env.iter().cloned());
        env
    }
}

pub(super) fn variable(name: &str, value: impl Into<String>) -> Value {
    json!({"name": name, "value": value.into()})
}

pub(super) fn read_only_mount(volume: &str, path: &str) -> Value {
    json!({"name": volume, "mountPath": path, "readOnly": true})
}

/// What admission would mount, had the service account directory been free.
pub(super) fn token_volume() -> Value {
    json!({"name": TOKEN_VOLUME, "projected": {"sources": [
        // The apiserver extends tokens of exactly this life to a year, for old clients that read theirs only once.
        {"serviceAccountToken": {"path": "token", "expirationSeconds": 3607}},
        {"configMap": {"name": "kube-root-ca.crt", "items": [{"key": "ca.crt", "path": "ca.crt"}]}},
        {"downwardAPI": {"items": [{"path": "namespace", "fieldRef": {"fieldPath": "metadata.namespace"}}]}},
        // OpenShift's admission adds this one. Other clusters have no such ConfigMap.
        {"configMap": {
            "name": "openshift-service-ca.crt",
            "items": [{"key": "service-ca.crt", "path": "service-ca.crt"}],
            "optional": true,
        }},
    ]}})
}

pub(super) fn scratch_volumes() -> [Value; 2] {
    [
        // Not in memory: a tmpfs is sticky, and Linux won't follow another user's links in such a directory.
        json!({"name": SHARED_VOLUME, "emptyDir": {}}),
        json!({"name": PRIVATE_VOLUME, "emptyDir": {"medium": "Memory"}}),
    ]
}
