//! The annotations with which a vcluster's Service chooses its repairs. No other setting can be reached from here.

use std::collections::BTreeMap;
use std::str::FromStr;

use clap::ValueEnum;

use super::clients::EmulatedVersion;
use super::options::ClusterOptions;
use crate::error::SetupError;

pub const ANNOTATION_PREFIX: &str = "vestibule/";
/// Every rule is matched against every request.
pub const LONGEST_ANNOTATION: usize = 512;

const KNOWN: &str = "an annotation chooses only a repair: self-link, self-link-always, self-link-never, removed-apis, \
                     removed-apis-for, emulated-version, discard-pod-security-policies or repair-pod-priority";

/// Applies those that are valid, and returns what is wrong with the first that is not.
pub fn apply(annotations: &BTreeMap<String, String>, options: &mut ClusterOptions) -> Option<SetupError> {
    let mut first_error = None;
    for (key, value) in annotations {
        if let Err(fix) = set(key.strip_prefix(ANNOTATION_PREFIX).unwrap_or_default(), value.trim(), options) {
            first_error.get_or_insert(SetupError::new(format!("the annotation {key} is ignored"), fix));
        }
    }
    first_error
}

fn set(flag: &str, value: &str, options: &mut ClusterOptions) -> Result<(), String> {
    if value.len() > LONGEST_ANNOTATION {
        return Err(format!("shorten it to {LONGEST_ANNOTATION} bytes"));
    }
    match flag {
        "self-link" => options.self_link = mode(value)?,
        "self-link-always" => options.self_link_always = rules(value)?,
        "self-link-never" => options.self_link_never = rules(value)?,
        "removed-apis" => options.removed_apis = mode(value)?,
        "removed-apis-for" => options.removed_apis_for = rules(value)?,
        "emulated-version" => options.emulated_version = releases(value)?,
        "discard-pod-security-policies" => options.discard_pod_security_policies = switch(value)?,
        "repair-pod-priority" => options.repair_pod_priority = switch(value)?,
        _ => return Err(KNOWN.into()),
    }
    Ok(())
}

fn mode<M: ValueEnum>(value: &str) -> Result<M, String> {
    M::from_str(value, true).map_err(|_| {
        let modes = M::value_variants().iter().filter_map(|mode| Some(mode.to_possible_value()?.get_name().to_owned()));
        format!("write one of: {}", modes.collect::<Vec<_>>().join(", "))
    })
}

fn rules<R: FromStr>(value: &str) -> Result<Vec<R>, R::Err> {
    value.split([',', '\n']).filter(|rule| !rule.trim().is_empty()).map(str::parse).collect()
}

fn releases(value: &str) -> Result<Vec<EmulatedVersion>, String> {
    let versions = rules(value)?;
    EmulatedVersion::check_agreement(&versions).map_err(|error| format!("{}, so {}", error.problem, error.fix))?;
    Ok(versions)
}

fn switch(value: &str) -> Result<bool, &'static str> {
    value.to_lowercase().parse().map_err(|_| "write true or false")
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::config::LinkMode;

    fn applied(annotations: &[(&str, &str)]) -> (ClusterOptions, Option<SetupError>) {
        let annotations = annotations.iter().map(|(flag, value)| (format!("vestibule/{flag}"), (*value).into()));
        let mut options = ClusterOptions::default();
        let error = apply(&annotations.collect(), &mut options);
        (options, error)
    }

    #[test]
    fn a_bad_annotation_is_named_and_leaves_the_others_in_force() {
        let (options, error) = applied(&[("repair-pod-priority", "yes"), ("self-link", " Always\n")]);
        assert_eq!((options.self_link, options.repair_pod_priority), (LinkMode::Always, false));
        assert_eq!(
            error.unwrap().to_string(),
            "the annotation vestibule/repair-pod-priority is ignored. Fix: write true or false"
        );
    }

    #[test]
    fn releases_that_contradict_each_other_leave_the_other_annotations_in_force() {
        let (options, error) = applied(&[("emulated-version", "1.17\n1.20"), ("self-link", "never")]);
        assert_eq!((options.self_link, options.emulated_version), (LinkMode::Never, Vec::new()));
        assert!(error.unwrap().fix.contains("both 1.17 and 1.20"));
    }

    #[test]
    fn nothing_but_a_repair_can_be_chosen() {
        for flag in ["anonymous-auth", "host-allow-groups", "identity", "max-review-rate", "tls-san", "upstream-url"] {
            let (options, error) = applied(&[(flag, "true")]);
            assert_eq!((options, error.unwrap().fix.as_str()), (ClusterOptions::default(), KNOWN));
        }
    }
}
