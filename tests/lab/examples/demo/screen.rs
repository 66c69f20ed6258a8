//! Prints the demo, in colour on a terminal.

use std::env;
use std::io::{IsTerminal, stdout};

use crate::scenes::{Outcome, Scene};

/// Two columns of this width fit a terminal of 100.
const COLUMN: usize = 43;

const BOLD: &str = "1";
const DIM: &str = "2";
const RED: &str = "31";
const GREEN: &str = "32";
const CYAN: &str = "36";

pub struct Screen {
    colour: bool,
}

impl Screen {
    pub fn new() -> Self {
        Self { colour: stdout().is_terminal() && env::var_os("NO_COLOR").is_none_or(|value| value.is_empty()) }
    }

    pub fn heading(&self, text: &str) {
        println!("\n{}", self.paint(BOLD, text));
    }

    pub fn route(&self, name: &str, proxy: &str, apiserver: &str) {
        println!("   {name:16} vestibule {} → apiserver {}", self.paint(CYAN, proxy), self.paint(CYAN, apiserver));
    }

    pub fn command(&self, command: &str) {
        println!("   {}", self.paint(CYAN, command));
    }

    pub fn note(&self, text: &str) {
        println!("\n{text}");
    }

    pub fn scene(&self, number: usize, scene: &Scene) {
        self.heading(&format!("{number}. {}", scene.title));
        println!("   {}", scene.story);

        let border = |text: String| self.paint(DIM, &text);
        let rule = |label: &str| format!("{label:─<width$}", width = COLUMN + 4);
        println!("   {}", border(format!("╭{}┬{}╮", rule("─ without vestibule "), rule("─ with vestibule "))));
        let (left, right, bar) = (cell('✗', &scene.without), cell('✓', &scene.with), border("│".to_owned()));
        for row in 0..left.len().max(right.len()) {
            let side = |lines: &[String], colour| {
                let line = format!("{:width$}", lines.get(row).map_or("", String::as_str), width = COLUMN + 2);
                if row == 0 { self.paint(colour, &line) } else { line }
            };
            let right_colour = if scene.with.is_as_expected() { GREEN } else { RED };
            println!("   {bar} {} {bar} {} {bar}", side(&left, RED), side(&right, right_colour));
        }
        println!("   {}", border(format!("╰{}┴{}╯", rule(""), rule(""))));

        for outcome in [&scene.without, &scene.with].into_iter().filter(|outcome| !outcome.is_as_expected()) {
            println!("   {}", self.paint(RED, &format!("UNEXPECTED: wanted {:?}", outcome.expected.trim())));
        }
    }

    fn paint(&self, style: &str, text: &str) -> String {
        if self.colour { format!("\x1b[{style}m{text}\x1b[0m") } else { text.to_owned() }
    }
}

fn cell(mark: char, outcome: &Outcome) -> Vec<String> {
    let mark = if outcome.is_as_expected() { mark } else { '!' };
    let lines = outcome.seen.lines().flat_map(wrap).enumerate();
    lines.map(|(row, line)| format!("{} {line}", if row == 0 { mark } else { ' ' })).collect()
}

/// Breaks lines after a space or a slash.
fn wrap(text: &str) -> Vec<String> {
    let mut lines: Vec<String> = Vec::new();
    for piece in text.split_inclusive([' ', '/']) {
        match lines.last_mut() {
            Some(line) if line.len() + piece.trim_end().len() <= COLUMN => line.push_str(piece),
            _ => lines.push(piece.to_owned()),
        }
    }
    lines.iter().map(|line| line.trim_end().to_owned()).collect()
}
