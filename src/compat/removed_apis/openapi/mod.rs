//! Adds the removed versions to OpenAPI.
//!
//! A `Survey` notes what the upstream's document has. From that and the tables, `definitions` and `paths` describe each
//! resource that it has only in a successor. `v2` and `v3` put those into a document.

mod definitions;
mod gnostic;
mod paths;
mod survey;
pub mod v2;
pub mod v3;

use std::sync::LazyLock;

use aws_lc_rs::digest::{Context, Digest, SHA256};
use base64::Engine;
use base64::prelude::BASE64_URL_SAFE_NO_PAD;
use serde_json::{Value, json};

use self::survey::Survey;
use super::versions::{REMOVED, Removed, split};

const GROUP_VERSION_KIND: &str = "x-kubernetes-group-version-kind";

#[derive(Clone, Copy, PartialEq)]
enum Dialect {
    V2,
    V3,
}

impl Dialect {
    fn reference_prefix(self) -> &'static str {
        match self {
            Self::V2 => "#/definitions/",
            Self::V3 => "#/components/schemas/",
        }
    }

    fn reference(self, name: &str) -> Value {
        json!({"$ref": format!("{}{name}", self.reference_prefix())})
    }
}

/// What to add to one document.
#[derive(Clone, Copy)]
struct Additions<'a> {
    survey: &'a Survey,
    dialect: Dialect,
    /// `None` for all of them.
    api_version: Option<&'a str>,
    shows_discarded: bool,
}

impl Additions<'_> {
    /// The rows that the upstream lacks, each with the first successor that it `has`. A discarded kind has none.
    fn rows(
        self,
        has: impl Fn(&'static str, &Removed) -> bool,
    ) -> impl Iterator<Item = (&'static Removed, Option<&'static str>)> {
        let wanted = REMOVED.iter().filter(move |row| self.api_version.is_none_or(|only| only == row.api_version));
        wanted.filter(move |row| !self.survey.serves(row.api_version, row.plural)).filter_map(move |row| {
            let successor = row.successors.iter().copied().find(|successor| has(successor, row));
            (successor.is_some() || row.successors.is_empty() && self.shows_discarded).then_some((row, successor))
        })
    }
}

/// Takes a path or a definition, and its name.
type Emit<'a> = &'a mut dyn FnMut(&str, &Value);

/// What Kubernetes calls a type in OpenAPI. `package` is an API version, or a Go package such as `core/v1`.
fn definition_name(package: &str, name: &str) -> String {
    let (group, version) = split(package);
    let group = group.split('.').next().unwrap_or_default();
    let module = match group {
        "meta" => "apimachinery.pkg.apis",
        "apiextensions" => "apiextensions-apiserver.pkg.apis",
        "apiregistration" => "kube-aggregator.pkg.apis",
        _ => "api",
    };
    format!("io.k8s.{module}.{group}.{version}.{name}")
}

fn group_version_kind(api_version: &str, kind: &str) -> Value {
    let (group, version) = split(api_version);
    json!({"group": group, "kind": kind, "version": version})
}

/// Names a document that is made from `inputs`. Replicas agree on the name, and a build that adds anything else has another.
pub fn revision<'a>(inputs: impl IntoIterator<Item = &'a [u8]>, shows_discarded: bool) -> String {
    static BUILD: LazyLock<Digest> = LazyLock::new(|| {
        let (survey, mut hash) = (Survey::of_successors(), Context::new(&SHA256));
        hash.update(env!("CARGO_PKG_VERSION").as_bytes());
        for dialect in [Dialect::V2, Dialect::V3] {
            let additions = Additions { survey: &survey, dialect, api_version: None, shows_discarded: true };
            let mut emit = |name: &str, value: &Value| hash.update(format!("{name}{value}").as_bytes());
            additions.paths(&mut emit);
            additions.definitions(&mut emit);
        }
        hash.finish()
    });
    let mut hash = Context::new(&SHA256);
    hash.update(BUILD.as_ref());
    hash.update(&[shows_discarded.into()]);
    for input in inputs {
        hash.update(&input.len().to_le_bytes());
        hash.update(input);
    }
    BASE64_URL_SAFE_NO_PAD.encode(hash.finish())
}
