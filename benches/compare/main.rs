//! Measures toolcell against baselines, in turn and in one run: `cargo bench --bench compare [-- FILTER]`.

mod baselines;
mod client;
mod company;
mod everyday;
mod fairness;
mod floor;
mod flow;
mod history;
mod http;
mod project;
mod rounds;
mod runners;
mod scaling;
mod scripts;
mod sdks;
mod shelf;
mod speed;
mod summary;
mod writing;

use std::error::Error;
use std::path::Path;
use std::process::ExitCode;
use std::time::Duration;

use crate::summary::Summary;

type Result<T> = std::result::Result<T, Box<dyn Error + Send + Sync>>;

const ROUND: Duration = Duration::from_secs(1);
const ROUNDS: usize = 9;

struct Workload {
    name: &'static str,
    /// Each ratio is the first one's figure over the second's.
    contenders: [&'static str; 2],
    /// The unit of each figure that a round gives, and the target for its ratio.
    figures: &'static [(&'static str, Target)],
    /// Is given an empty directory.
    start: fn(&Path) -> Result<[Round; 2]>,
}

/// Does the work for about [`ROUND`], or once, and checks every reply.
type Round = Box<dyn FnMut() -> Result<Vec<f64>>>;

#[derive(Clone, Copy)]
enum Target {
    AtMost(f64),
    AtLeast(f64),
}

fn main() -> ExitCode {
    let arguments: Vec<String> = std::env::args().skip(1).collect();
    let result = match arguments.as_slice() {
        [flag, component] if flag == baselines::STOCK_FLAG => {
            baselines::serve_stock(Path::new(component))
        }
        [flag, file] if flag == everyday::CANNED_FLAG => everyday::serve_canned(Path::new(file)),
        _ => compare_all(
            arguments
                .iter()
                .find(|word| !word.starts_with('-'))
                .map_or("", String::as_str),
        ),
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
    let all = speed::WORKLOADS
        .iter()
        .chain(everyday::WORKLOADS)
        .chain(sdks::WORKLOADS)
        .chain(shelf::WORKLOADS)
        .chain(runners::WORKLOADS)
        .chain(writing::WORKLOADS)
        .chain(history::WORKLOADS)
        .chain(scripts::WORKLOADS)
        .chain(flow::WORKLOADS)
        .chain(fairness::WORKLOADS)
        .chain(company::WORKLOADS)
        .chain(scaling::WORKLOADS);
    let chosen: Vec<_> = all
        .filter(|workload| workload.name.contains(filter))
        .collect();
    if chosen.is_empty() {
        return Err(format!("no workload has `{filter}` in its name").into());
    }
    println!("Each figure is the median (least to most) of {ROUNDS} rounds.");
    chosen.into_iter().try_for_each(compare)
}

fn compare(workload: &Workload) -> Result<()> {
    println!("\n{}", workload.name);
    let scratch = tempfile::tempdir()?;
    let mut contenders = (workload.start)(scratch.path())?;
    let mut rounds = [Vec::new(), Vec::new()];
    // The first round only warms up. Taking turns to go first spreads the machine's drift over both.
    for round in 0..=ROUNDS {
        for at in [round % 2, 1 - round % 2] {
            let figures = contenders[at]()
                .map_err(|error| format!("{}: {error}", workload.contenders[at]))?;
            rounds[at].extend((round > 0).then_some(figures));
        }
    }

    for (at, (unit, target)) in workload.figures.iter().enumerate() {
        let samples = rounds
            .each_ref()
            .map(|rounds| rounds.iter().map(|round| round[at]).collect::<Vec<_>>());
        let ratio = Summary::of(
            samples[0]
                .iter()
                .zip(&samples[1])
                .map(|(ours, base)| ours / base)
                .collect(),
        );
        for (name, samples) in workload.contenders.iter().zip(samples) {
            println!("  {name:<24} {:.1} {unit}", Summary::of(samples));
        }
        let (words, bound, is_met) = match *target {
            Target::AtMost(most) => ("at most", most, ratio.median <= most),
            Target::AtLeast(least) => ("at least", least, ratio.median >= least),
        };
        println!(
            "  {:<24} {ratio:.3}; {words} {bound:.2}: {}",
            "ratio",
            if is_met { "met" } else { "MISSED" }
        );
    }
    Ok(())
}
