//! Writing Parquet data files, with the statistics that their manifest entries need.

mod append;
mod chunk;
mod copy;
mod deletes;
mod file;
mod flat;
mod format;
mod metrics;
mod staging;
mod table_writer;

use iceberg::spec::TableMetadata;

pub use append::Append;
pub use chunk::EncodedRowGroup;
pub use file::DataFileWriter;
pub use format::FileFormat;
pub(crate) use metrics::bounds;
pub use staging::Staging;
pub use table_writer::TableWriter;

use crate::Table;

/// Whether a table property decides where files are written.
pub fn is_location_property(key: &str) -> bool {
    ["write.data.path", "write.metadata.path", "write.object-storage.path", "write.folder-storage.path"].contains(&key)
}

fn folder(metadata: &TableMetadata, property: &str, default_name: &str) -> String {
    match metadata.properties().get(property) {
        Some(folder) => folder.trim_end_matches('/').to_owned(),
        None => format!("{}/{default_name}", metadata.location().trim_end_matches('/')),
    }
}

pub(crate) fn metadata_folder(metadata: &TableMetadata) -> String {
    folder(metadata, "write.metadata.path", "metadata")
}

impl Table {
    pub fn data_folder(&self) -> String {
        folder(self.metadata(), "write.data.path", "data")
    }

    pub fn metadata_folder(&self) -> String {
        metadata_folder(self.metadata())
    }

    /// Its location, and the folders that its properties send files to. Files elsewhere belong to someone else.
    pub fn own_folders(&self) -> Vec<String> {
        let named = self.metadata().properties().iter().filter(|(key, _)| is_location_property(key));
        let folders = [self.metadata().location()].into_iter().chain(named.map(|(_, folder)| folder.as_str()));
        folders.map(|folder| folder.trim_end_matches('/').to_owned()).collect()
    }
}

/// A name as a folder that every store and engine takes literally. Different names may give the same folder.
pub(crate) fn path_segment(name: &str) -> String {
    let is_safe = |c: char| c.is_ascii_alphanumeric() || matches!(c, '-' | '_' | '.');
    let segment: String = name.chars().take(64).map(|c| if is_safe(c) { c } else { '_' }).collect();
    if segment.chars().all(|c| c == '.') { "_".into() } else { segment }
}
