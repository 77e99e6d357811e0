//! Registered tables, which another catalog may still hold. None of their files is deleted until a person says otherwise.
//!
//! A table is known by its UUID, so that neither a new name nor a move lifts the protection. One that had no UUID when
//! it was registered is known by its location.

use tidegate_model::{ErrorKind, Result};
use uuid::Uuid;

use crate::{State, stored};

impl State {
    pub async fn mark_shared(&self, table: Uuid, location: String) -> Result<()> {
        let insert = sqlx::query("INSERT INTO shared_tables VALUES ($1) ON CONFLICT DO NOTHING");
        stored(insert.bind(if table.is_nil() { location } else { table.to_string() }).execute(&self.pool).await)
            .map(drop)
    }

    /// Records a person's word that no other catalog holds the table.
    pub async fn confirm_exclusive(&self, table: Uuid, location: String) -> Result<()> {
        let delete = sqlx::query("DELETE FROM shared_tables WHERE uuid_or_location IN ($1, $2)");
        stored(delete.bind(table.to_string()).bind(location).execute(&self.pool).await).map(drop)
    }

    /// Whatever deletes a table's committed files asks here first.
    pub async fn permit_deletion(&self, table: Uuid, location: String) -> Result<()> {
        let select = sqlx::query("SELECT uuid_or_location FROM shared_tables WHERE uuid_or_location IN ($1, $2)");
        if stored(select.bind(table.to_string()).bind(location).fetch_optional(&self.pool).await)?.is_none() {
            return Ok(());
        }
        let message = "it was registered, and another catalog may still hold it, so none of its files may be deleted";
        Err(ErrorKind::PermissionDenied
            .error(message)
            .with_hint("If no other catalog does, confirm that with: tidegate register TABLE --exclusive"))
    }
}
