//! Rounds that several workloads share.

use std::process::Command;
use std::time::Instant;

use crate::client::{Client, Exchange};
use crate::{ROUND, Result, Round};

pub fn output(command: &mut Command) -> Result<String> {
    let ended = command.output()?;
    if !ended.status.success() {
        return Err(String::from_utf8_lossy(&ended.stderr).into());
    }
    Ok(String::from_utf8(ended.stdout)?)
}

/// The median time of `work`, done as often as fits a round, in milliseconds.
pub fn timed(mut work: impl FnMut() -> Result<()> + 'static) -> Round {
    Box::new(move || {
        let (start, mut times) = (Instant::now(), Vec::new());
        while start.elapsed() < ROUND {
            let run = Instant::now();
            work()?;
            times.push(run.elapsed().as_secs_f64() * 1e3);
        }
        times.sort_by(f64::total_cmp);
        Ok(vec![times[times.len() / 2]])
    })
}

pub fn program(mut command: Command) -> Round {
    timed(move || output(&mut command).map(drop))
}

/// The median call of a warm server, in microseconds over `unit`.
pub fn server(mut command: Command, exchange: Exchange, unit: f64) -> Result<Round> {
    let mut client = Client::start(&mut command)?;
    Ok(Box::new(move || {
        Ok(vec![client.median_latency(&exchange)? / unit])
    }))
}
