//! Measures toolcell against baselines, in turn and in one run: `cargo bench [-- FILTER]`.
//!
//! To add a workload or a baseline, see `workloads.rs`.

mod client;
mod stock;
mod summary;
mod workloads;

use std::error::Error;
use std::path::Path;
use std::process::ExitCode;
use std::time::Duration;

use crate::summary::Summary;
use crate::workloads::Workload;

type Result<T> = std::result::Result<T, Box<dyn Error + Send + Sync>>;

const WARM_UP: Duration = Duration::from_millis(500);
const ROUND: Duration = Duration::from_secs(1);
const ROUNDS: usize = 9;

fn main() -> ExitCode {
    let arguments: Vec<String> = std::env::args().skip(1).collect();
    let result = match arguments.as_slice() {
        [flag, component] if flag == stock::FLAG => stock::serve(Path::new(component)),
        _ => compare_all(arguments.iter().find(|word| !word.starts_with('-')).map_or("", String::as_str)),
    };
    if let Err(error) = &result {
        eprintln!("error: {error}");
    }
    ExitCode::from(u8::from(result.is_err()))
}

fn compare_all(filter: &str) -> Result<()> {
    if cfg!(debug_assertions) {
        eprintln!("warning: this is not an optimised build, so the figures mean nothing");
    }
    let chosen: Vec<_> = workloads::ALL.iter().filter(|workload| workload.name.contains(filter)).collect();
    if chosen.is_empty() {
        return Err(format!("no workload has `{filter}` in its name").into());
    }
    chosen.into_iter().try_for_each(compare)
}

fn compare(workload: &Workload) -> Result<()> {
    let scratch = tempfile::tempdir()?;
    let mut contenders = (workload.start)(scratch.path())?;
    for contender in &mut contenders {
        contender.measure(WARM_UP)?;
    }

    let mut rates = vec![Vec::new(); contenders.len()];
    for round in 0..ROUNDS {
        // Taking turns to go first spreads the machine's drift over all of them.
        for turn in 0..contenders.len() {
            let at = (round + turn) % contenders.len();
            rates[at].push(contenders[at].measure(ROUND)?);
        }
    }

    println!("{}: median (least to most) of {ROUNDS} rounds of {ROUND:?}", workload.name);
    for (contender, rates) in contenders.iter().zip(&rates) {
        println!("  {:<20} {:.0} calls a second", contender.name, Summary::of(rates.clone()));
    }
    for (baseline, baseline_rates) in contenders.iter().zip(&rates).skip(1) {
        let ratios = rates[0].iter().zip(baseline_rates).map(|(ours, theirs)| ours / theirs).collect();
        println!(
            "  {:<20} {:.2} times",
            format!("{} / {}", contenders[0].name, baseline.name),
            Summary::of(ratios)
        );
    }
    Ok(())
}
