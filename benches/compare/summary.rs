//! A median with its spread.

use std::fmt;

pub struct Summary {
    least: f64,
    pub median: f64,
    most: f64,
}

impl Summary {
    pub fn of(mut samples: Vec<f64>) -> Self {
        samples.sort_by(f64::total_cmp);
        let last = samples.len() - 1;
        let median = samples[last / 2].midpoint(samples[last.div_ceil(2)]);
        Self {
            least: samples[0],
            median,
            most: samples[last],
        }
    }
}

impl fmt::Display for Summary {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let digits = f.precision().unwrap_or(0);
        write!(
            f,
            "{:.digits$} ({:.digits$} to {:.digits$})",
            self.median, self.least, self.most
        )
    }
}
