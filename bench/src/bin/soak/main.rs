//! Keeps two proxies under mixed load while their apiservers restart and their keys and certificates rotate.
//!
//! One proxy runs throughout, and its memory and descriptors must stay flat. The other is restarted too.

mod callers;
mod disturbances;
mod gauges;
mod tally;
mod watches;
mod world;

use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Duration;

use clap::Parser;

use crate::gauges::Gauges;
use crate::watches::Journal;
use crate::world::World;

/// Fails on a wrong answer, a watch event lost or doubled, or growing memory or descriptors
#[derive(Parser)]
#[command(name = "bench/soak")]
struct Options {
    /// Soak this vestibule [default: build the checkout's]
    #[arg(long, value_name = "FILE")]
    binary: Option<PathBuf>,

    /// How long to keep the load on. It goes on until each disturbance has happened once
    #[arg(long, default_value = "600")]
    seconds: u32,
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> ExitCode {
    let options = Options::parse();
    let binary = match bench::vestibule(options.binary.as_deref()) {
        Ok(binary) => binary,
        Err(error) => {
            eprintln!("error: {error}");
            return ExitCode::FAILURE;
        }
    };
    let (world, controls) = World::start(&binary).await;
    let (journal, gauges) = (Journal::start(&world).await, Gauges::default());

    let soak = async {
        let disturbing = async {
            let servers = disturbances::run(&world, controls, Duration::from_secs(options.seconds.into())).await;
            world.stopping.set(true);
            servers
        };
        let (_servers, acknowledged, ()) = tokio::join!(disturbing, callers::run(&world), gauges.follow(&world));
        journal.verify(&world, &acknowledged).await
    };
    let events = tokio::select! {
        events = soak => events,
        never = journal.follow(&world) => match never {},
    };

    let flatness = gauges.verify(&world.tally);
    println!("{}\n{events}\n\n{flatness}", world.tally);
    world.tally.verdict()
}
