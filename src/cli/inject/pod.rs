//! Edits one pod spec.

use std::fmt;

use serde_json::{Value, json};

use super::bypass::bypasses;
use super::sidecar::{self, MOVED_ACCOUNT_DIR, Resources, Sidecar, read_only_mount, variable};
use crate::config::ACCOUNT_DIR;
use crate::error::SetupError;

pub const REPLACE_STALE_TOKENS: &str = "--replace-stale-tokens";
/// Controllers often listen on 8443 and 9090 without declaring it.
const DEFAULT_PORTS: (u16, u16) = (17443, 17090);
const UPSTREAM_VARIABLES: [&str; 2] = ["KUBERNETES_SERVICE_HOST", "KUBERNETES_SERVICE_PORT"];
const DEFAULT_CONTAINER: &str = "kubectl.kubernetes.io/default-container";

#[derive(Clone, Debug, Default)]
pub struct Settings {
    pub image: Option<String>,
    /// The containers to send through the proxy. Empty means all but init containers.
    pub containers: Vec<String>,
    pub port: Option<u16>,
    pub admin_port: Option<u16>,
    /// An ordinary container, in place of an init container that keeps running.
    pub classic: bool,
    pub serve_flags: Vec<String>,
}

pub enum Outcome {
    Injected { containers: Vec<String>, bypassing: Vec<String> },
    AlreadyInjected,
    Skipped(&'static str),
}

impl fmt::Display for Outcome {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Injected { containers, bypassing } => {
                write!(f, "added the sidecar for {}", containers.join(", "))?;
                bypassing.iter().try_for_each(|name| {
                    write!(f, "; {name} names a kubeconfig or a server, and will bypass it unless you remove that")
                })
            }
            Self::AlreadyInjected => write!(f, "has the sidecar already, so only --image applies"),
            Self::Skipped(reason) => write!(f, "left unchanged: {reason}"),
        }
    }
}

pub fn inject(workload: &mut Value, spec_pointer: &str, settings: &Settings) -> Result<Outcome, SetupError> {
    let Some(spec) = workload.pointer_mut(spec_pointer).filter(|spec| spec.is_object()) else {
        return Ok(Outcome::Skipped("it has no pod spec"));
    };
    check_shape(spec)?;
    if let Some(present) = containers_mut(spec).find(|container| is_sidecar(container)) {
        if let Some(image) = &settings.image {
            present["image"] = json!(image);
        }
        return Ok(Outcome::AlreadyInjected);
    }
    let chosen = match choose(spec, settings) {
        Ok(chosen) => chosen,
        Err(reason) => return Ok(Outcome::Skipped(reason)),
    };
    check_names(spec)?;
    if spec["hostNetwork"] == true && settings.serve_flags.iter().any(|flag| flag.starts_with(REPLACE_STALE_TOKENS)) {
        return Err(SetupError::new(
            "with hostNetwork, loopback is the node's, so anything on the node could use the pod's expired tokens",
            format!("drop {REPLACE_STALE_TOKENS} for this workload"),
        ));
    }
    if settings.classic {
        check_classic(spec, &chosen)?;
    }
    let first_container = name_of(&spec["containers"][0]).to_owned();
    let bypassing = containers(spec).filter(|container| is_among(container, &chosen) && bypasses(container));
    let bypassing = bypassing.map(|container| name_of(container).to_owned()).collect();
    add_sidecar(spec, &chosen, settings)?;
    if settings.classic {
        keep_default_container(workload, spec_pointer, &first_container);
    }
    Ok(Outcome::Injected { containers: chosen, bypassing })
}

pub fn container_names(spec: &Value) -> impl Iterator<Item = String> {
    containers(spec).map(|container| name_of(container).to_owned())
}

/// The containers to send through the proxy, or why there are none.
fn choose(spec: &Value, settings: &Settings) -> Result<Vec<String>, &'static str> {
    if spec["os"]["name"] == "windows" || spec["nodeSelector"]["kubernetes.io/os"] == "windows" {
        return Err("it runs on Windows");
    }
    let mut chosen: Vec<_> = match settings.containers.as_slice() {
        [] => list(spec, "containers").collect(),
        names => containers(spec).filter(|container| is_among(container, names)).collect(),
    };
    if chosen.is_empty() {
        return Err("it has no such container");
    }
    // A pod that declines a token must not get one from us.
    if spec["automountServiceAccountToken"] == false {
        chosen.retain(|container| list(container, "volumeMounts").any(is_account_mount));
    }
    if chosen.is_empty() {
        return Err("it mounts no service account token");
    }
    Ok(chosen.into_iter().map(|container| name_of(container).to_owned()).collect())
}

fn add_sidecar(spec: &mut Value, chosen: &[String], settings: &Settings) -> Result<(), SetupError> {
    let (port, admin_port) = ports(spec, settings)?;
    let mut upstreams = Vec::new();
    let mut account_mounts = Vec::new();
    for container in containers_mut(spec).filter(|container| is_among(container, chosen)) {
        upstreams.push(divert_env(container, port));
        account_mounts.push(divert_account(container)?);
    }
    upstreams.dedup();
    if upstreams.len() > 1 {
        return Err(SetupError::new(
            "its containers set KUBERNETES_SERVICE_HOST or KUBERNETES_SERVICE_PORT differently",
            "choose the ones that share an apiserver with --container",
        ));
    }
    let needs_token = account_mounts.iter().any(|mount| name_of(mount) == sidecar::TOKEN_VOLUME);
    let volumes = needs_token.then(sidecar::token_volume).into_iter().chain(sidecar::scratch_volumes());
    edit_list(spec, "volumes", |list| list.extend(volumes));
    let sidecar = Sidecar {
        image: settings.image.as_deref().unwrap_or(sidecar::DEFAULT_IMAGE),
        port,
        admin_port,
        classic: settings.classic,
        needs_user: spec["securityContext"]["runAsUser"] == 0,
        resources: resources(spec),
        serve_flags: &settings.serve_flags,
        upstream_env: upstreams.pop().unwrap_or_default(),
        account_mount: account_mounts.into_iter().next().unwrap_or_default(),
    };
    let place = if settings.classic { "containers" } else { "initContainers" };
    edit_list(spec, place, |list| list.insert(0, sidecar.container()));
    Ok(())
}

fn resources(spec: &Value) -> Resources {
    let is_set = |amounts: &Value| amounts.as_object().is_some_and(|amounts| !amounts.is_empty());
    if is_set(&spec["resources"]["limits"]) || is_set(&spec["resources"]["requests"]) {
        Resources::OfPod
    } else if containers(spec).any(|container| !container["resources"]["limits"]["cpu"].is_null()) {
        Resources::WithCpuLimit
    } else {
        Resources::WithoutCpuLimit
    }
}

/// Points the container at the sidecar, and returns the variables that pointed it elsewhere.
fn divert_env(container: &mut Value, port: u16) -> Vec<Value> {
    edit_list(container, "env", |env| {
        let mut own: Vec<_> = env.extract_if(.., |entry| UPSTREAM_VARIABLES.contains(&name_of(entry))).collect();
        own.sort_by(|a, b| name_of(a).cmp(name_of(b)));
        // Backwards, since those that are referred to may in turn refer to earlier ones.
        for entry in env.iter().rev() {
            let reference = format!("$({})", name_of(entry));
            if own.iter().any(|user| user["value"].as_str().is_some_and(|value| value.contains(&reference))) {
                own.insert(0, entry.clone());
            }
        }
        // First, because a `$(NAME)` sees only the variables before it.
        let [host_name, port_name] = UPSTREAM_VARIABLES;
        env.splice(..0, [variable(host_name, "127.0.0.1"), variable(port_name, port.to_string())]);
        own
    })
}

/// Gives the container our service account directory, and returns the mount of the real one.
fn divert_account(container: &mut Value) -> Result<Value, SetupError> {
    if let Some(file) =
        list(container, "volumeMounts").find(|mount| below_account_dir(mount).is_some_and(|rest| rest.starts_with('/')))
    {
        return Err(SetupError::new(
            format!("container {} mounts {} by itself", name_of(container), file["mountPath"]),
            format!("mount one volume at {ACCOUNT_DIR}, or none"),
        ));
    }
    Ok(edit_list(container, "volumeMounts", |mounts| {
        let own = mounts.iter().position(is_account_mount).map(|index| mounts.remove(index));
        let real = own.unwrap_or_else(|| read_only_mount(sidecar::TOKEN_VOLUME, ACCOUNT_DIR));
        let at = |path| {
            let mut mount = real.clone();
            mount["mountPath"] = json!(path);
            mount
        };
        mounts.extend([read_only_mount(sidecar::SHARED_VOLUME, ACCOUNT_DIR), at(MOVED_ACCOUNT_DIR)]);
        at(ACCOUNT_DIR)
    }))
}

/// A port that is not given avoids every number in the pod spec, which covers those in flags, variables and probes.
fn ports(spec: &Value, settings: &Settings) -> Result<(u16, u16), SetupError> {
    let declared = containers(spec).flat_map(|container| list(container, "ports"));
    let mut taken: Vec<u16> = declared.filter_map(|port| port["containerPort"].as_u64()?.try_into().ok()).collect();
    for (flag, port) in [("--port", settings.port), ("--admin-port", settings.admin_port)] {
        if let Some(port) = port.filter(|port| taken.contains(port)) {
            return Err(SetupError::new(format!("port {port} is in use in the pod"), format!("choose another {flag}")));
        }
        taken.extend(port);
    }
    taken.extend(spec.to_string().split(|c: char| !c.is_ascii_digit()).filter_map(|digits| digits.parse::<u16>().ok()));
    let mut pick = |given: Option<u16>, default| {
        let port = given.or_else(|| (default..=u16::MAX).find(|port| !taken.contains(port)));
        taken.extend(port);
        port.ok_or_else(|| SetupError::new("no port is free", "set --port and --admin-port"))
    };
    Ok((pick(settings.port, DEFAULT_PORTS.0)?, pick(settings.admin_port, DEFAULT_PORTS.1)?))
}

/// `kubectl logs` and `exec` take the first container, and a classic sidecar has to be that.
fn keep_default_container(workload: &mut Value, spec_pointer: &str, name: &str) {
    let template = workload.pointer_mut(spec_pointer.trim_end_matches("/spec"));
    let annotations = ["metadata", "annotations"].into_iter().fold(template, |parent, key| {
        let child = parent?.as_object_mut()?.entry(key).or_insert(Value::Null);
        if child.is_null() {
            *child = json!({});
        }
        Some(child)
    });
    if let Some(annotations) = annotations.and_then(Value::as_object_mut) {
        annotations.entry(DEFAULT_CONTAINER).or_insert(json!(name));
    }
}

/// Editing a list that is something else would drop it.
fn check_shape(spec: &Value) -> Result<(), SetupError> {
    let of_pod = ["containers", "initContainers", "volumes"].map(|key| (spec, key));
    let of_containers = containers(spec).flat_map(|container| [(container, "env"), (container, "volumeMounts")]);
    let is_sound = |list: &Value| list.is_null() || list.as_array().is_some_and(|all| all.iter().all(Value::is_object));
    match of_pod.into_iter().chain(of_containers).find(|(parent, key)| !is_sound(&parent[key])) {
        None => Ok(()),
        Some((_, key)) => Err(SetupError::new(format!("{key} is not a list of objects"), "begin each entry with `- `")),
    }
}

fn check_names(spec: &Value) -> Result<(), SetupError> {
    let our_volumes = [sidecar::TOKEN_VOLUME, sidecar::SHARED_VOLUME, sidecar::PRIVATE_VOLUME];
    let container = containers(spec).map(name_of).find(|name| *name == sidecar::NAME);
    match container.or_else(|| list(spec, "volumes").map(name_of).find(|name| our_volumes.contains(name))) {
        None => Ok(()),
        Some(name) => Err(SetupError::new(format!("the sidecar needs the name {name:?}, which is taken"), "rename it")),
    }
}

fn check_classic(spec: &Value, chosen: &[String]) -> Result<(), SetupError> {
    let problem = if matches!(spec["restartPolicy"].as_str(), Some("Never" | "OnFailure")) {
        "with a classic sidecar, this pod would never complete"
    } else if list(spec, "initContainers").any(|container| is_among(container, chosen)) {
        "a classic sidecar starts only after the init containers"
    } else {
        return Ok(());
    };
    Err(SetupError::new(problem, "drop --classic, or leave this workload out"))
}

fn is_sidecar(container: &Value) -> bool {
    name_of(container) == sidecar::NAME && container["lifecycle"]["postStart"]["exec"]["command"][1] == sidecar::HOOK
}

fn is_account_mount(mount: &Value) -> bool {
    below_account_dir(mount) == Some("")
}

/// In most images `/var/run` is a link to `/run`, and manifests use both.
fn below_account_dir(mount: &Value) -> Option<&str> {
    let path = mount["mountPath"].as_str()?.trim_end_matches('/');
    path.strip_prefix(ACCOUNT_DIR).or_else(|| path.strip_prefix(ACCOUNT_DIR.strip_prefix("/var")?))
}

fn is_among(container: &Value, names: &[String]) -> bool {
    names.iter().any(|name| name == name_of(container))
}

fn name_of(entry: &Value) -> &str {
    entry["name"].as_str().unwrap_or_default()
}

fn containers(spec: &Value) -> impl Iterator<Item = &Value> {
    list(spec, "initContainers").chain(list(spec, "containers"))
}

fn containers_mut(spec: &mut Value) -> impl Iterator<Item = &mut Value> {
    let fields = spec.as_object_mut().into_iter().flatten();
    let lists = fields.filter(|(key, _)| matches!(key.as_str(), "initContainers" | "containers"));
    lists.filter_map(|(_, list)| list.as_array_mut()).flatten()
}

fn list<'a>(parent: &'a Value, key: &str) -> std::slice::Iter<'a, Value> {
    parent[key].as_array().map_or(&[][..], Vec::as_slice).iter()
}

fn edit_list<T>(parent: &mut Value, key: &str, edit: impl FnOnce(&mut Vec<Value>) -> T) -> T {
    let mut entries = parent[key].as_array_mut().map(std::mem::take).unwrap_or_default();
    let result = edit(&mut entries);
    parent[key] = entries.into();
    result
}
