//! The shell blocks of a page, and the output that the page shows for them.

use lab::{Port, Process, wait_until};

use super::terminal::Terminal;
use crate::cli::read;
use crate::support::repository;

pub struct Block {
    pub commands: String,
    /// The `text` block that follows, in which `...` stands for anything.
    pub shown: Option<String>,
}

/// All shell blocks of `page`. A test binds each to a name, so a new block fails it and an unused one is a warning.
pub fn blocks<const N: usize>(page: &str) -> [Block; N] {
    let mut blocks = Vec::<Block>::new();
    for fenced in read(repository(page)).split("```").skip(1).step_by(2) {
        match fenced.split_once('\n').expect("a line after the fence") {
            ("sh", commands) => blocks.push(Block { commands: commands.into(), shown: None }),
            ("text", shown) => {
                let earlier = blocks.last_mut().expect("commands before an output").shown.replace(shown.into());
                assert_eq!(earlier, None, "{page} shows two outputs for one block");
            }
            ("yaml", _) => {}
            (language, _) => panic!("{page} has a block in {language:?}, which no test reads"),
        }
    }
    blocks.try_into().unwrap_or_else(|found: Vec<_>| panic!("{page} has {} shell blocks, its test {N}", found.len()))
}

/// All YAML blocks of `page`, for a test to bind in the same way.
pub fn examples<const N: usize>(page: &str) -> [String; N] {
    let text = read(repository(page));
    let found = Vec::from_iter(text.split("```").filter_map(|fenced| fenced.strip_prefix("yaml\n")).map(String::from));
    found.try_into().unwrap_or_else(|found: Vec<_>| panic!("{page} has {} YAML blocks, its test {N}", found.len()))
}

impl Block {
    /// For a name or a port that tests can't share.
    pub fn replace(self, old: &str, new: &str) -> Self {
        assert!(self.commands.contains(old), "{old} is not in:\n{}", self.commands);
        Self { commands: self.commands.replace(old, new), ..self }
    }

    /// Expects every command to succeed, and to print what the page shows. Returns both outputs, as on a screen.
    pub async fn run(&self, terminal: &Terminal) -> String {
        let screen = terminal.run(&format!("exec 2>&1\n{}", self.commands)).await;
        self.compare(&screen);
        screen
    }

    /// For a block that is one `vestibule serve`. The terminal's variables give it free ports.
    pub async fn serve(&self, terminal: &Terminal) -> Serving {
        let (port, admin_port) = (Port::reserve(), Port::reserve());
        let addresses = format!("VESTIBULE_LISTEN=127.0.0.1:{port} VESTIBULE_ADMIN_LISTEN=127.0.0.1:{admin_port}");
        terminal.run(&format!("export {addresses}")).await;
        let process = Process::spawn("serve", terminal.command(&format!("exec {}", self.commands)));
        wait_until("a ready proxy", || async {
            process.assert_running();
            terminal.attempt(&format!("curl -fs http://127.0.0.1:{admin_port}/readyz")).await.code == Some(0)
        })
        .await;
        Serving { _process: process, port, _admin_port: admin_port }
    }

    /// For a block that can't run here. It must be the one `command` that `reason` is about.
    pub fn leave_out(&self, command: &str, reason: &str) {
        let is_that = self.commands.starts_with(command) && self.commands.lines().count() == 1;
        assert!(is_that, "only `{command}` is left out, because {reason}. The page has:\n{}", self.commands);
    }

    pub fn compare(&self, screen: &str) {
        if let Some(shown) = &self.shown {
            assert!(is_shown_as(screen, shown), "{}\nprints:\n{screen}\nbut the page shows:\n{shown}", self.commands);
        }
    }
}

pub struct Serving {
    _process: Process,
    pub port: Port,
    _admin_port: Port,
}

fn is_shown_as(screen: &str, shown: &str) -> bool {
    let screen = screen.lines().map(str::trim_end).collect::<Vec<_>>().join("\n");
    let parts: Vec<_> = shown.split("...").map(str::trim).collect();
    let [first, middle @ .., last] = &parts[..] else {
        return screen.trim() == shown.trim();
    };
    let between = screen.trim().strip_prefix(first).and_then(|rest| rest.strip_suffix(last));
    between.and_then(|text| middle.iter().try_fold(text, |rest, part| Some(rest.split_once(part)?.1))).is_some()
}

#[test]
fn only_the_dots_stand_for_other_output() {
    for shown in ["one\ntwo\nthree\n", "...\nthree\n", "o...\n", "...\none\n...\nthree\n"] {
        assert!(is_shown_as("one \ntwo\nthree\n", shown), "{shown}");
    }
    for shown in ["one\ntwo\n", "...\ntwo\n", "two\n...\n", "...\nthree\n...\none\n...\n"] {
        assert!(!is_shown_as("one \ntwo\nthree\n", shown), "{shown}");
    }
}
