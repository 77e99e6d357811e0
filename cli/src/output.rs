//! Reports go to stdout, and everything else to stderr.

use std::fmt::Display;
use std::io::{self, Write};
use std::path::Path;

use serde::Serialize;
use tidegate_model::{Context, ErrorKind, Result};

#[derive(Debug, Clone, Copy, clap::Args)]
pub struct Format {
    /// Print the report as JSON
    #[arg(long)]
    pub json: bool,
}

impl Format {
    pub fn print<T: Serialize>(self, report: &T, as_text: impl FnOnce(&T) -> String) -> Result<()> {
        if self.json {
            print(serde_json::to_string_pretty(report).context(ErrorKind::Internal, "cannot write JSON")?)
        } else {
            print(as_text(report).trim_end())
        }
    }
}

/// A reader that has seen enough, such as `head`, is no failure. A full disk is one.
pub fn print(text: impl Display) -> Result<()> {
    match writeln!(io::stdout(), "{text}") {
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Ok(()),
        written => written.context(ErrorKind::Io, "cannot write to stdout"),
    }
}

pub fn remark(text: impl Display) {
    // There is nowhere left to report a failure.
    let _ = writeln!(io::stderr(), "{text}");
}

pub fn shell_word(path: &Path) -> String {
    let text = path.display().to_string();
    let is_plain = text.chars().all(|c| c.is_alphanumeric() || "/._-".contains(c));
    if is_plain { text } else { format!("'{}'", text.replace('\'', r"'\''")) }
}
