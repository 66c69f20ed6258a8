//! `vestibule doctor`

mod authentication_file;
mod fleet;
mod leftovers;
mod links;
mod rbac;
mod report;
mod token;

use std::path::Path;
use std::process::Command;

use lab::{ApiServer, Client, Pair, Release};
use serde_json::Value;
use tokio::sync::OnceCell;

use crate::cli::vestibule;
use crate::support::output;

/// An apiserver without SelfSubjectReview.
async fn old_cluster() -> &'static ApiServer {
    static SHARED: OnceCell<ApiServer> = OnceCell::const_new();
    SHARED.get_or_init(|| lab::Cluster::new("old").apiserver().release(Release::V1_23).start()).await
}

#[must_use]
struct Doctor(Command);

impl Doctor {
    /// In impersonate mode, with the credential of `upstream`. What other tests leave in a shared cluster does not count.
    fn of(upstream: &Client) -> Self {
        Self::searching(upstream).flag("--ignore=removed-apis")
    }

    fn searching(upstream: &Client) -> Self {
        Self(vestibule(&["doctor", "--review-timeout=60s"])).file("--kubeconfig", upstream.kubeconfig())
    }

    fn flag(mut self, flag: &str) -> Self {
        self.0.arg(flag);
        self
    }

    fn file(mut self, flag: &str, path: impl AsRef<Path>) -> Self {
        self.0.arg(flag).arg(path.as_ref());
        self
    }

    fn front_proxy(self, pair: &Pair) -> Self {
        self.file("--proxy-client-cert-file", &pair.cert).file("--proxy-client-key-file", &pair.key)
    }

    fn host(self, host: &Client) -> Self {
        self.file("--host-kubeconfig", host.kubeconfig()).flag("--host-allow-groups=system:serviceaccounts")
    }

    /// Expects the exit code, and a fix beside each problem.
    async fn ends_with(self, code: i32) -> Report {
        let printed = output(self.flag("-ojson").0, b"").await;
        assert_eq!((printed.code, printed.stderr.as_str()), (Some(code), ""), "{}", printed.stdout);
        let report = Report(serde_json::from_str(&printed.stdout).unwrap());
        assert_eq!(report.0["exitCode"], code);
        assert!(report.problems().iter().all(|finding| finding["fix"].is_string()), "{}", printed.stdout);
        report
    }
}

struct Report(Value);

impl Report {
    fn findings(&self) -> &[Value] {
        self.0["findings"].as_array().unwrap()
    }

    fn problems(&self) -> Vec<&Value> {
        self.findings().iter().filter(|found| found["outcome"] == "warning" || found["outcome"] == "failure").collect()
    }

    /// Expects a finding of this check and outcome with `words` in its message or fix.
    #[track_caller]
    fn has(&self, check: &str, outcome: &str, words: &str) -> &Self {
        let says = |finding: &Value| {
            ["message", "fix"].iter().any(|key| finding[key].as_str().is_some_and(|text| text.contains(words)))
        };
        let found = self.findings().iter().any(|f| f["check"] == check && f["outcome"] == outcome && says(f));
        assert!(found, "no {outcome} of {check} with {words:?} in: {:#}", self.0);
        self
    }
}
