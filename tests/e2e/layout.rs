//! The source against the map in `src/lib.rs`.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::Path;

use crate::support::repository;

type Module = Vec<String>;

#[test]
fn a_module_imports_only_from_those_below_it() {
    let map = fs::read_to_string(repository("src/lib.rs")).unwrap();
    let tiers: Vec<_> = map.lines().filter_map(|row| Some(row.strip_prefix("//! | `")?.split_once('`')?.0)).collect();
    let tier = |module: &Module| tiers.iter().position(|name| *name == module[0]).expect("a row in the map");
    for (from, to) in imports("src") {
        assert!(tier(&from) <= tier(&to), "{from:?} imports {to:?}");
    }
}

#[test]
fn no_modules_import_each_other_in_a_circle() {
    for root in ["src", "bench/src"] {
        // An import counts between the two siblings at which the paths part.
        let mut edges = BTreeMap::<Module, BTreeSet<Module>>::new();
        for (from, to) in imports(root) {
            if let Some(level) = from.iter().zip(&to).position(|(a, b)| a != b) {
                edges.entry(from[..=level].into()).or_default().insert(to[..=level].into());
            }
        }
        assert!(edges.len() > 10);
        let is_leaf = |edges: &BTreeMap<_, _>, targets: &BTreeSet<_>| !targets.iter().any(|to| edges.contains_key(to));
        while let Some((leaf, _)) = edges.iter().find(|(_, targets)| is_leaf(&edges, targets)) {
            edges.remove(&leaf.clone());
        }
        assert!(edges.is_empty(), "in or above a circle: {:?}", edges.keys());
    }
}

/// Pairs of a module and a path that it imports from its own crate.
fn imports(root: &str) -> Vec<(Module, Module)> {
    fn walk(folder: &Path, parent: &[String], found: &mut Vec<(Module, Module)>) {
        for path in fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path()) {
            let name = path.file_stem().unwrap().to_str().unwrap();
            let module = if name == "mod" { parent.into() } else { [parent, &[name.into()]].concat() };
            if path.is_dir() && name != "bin" {
                walk(&path, &module, found);
            } else if path.extension().is_some_and(|extension| extension == "rs") && !["lib", "main"].contains(&name) {
                for line in fs::read_to_string(&path).unwrap().lines() {
                    let (base, rest) = match (line.strip_prefix("use crate::"), line.strip_prefix("use super::")) {
                        (Some(rest), _) => (&[][..], rest),
                        (_, Some(rest)) => (&module[..module.len() - 1], rest),
                        _ => continue,
                    };
                    let (head, leaves) = rest.split_once('{').unwrap_or(("", rest));
                    for leaf in leaves.trim_end_matches([';', '}']).split(", ") {
                        let imported = format!("{head}{leaf}");
                        found.push((
                            module.clone(),
                            base.iter().cloned().chain(imported.split("::").map(String::from)).collect(),
                        ));
                    }
                }
            }
        }
    }
    let mut found = Vec::new();
    walk(&repository(root), &[], &mut found);
    found
}
