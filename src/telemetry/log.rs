//! The log on standard error.
//!
//! Text from a peer goes into a field as a string, never with `%`, so that the formatter quotes it. Control
//! characters are escaped here, wherever they stand.

use std::io::{self, IsTerminal, Write};
use std::num::NonZeroU32;
use std::path::PathBuf;
use std::sync::OnceLock;

use clap::{Args, ValueEnum};
use governor::{Quota, RateLimiter};
use tracing::Level;
use tracing::field::Field;
use tracing_appender::non_blocking::{ErrorCounter, NonBlockingBuilder, WorkerGuard};
use tracing_subscriber::field::MakeExt;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::fmt::format::{Writer, debug_fn};
use tracing_subscriber::layer::SubscriberExt;
use tracing_subscriber::util::SubscriberInitExt;
use tracing_subscriber::{Layer, fmt};

use super::escape;
use super::meter::Meter;

pub const ACCESS: &str = "access";

const LINES_PER_SECOND: NonZeroU32 = NonZeroU32::new(5).unwrap();
const BURST: NonZeroU32 = NonZeroU32::new(200).unwrap();
const QUEUED_LINES: usize = 4096;

static DROPPED: OnceLock<ErrorCounter> = OnceLock::new();

#[derive(Args, Clone, Debug)]
#[command(next_help_heading = "Logs")]
pub struct LogOptions {
    /// error, warn, info, debug or trace
    #[arg(long, value_name = "LEVEL", default_value = "info")]
    pub log_level: tracing::Level,

    /// Form of the lines on standard error
    #[arg(long, value_name = "FORMAT", default_value = "text")]
    pub log_format: LogFormat,

    /// Log each request with its user, verb, resource, client address and Audit-ID
    #[arg(long)]
    pub access_log: bool,

    /// File for audit.k8s.io/v1 Events of all callers but a cluster's own service accounts, or - for standard output
    #[arg(long, value_name = "FILE")]
    pub audit_log_path: Option<PathBuf>,
}

#[derive(ValueEnum, Clone, Copy, Debug)]
pub enum LogFormat {
    Text,
    Json,
}

/// A thread of its own writes the lines, so that a log which nobody reads stalls no request. Dropping the guard flushes.
pub fn init(options: &LogOptions) -> WorkerGuard {
    // Only our own lines, at every level: libraries log the headers and bodies that hold tokens.
    let ours = Targets::new().with_target(env!("CARGO_CRATE_NAME"), options.log_level).with_target(ACCESS, Level::INFO);
    let queue = NonBlockingBuilder::default().buffered_lines_limit(QUEUED_LINES).lossy(true).thread_name("log");
    let (writer, guard) = match options.log_format {
        LogFormat::Text => queue.finish(io::stderr()),
        LogFormat::Json => queue.finish(JsonLines),
    };
    DROPPED.get_or_init(|| writer.error_counter());
    let lines = fmt::layer().with_writer(writer).with_target(false).log_internal_errors(false);
    let colour = io::stderr().is_terminal() && std::env::var_os("NO_COLOR").is_none();
    let lines = match options.log_format {
        LogFormat::Text => lines.with_ansi(colour).fmt_fields(debug_fn(write_field).delimited(" ")).boxed(),
        LogFormat::Json => lines.json().flatten_event(true).boxed(),
    };
    tracing_subscriber::registry().with(lines).with(ours).init();
    guard
}

pub fn dropped_lines() -> usize {
    DROPPED.get().map_or(0, ErrorCounter::dropped_lines)
}

/// A field of a text line. The line as a whole can't be escaped, since it may have colours.
fn write_field(line: &mut Writer<'_>, field: &Field, value: &dyn std::fmt::Debug) -> std::fmt::Result {
    if field.name() != "message" {
        write!(line, "{field}=")?;
    }
    line.write_str(&escape::line(&format!("{value:?}")))
}

/// Standard error, with the characters escaped that JSON allows in a string but terminals and line splitters obey.
struct JsonLines;

impl Write for JsonLines {
    fn write(&mut self, line: &[u8]) -> io::Result<usize> {
        io::stderr().write_all(escape::lines(&String::from_utf8_lossy(line)).as_bytes()).map(|()| line.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// Whether to write one more line that a peer can cause. A flood of one reason leaves the others their room.
pub fn is_within_rate(meter: &Meter, reason: &'static str) -> bool {
    let limiter = || RateLimiter::direct(Quota::per_second(LINES_PER_SECOND).allow_burst(BURST));
    meter.series().log_rates.get_or_insert_with(reason, limiter).check().is_ok()
}

/// An error with its causes, on one line.
pub fn describe(error: &(dyn std::error::Error + 'static)) -> String {
    let mut text = error.to_string();
    for cause in std::iter::successors(error.source(), |cause| cause.source()).map(ToString::to_string) {
        if !text.contains(&cause) {
            text = format!("{text}: {cause}");
        }
    }
    text
}

/// The start of a peer's text, so that no peer decides how long a line is.
pub fn clip(text: &str) -> &str {
    text.split_at(text.floor_char_boundary(512)).0
}
