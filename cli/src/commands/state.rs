//! `tidegate state backup` and `tidegate state restore`

use std::path::PathBuf;

use serde::Serialize;
use tidegate_config::Config;
use tidegate_maintenance::PolicyEdit;
use tidegate_model::{Host, Result, counted};
use tidegate_state::{State, local_user};

use crate::output::Format;
use crate::services::Services;

const AFTER_RESTORING: &str = "Maintenance is paused. Tables that were registered since the backup have lost their \
    protection: register them again, and then run: tidegate resume";

#[derive(Debug, clap::Subcommand)]
pub enum Command {
    /// Copy the state store to a new file, also while it is in use
    Backup(Arguments),
    /// Fill an empty state store from a backup, and pause maintenance
    Restore(Arguments),
}

#[derive(Debug, clap::Args)]
pub struct Arguments {
    file: PathBuf,
    #[command(flatten)]
    format: Format,
}

#[derive(Serialize)]
struct Report {
    file: PathBuf,
    rows: u64,
}

pub async fn run(command: Command, config: Config) -> Result<()> {
    let state = State::open(&config.state, Host::system()).await?;
    match command {
        Command::Backup(Arguments { file, format }) => {
            let report = Report { rows: state.back_up(&file).await?, file };
            format.print(&report, |own| format!("wrote {} to {}", counted(own.rows, "row"), own.file.display()))
        }
        Command::Restore(Arguments { file, format }) => {
            // In the same step, so that no worker ever acts on what the backup lacks.
            let pause = async |backup| {
                let maintainer = Services::over(backup, config)?.maintainer();
                maintainer.edit_policies(PolicyEdit::Pause(true), &local_user()).await.map(drop)
            };
            let report = Report { rows: state.restore(&file, pause).await?, file };
            format.print(&report, |own| format!("restored {}\n{AFTER_RESTORING}", counted(own.rows, "row")))
        }
    }
}
