//! What commits check. Each check has a name, so that a simulation can take it away and show that it is needed.

use tidegate_model::{Error, ErrorKind, Result};

use crate::Lake;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Validation {
    /// The table was not dropped and created again.
    TableUuid,
    /// The main branch is where the new snapshot's parent is.
    BranchHead,
    /// No orphan sweep can have taken the new files yet.
    Deadline,
    /// The head descends from the snapshot that the inputs were read from.
    Ancestry,
    InputsLive,
    /// No delete has arrived that the outputs would escape.
    NoNewDeletes,
    /// The delete files that go apply to no data file that their successors leave out.
    NoNewTargets,
    ManifestsLive,
    /// Manifests that were written ahead are in the table's format version.
    SameFormat,
    /// An expiry's view of the branches and tags still holds.
    KnownRefs,
    /// The snapshot that an undo takes its files from has not expired.
    SourceKept,
    /// The deletes that apply to the files of an undo are still there.
    DeletesKept,
}

impl Lake {
    /// A lake that loses rows. Only for showing that a test would notice.
    #[doc(hidden)]
    pub fn waiving(mut self, validation: Option<Validation>) -> Self {
        self.waived = validation;
        self
    }

    pub(super) fn validates(&self, validation: Validation) -> bool {
        self.waived != Some(validation)
    }

    pub(super) fn validate(&self, validation: Validation, breach: Option<String>) -> Result<()> {
        breach.filter(|_| self.validates(validation)).map_or(Ok(()), |how| Err(overtaken(how)))
    }
}

pub(super) fn overtaken(how: impl std::fmt::Display) -> Error {
    ErrorKind::Conflict.error(format!("nothing was committed, because {how}"))
}
