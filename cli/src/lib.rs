//! The tidegate binary
