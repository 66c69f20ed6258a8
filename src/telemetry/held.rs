//! In place of a log, for while another program has the terminal: the first few distinct warnings, kept for later.

use std::fmt::Debug;
use std::sync::{Arc, Mutex};

use tracing::field::{Field, Visit};
use tracing::{Event, Level, Subscriber};
use tracing_subscriber::Layer;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::layer::{Context, SubscriberExt};
use tracing_subscriber::util::SubscriberInitExt;

use crate::sync::lock;

const MOST_WARNINGS: usize = 8;

#[derive(Clone, Default)]
pub struct HeldWarnings(Arc<Mutex<Vec<Warning>>>);

#[derive(Default)]
struct Warning {
    message: String,
    /// The values of the fields that say what went wrong. The others tell apart clients, of which there is one.
    causes: Vec<String>,
}

impl HeldWarnings {
    /// Only our own warnings are held: libraries log the headers and bodies that hold tokens.
    pub fn init() -> Self {
        let (held, ours) = (Self::default(), Targets::new().with_target(env!("CARGO_CRATE_NAME"), Level::WARN));
        tracing_subscriber::registry().with(held.clone()).with(ours).init();
        held
    }

    pub fn lines(&self) -> Vec<String> {
        lock(&self.0).iter().map(Warning::line).collect()
    }
}

impl<S: Subscriber> Layer<S> for HeldWarnings {
    fn on_event(&self, event: &Event<'_>, _: Context<'_, S>) {
        let mut warning = Warning::default();
        event.record(&mut warning);
        let mut held = lock(&self.0);
        if held.len() < MOST_WARNINGS && !held.iter().any(|earlier| warning.repeats(earlier)) {
            held.push(warning);
        }
    }
}

impl Warning {
    fn line(&self) -> String {
        if self.causes.is_empty() {
            return self.message.clone();
        }
        format!("{}: {}", self.message, self.causes.join(" "))
    }

    /// A request and a probe that fail for one cause are worth one line.
    fn repeats(&self, earlier: &Self) -> bool {
        match (self.causes.as_slice(), earlier.causes.as_slice()) {
            ([cause], [earlier]) => cause.ends_with(earlier) || earlier.ends_with(cause),
            _ => self.line() == earlier.line(),
        }
    }
}

impl Visit for Warning {
    fn record_str(&mut self, field: &Field, value: &str) {
        match field.name() {
            "message" => self.message = value.into(),
            "detail" | "error" | "api" | "resource" => self.causes.push(value.into()),
            _ => {}
        }
    }

    fn record_debug(&mut self, field: &Field, value: &dyn Debug) {
        self.record_str(field, &format!("{value:?}"));
    }
}
