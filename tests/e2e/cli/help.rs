//! `-h` is short, and `--help` is whole.

use super::{succeeds, vestibule};

const COMMANDS: [&str; 8] = ["run", "serve", "doctor", "clusters", "kubeconfig", "certs", "inject", "report"];
const SCREEN: usize = 40;

async fn help(args: &[&str]) -> String {
    let mut vestibule = vestibule(args);
    vestibule.env("COLUMNS", "120");
    succeeds(vestibule).await.stdout
}

fn flags(help: &str) -> Vec<&str> {
    let entries = help.lines().filter(|line| line.starts_with("  -") || line.starts_with("      --"));
    entries.filter_map(|line| line.split([' ', '[']).find(|word| word.starts_with("--"))).collect()
}

#[tokio::test]
async fn each_short_help_fits_a_screen_and_says_where_the_rest_is() {
    for command in COMMANDS {
        let (short, whole) = (help(&[command, "-h"]).await, help(&[command, "--help"]).await);
        assert!(short.lines().count() <= SCREEN, "{short}");
        assert!(short == whole || short.contains(&format!("`vestibule {command} --help` has the rest")), "{short}");
        assert_eq!(help(&["help", command]).await, whole);
    }
    let (short, whole) = (help(&["serve", "-h"]).await, help(&["serve", "--help"]).await);
    assert_eq!(flags(&short).len(), 13, "{short}");
    assert!(!short.contains("--memory-budget") && whole.contains("\nLimits:\n") && whole.contains("--memory-budget"));
}

#[tokio::test]
async fn every_example_parses() {
    let mut count = 0;
    for command in COMMANDS {
        for example in help(&[command, "-h"]).await.lines().filter_map(|line| line.strip_prefix("  vestibule ")) {
            // clap refuses an unknown flag that comes before the request for help, and the example does not run.
            let own_words = example.split(' ').take_while(|word| *word != "--");
            help(&own_words.chain(["--help"]).collect::<Vec<_>>()).await;
            count += 1;
        }
    }
    assert!(count >= COMMANDS.len());
}

#[tokio::test]
async fn clusters_shows_its_own_flags_and_still_takes_those_of_serve() {
    let shown = help(&["clusters", "--help"]).await;
    assert!(flags(&shown).len() == 11 && !shown.contains("--tls-san"), "{shown}");

    let (api, admin) = (lab::virtual_cluster().await, lab::Port::reserve());
    let mut clusters = vestibule(&["clusters", "--tls-san=a.test", &format!("--admin-listen=127.0.0.1:{admin}")]);
    clusters.env("VESTIBULE_KUBECONFIG", api.admin.kubeconfig()).env("VESTIBULE_IDENTITY", "passthrough");
    assert!(succeeds(clusters).await.stdout.contains("\ndefault "));
}
