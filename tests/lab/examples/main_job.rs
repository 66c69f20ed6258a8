//! Has a given vestibule do its main job against a real apiserver, and fails unless it does.

use std::process::ExitCode;

#[tokio::main(flavor = "current_thread")]
async fn main() -> ExitCode {
    let Some(binary) = std::env::args_os().nth(1) else {
        eprintln!("Usage: cargo run --package lab --example main_job BINARY");
        return ExitCode::from(2);
    };
    lab::does_its_main_job(binary.as_ref()).await;
    println!("A token and an old manifest went through serve and run.");
    ExitCode::SUCCESS
}
