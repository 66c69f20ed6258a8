//! Finds and merges kubeconfig files as kubectl does, and picks a context's cluster and user from them.

use std::path::{Path, PathBuf};

use serde_saphyr::{DuplicateKeyPolicy, NonFiniteFloatPolicy, Options};

use super::context::ChosenContext;
use super::schema::{Cluster, Document, User};
use crate::config::KubeSource;
use crate::error::SetupError;
use crate::files::reload::Sources;
use crate::files::text::{line_with_no_break_space, shell_word};

/// The kubeconfig files of `source`. It has none if it is in-cluster or inline.
pub fn files(source: &KubeSource) -> Vec<PathBuf> {
    match source {
        KubeSource::File(path) => vec![path.clone()],
        KubeSource::InCluster | KubeSource::Inline(_) => Vec::new(),
        KubeSource::Default => {
            let variable = std::env::var_os("KUBECONFIG").unwrap_or_default();
            let listed: Vec<_> = std::env::split_paths(&variable).filter(|path| !path.as_os_str().is_empty()).collect();
            match listed.iter().filter(|path| path.exists()).cloned().collect::<Vec<_>>() {
                _ if listed.is_empty() => std::env::home_dir()
                    .map(|home| home.join(".kube/config"))
                    .filter(|p| p.exists())
                    .into_iter()
                    .collect(),
                // Like kubectl, pass over missing files, unless that leaves nothing to report an error about.
                existing if existing.is_empty() => listed,
                existing => existing,
            }
        }
    }
}

/// What kubectl's YAML parser lets pass.
pub fn yaml_options() -> Options {
    serde_saphyr::options! {
        duplicate_keys: DuplicateKeyPolicy::LastWins,
        non_finite_float_policy: NonFiniteFloatPolicy::AsString,
        ignore_binary_tag_for_string: true,
    }
}

/// Says only where, because the parser's own message quotes the file, which holds credentials.
pub fn invalid_yaml(error: &serde_saphyr::Error, text: &str, path: &Path) -> SetupError {
    let place = error.location().map(|at| format!(" at line {}, column {}", at.line(), at.column()));
    let with_tab = text.lines().position(|line| line.trim_start_matches(' ').starts_with('\t'));
    let is_json = text.trim_start().starts_with('{');
    let fix = match (line_with_no_break_space(text), with_tab) {
        (Some(line), _) => format!("replace the no-break space on line {line} with a plain one"),
        (_, Some(index)) if !is_json => format!("indent line {} with spaces, not a tab", index + 1),
        _ => format!("check it with `kubectl --kubeconfig {} config view`", shell_word(path)),
    };
    SetupError::new(format!("is not a valid kubeconfig{}", place.unwrap_or_default()), fix)
}

pub fn read(sources: &mut Sources, files: &[PathBuf]) -> Result<Document, SetupError> {
    let mut merged = Document::default();
    for path in files {
        let text = sources.read("kubeconfig", path)?;
        let mut bytes = text.as_bytes();
        let mut documents = serde_saphyr::read_with_options::<_, Document>(&mut bytes, yaml_options());
        let first = documents.next().transpose();
        let first = first
            .map_err(|error| invalid_yaml(&error, &text, path).within(format!("kubeconfig {}", path.display())))?;
        // kubectl reads only the first document, so a later one can add to it but not spoil it.
        for mut document in first.into_iter().chain(documents.map_while(Result::ok)) {
            // A pipe, such as the shell's `<(...)`, has no directory that files could be in.
            if let Some(directory) = path.parent().filter(|_| path.is_file()) {
                document.resolve_paths(directory);
            }
            merged.append(document);
        }
    }
    Ok(merged)
}

/// The context that is `wanted`, among a kubeconfig's by their names.
pub fn find_context<'a, C>(contexts: &[(&str, Option<&'a C>)], wanted: &str) -> Result<&'a C, SetupError> {
    let problem = match contexts.iter().find(|(name, _)| *name == wanted) {
        Some((_, Some(context))) => return Ok(context),
        _ if wanted.is_empty() => "has no current context".into(),
        _ => format!("has no context {wanted:?}"),
    };
    let usable = contexts.iter().filter(|(name, context)| !name.is_empty() && context.is_some());
    let fix = match usable.map(|(name, _)| *name).collect::<Vec<_>>().as_slice() {
        [] => "give a kubeconfig that has a cluster and a context".into(),
        known => format!("set current-context or --context to one of: {}", known.join(", ")),
    };
    Err(SetupError::new(problem, fix))
}

/// Without `with_user`, the context's user is not looked at, and need not exist.
pub fn choose(
    file: Document,
    context: Option<&str>,
    with_user: bool,
) -> Result<(Cluster, User, ChosenContext), SetupError> {
    let contexts: Vec<_> =
        file.contexts.0.iter().map(|named| (named.name.0.as_str(), named.context.as_ref())).collect();
    let name = context.unwrap_or(&file.current_context.0);
    let context = find_context(&contexts, name)?;

    let missing = |kind, entry: &str| {
        SetupError::new(
            format!("context {name:?} names the {kind} {entry:?}, which is not there"),
            format!("add the {kind}"),
        )
    };
    let cluster = file.clusters.0.into_iter().find(|named| named.name.0 == context.cluster.0);
    let cluster = cluster.and_then(|named| named.cluster).ok_or_else(|| missing("cluster", &context.cluster.0))?;
    let user = match (file.users.0.into_iter().find(|named| named.name.0 == context.user.0), context.user.get()) {
        _ if !with_user => User::default(),
        (None, Some(user)) => return Err(missing("user", user)),
        (named, _) => named.and_then(|named| named.user).unwrap_or_default(),
    };
    let chosen = ChosenContext::new(name, context, &user);
    Ok((cluster, user, chosen))
}
