//! Each way of getting a program, against a local server and local stand-ins for conda.

use std::collections::HashMap;
use std::fs::Permissions;
use std::io::{BufRead, BufReader};
use std::net::TcpListener;
use std::os::unix::fs::PermissionsExt;
use std::sync::{Arc, Mutex};
use std::thread;

use super::download::sha256;
use super::*;
use crate::port::loopback;
use crate::scratch_dir;

const KUBECTL: Tool = Tool::Kubectl(Release::Current);

#[test]
fn every_tool_is_downloaded_checked_and_unpacked() {
    let server = Releases::start();
    let installer = server.installer();
    let terraform =
        [Tool::Terraform0_12, Tool::Terraform1_5, Tool::KubernetesProvider, Tool::ManifestProvider, Tool::HelmProvider];
    let others = [Tool::Etcd, KUBECTL, Tool::ApiServer(Release::V1_23), Tool::CoreDns, Tool::Helm];
    for tool in others.into_iter().chain(terraform) {
        server.publish(tool);
        let path = installer.provide(tool).unwrap();
        assert_eq!(path, installer.cache.join(tool.folder()).join("bin").join(tool.program()));
        assert_eq!(says(&path), tool.to_string());
    }
}

#[test]
fn concurrent_callers_share_one_download() {
    let server = Releases::start();
    server.publish(KUBECTL);
    let installer = server.installer();
    thread::scope(|scope| {
        for _ in 0..8 {
            scope.spawn(|| assert_eq!(says(&installer.provide(KUBECTL).unwrap()), KUBECTL.to_string()));
        }
    });
    assert_eq!(server.requests.lock().unwrap().len(), 2, "the checksum and the program");
}

#[test]
fn a_wrong_checksum_installs_nothing_and_the_next_attempt_starts_afresh() {
    let server = Releases::start();
    let (installer, download) = (server.installer(), KUBECTL.download());
    server.publish(KUBECTL);
    server.put(&download.folder, &download.file, b"cut sho".to_vec());
    let error = installer.provide(KUBECTL).unwrap_err().to_string();
    assert!(error.contains(&sha256(b"cut sho")) && error.contains("is published"), "{error}");
    assert!(!installer.cache.join("1.34").exists());

    server.publish(KUBECTL);
    assert_eq!(says(&installer.provide(KUBECTL).unwrap()), KUBECTL.to_string());
}

#[test]
fn a_failed_download_names_the_other_ways() {
    let error = Releases::start().installer().provide(Tool::Etcd).unwrap_err().to_string();
    assert!(error.contains("SHA256SUMS") && error.contains("micromamba"), "{error}");
}

#[test]
fn conda_comes_before_a_download_and_its_interrupted_work_is_not_used() {
    let server = Releases::start();
    let dir = scratch_dir("path");
    let installer = Installer { search_path: dir.clone().into(), ..server.installer() };
    let create = r#"mkdir "$7" "$7/bin" && printf '%s' "$8" > "$7/bin/etcd""#;

    script(&dir.join("mamba"), &format!("{create}; kill -s KILL $$"));
    assert!(installer.provide(Tool::Etcd).is_err());
    assert!(!installer.cache.join("1.34").exists());

    script(&dir.join("micromamba"), create);
    assert_eq!(fs::read_to_string(installer.provide(Tool::Etcd).unwrap()).unwrap(), "etcd=3.4.16");
    assert!(server.requests.lock().unwrap().is_empty());
}

#[test]
fn kubebuilder_assets_serve_only_their_own_release() {
    let (server, assets) = (Releases::start(), scratch_dir("assets"));
    let installer = Installer { assets: Some(assets.clone()), ..server.installer() };
    let (current, old) = (Tool::ApiServer(Release::Current), Tool::ApiServer(Release::V1_23));
    server.publish(current);
    server.publish(old);

    script(&assets.join("kube-apiserver"), "echo Kubernetes v1.33.0");
    assert_eq!(installer.provide(current).unwrap(), assets.join("kube-apiserver"));
    assert_eq!(says(&installer.provide(old).unwrap()), old.to_string());
    let error = installer.provide(Tool::Etcd).unwrap_err().to_string();
    assert!(error.contains("KUBEBUILDER_ASSETS") && error.contains("etcd does not exist"), "{error}");

    script(&assets.join("kube-apiserver"), "echo Kubernetes v1.23.5");
    assert_eq!(installer.provide(old).unwrap(), assets.join("kube-apiserver"));
    assert_eq!(says(&installer.provide(current).unwrap()), current.to_string());
}

#[test]
fn a_debian_program_is_found_or_the_error_has_the_command() {
    let dir = scratch_dir("path");
    let installer = Installer { search_path: dir.clone().into(), ..Releases::start().installer() };
    let error = DebianProgram::H2load.provide(&installer).unwrap_err().to_string();
    assert!(error.contains("sudo apt-get install nghttp2-client"), "{error}");

    script(&dir.join("h2load"), "");
    assert_eq!(DebianProgram::H2load.provide(&installer).unwrap(), dir.join("h2load"));
}

/// A plain HTTP server of release files.
#[derive(Clone, Default)]
struct Releases {
    port: u16,
    files: Arc<Mutex<HashMap<String, Vec<u8>>>>,
    requests: Arc<Mutex<Vec<String>>>,
}

impl Releases {
    fn start() -> Self {
        let listener = TcpListener::bind(loopback(0)).unwrap();
        let releases = Self { port: listener.local_addr().unwrap().port(), ..Self::default() };
        let server = releases.clone();
        thread::spawn(move || {
            for mut tcp in listener.incoming().flatten() {
                let head: Vec<_> =
                    BufReader::new(&tcp).lines().map_while(|l| l.ok().filter(|l| !l.is_empty())).collect();
                let path = head[0].split(' ').nth(1).unwrap();
                server.requests.lock().unwrap().push(path.to_owned());
                let file = server.files.lock().unwrap().get(path).cloned();
                let (status, body) = file.map_or((404, Vec::new()), |body| (200, body));
                write!(tcp, "HTTP/1.0 {status} \r\nContent-Length: {}\r\n\r\n", body.len()).unwrap();
                tcp.write_all(&body).unwrap();
            }
        });
        releases
    }

    fn installer(&self) -> Installer {
        Installer {
            cache: scratch_dir("cache"),
            assets: None,
            search_path: scratch_dir("path").into(),
            mirror: Some(format!("http://{}/", loopback(self.port))),
        }
    }

    /// Publishes a script that prints the tool's name and version, packed as the real release is.
    fn publish(&self, tool: Tool) {
        let (download, dir) = (tool.download(), scratch_dir("release"));
        script(&dir.join(download.member.as_ref().unwrap_or(&download.file)), &format!("echo {tool}"));
        if let Some(member) = &download.member {
            let (packer, flags) = if download.file.ends_with(".zip") { ("zip", "-q") } else { ("tar", "-czf") };
            run(tethered(packer).args([flags, &download.file, member]).current_dir(&dir)).unwrap();
        }
        let content = fs::read(dir.join(&download.file)).unwrap();
        let checksums = match download.member {
            Some(_) => format!("{}  other.zip\n{}  {}\n", sha256(b"other"), sha256(&content), download.file),
            None => sha256(&content),
        };
        self.put(&download.folder, &download.checksums, checksums.into());
        self.put(&download.folder, &download.file, content);
    }

    fn put(&self, folder: &str, name: &str, content: Vec<u8>) {
        self.files.lock().unwrap().insert(format!("/{folder}/{name}"), content);
    }
}

/// Another process writes the file: one that we had open during another test's fork could not be run (`ETXTBSY`).
fn script(path: &Path, body: &str) {
    fs::create_dir_all(path.parent().unwrap()).unwrap();
    run(tethered("sh").args(["-c", r#"printf '#!/bin/sh\n%s\n' "$1" > "$0""#]).arg(path).arg(body)).unwrap();
    fs::set_permissions(path, Permissions::from_mode(0o755)).unwrap();
}

fn says(program: &Path) -> String {
    output(&mut tethered(program)).unwrap().trim().to_owned()
}
