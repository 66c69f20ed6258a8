//! Points an existing kubeconfig at the proxy. Values are replaced in the text, so comments and layout stay.

use std::collections::BTreeMap;
use std::ops::Range;
use std::path::{Path, PathBuf};

use serde::Deserialize;
use serde::de::{DeserializeOwned, IgnoredAny};
use serde_json::{Map, Value};
use serde_saphyr::Spanned;

use crate::cli::console::tell;
use crate::cli::files;
use crate::error::SetupError;
use crate::files::reload::Sources;
use crate::files::text::without_closing_separators;
use crate::kubeconfig::{find_context, invalid_yaml, write, yaml_options};

/// The parts of a kubeconfig that choose a cluster or may have to change, with their places in the text.
#[derive(Deserialize)]
#[serde(rename_all = "kebab-case")]
struct Outline {
    current_context: Option<String>,
    contexts: Option<Vec<Option<Entry>>>,
    clusters: Option<Vec<Option<Entry>>>,
    users: Option<Vec<Option<Entry>>>,
}

#[derive(Deserialize)]
struct Entry {
    name: Option<String>,
    context: Option<Context>,
    cluster: Option<Places>,
    user: Option<User>,
}

#[derive(Deserialize)]
struct Context {
    cluster: Option<String>,
}

#[derive(Deserialize)]
#[serde(rename_all = "kebab-case")]
struct User {
    client_certificate: Option<Place>,
    client_key: Option<Place>,
    #[serde(rename = "tokenFile")]
    token_file: Option<Place>,
    exec: Option<Places>,
}

type Place = Spanned<IgnoredAny>;
type Places = BTreeMap<String, Place>;

/// New values by the JSON pointer of their mapping and their key, each with the place of the old one.
type Edits<'a> = BTreeMap<(String, &'a str), (Option<&'a Place>, Value)>;

/// `settings` are keys for the cluster of `context`. The result is meant to be saved as `output`, or anywhere.
/// With `system_ca`, the cluster's own CA is dropped.
pub fn repoint(
    from: &Path,
    context: Option<&str>,
    mut settings: Map<String, Value>,
    system_ca: bool,
    output: Option<&Path>,
) -> Result<String, SetupError> {
    let from = files::input(from);
    let within = |error: SetupError| error.within(format_args!("--from {}", from.display()));
    let text = Sources::default().read("--from", from)?;
    let invalid = |error| within(invalid_yaml(&error, &text, from));
    let (outline, mut document): (Outline, Value) = (parse(&text).map_err(invalid)?, parse(&text).map_err(invalid)?);
    let (index, places) = outline.cluster_of(context).map_err(within)?;
    let cluster = format!("/clusters/{index}/cluster");

    if system_ca || settings.contains_key("certificate-authority-data") {
        let old_trust = [
            ("certificate-authority", "".into()),
            ("certificate-authority-data", "".into()),
            ("insecure-skip-tls-verify", false.into()),
        ];
        for (key, unset) in old_trust.into_iter().filter(|(key, _)| places.contains_key(*key)) {
            settings.entry(key).or_insert(unset);
        }
    }
    for key in ["tls-server-name", "proxy-url"] {
        let old = document.pointer(&format!("{cluster}/{key}")).and_then(Value::as_str);
        if old.is_some_and(|old| !old.is_empty()) && !settings.contains_key(key) {
            tell(format_args!("note: the cluster keeps its {key}; check that it suits the new server"));
        }
    }

    let home = directory_of(Some(from).filter(|file| file.is_file()).unwrap_or(Path::new("./stdin")));
    let stays_home = output.is_some_and(|output| directory_of(output) == home);
    let mut edits = if stays_home { Edits::new() } else { outline.absolute_paths(&document, &home) };
    edits.extend(settings.iter().map(|(key, new)| ((cluster.clone(), &**key), (places.get(key), new.clone()))));
    for ((mapping, key), (_, new)) in &edits {
        if let Some(Value::Object(mapping)) = document.pointer_mut(mapping) {
            mapping.insert((*key).into(), new.clone());
        }
    }

    let spliced = [Style::Block, Style::Flow].into_iter().filter_map(|style| splice(&text, &edits, places, style));
    match spliced.into_iter().find(|new| parse::<Value>(new).is_ok_and(|new| new == document)) {
        Some(new) => Ok(new),
        None => {
            tell("note: the file's layout can't be edited in place, so its values are kept but not its comments");
            write::yaml(&document)
        }
    }
}

impl Outline {
    fn cluster_of(&self, context: Option<&str>) -> Result<(usize, &Places), SetupError> {
        let contexts: Vec<_> =
            entries(&self.contexts).map(|(_, entry)| (entry.name(), entry.context.as_ref())).collect();
        let name = context.or(self.current_context.as_deref()).unwrap_or_default();
        let cluster = find_context(&contexts, name)?.cluster.as_deref().unwrap_or_default();
        let found = entries(&self.clusters).find(|(_, entry)| entry.name() == cluster);
        found.and_then(|(index, entry)| Some((index, entry.cluster.as_ref()?))).ok_or_else(|| {
            SetupError::new(format!("context {name:?} names the cluster {cluster:?}, which is not there"), "add it")
        })
    }

    /// The file names that kubectl takes to be relative to the kubeconfig, made independent of where that is saved.
    fn absolute_paths(&self, document: &Value, home: &Path) -> Edits<'_> {
        let mut named = Vec::new();
        for (index, entry) in entries(&self.clusters) {
            let place = entry.cluster.as_ref().and_then(|cluster| cluster.get("certificate-authority"));
            named.push((format!("/clusters/{index}/cluster"), "certificate-authority", place));
        }
        for (index, entry) in entries(&self.users) {
            let (Some(user), mapping) = (&entry.user, format!("/users/{index}/user")) else { continue };
            named.extend([
                (format!("{mapping}/exec"), "command", user.exec.as_ref().and_then(|exec| exec.get("command"))),
                (mapping.clone(), "client-certificate", user.client_certificate.as_ref()),
                (mapping.clone(), "client-key", user.client_key.as_ref()),
                (mapping, "tokenFile", user.token_file.as_ref()),
            ]);
        }
        let edit = |(mapping, key, place)| {
            let path = document.pointer(&format!("{mapping}/{key}"))?.as_str()?;
            // A bare command is looked for on PATH.
            let is_relative = !path.is_empty() && !path.starts_with('/') && (key != "command" || path.contains('/'));
            is_relative.then(|| ((mapping, key), (place, home.join(path).to_string_lossy().into())))
        };
        named.into_iter().filter_map(edit).collect()
    }
}

impl Entry {
    fn name(&self) -> &str {
        self.name.as_deref().unwrap_or_default()
    }
}

/// Each with its index in the list, which may also hold nulls.
fn entries(list: &Option<Vec<Option<Entry>>>) -> impl Iterator<Item = (usize, &Entry)> {
    list.iter().flatten().enumerate().filter_map(|(index, entry)| Some((index, entry.as_ref()?)))
}

/// How a mapping is written, which decides how a key is added to it.
#[derive(Clone, Copy)]
enum Style {
    Block,
    /// JSON, too.
    Flow,
}

/// New keys go beside `server`. The caller checks the result, since anchors and odd layouts defeat this.
fn splice(text: &str, edits: &Edits<'_>, cluster: &Places, style: Style) -> Option<String> {
    let server = range(text, cluster.get("server")?)?;
    let line_start = text.get(..server.start)?.rfind('\n').map_or(0, |end| end + 1);
    let indent: String = text.get(line_start..)?.chars().take_while(|c| *c == ' ').collect();
    let line_end = if text.contains("\r\n") { "\r\n" } else { "\n" };

    let mut changes = Vec::new();
    for ((_, key), (place, new)) in edits {
        changes.push(match (place, style) {
            (Some(place), _) => (range(text, place)?, new.to_string()),
            (None, Style::Block) => (line_start..line_start, format!("{indent}{key}: {new}{line_end}")),
            (None, Style::Flow) => (server.end..server.end, format!(", \"{key}\": {new}")),
        });
    }
    changes.sort_by_key(|(range, _)| range.start);
    let (mut result, mut copied) = (String::new(), 0);
    for (range, new) in changes {
        result.extend([text.get(copied..range.start)?, &new]);
        copied = range.end;
    }
    Some(result + text.get(copied..)?)
}

fn range(text: &str, place: &Place) -> Option<Range<usize>> {
    let span = place.referenced.span();
    let (start, length) = (usize::try_from(span.byte_offset()?).ok()?, usize::try_from(span.byte_len()?).ok()?);
    Some(start..start + text.get(start..start + length)?.trim_end().len())
}

fn directory_of(file: &Path) -> PathBuf {
    std::path::absolute(file).ok().and_then(|file| Some(file.parent()?.into())).unwrap_or_default()
}

fn parse<T: DeserializeOwned>(text: &str) -> Result<T, serde_saphyr::Error> {
    serde_saphyr::from_str_with_options(without_closing_separators(text), yaml_options())
}
