//! Where libduckdb may be.

use std::env;
use std::path::{Path, PathBuf};

pub(super) const HOW_TO_INSTALL: &str = "install libduckdb 1.5 or later (from duckdb.org, or `conda install -c \
    conda-forge libduckdb`), and give its path in the engine's `library` setting or in TIDEGATE_LIBDUCKDB";

/// In the order to try them. A library that was named is never replaced by another.
pub(super) fn candidates(configured: Option<&Path>) -> Vec<PathBuf> {
    let variable = |name| env::var_os(name).filter(|value| !value.is_empty()).map(PathBuf::from);
    if let Some(named) = configured.map(Path::to_owned).or_else(|| variable("TIDEGATE_LIBDUCKDB")) {
        return vec![named];
    }
    let name = format!("{}duckdb{}", env::consts::DLL_PREFIX, env::consts::DLL_SUFFIX);
    let in_conda = variable("CONDA_PREFIX").map(|prefix| prefix.join("lib").join(&name));
    let beside_binary = env::current_exe().ok().map(|binary| binary.with_file_name(&name));
    // The loader looks for a bare name on its own path.
    [Some(PathBuf::from(name)), in_conda, beside_binary].into_iter().flatten().collect()
}
