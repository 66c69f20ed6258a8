//! Standard output and error. Neither panics when its reader has gone, as `println!` does.

use std::fmt::Display;
use std::io::{self, Write};

use crate::error::SetupError;

pub fn print(text: &[u8]) -> Result<(), SetupError> {
    let mut stdout = io::stdout().lock();
    printed(stdout.write_all(text).and_then(|()| stdout.flush()))
}

/// A reader that has seen enough, such as `head`, is no error.
pub fn printed(outcome: io::Result<()>) -> Result<(), SetupError> {
    match outcome {
        Err(error) if error.kind() != io::ErrorKind::BrokenPipe => {
            Err(SetupError::new(format!("standard output can't be written: {error}"), "send it elsewhere"))
        }
        _ => Ok(()),
    }
}

/// A line for the person at the terminal.
pub fn tell(line: impl Display) {
    let _ = writeln!(io::stderr(), "{line}");
}

/// Text from a server, a token or a client must not steer the terminal.
pub fn harmless(text: &str) -> String {
    text.chars().map(|c| if c.is_control() { c.escape_default().to_string() } else { c.into() }).collect()
}
