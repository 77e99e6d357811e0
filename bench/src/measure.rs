//! Timing a child process, summing repeated timings up, and holding results to a standard.

use std::fmt::{self, Display};
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use tidegate_model::{ByteSize, Context, ErrorKind, Result};

pub struct Usage {
    pub seconds: f64,
    pub peak_memory: ByteSize,
}

/// Runs the command to its successful end. Needs Linux's `/proc`.
pub fn child(command: &mut Command) -> Result<Usage> {
    let subject = format!("cannot measure {}", command.get_program().display());
    let started = Instant::now();
    let mut child = command.stdout(Stdio::null()).spawn().context(ErrorKind::Io, &subject)?;
    let mut peak_memory = None;
    let status = loop {
        peak_memory = peak_memory.max(high_water_mark(child.id()));
        match child.try_wait().context(ErrorKind::Io, &subject)? {
            Some(status) => break status,
            None => std::thread::sleep(Duration::from_millis(5)),
        }
    };
    if !status.success() {
        return Err(ErrorKind::Internal.error(format!("{subject}: it ended with {status}")));
    }
    let peak_memory = peak_memory.ok_or("/proc does not give its memory").context(ErrorKind::Io, &subject)?;
    Ok(Usage { seconds: started.elapsed().as_secs_f64(), peak_memory })
}

/// The most that the process has had resident so far.
pub fn high_water_mark(process: u32) -> Option<ByteSize> {
    memory(process, "VmHWM:")
}

pub fn memory(process: u32, field: &str) -> Option<ByteSize> {
    let status = std::fs::read_to_string(format!("/proc/{process}/status")).ok()?;
    let kib: u64 = status.split_once(field)?.1.split_whitespace().next()?.parse().ok()?;
    Some(ByteSize(kib << 10))
}

pub struct Timings {
    pub median: f64,
    fastest: f64,
    slowest: f64,
}

impl Timings {
    pub fn of(mut seconds: Vec<f64>) -> Self {
        seconds.sort_by(f64::total_cmp);
        let at = |index: usize| seconds.get(index).copied().unwrap_or(f64::NAN);
        let last = seconds.len().saturating_sub(1);
        Self { median: at(last / 2).midpoint(at(last.div_ceil(2))), fastest: at(0), slowest: at(last) }
    }

    pub fn in_fitting_unit(&self) -> String {
        let mut units = [("s", 1.0), ("ms", 1e3)].into_iter();
        let (unit, factor) = units.find(|(_, factor)| self.median * factor >= 0.5).unwrap_or(("µs", 1e6));
        let [median, fastest, slowest] = [self.median, self.fastest, self.slowest].map(|seconds| seconds * factor);
        format!("{median:.2} {unit} ({fastest:.2} to {slowest:.2})")
    }
}

impl Display for Timings {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (Self { median, fastest, slowest }, digits) = (self, f.precision().unwrap_or(2));
        let text = format!("{median:.digits$} s ({fastest:.digits$} to {slowest:.digits$})");
        match (f.align(), f.width().unwrap_or(0)) {
            (Some(fmt::Alignment::Right), width) => write!(f, "{text:>width$}"),
            (_, width) => write!(f, "{text:width$}"),
        }
    }
}

pub fn require(holds: bool, otherwise: &str) -> Result<()> {
    if holds { Ok(()) } else { Err(ErrorKind::Internal.error(otherwise)) }
}

/// The median of the ratios within each round. A shared machine's speed drifts between rounds, and this cancels that.
pub struct Ratio {
    pub median: f64,
    /// Holds the true median with 95% confidence, by the sign test.
    interval: [f64; 2],
}

impl Ratio {
    pub fn of(ours: &[f64], theirs: &[f64]) -> Self {
        let mut ratios: Vec<f64> = ours.iter().zip(theirs).map(|(ours, theirs)| ours / theirs).collect();
        ratios.sort_by(f64::total_cmp);
        let count = ratios.len() as f64;
        let outside = (count / 2.0 - 0.98 * count.sqrt() - 0.5).max(0.0) as usize;
        let ends = [ratios.get(outside), ratios.iter().nth_back(outside)];
        Self { interval: ends.map(|end| end.copied().unwrap_or(f64::NAN)), median: Timings::of(ratios).median }
    }
}

impl Display for Ratio {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { median, interval: [low, high] } = self;
        f.pad(&format!("{median:.2}x ({low:.2} to {high:.2})"))
    }
}
